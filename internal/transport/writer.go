package transport

import (
	"io"
	"sync"
	"time"
)

// writer moves a connection's output from its outbox to its socket.
type writer[O any] struct {
	conn *Conn[O]

	// busy is held throughout a write, and guards the protocol's Encode and the fields below. An inline write never waits for it.
	busy sync.Mutex
	// A plain socket's inline writes go through inline. With TLS or WebSocket, all writes go through spool.
	inline nonBlockingWriter
	spool  *spool
	// err is the first error of a write. Nothing may be written after it, since the peer would miss the frames in between.
	err error
	// afterWrite has the results of Encode that the writer goroutine has yet to call. An inline write may not take the broker's lock.
	afterWrite []func()
	// keepAliveItem is nil unless the peer has asked for keep-alives. wrote is set if a frame was written in the current period.
	keepAliveItem *O
	wrote         bool
	// spare is an empty slice for the outbox to fill next.
	spare []O
}

// EndHandshake lifts the handshake's deadline for writes, and allows inline writes. If period is not zero,
// keepAlive is written at the end of each period in which nothing else was.
//
// From now on a write has no deadline. A consumer may stop reading for as long as it keeps
// sending keep-alives. If it falls silent, the reader goroutine ends the connection.
func (c *Conn[O]) EndHandshake(period time.Duration, keepAlive O) error {
	w := c.writer
	w.busy.Lock()
	defer w.busy.Unlock()
	if period > 0 {
		w.keepAliveItem = &keepAlive
		c.writerLoop.startKeepAlives(period)
	}
	if socket, ok := c.Socket.(tryWriter); ok {
		w.inline.socket = socket
		c.outbox.setInlineWrite(w)
	} else if w.spool, ok = layer[*spool](c.Socket); ok {
		w.spool.start(&c.writerLoop)
		c.outbox.setInlineWrite(w)
	}
	return c.Socket.SetWriteDeadline(time.Time{})
}

// endPeriod reports whether anything was written in the keep-alive period that ends now.
func (w *writer[O]) endPeriod() (wrote bool) {
	w.busy.Lock()
	defer w.busy.Unlock()
	wrote, w.wrote, w.spare = w.wrote, false, nil
	return wrote
}

// flush writes all that is queued, and then tells the protocol and the session.
func (w *writer[O]) flush() error {
	afterWrite, drained, err := w.writeAll()
	if c := w.conn; drained || len(afterWrite) > 0 {
		_ = c.Locked(func() { // the connection ends with its term anyway
			if c.Session.Closed() {
				return
			}
			for _, f := range afterWrite {
				f()
			}
			if drained {
				c.Session.Drained()
			}
		})
	}
	return err
}

func (w *writer[O]) writeAll() (afterWrite []func(), drained bool, err error) {
	c := w.conn
	w.busy.Lock()
	defer w.busy.Unlock()
	if w.err == nil && len(w.inline.unsent) > 0 {
		_, w.err = c.Socket.Write(w.inline.unsent)
		w.inline.unsent = nil
	}
	if w.err == nil {
		w.err = w.spool.drain(true)
	}
	if w.err == nil {
		w.err = w.encode(c.Socket, w.spool, c.outbox.take(w.spare))
	}
	if w.err == nil {
		w.err = w.spool.drain(false)
	}
	if w.err != nil {
		return nil, false, w.err
	}
	afterWrite, w.afterWrite = w.afterWrite, nil
	return afterWrite, c.outbox.written(), nil
}

// Run implements node.InlineWrite. It leaves to the writer goroutine whatever it cannot do without waiting.
func (w *writer[O]) Run() {
	if !w.writeInline() {
		w.conn.writerLoop.request(jobWrite)
	}
}

// awaitInlineWrite waits for an inline write that took its items before the outbox closed. Its Encode may still charge memory.
func (w *writer[O]) awaitInlineWrite() {
	w.busy.Lock()
	defer w.busy.Unlock()
	w.spare = nil
}

// trim frees the slices of a connection that has gone idle, unless it is writing.
func (w *writer[O]) trim() {
	if w.conn.outbox.trim(); w.busy.TryLock() {
		w.spare = nil
		w.busy.Unlock()
	}
}

func (w *writer[O]) writeInline() (finished bool) {
	if !w.busy.TryLock() {
		return false
	}
	defer w.busy.Unlock()
	if w.err != nil || len(w.inline.unsent) > 0 {
		return false
	}
	var socket io.Writer = &w.inline
	if w.spool != nil {
		if socket = w.conn.Socket; !w.spool.collect() {
			return false
		}
	}
	items, ok := w.conn.outbox.takeInline(w.spare)
	if !ok {
		return false // the writer goroutine drains the spool
	}
	if w.err = w.encode(socket, nil, items); w.err != nil {
		w.conn.cancel(w.err)
		return false
	}
	sent := len(w.inline.unsent) == 0 && (w.spool == nil || w.spool.tryDrain())
	return sent && !w.conn.outbox.writtenInline() && len(w.afterWrite) == 0
}

// maxSpareItems is the capacity that a connection without keep-alives may keep however little it writes. With keep-alives, endPeriod frees the slice.
const maxSpareItems = 64

// encode waits for the socket of a spool whenever that is full. For an inline write, the spool is nil.
func (w *writer[O]) encode(socket io.Writer, spool *spool, items []O) error {
	if w.spare = items[:0]; len(items) == 0 {
		return nil
	}
	out := newFrameWriter(socket, spool)
	afterWrite, err := w.conn.encoder.Encode(out, items)
	if err == nil {
		err = out.flush()
	}
	if err == nil && afterWrite != nil {
		w.afterWrite = append(w.afterWrite, afterWrite)
	}
	w.wrote = w.wrote || out.wrote
	out.release()
	if clear(items); w.keepAliveItem == nil && cap(items) > maxSpareItems && len(items) < cap(items)/8 {
		w.spare = nil
	}
	return err
}

// tryWriter is a socket that can be written to without waiting. One goroutine at a time may call its TryWrite and Write.
type tryWriter interface {
	// TryWrite returns how many bytes the socket took. The next Write reports any error.
	TryWrite(p []byte) int
}

// nonBlockingWriter keeps what the socket does not take at once.
type nonBlockingWriter struct {
	socket tryWriter
	unsent []byte
}

func (w *nonBlockingWriter) Write(p []byte) (int, error) {
	taken := 0
	if len(w.unsent) == 0 {
		taken = w.socket.TryWrite(p)
	}
	w.unsent = append(w.unsent, p[taken:]...)
	return len(p), nil
}
