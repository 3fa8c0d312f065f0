package consume

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/keelmq/keelmq/internal/client/conn"
	"github.com/keelmq/keelmq/internal/client/failover"
	"github.com/keelmq/keelmq/internal/client/wait"
	"github.com/keelmq/keelmq/watchdog"
)

// A Handler processes a batch of messages that have not expired. It must not keep the slice.
type Handler func(ctx context.Context, batch []*Delivery) error

// Stages are the steps in which a client closes. Each context ends before the next one.
type Stages struct {
	Fetching  context.Context // consumers take new messages
	Draining  context.Context // running handlers and unconfirmed sends are waited for
	Connected context.Context // connections exist
}

// A consumer is one call of Run. That call's goroutine keeps a subscription open, the connection's reader adds
// messages to the backlog, and the workers take them from it.
type consumer struct {
	cfg       *Config
	handler   Handler
	stages    Stages
	connector *failover.Connector
	status    *failover.Status

	values     context.Context // the caller's context, without its cancellation
	fetching   context.Context // ends when no more handlers may start
	committing context.Context // ends when the consumer stops waiting for its workers

	workers []*worker
	working sync.WaitGroup

	mu       sync.Mutex
	work     sync.Cond     // a worker may have something to do
	room     sync.Cond     // the reader may go on
	sub      *subscription // nil between subscriptions
	backlog  backlog
	pausedBy []*Gate
	window   window
	timer    *time.Timer // for retries, and for batches that are not full
	timerAt  time.Time
}

// Run calls handler with the messages of a destination until ctx or stages.Fetching ends. A durable
// subscription uses the connector named, which holds the client id. Any other gets its own from the pool.
func Run(ctx context.Context, cfg *Config, handler Handler, pool *failover.Pool, named *failover.Connector, stages Stages) error {
	c := &consumer{
		cfg: cfg, handler: handler, stages: stages, connector: named, values: context.WithoutCancel(ctx),
		backlog: newBacklog(cfg.Ordered, cfg.Client.ByPriority), window: newWindow(cfg),
	}
	c.work.L, c.room.L = &c.mu, &c.mu
	return c.run(ctx, pool)
}

func (c *consumer) run(ctx context.Context, pool *failover.Pool) error {
	var stopFetching, abandon context.CancelFunc
	c.fetching, stopFetching = context.WithCancel(ctx)
	defer stopFetching()
	defer context.AfterFunc(c.stages.Fetching, stopFetching)()
	c.committing, abandon = context.WithCancel(c.stages.Connected)
	defer abandon()

	stopWatching, err := c.startWorkers()
	if err != nil {
		return err
	}
	defer stopWatching()
	for _, gate := range c.cfg.Gates {
		defer gate.attach(c)()
	}
	var connection *failover.Status // nil on the shared connection
	if c.cfg.Durable == "" {
		connection = pool.Health.Add()
		c.connector = pool.NewConnector("", connection)
	}
	c.status = pool.Health.Add()

	err = c.staySubscribed()
	stopFetching()
	c.status.Remove()
	if connection != nil {
		connection.Remove()
	}
	err = errors.Join(err, c.stopWorkers())
	abandon()

	closing, cancel := context.WithTimeoutCause(c.stages.Connected, c.cfg.Client.CloseTimeout, wait.Limit("jms.closeTimeout", c.cfg.Client.CloseTimeout))
	defer cancel()
	err = errors.Join(err, c.unsubscribe(closing))
	if connection != nil {
		c.connector.Close(closing)
	}
	return err
}

// staySubscribed subscribes again after every failure, until fetching ends or the broker refuses for good.
func (c *consumer) staySubscribed() error {
	for failures := 0; ; {
		current, err := c.connector.AwaitForever(c.fetching)
		if c.fetching.Err() != nil {
			return nil
		} else if err != nil {
			return err
		}
		began := time.Now()
		s := &subscription{consumer: c, Subscription: current.NewSubscription(c.cfg.From), ended: make(chan error, 1)}
		if err = c.subscribe(s); err == nil {
			return nil
		}
		c.status.Down(err)
		s.Drop(c.detach(err))
		switch {
		case conn.IsPermanent(err):
			return err
		case conn.IsLost(err):
			continue // the connector backs off
		case errors.Is(err, conn.ErrUnreachable):
			current.Fail(err)
		}
		if failures++; time.Since(began) > failover.StableAfter {
			failures = 1
		}
		c.cfg.Client.Log.Warn("keelmq: not subscribed, and will try again", "destination", c.cfg.From.String(), "error", err)
		if !wait.Sleep(c.fetching, c.cfg.Client.Reconnect.Jittered(failures)) {
			return nil
		}
	}
}

// subscribe opens the subscription and waits. It returns why the subscription ended, or nil if fetching ended first.
func (c *consumer) subscribe(s *subscription) error {
	c.mu.Lock()
	c.sub, s.size = s, c.window.initial(c.paused())
	info := c.cfg.consumerInfo(s.size)
	info.Exclusive = c.cfg.Exclusive
	c.mu.Unlock()
	if err := s.Open(c.fetching, info, s); c.fetching.Err() != nil {
		return nil
	} else if err != nil {
		return err
	}
	c.status.Up(s.Conn)
	c.mu.Lock()
	s.confirmed = true
	c.changed()
	c.mu.Unlock()
	for _, subscribed := range c.cfg.OnSubscribed {
		subscribed()
	}
	select {
	case <-c.fetching.Done():
		return nil
	case <-s.Conn.Done():
		return s.Conn.Err()
	case reason := <-s.ended:
		return reason
	}
}

// detach forgets the subscription and its messages, and cancels the handlers that are running. It returns the
// sequence id of the last message that a handler has seen. The broker must flag those up to it as redelivered.
func (c *consumer) detach(cause error) (lastSeen int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var running []*Delivery
	for _, w := range c.workers {
		if running = append(running, w.batch...); w.cancel != nil {
			w.cancel(cause)
		}
	}
	var last *Delivery
	note := func(d *Delivery) {
		if d.sub == c.sub && (last == nil || d.order > last.order) {
			last = d
		}
	}
	for _, d := range running {
		note(d)
	}
	for d := range c.backlog.tried {
		note(d)
	}
	c.sub = nil
	c.backlog.reset(running)
	c.room.Broadcast()
	if last == nil {
		return conn.NoneSeen
	}
	return last.Message.MessageID.BrokerSequenceID
}

func (c *consumer) startWorkers() (stopWatching func(), err error) {
	config := watchdog.Config{Timeout: c.cfg.StuckAfter, Logger: c.cfg.Client.Log, NoDump: true, OnStall: []func(watchdog.Stall){c.stuck}}
	if c.cfg.StuckAfter == 0 {
		config.Policy = watchdog.Off
	}
	dog, err := watchdog.New(config)
	if err != nil {
		return nil, err
	}
	component := dog.Add("consumer of " + c.cfg.From.String())
	for i := range c.cfg.Workers {
		c.workers = append(c.workers, &worker{consumer: c, path: component.Path(fmt.Sprint("handler ", i+1))})
	}
	c.timer = time.AfterFunc(wait.Forever, c.tick)
	dog.Start()
	for _, w := range c.workers {
		c.working.Go(w.run)
	}
	return dog.Stop, nil
}

// stopWorkers waits for the running handlers until the grace period ends. It then cancels them and waits a
// little more. Go cannot stop a handler that ignores its context, so that is reported as ErrStuck.
func (c *consumer) stopWorkers() error {
	c.mu.Lock()
	c.changed()
	s := c.sub
	c.mu.Unlock()
	defer c.timer.Stop()
	stopped := wait.Done(&c.working)

	var lost <-chan struct{}
	if s != nil {
		lost = s.Conn.Done()
	}
	cause := fmt.Errorf("%w: the consumer has stopped and its grace period is over", context.Canceled)
	for grace := time.After(c.cfg.Grace); grace != nil; {
		select {
		case <-stopped:
			return nil
		case <-lost:
			c.cancelHandlers(s.Conn.Err())
			lost = nil
		case <-grace:
			grace = nil
		case <-c.stages.Draining.Done():
			grace, cause = nil, conn.ErrClosed
		}
	}
	c.cancelHandlers(cause)
	select {
	case <-stopped:
		return nil
	case <-time.After(min(c.cfg.Client.CloseTimeout/10, time.Second)):
		return fmt.Errorf("%w: it is still running after its context was cancelled", ErrStuck)
	}
}

func (c *consumer) cancelHandlers(cause error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, w := range c.workers {
		if w.cancel != nil {
			w.cancel(cause)
		}
	}
}

func (c *consumer) unsubscribe(ctx context.Context) error {
	c.mu.Lock()
	s := c.sub
	c.mu.Unlock()
	if s == nil {
		return nil
	}
	err := s.Close(ctx, c.detach(conn.ErrUnsubscribed))
	// A lost connection is an outage like any other, which is logged and does not fail Consume.
	if err != nil && !conn.IsLost(err) && s.unconfirmed {
		return conn.OutcomeUnknown(fmt.Errorf("the last acknowledgements are unconfirmed, so their messages may come again: %w", err))
	}
	return nil
}

func (c *consumer) setPaused(by *Gate, paused bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.pausedBy = slices.DeleteFunc(c.pausedBy, func(gate *Gate) bool { return gate == by }); paused {
		c.pausedBy = append(c.pausedBy, by)
	}
	c.changed()
}

func (c *consumer) paused() bool { return len(c.pausedBy) > 0 }

// changed makes the workers and the reader look at the consumer's state again. It needs mu.
func (c *consumer) changed() {
	c.resize()
	c.work.Broadcast()
	c.room.Broadcast()
}

func (c *consumer) wakeAt(t time.Time) {
	if !t.IsZero() && (c.timerAt.IsZero() || t.Before(c.timerAt)) && c.fetching.Err() == nil {
		c.timerAt = t
		c.timer.Reset(time.Until(t))
	}
}

func (c *consumer) tick() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.timerAt = time.Time{}
	c.wakeAt(c.backlog.releaseDue(time.Now()))
	c.work.Signal()
}
