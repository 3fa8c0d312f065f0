package node

import (
	"context"
	"sync/atomic"
)

// throttle holds senders back. It is set under the broker's lock, and read without it.
type throttle struct {
	// released is closed when senders may go on. It is nil while they need not wait.
	released atomic.Pointer[chan struct{}]
}

func (t *throttle) set(hold bool) {
	switch released := t.released.Load(); {
	case hold && released == nil:
		t.released.Store(new(make(chan struct{})))
	case !hold && released != nil:
		t.released.Store(nil)
		close(*released)
	}
}

// updateThrottles follows each change of the backlog. The caller holds the lock.
func (d *driver) updateThrottles() {
	uncommitted := 0
	if d.term != nil && d.term.broker != nil {
		uncommitted = d.term.broker.UncommittedBytes()
	}
	d.updateShortage(uncommitted)
	backlog, limit := uncommitted+d.bytesForStore(), d.env.Tuning.BacklogBytes
	d.countBacklog(backlog)
	// More than one sync's worth of uncommitted records would only lengthen everyone's wait.
	d.bulkThrottle.set(d.node.disk.SendersAwaitFlush() || backlog > limit || uncommitted > d.env.Tuning.SyncBytes)
	d.singleThrottle.set(backlog > limit+limit/2)
}

// AwaitRoom holds a sender back while the log or the store is behind. Only sends wait here.
// The wait ends with ctx or the term, and a disk that never catches up trips the watchdog.
func (t *Term) AwaitRoom(ctx context.Context) error { return t.await(ctx, &t.driver.bulkThrottle) }

// AwaitRoomForOne is AwaitRoom for a single small message, which may pass those who send in bulk.
func (t *Term) AwaitRoomForOne(ctx context.Context) error {
	return t.await(ctx, &t.driver.singleThrottle)
}

func (t *Term) await(ctx context.Context, throttle *throttle) error {
	released := throttle.released.Load()
	if released == nil {
		return nil
	}
	// A sender that was released does not look at the throttle again, since faster senders could then starve it.
	t.driver.wait(nil, *released, t.ctx.Done(), ctx.Done())
	if err := context.Cause(t.ctx); err != nil {
		return err
	}
	return context.Cause(ctx)
}
