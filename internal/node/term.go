package node

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync/atomic"
	"time"

	"github.com/keelmq/keelmq/internal/broker"
)

// ErrNotLeader is the cause of a term's end when another node takes over.
var ErrNotLeader = errors.New("this node is not the leader")

// Term is one stretch of leadership, with its core. Clients belong to a term and end with it.
type Term struct {
	engine *Engine
	number uint64
	ctx    context.Context
	cancel context.CancelCauseFunc
	// uncommittedBytes is changed by the log's goroutine.
	uncommittedBytes atomic.Int64

	// The turn guards the rest.
	core     *broker.Core
	stopping bool
	// shortage is what core was last told of the disks.
	shortage shortage
	// settled, if set, is closed once core has nothing left to commit.
	settled chan struct{}
	// stallProgress tells one stall of a queue from the next.
	stallProgress uint64
	turnStarted   time.Time
}

// Lead waits until this node serves clients. In a cluster it waits only through
// an election that this node may win, and otherwise returns ErrNotLeader.
func (e *Engine) Lead(ctx context.Context) (*Term, error) {
	for {
		if t := e.serving.Load(); t != nil && t.ctx.Err() == nil {
			return t, nil
		}
		e.mu.Lock()
		t, ready := e.serving.Load(), e.termReady
		e.mu.Unlock()
		if t != nil && t.ctx.Err() == nil {
			return t, nil
		}
		door, moved := e.Door()
		if door == DoorShut {
			return nil, ErrNotLeader
		}
		select {
		case <-ready:
		case <-moved:
		case <-e.ctx.Done():
			return nil, context.Cause(e.ctx)
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

// Context ends with the term. Its cause says why.
func (t *Term) Context() context.Context { return t.ctx }

// Turn runs f with core to itself, and reports whether it did: it does not once
// the term is over. f must not wait for anything.
func (t *Term) Turn(f func(*broker.Core)) bool {
	t.engine.lockForTurn()
	defer t.engine.unlockAfterTurn()
	return !t.stopping && t.turn(f)
}

// turn is Turn for a caller that holds the lock.
func (t *Term) turn(f func(*broker.Core)) bool {
	e, c := t.engine, t.core
	if c == nil || t.ctx.Err() != nil {
		return false
	}
	now := time.Now()
	if e.cluster != nil && e.cluster.leaseExpired(now) {
		t.cancel(errLeaseExpired)
		return false
	}
	t.turnStarted = now
	e.coreProgress.Add(1)
	defer e.failOnPanic()
	e.paths.turn.Do(func() {
		c.Begin(now)
		t.tellSpace(c)
		f(c)
		c.End()
	})
	t.handOff()
	return true
}

// Guard runs f. If f panics, Guard stops the broker and returns. Every goroutine that serves a connection runs under it.
func (e *Engine) Guard(f func()) {
	defer e.failOnPanic()
	f()
}

// failOnPanic stops the broker on a broken invariant, and leaves a program that embeds it running.
func (e *Engine) failOnPanic() {
	if r := recover(); r != nil {
		e.Fail(fmt.Errorf("internal error: %v", r))
		defer func() { _ = recover() }() // the logger may be what panics
		e.cfg.Logger.Error("internal error", "panic", r, "stack", string(debug.Stack()))
	}
}

// handOff passes on what a turn has produced.
func (t *Term) handOff() {
	e, c, in := t.engine, t.core, &t.engine.inbox
	if c.HasRecords() && t.mayPropose() {
		e.wakeLog.notify()
	}
	queued := len(in.scratch)
	in.scratch, in.reads = c.TakeStoreWork(in.scratch, in.reads)
	for _, op := range in.scratch[queued:] {
		e.addToInbox(op.Size())
	}
	if len(in.reads) > 0 {
		e.wakeStore.notify()
	}
	if deadline := c.Deadline(); e.alarmAt.IsZero() || deadline.Before(e.alarmAt) {
		e.alarmAt = deadline
		e.alarm.Reset(time.Until(deadline))
	}
	if t.settled != nil && c.Settled() {
		close(t.settled)
		t.settled = nil
	}
	e.checkRoom()
}

// beginTerm asks the store for the state that the term's core starts from. The caller holds the lock.
func (e *Engine) beginTerm(number uint64) {
	t := &Term{engine: e, number: number}
	t.ctx, t.cancel = context.WithCancelCause(e.ctx)
	e.term, e.inbox.load = t, true
	e.wakeStore.notify()
}

// endTerm discards core and, through the term's context, its clients. The caller holds the lock.
func (e *Engine) endTerm(cause error) {
	e.term.cancel(cause)
	e.term.core = nil
	e.term = nil
	e.serving.Store(nil)
	e.inbox.scratch, e.inbox.reads, e.inbox.load = nil, nil, false
	e.paths.dispatch.Leave()
	e.checkRoom()
}

// runAlarm gives core a turn whenever one of its timers is due, which is at least once a second.
func (e *Engine) runAlarm() error {
	for {
		select {
		case <-e.ctx.Done():
			return nil
		case <-e.alarm.C:
		}
		e.mu.Lock()
		e.alarmAt = time.Time{}
		if t := e.term; t != nil {
			t.turn(t.watchQueues)
		}
		e.mu.Unlock()
	}
}

func (t *Term) watchQueues(c *broker.Core) {
	path := t.engine.paths.dispatch
	queue, progress := c.Stall()
	if queue == "" || progress != t.stallProgress {
		path.Leave()
	}
	if t.stallProgress = progress; queue != "" {
		path.Enter()
	}
}

// longTurn is a turn that keeps watchQueues from looking. Shorter ones must not hide a stalled queue.
const longTurn = 100 * time.Millisecond

func (t *Term) turnProgress() {
	t.engine.paths.turn.Progress()
	t.engine.coreProgress.Add(1)
	if time.Since(t.turnStarted) >= longTurn {
		t.engine.paths.dispatch.Progress()
	}
}
