package node

import (
	"context"
	"sync/atomic"
)

// gate holds senders back. It is opened and shut under the turn's lock.
type gate struct {
	// opened is nil while the gate is open.
	opened atomic.Pointer[chan struct{}]
}

func (g *gate) set(shut bool) {
	switch opened := g.opened.Load(); {
	case shut && opened == nil:
		g.opened.Store(new(make(chan struct{})))
	case !shut && opened != nil:
		g.opened.Store(nil)
		close(*opened)
	}
}

func (e *Engine) backlogLimit() int { return int(e.cfg.MemoryBytes / backlogShare) }

func (e *Engine) checkRoom() {
	uncommitted := 0
	if e.term != nil && e.term.core != nil {
		uncommitted = e.term.core.UncommittedBytes()
	}
	e.checkSpace(uncommitted)
	crowded := e.space.crowded()
	backlog, limit := uncommitted+e.storeBytes, e.backlogLimit()
	// More than a sync's worth in the log would only lengthen everyone's wait.
	e.bulkGate.set(crowded || backlog > limit || uncommitted > syncBytes)
	e.singleGate.set(backlog > limit+limit/2)
}

// AwaitRoom holds a sender back while the disk is behind. Only sends wait here.
// The wait ends with ctx or the term, and a disk that never catches up trips the watchdog.
func (t *Term) AwaitRoom(ctx context.Context) error { return t.await(ctx, &t.engine.bulkGate) }

// AwaitRoomForOne is AwaitRoom for a single small message, which is let past
// those who send in bulk.
func (t *Term) AwaitRoomForOne(ctx context.Context) error { return t.await(ctx, &t.engine.singleGate) }

func (t *Term) await(ctx context.Context, g *gate) error {
	opened := g.opened.Load()
	if opened == nil {
		return nil
	}
	// Each waiter goes on once there is room. Looking again could starve it.
	select {
	case <-*opened:
		return nil
	case <-t.ctx.Done():
		return context.Cause(t.ctx)
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
