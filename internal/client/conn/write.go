package conn

import (
	"runtime"
	"time"

	"github.com/keelmq/keelmq/internal/client/wait"
	"github.com/keelmq/keelmq/internal/codec/openwire"
)

// maxQueuedBytes is the length of the write queue at which messages and requests wait for room.
// Acknowledgements never wait, because a consumer's window already bounds them.
const maxQueuedBytes = 1 << 20

// An owner is the one goroutine that may take the write queue and write it to the socket. Having only one keeps the
// frames in order.
type owner uint8

const (
	nobody owner = iota
	writingGoroutine
	corkHolder
)

// write is the writing goroutine. Each write takes whatever was queued during the previous one, so a busy
// connection batches its frames and an idle one adds no delay.
func (c *Conn) write(inactivity time.Duration) error {
	var keepAlive <-chan time.Time
	if inactivity > 0 {
		keepAlive = time.Tick(max(inactivity/4, time.Millisecond))
	}
	for {
		select {
		case <-c.wake:
			runtime.Gosched() // goroutines that are ready to run get their frames into this write
			if err := c.writeQueued(); err != nil {
				return err
			}
		case <-keepAlive:
			c.keepAlive()
		case <-c.ctx.Done():
			return nil
		}
	}
}

func (c *Conn) writeQueued() (err error) {
	c.mu.Lock()
	if c.owner == corkHolder {
		c.mu.Unlock()
		return nil // Release wakes the writer again if anything is left
	}
	c.owner = writingGoroutine
	c.flushAcks()
	buffer, last := c.takeQueued(), c.last
	c.mu.Unlock()
	if len(buffer) > 0 {
		_, err = c.stream.Write(buffer)
	}
	if err != nil {
		return err // the writer stays the owner, so that nothing follows a frame that was cut short
	} else if last {
		return ErrClosed
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.disown(buffer)
	return nil
}

// takeQueued empties the write queue. It needs mu.
func (c *Conn) takeQueued() (buffer []byte) {
	buffer, c.out, c.spare = c.out, c.spare[:0], nil
	c.wrote = c.wrote || len(buffer) > 0
	c.drained.Fire()
	return buffer
}

// disown ends a write, and keeps its buffer for the next. It needs mu.
func (c *Conn) disown(buffer []byte) {
	if c.owner = nobody; cap(buffer) <= 4*maxQueuedBytes {
		c.spare = buffer
	}
}

// wakeWriter is called when the write queue stops being empty. It needs mu.
func (c *Conn) wakeWriter() {
	if c.owner != corkHolder {
		wait.Signal(c.wake)
	}
}

// keepAlive queues a frame if nothing has been written since its last call. An idle connection also gives up a buffer.
func (c *Conn) keepAlive() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.wrote {
		_ = c.enqueue(&openwire.KeepAliveInfo{}, nil) // fails only if the connection has failed
		c.spare = nil
	}
	c.wrote = false
}

// Room returns nil if the write queue has room. Otherwise it returns a channel that closes when the queue has been
// emptied.
func (c *Conn) Room() <-chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.out) < maxQueuedBytes {
		return nil
	}
	return c.drained.Wait()
}
