package transport

import (
	"context"
	"runtime"
	"time"

	"github.com/keelmq/keelmq/internal/broker"
)

// MaxBatch bounds the requests in one locked call.
const MaxBatch = 256

// A batch that has held the lock for longBatch goes on in another locked call. The clock is read once for each timedRequests.
const (
	longBatch     = 2 * time.Millisecond
	timedRequests = 4
)

// handleBatch makes one locked call, and one more after each pause or each longBatch.
func handleBatch[R, O any](c *Conn[O], p Protocol[R, O], batch []R) error {
	if len(batch) == 0 {
		return nil
	}
	defer c.Reader.activity.batches.Add(1)
	sends := countSends(p, batch)
	c.hasSent = c.hasSent || sends > 0
	if err := throttleSends(c, sends); err != nil {
		return err
	}
	// A huge message stays in memory until it is written, so its frame must stay charged.
	writing, yielded := false, false
	handle := func(*broker.Broker) {
		var began time.Time
		if yielded = false; len(batch) > timedRequests {
			began = time.Now()
		}
		for handled := 0; len(batch) > 0 && !c.Session.Paused() && !p.Paused(&batch[0]); batch, handled = batch[1:], handled+1 {
			if yielded = handled > 0 && handled%timedRequests == 0 && time.Since(began) >= longBatch; yielded {
				break
			}
			if !c.Session.Aborted() || p.IsSend(&batch[0]) {
				p.Handle(batch[0])
			}
		}
		writing = c.Session.WritesAhead()
	}
	for len(batch) > 0 || writing {
		var called bool
		if sends > 1 {
			called = c.term.Call(handle) // more are likely to arrive during the sync, so go on reading
		} else {
			called = c.term.CallAndCommit(handle)
		}
		if !called {
			return ErrStopped
		}
		if yielded {
			runtime.Gosched() // so that a goroutine that waits for the lock gets it first
		} else if len(batch) > 0 || writing {
			select {
			case <-c.resumed:
			case <-c.ctx.Done():
				return context.Cause(c.ctx)
			}
		}
	}
	return nil
}

func countSends[R, O any](p Protocol[R, O], batch []R) (sends int) {
	for i := range batch {
		if p.IsSend(&batch[i]) {
			sends++
		}
	}
	return sends
}

// throttleSends waits while the disk is behind, if there are sends.
func throttleSends[O any](c *Conn[O], sends int) error {
	switch sends {
	case 0:
		return nil
	case 1:
		return c.term.AwaitRoomForOne(c.ctx)
	}
	return c.term.AwaitRoom(c.ctx)
}
