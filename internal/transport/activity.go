package transport

import "sync/atomic"

// activity is what a reader goroutine shows of itself to the watch over all readers. Its counters wrap around.
type activity struct {
	wait atomic.Uint32
	// batches counts the batches of requests that were handled.
	batches, readBytes atomic.Uint32
}

// readerWait is what a reader is waiting for.
type readerWait uint32

const (
	// forNothing includes the lock, the disk, room in a queue, and a busy connection's next frame.
	forNothing readerWait = iota
	// forPeer is the rest of a frame.
	forPeer
	forFrameMemory
)

func (a *activity) await(w readerWait) { a.wait.Store(uint32(w)) }

type activitySample struct {
	wait               readerWait
	batches, readBytes uint32
}

func (c *Conn[O]) activity() activitySample {
	a := &c.Reader.activity
	return activitySample{readerWait(a.wait.Load()), a.batches.Load(), a.readBytes.Load()}
}

func (c *Conn[O]) hasUnreadInput() bool { return c.Reader.hasUnreadInput() }

func (r *Reader) hasUnreadInput() bool {
	socket, ok := layer[lowWaterSocket](r.Socket)
	return ok && socket.unreadBytes() > 0
}
