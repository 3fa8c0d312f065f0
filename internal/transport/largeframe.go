package transport

import (
	"context"
	"errors"
	"fmt"
	"time"
)

const (
	// LargeFrameBytes is the size from which a frame needs a share of the memory budget.
	LargeFrameBytes = 64 << 10
	// UnsizedFrameBytes is how far AdmitUnsizedFrame lets a frame grow.
	UnsizedFrameBytes = 1 << 20

	// frameWait is how long a large frame waits for its share.
	frameWait = 5 * time.Minute
	// A frame that holds a share has frameGrace to be transferred, plus a second for each frameRateBytes.
	frameGrace     = 30 * time.Second
	frameRateBytes = 512 << 10
)

// AdmitFrame waits until there is memory to read a large frame. The memory is given back once the frame has been handled.
func (c *Conn[O]) AdmitFrame(size int) error { return c.admit(size, true) }

// AdmitUnsizedFrame is AdmitFrame for a large frame that does not state its size. If the frame outgrows UnsizedFrameBytes, call AdmitFrame too.
// The two use separate budgets. With one, growing frames could hold all of it while each waited for more.
func (c *Conn[O]) AdmitUnsizedFrame() error { return c.admit(UnsizedFrameBytes, false) }

// HoldFrame is AdmitFrame, or AdmitUnsizedFrame if sized is false, for a message that arrives over several calls of Decode.
// The caller gives the memory back, and sets the Reader's deadline.
func (c *Conn[O]) HoldFrame(size int, sized bool) (deadline time.Time, release func(), err error) {
	c.Reader.activity.await(forFrameMemory)
	defer c.Reader.activity.await(forNothing)
	return c.reserve(size, sized)
}

func (c *Conn[O]) admit(size int, sized bool) error {
	deadline, release, err := c.HoldFrame(size, sized)
	if err == nil {
		c.Reader.Deadline, c.frameShares = deadline, append(c.frameShares, release)
	}
	return err
}

func (c *Conn[O]) releaseFrame() {
	for _, release := range c.frameShares {
		release()
		c.Reader.Deadline = time.Time{}
	}
	c.frameShares = nil
}

// WriteLarge calls write once there is memory for it to build a frame of the given size. It is for Encode, and only for slow items.
func (c *Conn[O]) WriteLarge(size int, write func() error) error {
	spool := c.writer.spool
	if err := spool.drain(false); err != nil { // pongs must not collect during a long wait
		return err
	}
	deadline, release, err := c.reserve(max(size, UnsizedFrameBytes), size > UnsizedFrameBytes)
	if err != nil {
		return err
	}
	defer release()
	if err := errors.Join(c.Socket.SetWriteDeadline(deadline), spool.drain(true)); err != nil {
		return err
	}
	return errors.Join(write(), c.Socket.SetWriteDeadline(time.Time{}))
}

// reserve takes a share of one of the two budgets. It returns the deadline for transferring the frame.
func (c *Conn[O]) reserve(size int, sized bool) (deadline time.Time, release func(), err error) {
	ctx, cancel := context.WithTimeout(c.ctx, frameWait)
	defer cancel()
	if release, err = c.Shared.frameMemory(sized).reserve(ctx, int64(size)); err != nil {
		return deadline, nil, fmt.Errorf("wait for %d bytes of memory for a frame: %w", size, err)
	}
	if sized {
		if err := c.term.AwaitRoom(ctx); err != nil {
			release()
			return deadline, nil, err
		}
	}
	return time.Now().Add(frameGrace + time.Duration(size/frameRateBytes)*time.Second), release, nil
}
