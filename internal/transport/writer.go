package transport

import (
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/keelmq/keelmq/internal/session"
)

// writer moves a connection's output from its outbox to its socket.
type writer[O any] struct {
	conn *Conn[O]
	// keepAlive is stopped unless the peer has asked for keep-alives.
	keepAlive *time.Ticker
	// flushes takes a channel, which the writer goroutine closes once it has written all that was queued.
	flushes chan chan struct{}
	// refused has a value when a refused send has ended the connection.
	refused chan struct{}
	// stopped is closed when the writer goroutine will write nothing more.
	stopped chan struct{}

	// busy is held throughout a write, and guards the protocol's Encode and the fields below. An inline write never waits for it.
	busy   sync.Mutex
	inline nonBlockingWriter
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

func newWriter[O any](c *Conn[O]) *writer[O] {
	w := &writer[O]{
		conn: c, keepAlive: time.NewTicker(time.Hour),
		flushes: make(chan chan struct{}), refused: make(chan struct{}, 1), stopped: make(chan struct{}),
	}
	w.keepAlive.Stop()
	return w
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
		w.keepAlive.Reset(period)
	}
	// TLS and WebSocket get no inline writes. Their reads may write too, to answer a key update or a ping, and hold
	// the library's write lock while they wait for the peer. An inline write would then wait for that peer as well.
	if socket, ok := c.Socket.(tryWriter); ok && c.webSocket == nil {
		w.inline.socket = socket
		c.outbox.setInlineWrite(w)
	}
	return c.Socket.SetWriteDeadline(time.Time{})
}

// run writes until the reader goroutine has ended, or a write fails.
func (w *writer[O]) run(readEnded <-chan struct{}) (err error) {
	defer close(w.stopped)
	defer w.keepAlive.Stop()
	for c := w.conn; err == nil; {
		select {
		case <-c.outbox.wake:
			err = w.flush()
		case flushed := <-w.flushes:
			if err = w.flush(); err == nil {
				close(flushed)
			}
		case <-w.keepAlive.C:
			if !w.endPeriod() {
				c.Answer(*w.keepAliveItem)
				err = w.flush()
				w.endPeriod()
			}
		case <-w.refused:
			if w.flush() == nil {
				c.closeWrite()
			}
			return session.ErrSendRefused
		case <-readEnded:
			if err = w.flush(); err == nil && c.Linger {
				c.linger()
			}
			return err
		}
	}
	return err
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
		w.err = w.encode(c.Socket, c.outbox.take(w.spare))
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
		notify(w.conn.outbox.wake)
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
	items, ok := w.conn.outbox.takeInline(w.spare)
	if !ok {
		return false
	}
	if w.err = w.encode(&w.inline, items); w.err != nil {
		w.conn.cancel(w.err)
		return false
	}
	return len(w.inline.unsent) == 0 && !w.conn.outbox.writtenInline() && len(w.afterWrite) == 0
}

// maxSpareItems is the capacity that a connection without keep-alives may keep however little it writes. With keep-alives, endPeriod frees the slice.
const maxSpareItems = 64

func (w *writer[O]) encode(socket io.Writer, items []O) error {
	if w.spare = items[:0]; len(items) == 0 {
		return nil
	}
	out := newFrameWriter(socket, w.conn.webSocket)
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

var errWriterStopped = errors.New("the socket can no longer be written to")

// AwaitWritten waits until all that is queued has been written, and the functions that Encode returned for it have been called.
func (c *Conn[O]) AwaitWritten(timeout time.Duration) error {
	flushed, timedOut := make(chan struct{}), time.After(timeout)
	for flushes := c.writer.flushes; ; flushes = nil {
		select {
		case flushes <- flushed:
		case <-flushed:
			return nil
		case <-c.writer.stopped:
			return errWriterStopped
		case <-timedOut:
			return ErrNotReading
		case <-c.ctx.Done():
			return context.Cause(c.ctx)
		}
	}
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
