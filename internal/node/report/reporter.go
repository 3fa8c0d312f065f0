// Package report takes the events for the audit trail that happen outside the broker, such as refused logins. They happen
// on followers too, and anyone can cause them. So each node limits its own, and passes them to the leader in the background.
package report

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/keelmq/keelmq/internal/broker/audit"
	"github.com/keelmq/keelmq/internal/model"
)

// Reporter passes one node's events to the audit trail. A nil Reporter ignores them.
type Reporter struct {
	node    string
	logger  *slog.Logger
	store   Store
	started time.Time
	wake    chan struct{}
	stop    context.CancelFunc
	stopped chan struct{}

	mu      sync.Mutex
	limiter audit.Limiter
	// waiting is the events that the leader has yet to store, oldest first. overflow counts those that found no room there.
	waiting  []model.AuditEvent
	overflow model.AuditEvent
}

// Store returns nil once the events are in the trail. After an error it is given them again.
type Store func(context.Context, []model.AuditEvent) error

const (
	maxWaiting   = 500
	batchSize    = 100
	retryPeriod  = time.Second
	storeTimeout = 5 * time.Second
	// closeTimeout is how long the last events may delay a node's stop.
	closeTimeout = time.Second
)

// Start returns a reporter, which runs until Close. node is empty on a lone broker.
func Start(node string, logger *slog.Logger, store Store) *Reporter {
	ctx, stop := context.WithCancel(context.Background())
	r := &Reporter{node: node, logger: logger, store: store, started: time.Now(), wake: make(chan struct{}, 1), stop: stop, stopped: make(chan struct{})}
	go r.run(ctx)
	return r
}

// Report logs an event, and has it stored soon. It does not wait for that. The event is rate-limited.
func (r *Reporter) Report(e model.AuditEvent) {
	if r == nil {
		return
	}
	e.Time, e.Node = time.Now().UnixMilli(), r.node
	e = audit.Trim(e)
	r.mu.Lock()
	admitted := r.limiter.Admit(e, time.Since(r.started))
	r.mu.Unlock()
	if admitted {
		r.add(e)
	}
}

func (r *Reporter) add(e model.AuditEvent) {
	r.mu.Lock()
	if len(r.waiting) < maxWaiting {
		r.waiting = append(r.waiting, e)
	} else {
		r.overflow = audit.Overflow(e, r.overflow.Omitted+max(e.Omitted, 1))
	}
	r.mu.Unlock()
	select {
	case r.wake <- struct{}{}:
	default:
	}
	audit.Log(r.logger, e)
}

func (r *Reporter) run(ctx context.Context) {
	defer close(r.stopped)
	// The timer runs only while there is work, so an idle broker is not woken.
	var retry <-chan time.Time
	for ctx.Err() == nil {
		select {
		case <-r.wake:
		case <-retry:
		case <-ctx.Done():
			continue
		}
		r.addCounts(time.Since(r.started))
		// A store that is under way is not cancelled, since its events would then be stored twice.
		if retry = nil; !r.flush(context.WithoutCancel(ctx), ctx.Done()) {
			retry = time.After(retryPeriod)
		}
	}
	r.addCounts(time.Since(r.started) + audit.Period)
	last, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	r.flush(last, last.Done())
}

func (r *Reporter) addCounts(now time.Duration) {
	r.mu.Lock()
	counts := r.limiter.Counts(now)
	r.mu.Unlock()
	for _, e := range counts {
		r.add(e)
	}
}

// flush stores the events that wait, until one batch fails or stop is closed. It reports whether nothing is left to do later.
func (r *Reporter) flush(ctx context.Context, stop <-chan struct{}) (idle bool) {
	for {
		r.mu.Lock()
		if r.overflow.Omitted > 0 && len(r.waiting) < maxWaiting {
			r.waiting, r.overflow = append(r.waiting, r.overflow), model.AuditEvent{}
		}
		batch, counting := r.waiting[:min(len(r.waiting), batchSize)], r.limiter.Counting()
		r.mu.Unlock()
		if len(batch) == 0 {
			return !counting
		}
		attempt, cancel := context.WithTimeout(ctx, storeTimeout)
		err := r.store(attempt, batch)
		if cancel(); err != nil {
			return false
		}
		r.mu.Lock()
		r.waiting = r.waiting[len(batch):]
		r.mu.Unlock()
		select {
		case <-stop:
			return false
		default:
		}
	}
}

// Close tries once more to store the events that wait. If the log or the broker's lock is stuck, Close gives up waiting for that.
func (r *Reporter) Close() {
	r.stop()
	select {
	case <-r.stopped:
	case <-time.After(2 * closeTimeout):
	}
}
