package conn

const (
	// maxInlineBytes is the most that Release writes. Beside a longer write, waking the writer costs little.
	maxInlineBytes = 64 << 10
	// loneCallsNeeded is how many calls in a row must find no other call unanswered, before a connection that
	// callers have shared is corked again.
	loneCallsNeeded = 8
)

// A Cork lets a caller write its frames inline, which saves waking the writing goroutine. While the cork is in,
// queued frames wait for Release. So its holder may take locks, but must not wait for anything else or run the
// application's code. The zero Cork does nothing.
type Cork struct{ conn *Conn }

// Cork returns the zero Cork unless the connection is idle, because a busy one gains more from the writer's batches.
// It also does so with TLS, since a write through crypto/tls may wait for the peer.
func (c *Conn) Cork() Cork {
	if c.socket.raw == nil || c.Endpoint.TLS {
		return Cork{}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.owner != nobody || c.hasQueued() || len(c.calls) > 0 || c.sharedCalls > 0 {
		return Cork{}
	}
	c.owner = corkHolder
	return Cork{c}
}

// Release writes as much of the queue as the socket takes at once, and leaves the rest to the writer. It never
// waits for the peer. Call it once, with no lock held.
func (k Cork) Release() {
	c := k.conn
	if c == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.flushAcks()
	if len(c.out) == 0 || len(c.out) > maxInlineBytes {
		c.owner = nobody
	} else {
		buffer := c.takeQueued()
		c.mu.Unlock()
		written, err := c.socket.raw.TryWrite(buffer)
		if err != nil {
			c.Fail(err)
		}
		c.mu.Lock()
		if written < len(buffer) { // the rest goes ahead of what was queued meanwhile
			buffer, c.out = c.out, append(buffer[:copy(buffer, buffer[written:])], c.out...)
		}
		c.disown(buffer)
	}
	if c.hasQueued() {
		c.wakeWriter()
	}
}

// hasQueued reports whether the writer has work. It needs mu.
func (c *Conn) hasQueued() bool { return len(c.out) > 0 || c.acks.of != nil || c.last }

// noteCall is told of each new call, under mu. When many callers share a connection, their answers arrive together,
// so the first to call again finds the connection idle. If that caller wrote inline, its message would have a sync
// to itself, and the others would wait for that sync. sharedCalls keeps Cork from allowing that.
func (c *Conn) noteCall() {
	if len(c.calls) > 0 {
		c.sharedCalls = loneCallsNeeded
	} else if c.sharedCalls > 0 {
		c.sharedCalls--
	}
}
