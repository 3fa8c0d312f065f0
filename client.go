package keelmq

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/keelmq/keelmq/internal/client/brokerurl"
	"github.com/keelmq/keelmq/internal/client/conn"
	"github.com/keelmq/keelmq/internal/client/consume"
	"github.com/keelmq/keelmq/internal/client/failover"
	"github.com/keelmq/keelmq/internal/client/send"
	"github.com/keelmq/keelmq/internal/client/wait"
	"github.com/keelmq/keelmq/internal/codec/openwire"
)

// A Client sends and receives messages. Any number of goroutines may use it at once, and it manages its own
// connections, so a program needs only one Client for each broker or cluster.
type Client struct {
	config  *brokerurl.Config
	hooks   hookList
	onAlert func(*openwire.MessageDispatch, error) // the method alert, bound once to save an allocation in each call
	pool    *failover.Pool
	sender  *send.Sender

	// Each kind of traffic has its own connection, so that one cannot hold up another. A broker stops reading
	// from a producer that has filled its disk, and a Consume stops reading from the broker when it is full.
	sends        *failover.Connector
	pulls        *failover.Connector // Receive, Browse and replies; dialled on first use
	transactions *failover.Connector // Transact; dialled on first use
	named        *failover.Connector // holds the client id and all durable subscriptions; nil without a client id

	stages                                 consume.Stages
	stopFetching, stopDraining, disconnect context.CancelFunc

	mu        sync.Mutex // keeps a Consume from starting once Close has begun to wait for them
	consumers sync.WaitGroup
	closeOnce sync.Once
	closeErr  error
}

// New returns a client for a broker URL in ActiveMQ's syntax, such as "tcp://localhost:61616" or
// "failover:(ssl://a:61617,ssl://b:61617)?timeout=500". It fails only if the URL or an option is
// wrong. The client connects in the background, and reconnects until it is closed.
func New(url string, options ...Option) (*Client, error) {
	config, err := brokerurl.Parse(url)
	if err != nil {
		return nil, fmt.Errorf("keelmq: broker URL: %w", err)
	}
	s := settings{config: config}
	for _, option := range options {
		option(&s)
	}
	for _, e := range config.Endpoints {
		if config.TLS != nil && !e.TLS {
			return nil, fmt.Errorf("keelmq: broker URL: WithTLS is set, but %v would not use it: write ssl://", e)
		}
	}
	c := &Client{config: config, hooks: s.hooks}
	c.onAlert = c.alert
	c.stages.Connected, c.disconnect = context.WithCancel(context.Background())
	c.stages.Draining, c.stopDraining = context.WithCancel(c.stages.Connected)
	c.stages.Fetching, c.stopFetching = context.WithCancel(c.stages.Draining)

	c.pool = failover.NewPool(c.stages.Connected, config, c.hooks.health())
	c.sends = c.pool.NewConnector("", c.pool.Health.Add())
	c.pulls, c.transactions = c.pool.NewConnector("", nil), c.pool.NewConnector("", nil)
	c.sender = send.New(c.stages.Connected, config, c.sends)
	if config.ClientID != "" {
		c.named = c.pool.NewConnector(config.ClientID, c.pool.Health.Add())
		c.named.Start()
	}
	c.sends.Start()
	return c, nil
}

// Close stops every Consume, waits for running handlers and unconfirmed sends, and disconnects, all
// within jms.closeTimeout. Calls that are still waiting fail with [ErrClosed]. Close returns an
// error if it had to give up on a handler or a send.
func (c *Client) Close() error {
	c.closeOnce.Do(func() { c.closeErr = c.close() })
	return c.closeErr
}

func (c *Client) close() (err error) {
	// The last fifth of the time is kept for confirming acknowledgements and logging out.
	timeout := c.config.CloseTimeout
	defer time.AfterFunc(timeout-timeout/5, c.stopDraining).Stop()
	defer time.AfterFunc(timeout, c.disconnect).Stop()
	// Every goroutine ends by the timeout, unless it is running the program's own code. That code, such as
	// a hook or a log handler, may be the caller of Close. So no wait here may last much beyond the timeout.
	const margin = 50 * time.Millisecond
	deadline := time.Now().Add(timeout)
	await := func(done <-chan struct{}) {
		select {
		case <-done:
		case <-time.After(max(time.Until(deadline), 0) + margin):
		}
	}
	c.mu.Lock()
	c.stopFetching()
	c.mu.Unlock()

	if await(wait.Done(&c.consumers)); c.stages.Draining.Err() != nil {
		err = fmt.Errorf("keelmq: close: a consumer did not finish within jms.closeTimeout (%v): %w", timeout, context.DeadlineExceeded)
	}
	if n := c.sender.Drain(c.stages.Draining); n > 0 {
		err = fmt.Errorf("keelmq: close: %d sends are unconfirmed: %w", n, ErrOutcomeUnknown)
	}
	var closing sync.WaitGroup
	for _, connector := range []*failover.Connector{c.sends, c.pulls, c.transactions, c.named} {
		if connector != nil {
			closing.Go(func() { connector.Close(c.stages.Connected) })
		}
	}
	await(wait.Done(&closing))
	c.pool.Health.Close(c.stages.Connected)
	select {
	case <-c.sender.HooksDone():
	case <-c.stages.Connected.Done():
	}
	c.disconnect()
	await(c.sender.Done())
	return err
}

// Health is a client's state at one moment.
type Health struct {
	// Connected means that the client is logged in and that every running Consume is subscribed.
	Connected bool
	// Broker is the address of the broker, such as "tcp://a:61616", while Connected.
	Broker string
	// Err says why the client is not Connected.
	Err error
}

// Health reports the client's state. It sends nothing to the broker.
func (c *Client) Health() Health { return Health(c.pool.Health.Current()) }

// Ping makes a round trip to the broker. Like a send, it first waits for a connection.
func (c *Client) Ping(ctx context.Context) error {
	if err := c.sends.Do(ctx, func(on *conn.Conn) error { return on.Call(ctx, on.SessionInfo()) }); err != nil {
		return fmt.Errorf("keelmq: ping: %w", err)
	}
	return nil
}
