package transport

import (
	"context"
	"runtime"
	"time"

	"github.com/keelmq/keelmq/internal/broker"
)

// MaxBatch bounds the requests in one locked call.
const MaxBatch = 256

// yieldBatch is the size of a batch after which the reader lets other goroutines run. A client that streams never
// makes its reader wait, and Go would let the reader keep its processor for 10 ms at a time.
const yieldBatch = 32

// read is the reader goroutine. It returns the error that ends the connection.
func read[R, O any](c *Conn[O], p Protocol[R, O]) error {
	// The deadlines cover the writes of a handshake, and the reads of a TLS handshake that a write starts.
	err := c.Socket.SetDeadline(c.Reader.Deadline.Add(GoodbyeTimeout))
	if err == nil {
		err = p.Open()
	}
	if err == nil {
		c.Reader.Deadline, c.Reader.Quota = time.Time{}, 0
		err = readRequests(c, p)
	}
	c.releaseFrame()
	p.Close(err)
	c.DropSession()
	return err
}

func readRequests[R, O any](c *Conn[O], p Protocol[R, O]) error {
	var batch []R
	for {
		var readErr error
		batch, readErr = p.Decode(batch[:0])
		if err := handleBatch(c, p, batch); err != nil {
			return err
		}
		if readErr != nil {
			return readErr
		}
		if len(batch) >= yieldBatch {
			runtime.Gosched()
		}
		if clear(batch); len(batch) < cap(batch)/8 {
			batch = nil
		}
		c.releaseFrame()
		if err := c.outbox.awaitAnswersRead(c.ctx); err != nil {
			return err
		}
	}
}

// handleBatch makes one locked call, and one more after each pause.
func handleBatch[R, O any](c *Conn[O], p Protocol[R, O], batch []R) error {
	sends := countSends(p, batch)
	if err := throttleSends(c, sends); err != nil {
		return err
	}
	// A huge message stays in memory until it is written, so its frame must stay charged.
	writing := false
	handle := func(*broker.Broker) {
		for ; len(batch) > 0 && !c.Session.Paused() && !p.Paused(&batch[0]); batch = batch[1:] {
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
		if len(batch) > 0 || writing {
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
