package openwire

import (
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"github.com/keelmq/keelmq/internal/broker"
	wire "github.com/keelmq/keelmq/internal/codec/openwire"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/session"
	"github.com/keelmq/keelmq/internal/transport"
)

// outgoing is a command, or else a delivery that the writer turns into one.
type outgoing struct {
	command  wire.Command
	delivery model.Delivery
}

// writeBufferBytes is how much is gathered for one write. Larger content is written from where it is.
const writeBufferBytes = 128 << 10

// scratch is what a writer needs only while it writes, so idle connections hold none.
type scratch struct {
	buf      []byte
	dispatch wire.MessageDispatch
	message  wire.Message
}

var scratchPool = sync.Pool{New: func() any { return new(scratch) }}

type writer struct {
	*connection
	encoder *wire.Encoder
	// keepAlivePeriod is zero if the peer wants none.
	keepAlivePeriod time.Duration

	// busy is held through a write, by the writer's goroutine or by an errand, and
	// guards the encoder and the rest. An errand never waits for it.
	busy sync.Mutex
	// unsent is what the socket did not take from an errand.
	unsent []byte
	// wrote is set if something was written in this period.
	wrote bool
	spare []outgoing
}

func newWriter(c *connection, terms wire.Terms) *writer {
	// A message is checked against the limit on frames once, when it is sent.
	terms.MaxFrameBytes = 0
	w := &writer{connection: c, encoder: wire.NewEncoder(terms.Format)}
	if terms.MaxInactivity > 0 {
		w.keepAlivePeriod = max(terms.MaxInactivity/3, 10*time.Millisecond)
	}
	if _, ok := c.socket.(transport.TryWriter); ok {
		c.outbox.SetErrand(w)
	}
	return w
}

// run writes until goodbye is closed. A write has no deadline of its own: a
// consumer may stop reading for as long as it keeps sending keep-alives, and
// when it falls silent the reader ends the connection.
func (w *writer) run(goodbye <-chan struct{}) error {
	var keepAlive <-chan time.Time
	if w.keepAlivePeriod > 0 {
		ticker := time.NewTicker(w.keepAlivePeriod)
		defer ticker.Stop()
		keepAlive = ticker.C
	}
	for {
		select {
		case <-w.outbox.Wake():
			if err := w.flush(); err != nil {
				return err
			}
		case <-keepAlive:
			if !w.endPeriod() {
				w.answer(&wire.KeepAliveInfo{})
				if err := w.flush(); err != nil {
					return err
				}
				w.endPeriod()
			}
		case <-w.ending:
			if w.flush() == nil {
				transport.CloseWrite(w.socket)
			}
			return session.ErrSendRefused
		case <-goodbye:
			return w.flush()
		}
	}
}

// endPeriod reports whether anything was written in it.
func (w *writer) endPeriod() (wrote bool) {
	w.busy.Lock()
	defer w.busy.Unlock()
	wrote, w.wrote, w.spare = w.wrote, false, nil
	return wrote
}

func (w *writer) flush() error {
	drained, err := w.writeAll()
	if drained {
		w.term.Turn(func(*broker.Broker) { w.session.Drained() })
	}
	return err
}

func (w *writer) writeAll() (drained bool, err error) {
	w.busy.Lock()
	defer w.busy.Unlock()
	if len(w.unsent) > 0 {
		if _, err := w.socket.Write(w.unsent); err != nil {
			return false, err
		}
		w.unsent = nil
	}
	if err := w.write(w.socket, w.outbox.Take(w.spare)); err != nil {
		return false, err
	}
	return w.outbox.Written(), nil
}

// Run implements node.Errand. It writes a little, if it can without waiting.
func (w *writer) Run() {
	if !w.busy.TryLock() {
		w.outbox.WakeWriter()
		return
	}
	defer w.busy.Unlock()
	if len(w.unsent) == 0 {
		if items, ok := w.outbox.TakeFew(w.spare); ok {
			if err := w.write((*impatient)(w), items); err != nil {
				w.cancel(err)
			} else if len(w.unsent) == 0 {
				w.outbox.WrittenFew()
				return
			}
		}
	}
	w.outbox.WakeWriter()
}

// impatient keeps what the socket does not take at once.
type impatient writer

func (w *impatient) Write(p []byte) (int, error) {
	taken := 0
	if len(w.unsent) == 0 {
		taken = w.socket.(transport.TryWriter).TryWrite(p)
	}
	w.unsent = append(w.unsent, p[taken:]...)
	return len(p), nil
}

func (w *writer) write(socket io.Writer, items []outgoing) error {
	s := scratchPool.Get().(*scratch)
	err := w.encode(socket, s, items)
	if s.dispatch, s.message = (wire.MessageDispatch{}), (wire.Message{}); cap(s.buf) <= 4*writeBufferBytes {
		scratchPool.Put(s)
	}
	clear(items)
	w.spare, w.wrote = items[:0], w.wrote || len(items) > 0
	return err
}

func (w *writer) encode(socket io.Writer, s *scratch, items []outgoing) (err error) {
	now := time.Now().UnixMilli()
	s.buf = s.buf[:0]
	for i := range items {
		cmd, large := items[i].command, false
		if cmd == nil {
			fillDispatch(&s.dispatch, &s.message, &items[i].delivery, now)
			cmd, large = &s.dispatch, s.dispatch.Message != nil && len(s.message.Content) >= writeBufferBytes
		}
		var gap wire.Gap
		if large {
			s.buf, gap, err = w.encoder.AppendSplit(s.buf, cmd)
		} else {
			s.buf, err = w.encoder.Append(s.buf, cmd)
		}
		switch {
		case err != nil:
			return fmt.Errorf("encode %s: %w", nameOf(cmd), err)
		case large:
			pieces := net.Buffers{s.buf[:gap.At], gap.Content, s.buf[gap.At:]}
			_, err = pieces.WriteTo(socket)
		case len(s.buf) >= writeBufferBytes || i == len(items)-1:
			_, err = socket.Write(s.buf)
		default:
			continue
		}
		if s.buf = s.buf[:0]; err != nil {
			return err
		}
	}
	return nil
}
