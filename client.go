package keelmq

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

// A Client sends and receives messages. It is safe for all goroutines and is its own connection
// pool, so a program needs one for each broker or cluster.
type Client struct {
	*settings

	id      string // unique to this client; connection ids start with it
	counter atomic.Int64
	health  healthBoard
	sender  sender

	// Each kind of traffic has its own connection, so that none can hold up another: a broker stops
	// reading a producer that has filled its disk, and a Consume stops reading when it is full.
	sends        *link
	pulls        *link // Receive, Browse and replies; dialled on first use
	transactions *link // Transact; dialled on first use
	named        *link // holds the client id, and so all durable subscriptions; nil without one

	// Close goes through three stages, each of which ends one of these.
	open      context.Context // Consume fetches
	patient   context.Context // running handlers and unconfirmed sends are waited for
	alive     context.Context // connections exist
	stopOpen  context.CancelFunc
	stopWait  context.CancelFunc
	stopAlive context.CancelFunc

	mu         sync.Mutex // orders consumers.Add and goroutines.Go before Close waits for them
	consumers  sync.WaitGroup
	goroutines sync.WaitGroup
	closeOnce  sync.Once
	closeErr   error
}

// New returns a client for a broker URL in ActiveMQ's syntax, such as "tcp://localhost:61616" or
// "failover:(ssl://a:61617,ssl://b:61617)?timeout=500". It fails only if the URL or an option is
// wrong. The client connects in the background, and reconnects until it is closed.
func New(url string, options ...Option) (*Client, error) {
	s, err := parseURL(url)
	if err != nil {
		return nil, fmt.Errorf("keelmq: broker URL: %w", err)
	}
	for _, option := range options {
		option(s)
	}
	c := &Client{settings: s}
	for _, e := range c.endpoints {
		if c.tls != nil && !e.tls {
			return nil, fmt.Errorf("keelmq: broker URL: WithTLS is set, but %v would not use it: write ssl://", &e)
		}
	}
	c.id = cmp.Or(c.idPrefix, "ID:keelmq") + "-" + rand.Text()[:16]
	c.alive, c.stopAlive = context.WithCancel(context.Background())
	c.patient, c.stopWait = context.WithCancel(c.alive)
	c.open, c.stopOpen = context.WithCancel(c.patient)

	c.health.init(c.healthHook())
	c.sender.init(c)
	c.sends, c.pulls, c.transactions = c.newLink(), c.newLink(), c.newLink()
	c.sends.status = c.health.add()
	if c.clientID != "" {
		c.named = c.newLink()
		c.named.clientID, c.named.status = c.clientID, c.health.add()
		c.named.start()
	}
	c.sends.start()
	return c, nil
}

// Close stops every Consume, waits for running handlers and unconfirmed sends, and disconnects, all
// within jms.closeTimeout. Calls that are still waiting fail with [ErrClosed]. Close returns an
// error if it had to give up on a handler or a send.
func (c *Client) Close() error {
	c.closeOnce.Do(func() { c.closeErr = c.close() })
	return c.closeErr
}

func (c *Client) close() error {
	// The last fifth of the time is kept for confirming acknowledgements and saying goodbye.
	defer time.AfterFunc(c.closeTimeout-c.closeTimeout/5, c.stopWait).Stop()
	defer time.AfterFunc(c.closeTimeout, c.stopAlive).Stop()
	// Every goroutine ends by the close timeout, unless it is in the program's own code. An OnSubscribed
	// function or a log handler may be what called Close.
	const margin = 50 * time.Millisecond
	deadline := time.Now().Add(c.closeTimeout)
	await := func(group *sync.WaitGroup) {
		select {
		case <-ended(group):
		case <-time.After(max(time.Until(deadline), 0) + margin):
		}
	}
	c.mu.Lock()
	c.stopOpen()
	c.mu.Unlock()

	await(&c.consumers)
	var err error
	if c.patient.Err() != nil {
		err = fmt.Errorf("keelmq: close: a consumer did not finish within jms.closeTimeout (%v): %w",
			c.closeTimeout, context.DeadlineExceeded)
	}
	if n := c.sender.drain(c.patient); n > 0 {
		err = fmt.Errorf("keelmq: close: %d sends are unconfirmed: %w", n, ErrOutcomeUnknown)
	}
	var links sync.WaitGroup
	for _, l := range []*link{c.sends, c.pulls, c.transactions, c.named} {
		if l != nil {
			links.Go(func() { l.close(c.alive) })
		}
	}
	await(&links)
	c.health.close(c.alive)
	select {
	case <-ended(&c.sender.hooks):
	case <-c.alive.Done(): // a hook may be what called Close
	}
	c.mu.Lock()
	c.stopAlive()
	c.mu.Unlock()
	await(&c.goroutines)
	return err
}

// spawn runs f on a goroutine that Close waits for. It does nothing once the client is closed.
func (c *Client) spawn(f func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.alive.Err() == nil {
		c.goroutines.Go(f)
	}
}

// Health reports the client's state without any traffic.
func (c *Client) Health() Health { return c.health.current() }

// Ping makes a round trip to the broker. Like a send, it first waits for a connection.
func (c *Client) Ping(ctx context.Context) error {
	err := c.sends.do(ctx, func(conn *conn) error { return conn.call(ctx, conn.sessionInfo()) })
	if err != nil {
		return fmt.Errorf("keelmq: ping: %w", err)
	}
	return nil
}
