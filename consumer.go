package keelmq

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/keelmq/keelmq/watchdog"
)

// A consumer is one call of Consume. That call's goroutine keeps a subscription open, the conn's
// reader adds to the backlog, and the workers take from it.
type consumer struct {
	client    *Client
	cfg       *consumeConfig
	from      Destination
	handler   BatchHandler
	txHandler TxHandler // in place of handler
	link      *link
	status    *status

	values   context.Context // the caller's, without its end
	fetching context.Context // ends when no more handlers may start
	present  context.Context // ends when Consume gives up on its workers

	workers []*worker
	working sync.WaitGroup

	mu       sync.Mutex
	work     sync.Cond // a worker may have something to do
	room     sync.Cond // the reader may go on
	feed     *feed     // nil between subscriptions
	backlog  backlog
	pausedBy []*Gate
	window   window
	timer    *time.Timer // for retries and for batches that are not full
	timerAt  time.Time
}

func (c *Client) consume(ctx context.Context, from Destination, u use, options []ConsumeOption, k *consumer) error {
	cfg, err := c.consumeConfig(u, from, options)
	if k.handler == nil && k.txHandler == nil {
		err = errors.New("the handler is nil") // it would panic on every message, and dead-letter the queue
	}
	if err != nil {
		return failed("consume", from, err)
	}
	c.mu.Lock()
	closed := c.open.Err() != nil
	if !closed {
		c.consumers.Add(1)
		defer c.consumers.Done()
	}
	c.mu.Unlock()
	if closed {
		return failed("consume", from, ErrClosed)
	}

	k.client, k.cfg, k.from, k.values = c, cfg, from, context.WithoutCancel(ctx)
	k.work.L, k.room.L = &k.mu, &k.mu
	k.backlog = newBacklog(cfg.ordered, c.byPriority)
	k.window = newWindow(c.settings, cfg, from, k.txHandler != nil)
	if err = k.run(ctx); err == nil && ctx.Err() == nil {
		err = ErrClosed
	}
	return failed("consume", from, err)
}

func (c *consumer) run(ctx context.Context) error {
	var stopFetching, leave context.CancelFunc
	c.fetching, stopFetching = context.WithCancel(ctx)
	defer stopFetching()
	defer context.AfterFunc(c.client.open, stopFetching)()
	c.present, leave = context.WithCancel(c.client.alive)
	defer leave()

	stopWatching, err := c.startWorkers()
	if err != nil {
		return err
	}
	defer stopWatching()
	for _, gate := range c.cfg.gates {
		defer gate.attach(c)()
	}
	if c.link = c.client.named; c.cfg.durable == "" {
		c.link = c.client.newLink()
		c.link.status = c.client.health.add()
	}
	c.status = c.client.health.add()

	err = c.staySubscribed()
	stopFetching()
	c.status.remove()
	if c.link != c.client.named {
		c.link.status.remove()
	}
	err = errors.Join(err, c.stopWorkers())
	leave()

	closing, cancel := context.WithTimeoutCause(c.client.alive, c.client.closeTimeout, timeoutError{"jms.closeTimeout", c.client.closeTimeout})
	defer cancel()
	err = errors.Join(err, c.unsubscribe(closing))
	if c.link != c.client.named {
		c.link.close(closing)
	}
	return err
}

// staySubscribed subscribes again after every failure, until fetching ends or a refusal is final.
func (c *consumer) staySubscribed() error {
	for failures := 0; ; {
		conn, err := c.link.wait(c.fetching, false)
		if c.fetching.Err() != nil {
			return nil
		} else if err != nil {
			return err
		}
		began := time.Now()
		f := &feed{consumer: c, subscription: conn.newSubscription(c.from), ended: make(chan struct{}, 1)}
		if err = c.follow(f); err == nil {
			return nil
		}
		c.status.down(err)
		f.drop(c.detach(err))
		switch {
		case endsConsume(err):
			return err
		case isLost(err):
			continue // the link backs off
		case errors.Is(err, ErrUnreachable):
			conn.fail(err)
		}
		if failures++; time.Since(began) > steadyAfter {
			failures = 1
		}
		c.client.log.Warn("keelmq: not subscribed, and will try again", "destination", c.from.String(), "error", err)
		if !sleep(c.fetching, c.client.reconnect.jittered(failures)) {
			return nil
		}
	}
}

// follow subscribes, and returns why the subscription ended, or nil if fetching ended first.
func (c *consumer) follow(f *feed) error {
	c.mu.Lock()
	c.feed, f.size = f, c.window.initial(c.paused())
	size := f.size
	c.mu.Unlock()
	if err := f.open(c.fetching, c.cfg, size, f); c.fetching.Err() != nil {
		return nil
	} else if err != nil {
		return err
	}
	c.status.up(f.conn)
	c.mu.Lock()
	f.confirmed = true
	c.changed()
	c.mu.Unlock()
	for _, subscribed := range c.cfg.onSubscribed {
		subscribed()
	}
	select {
	case <-c.fetching.Done():
		return nil
	case <-f.conn.ctx.Done():
		return f.conn.err
	case <-f.ended:
		return errEndedByBroker
	}
}

// detach forgets the subscription and its messages, and cancels the handlers that have some. It returns
// the sequence id up to which the broker must flag them as redelivered.
func (c *consumer) detach(cause error) (lastSeen int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var running []*delivery
	for _, w := range c.workers {
		if running = append(running, w.batch...); w.cancel != nil {
			w.cancel(cause)
		}
	}
	var last *delivery
	note := func(d *delivery) {
		if d.feed == c.feed && (last == nil || d.order > last.order) {
			last = d
		}
	}
	for _, d := range running {
		note(d)
	}
	for d := range c.backlog.tried {
		note(d)
	}
	c.feed = nil
	c.backlog.reset(running)
	c.room.Broadcast()
	if last == nil {
		return noneSeen
	}
	return last.Message.MessageID.BrokerSequenceID
}

func (c *consumer) startWorkers() (stopWatching func(), err error) {
	config := watchdog.Config{Timeout: c.cfg.stuckAfter, Logger: c.client.log, NoDump: true, OnStall: []func(watchdog.Stall){c.stuck}}
	if c.cfg.stuckAfter == 0 {
		config.Policy = watchdog.Off
	}
	dog, err := watchdog.New(config)
	if err != nil {
		return nil, err
	}
	component := dog.Add("consumer of " + c.from.String())
	for i := range c.cfg.workers {
		c.workers = append(c.workers, &worker{consumer: c, path: component.Path(fmt.Sprint("handler ", i+1))})
	}
	c.timer = time.AfterFunc(unbounded, c.tick)
	dog.Start()
	for _, w := range c.workers {
		c.working.Go(w.run)
	}
	return dog.Stop, nil
}

// stopWorkers waits for the running handlers through the grace period, then cancels them and waits a
// little more. Go cannot stop one that carries on.
func (c *consumer) stopWorkers() error {
	c.mu.Lock()
	c.changed()
	f := c.feed
	c.mu.Unlock()
	defer c.timer.Stop()
	stopped := ended(&c.working)

	var lost <-chan struct{}
	if f != nil {
		lost = f.conn.ctx.Done()
	}
	cause := fmt.Errorf("%w: the consumer has stopped and its grace period is over", context.Canceled)
	for grace := time.After(c.cfg.grace); grace != nil; {
		select {
		case <-stopped:
			return nil
		case <-lost:
			c.cancelHandlers(f.conn.err)
			lost = nil
		case <-grace:
			grace = nil
		case <-c.client.patient.Done():
			grace, cause = nil, ErrClosed
		}
	}
	c.cancelHandlers(cause)
	select {
	case <-stopped:
		return nil
	case <-time.After(min(c.client.closeTimeout/10, time.Second)):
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
	f := c.feed
	c.mu.Unlock()
	if f == nil {
		return nil
	}
	err := f.close(ctx, c.detach(errUnsubscribed))
	// A lost connection is an outage like any other, which is logged and does not fail Consume.
	if err != nil && !isLost(err) && f.unconfirmed {
		return outcomeUnknown(fmt.Errorf("the last acknowledgements are unconfirmed, so their messages may come again: %w", err))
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

// changed has everyone look at the consumer's state again. The caller holds mu.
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
	c.wakeAt(c.backlog.wake(time.Now()))
	c.work.Signal()
}
