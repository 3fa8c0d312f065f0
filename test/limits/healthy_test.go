//go:build linux

package limits

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/keelmq/keelmq/internal/codec/openwire"
	"github.com/keelmq/keelmq/internal/testkit/wiretest"
)

// healthyPair sends one message in each healthyPeriod through a destination of its own, and receives it.
//
// A slow message also counts for each message that was due while it was under way, with the time that one would
// have waited. Otherwise a stall of a second would be one slow message among thousands, and would not show in the p99.
type healthyPair struct {
	cancel  context.CancelFunc
	running sync.WaitGroup

	// These may be read after stop.
	latencies []time.Duration
	err       error
	// holdSeconds is the longest hold of the broker's lock that was seen while the pair ran.
	holdSeconds float64
}

const (
	healthyPeriod = 10 * time.Millisecond
	// holdPeriod is less than the minute for which the broker remembers its longest hold.
	holdPeriod = 50 * time.Second
	holdMetric = "keelmq_lock_longest_hold_seconds"
)

// startHealthy starts the pair. Its messages are persistent if they go to a queue.
func (r *rig) startHealthy(through openwire.Destination) {
	sender, receiver := r.dial(), r.dial()
	producer, body := must(sender.NewProducer()), make([]byte, 1024)
	must(receiver.Subscribe(through, 10))
	pass := func() error {
		m := producer.Message(through, body)
		m.Persistent = through.Kind == openwire.Queue
		if err := sender.Call(m); err != nil {
			return err
		}
		d, err := receiver.Receive()
		if err != nil {
			return err
		}
		return receiver.Post(wiretest.Ack(d, openwire.AckStandard))
	}
	ctx, cancel := context.WithCancel(context.Background())
	p := &healthyPair{cancel: cancel}
	r.pair = p
	p.running.Go(func() { p.run(ctx, pass) })
	p.running.Go(func() {
		for {
			select {
			case <-time.After(holdPeriod):
				seconds, _ := r.metric(holdMetric) // finishHealthy reports a broker that does not answer
				p.holdSeconds = max(p.holdSeconds, seconds)
			case <-ctx.Done():
				return
			}
		}
	})
}

func (p *healthyPair) run(ctx context.Context, pass func() error) {
	for more := true; more; more = p.err == nil && ctx.Err() == nil {
		began := time.Now()
		p.err = pass()
		for took := time.Since(began); took > 0; took -= healthyPeriod {
			p.latencies = append(p.latencies, took)
		}
		time.Sleep(healthyPeriod - time.Since(began))
	}
}

func (p *healthyPair) stop() {
	p.cancel()
	p.running.Wait()
}

// finishHealthy stops the pair, if it is running, and reports how it fared.
func (r *rig) finishHealthy() {
	p := r.pair
	if r.pair = nil; p == nil {
		return
	}
	p.stop()
	slices.Sort(p.latencies)
	p99, worst := p.latencies[len(p.latencies)*99/100], slices.Max(p.latencies)
	seconds, err := r.metric(holdMetric)
	r.report(p99.Seconds()*1000, "healthy-p99-ms")
	r.report(worst.Seconds()*1000, "healthy-worst-ms")
	r.report(max(p.holdSeconds, seconds)*1000, "lock-hold-ms")
	switch {
	case p.err != nil || err != nil:
		r.tb.Errorf("the healthy pair failed: %v", cmp.Or(p.err, err))
	case p99 >= maxP99 || worst > maxPause:
		r.tb.Errorf("the healthy pair was held up: its p99 is %s, and its worst %s", p99, worst)
	}
}
