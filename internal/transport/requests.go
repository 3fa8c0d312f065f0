package transport

import (
	"context"
	"time"

	"github.com/keelmq/keelmq/internal/broker"
)

// MaxBatch bounds the requests in one locked call.
const MaxBatch = 256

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
	if err := throttleSends(c, p, batch); err != nil {
		return err
	}
	for len(batch) > 0 {
		if !c.term.Call(func(*broker.Broker) {
			for ; len(batch) > 0 && !c.Session.Paused() && !p.Paused(); batch = batch[1:] {
				if !c.Session.Aborted() || p.IsSend(&batch[0]) {
					p.Handle(batch[0])
				}
			}
		}) {
			return ErrStopped
		}
		if len(batch) > 0 {
			select {
			case <-c.resumed:
			case <-c.ctx.Done():
				return context.Cause(c.ctx)
			}
		}
	}
	return nil
}

// throttleSends waits while the disk is behind, if the batch has a send.
func throttleSends[R, O any](c *Conn[O], p Protocol[R, O], batch []R) error {
	sends := 0
	for i := range batch {
		if p.IsSend(&batch[i]) {
			sends++
		}
	}
	switch sends {
	case 0:
		return nil
	case 1:
		return c.term.AwaitRoomForOne(c.ctx)
	}
	return c.term.AwaitRoom(c.ctx)
}
