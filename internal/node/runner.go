package node

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/keelmq/keelmq/internal/node/sched"
)

// runner starts a node's goroutines and stops them at the first failure. Every part of the node embeds it.
type runner struct {
	env     *Environment
	logger  *slog.Logger
	paths   paths
	dataDir string
	started time.Time

	// ctx ends when the node fails or is closed.
	ctx        context.Context
	cancel     context.CancelCauseFunc
	goroutines *group
}

func newRunner(cfg Config) *runner {
	r := &runner{env: cfg.Environment, logger: cfg.Logger, paths: newPaths(cfg.Watchdog), dataDir: cfg.Dir}
	r.started, r.goroutines = r.now(), r.newGroup()
	r.ctx, r.cancel = context.WithCancelCause(context.Background())
	return r
}

// Fail stops the node because of err. Nothing is confirmed afterwards. It never blocks.
func (r *runner) Fail(err error) {
	if errors.Is(err, syscall.ENOSPC) {
		err = fmt.Errorf("the disk that holds %s is full (%w): free some space there and start again", r.dataDir, err)
	}
	r.cancel(err)
}

// Done is closed once the node has failed or is being closed.
func (r *runner) Done() <-chan struct{} { return r.ctx.Done() }

// Err returns why the node failed, or nil.
func (r *runner) Err() error {
	if err := context.Cause(r.ctx); !errors.Is(err, ErrStopped) {
		return err
	}
	return nil
}

// Guard runs f. If f panics, Guard stops the node and returns. Every goroutine that serves a connection runs under it.
func (r *runner) Guard(f func()) {
	defer r.failOnPanic()
	f()
}

// failOnPanic must be deferred. A panic then stops the node, and not the program that embeds it.
func (r *runner) failOnPanic() {
	if cause := recover(); cause != nil {
		r.Fail(fmt.Errorf("internal error: %v", cause))
		defer func() { _ = recover() }() // the logger may be what panics
		if r.logger.Enabled(r.ctx, slog.LevelError) {
			r.logger.Error("internal error", "panic", cause, "stack", string(debug.Stack()))
		}
	}
}

// spawn starts a goroutine that Close waits for. Its error or its panic stops the node.
func (r *runner) spawn(run func() error) {
	r.goroutines.start(func() {
		if err := run(); err != nil {
			r.Fail(err)
		}
	})
}

func (r *runner) now() time.Time { return r.env.Scheduler.Now() }

func (r *runner) since(t time.Time) time.Duration { return r.now().Sub(t) }

// uptime turns a time into a positive number, which an atomic variable can hold.
func (r *runner) uptime(now time.Time) int64 { return 1 + int64(now.Sub(r.started)) }

func (r *runner) newSignal() sched.Signal { return r.env.Scheduler.NewSignal() }

// wait blocks until the signal, which may be nil, is notified or a channel is closed. It reports whether it was the signal.
func (r *runner) wait(signal sched.Signal, closed ...<-chan struct{}) bool {
	var channels sched.Channels
	copy(channels[:len(closed)], closed)
	return r.env.Scheduler.Wait(signal, channels)
}

// sleep reports whether the whole delay passed before a channel was closed.
func (r *runner) sleep(delay time.Duration, closed ...<-chan struct{}) bool {
	timer := r.newSignal()
	timer.NotifyAfter(delay)
	return r.wait(timer, closed...)
}

// withTimeout is context.WithTimeoutCause on the scheduler's clock.
func (r *runner) withTimeout(parent context.Context, timeout time.Duration, cause error) (context.Context, context.CancelCauseFunc) {
	ctx, cancel := context.WithCancelCause(parent)
	r.goroutines.start(func() {
		if r.sleep(timeout, ctx.Done(), r.Done()) {
			cancel(cause)
		} else {
			cancel(context.Cause(r.ctx))
		}
	})
	return ctx, cancel
}

// every calls f once per period, and whenever wake is notified, until the node stops or f fails.
func (r *runner) every(period time.Duration, wake sched.Signal, f func() error) error {
	for ticks := r.newTicker(period, wake); r.wait(wake, r.Done()); {
		ticks.due(r.now())
		if err := f(); err != nil {
			return err
		}
	}
	return nil
}

func (r *runner) pause(place Place) {
	if o := r.env.Observer; o != nil {
		o.Pause(place)
	}
}

// ticker notifies a signal once per period. Whoever waits for the signal must call due after each wait.
type ticker struct {
	signal sched.Signal
	period time.Duration
	next   time.Time
}

func (r *runner) newTicker(period time.Duration, signal sched.Signal) *ticker {
	t := &ticker{signal: signal, period: period, next: r.now().Add(period)}
	signal.NotifyAfter(period)
	return t
}

// due reports whether a period has passed, and then starts the next. Periods that were missed count as one.
func (t *ticker) due(now time.Time) bool {
	if now.Before(t.next) {
		return false
	}
	if t.next = t.next.Add(t.period); !t.next.After(now) {
		t.next = now.Add(t.period)
	}
	t.signal.NotifyAfter(t.next.Sub(now))
	return true
}

// group is a sync.WaitGroup on the scheduler, for one waiter. A panic in one of its goroutines stops the node.
type group struct {
	runner  *runner
	running atomic.Int64
	ended   sched.Signal
}

func (r *runner) newGroup() *group { return &group{runner: r, ended: r.newSignal()} }

func (g *group) start(f func()) {
	g.running.Add(1)
	g.runner.env.Scheduler.Go(func() {
		g.runner.Guard(f)
		g.running.Add(-1)
		g.ended.Notify()
	})
}

func (g *group) wait() {
	for g.running.Load() > 0 {
		g.runner.wait(g.ended)
	}
}
