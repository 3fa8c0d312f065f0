// Package workload sends messages through a queue as fast as it takes them, checks that each comes out once, and
// reports the rate and the latency. It knows a broker only as a [Queue], so every broker gets the same work.
package workload

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"
)

// A Queue starts empty, and nobody else uses it.
type Queue interface {
	// Sender is called once for each sender, before any traffic.
	Sender(context.Context) (Sender, error)
	// Consume calls subscribed once it is ready, then handle for each message, which it acknowledges. When ctx ends
	// it hands its last acknowledgements to the broker and returns nil.
	Consume(ctx context.Context, subscribed func(), handle func(body []byte, redelivered bool)) error
	// Remaining counts the messages that the broker still holds.
	Remaining(context.Context) (int64, error)
}

// A Sender may use a body until the message is confirmed.
type Sender interface {
	Send(ctx context.Context, body []byte) error
	SendAsync(ctx context.Context, body []byte) (Confirmation, error)
}

type Confirmation interface {
	Wait(context.Context) error
}

type Config struct {
	Senders   int
	InFlight  int // unconfirmed messages for each sender
	Consumers int
	BodyBytes int
	// The measurement lasts for Duration. It follows Warmup, which is repeated until the consumers keep pace. If
	// Count is set, that many messages are measured, and Duration and Warmup are ignored.
	Warmup, Duration time.Duration
	Count            int64
	// Timeout is the longest wait for a connection, a confirmation or a delivery.
	Timeout time.Duration

	// Progress, if set, is called ten times a second with the messages received so far.
	Progress func(received int64)
	// Mark, if set, is called when the measurement begins and when it ends.
	Mark func()
}

const (
	minBodyBytes     = 2 * headerBytes
	maxParties       = 10_000
	maxInFlight      = 1_000_000
	maxInFlightBytes = 1 << 30

	// Senders may get this far ahead of the consumers, not counting the messages in flight. So the rate is measured
	// from end to end, and the broker does not fill up.
	maxAhead      = 5000
	maxAheadBytes = 32 << 20
	// The senders' lead counts as steady if it grows by less than 1/steadyShare of the messages received.
	steadyShare = 50

	pollPeriod = 100 * time.Millisecond
)

// Validate names the first setting that Run would refuse.
func (c Config) Validate() error {
	switch {
	case c.Senders < 1 || c.Senders > maxParties:
		return fmt.Errorf("senders must be from 1 to %d", maxParties)
	case c.Consumers < 1 || c.Consumers > maxParties:
		return fmt.Errorf("consumers must be from 1 to %d", maxParties)
	case c.InFlight < 1 || c.InFlight > maxInFlight/c.Senders:
		return fmt.Errorf("senders times in-flight must be from 1 to %d", maxInFlight)
	case c.BodyBytes < minBodyBytes:
		return fmt.Errorf("size must be at least %d bytes, so that a body can be checked", minBodyBytes)
	case c.BodyBytes > maxInFlightBytes/(c.Senders*c.InFlight):
		return errors.New("senders times in-flight times size must be at most 1 GiB")
	case c.Count < 0 || c.Warmup < 0:
		return errors.New("count and warmup cannot be negative")
	case c.Count == 0 && c.Duration <= 0:
		return errors.New("duration or count must be positive")
	case c.Timeout <= 0:
		return errors.New("timeout must be positive")
	}
	return nil
}

type Result struct {
	// Messages is how many were received during the measurement, which took Seconds.
	Messages  int64   `json:"messages"`
	Seconds   float64 `json:"seconds"`
	PerSecond float64 `json:"messagesPerSecond"`
	// The percentiles are of the time from a send to its confirmation.
	P50Micros float64 `json:"sendP50Micros"`
	P99Micros float64 `json:"sendP99Micros"`
	// Checked counts all messages, including those before and after the measurement.
	Checked int64 `json:"checked"`
	// Redelivered counts repeats that the broker flagged, as it may after a failover.
	Redelivered int64 `json:"redelivered"`
}

// Run fails if a message is refused, lost, damaged, repeated without a flag or left in the queue.
func Run(ctx context.Context, queue Queue, config Config) (Result, error) {
	if err := config.Validate(); err != nil {
		return Result{}, err
	}
	ahead := config.Senders*config.InFlight + min(maxAhead, maxAheadBytes/config.BodyBytes)
	r := &run{Config: config, ledger: newLedger(config.Senders, config.BodyBytes), ahead: make(chan struct{}, ahead), done: make(chan struct{})}
	r.ctx, r.fail = context.WithCancelCause(ctx)
	defer r.fail(nil)

	consuming, stopConsumers := context.WithCancel(r.ctx)
	result, err := r.drive(consuming, queue)
	if err != nil {
		r.fail(err)
	}
	stopConsumers()
	r.senders.Wait()
	r.consumers.Wait()
	if err := context.Cause(r.ctx); err != nil {
		return Result{}, err
	}

	ctx, cancel := context.WithTimeout(ctx, config.Timeout)
	defer cancel()
	if left, err := queue.Remaining(ctx); err != nil {
		return Result{}, fmt.Errorf("check that the queue is empty: %w", err)
	} else if left > 0 {
		return Result{}, fmt.Errorf("%d messages are still in the queue after all were acknowledged", left)
	}
	result.P50Micros, result.P99Micros = r.latency.micros(0.5), r.latency.micros(0.99)
	result.Checked, result.Redelivered = r.received.Load(), r.redelivered.Load()
	return result, nil
}

type run struct {
	Config
	ctx                context.Context // ends with the first failure
	fail               context.CancelCauseFunc
	senders, consumers sync.WaitGroup

	ledger  *ledger
	latency histogram
	// ahead holds a token for each message that has been started and not yet received.
	ahead chan struct{}
	// done is closed when the senders have finished and all has been received.
	done chan struct{}

	measuring, stopping              atomic.Bool
	confirmed, received, redelivered atomic.Int64
	// unfinished is the number of senders still at work, plus the messages that were started and not yet received.
	unfinished atomic.Int64
}

func (r *run) drive(consuming context.Context, queue Queue) (Result, error) {
	senders, err := r.connect(consuming, queue)
	if err != nil {
		return Result{}, err
	}
	start := func() {
		r.unfinished.Store(int64(len(senders)))
		for id, sender := range senders {
			r.senders.Go(func() {
				if err := r.send(id, sender); err != nil {
					r.fail(err)
					return
				}
				r.finishOne()
			})
		}
	}
	if r.Count > 0 {
		return r.measure(func() error { start(); return r.await(nil) })
	}
	start()
	if err := r.warmUp(); err != nil {
		return Result{}, err
	}
	result, err := r.measure(func() error { return r.await(time.After(r.Duration)) })
	if err != nil {
		return Result{}, err
	}
	r.stopping.Store(true)
	if err := r.await(nil); err != nil {
		return Result{}, err
	}
	if result.Messages == 0 {
		return Result{}, fmt.Errorf("no message arrived in the %v measured: measure for longer", r.Duration)
	}
	return result, nil
}

// warmUp lasts while the senders' lead over the consumers grows, which maxAhead bounds. While the lead grows, the
// broker does more work than the rate of received messages shows, so a measurement would be too low.
func (r *run) warmUp() error {
	for greatest := int64(0); ; {
		before := r.received.Load()
		if err := r.await(time.After(r.Warmup)); err != nil || r.Warmup == 0 {
			return err
		}
		received := r.received.Load()
		lead := r.confirmed.Load() - received
		if lead-greatest <= (received-before)/steadyShare {
			return nil
		}
		greatest = lead
	}
}

func (r *run) connect(consuming context.Context, queue Queue) ([]Sender, error) {
	ctx, cancel := context.WithTimeout(r.ctx, r.Timeout)
	defer cancel()
	senders := make([]Sender, r.Senders)
	for i := range senders {
		var err error
		if senders[i], err = queue.Sender(ctx); err != nil {
			return nil, err
		}
	}
	for range r.Consumers {
		ready := make(chan struct{})
		r.consumers.Go(func() {
			if err := queue.Consume(consuming, sync.OnceFunc(func() { close(ready) }), r.receive); err != nil {
				r.fail(err)
			}
		})
		select {
		case <-ready:
		case <-ctx.Done():
			return nil, fmt.Errorf("the broker did not accept a consumer within %v", r.Timeout)
		}
	}
	return senders, nil
}

func (r *run) measure(wait func() error) (Result, error) {
	if r.Mark != nil {
		r.Mark()
		defer r.Mark()
	}
	r.measuring.Store(true)
	defer r.measuring.Store(false)
	began, before := time.Now(), r.received.Load()
	err := wait()
	messages, seconds := r.received.Load()-before, time.Since(began).Seconds()
	return Result{Messages: messages, Seconds: seconds, PerSecond: float64(messages) / seconds}, err
}

// await returns at the given time, or when the run is done. It fails if nothing moves for the timeout.
func (r *run) await(until <-chan time.Time) error {
	ticker := time.NewTicker(pollPeriod)
	defer ticker.Stop()
	steps, movedAt := int64(-1), time.Now()
	for {
		select {
		case <-until:
			return nil
		case <-r.done:
			return nil
		case <-r.ctx.Done():
			return context.Cause(r.ctx)
		case <-ticker.C:
		}
		confirmed, received := r.confirmed.Load(), r.received.Load()
		if r.Progress != nil {
			r.Progress(received)
		}
		switch {
		case confirmed+received != steps:
			steps, movedAt = confirmed+received, time.Now()
		case time.Since(movedAt) < r.Timeout:
		case confirmed > received:
			return fmt.Errorf("%d of %d confirmed messages are lost or stuck: none arrived for %v", confirmed-received, confirmed, r.Timeout)
		default:
			return fmt.Errorf("the broker confirmed no send for %v", r.Timeout)
		}
	}
}

func (r *run) receive(body []byte, redelivered bool) {
	switch err := r.ledger.enter(body); {
	case err == nil:
		r.received.Add(1)
		<-r.ahead
		r.finishOne()
	case redelivered && errors.Is(err, errDoubled):
		r.redelivered.Add(1)
	default:
		r.fail(err)
	}
}

func (r *run) finishOne() {
	if r.unfinished.Add(-1) == 0 {
		close(r.done)
	}
}

// quota is a sender's share of Count.
func (r *run) quota(id int) int64 {
	if r.Count == 0 {
		return math.MaxInt64
	}
	share := r.Count / int64(r.Senders)
	if int64(id) < r.Count%int64(r.Senders) {
		share++
	}
	return share
}
