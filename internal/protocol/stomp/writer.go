package stomp

import (
	"errors"
	"time"

	"github.com/keelmq/keelmq/internal/broker"
	"github.com/keelmq/keelmq/internal/codec/openwire"
	wire "github.com/keelmq/keelmq/internal/codec/stomp"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/session"
	"github.com/keelmq/keelmq/internal/transport"
)

// outgoing is one of three: a frame, a delivery for a subscription, or a marker.
type outgoing struct {
	frame *wire.Frame
	// last is set on the ERROR that ends the connection.
	last bool

	subscription *subscription
	delivery     model.Delivery
	ackID        string
	written      bool

	// reached is closed once all before it is written and, in auto mode, acknowledged.
	reached chan struct{}
}

type writer struct {
	*connection
	// wrote is set if something was written in this heart-beat period.
	wrote   bool
	spare   []outgoing
	message wire.Frame
	head    []byte
}

// run writes until goodbye is closed. A write has no deadline of its own: a
// consumer may stop reading for as long as it keeps its connection alive.
func (w *writer) run(goodbye <-chan struct{}) (err error) {
	defer close(w.writerGone)
	var beat <-chan time.Time
	if w.beatPeriod > 0 {
		ticker := time.NewTicker(w.beatPeriod)
		defer ticker.Stop()
		beat = ticker.C
	}
	for err == nil {
		select {
		case <-w.outbox.Wake():
			err = w.flush()
		case <-beat:
			if !w.wrote {
				err = w.carrier.beat()
			}
			w.wrote = false
		case <-goodbye:
			if err = w.flush(); err == nil || errors.Is(err, session.ErrSendRefused) {
				w.carrier.hangUp()
			}
			return err
		}
	}
	if errors.Is(err, session.ErrSendRefused) {
		w.carrier.closeWrite()
	}
	return err
}

// Memory that an idle writer may keep.
const (
	maxSpareItems     = 64
	maxSpareHeadBytes = 2 << 10
)

func (w *writer) flush() error {
	items := w.outbox.Take(w.spare)
	acks, last := false, false
	for i := range items {
		if err := w.write(&items[i]); err != nil {
			return err
		}
		acks, last = acks || items[i].awaitsAutoAck(), last || items[i].last
	}
	if err := w.carrier.flush(); err != nil {
		return err
	}
	if last {
		return session.ErrSendRefused
	}
	if drained := w.outbox.Written(); drained || acks {
		w.term.Turn(func(*broker.Broker) { w.settle(items, drained) })
	}
	for i := range items {
		if items[i].reached != nil {
			close(items[i].reached)
		}
	}
	clear(items)
	if w.spare, w.message.Body = items[:0], nil; cap(items) > maxSpareItems && len(items) < cap(items)/8 {
		w.spare = nil
	}
	if clear(w.message.Headers); cap(w.head) > maxSpareHeadBytes {
		w.head, w.message.Headers = nil, nil
	}
	return nil
}

func (o *outgoing) awaitsAutoAck() bool {
	return o.written && o.subscription.mode == ackAuto && o.delivery.Message != nil
}

// settle runs inside a turn.
func (w *writer) settle(items []outgoing, drained bool) {
	if w.session.Closed() {
		return
	}
	for i := range items {
		if item := &items[i]; item.awaitsAutoAck() && item.subscription.consumer != nil {
			if err := item.subscription.consumer.Accept(item.delivery.Ref(), nil); err != nil {
				w.cancel(err)
			}
		}
	}
	if drained {
		w.session.Drained()
	}
}

func (w *writer) write(item *outgoing) error {
	switch s := item.subscription; {
	case item.frame != nil:
		return w.writeFrame(item.frame)
	case s == nil || s.stopped.Load():
		return nil
	case item.delivery.Message == nil:
		w.fillBrowseEnd(&w.message, s)
		return w.writeFrame(&w.message)
	}
	item.written = true
	return w.writeMessage(item, transport.LargeFrameBytes)
}

// writeMessage writes a message whose body inflates to limit at most. A larger one
// is tried again with a share of the budget, as a large frame from a peer is.
func (w *writer) writeMessage(item *outgoing, limit int) error {
	m := item.delivery.Message
	body, bodyErr := openwire.Body{Type: openwire.BodyType(m.Body), Compressed: m.Compressed, Content: m.Content}.Inflate(limit)
	if most := int(w.shared.MaxFrameBytes); errors.Is(bodyErr, openwire.ErrBodyTooLarge) && limit < most {
		return w.writeLarge(item, limit, most)
	}
	w.fillMessage(&w.message, item, body, bodyErr)
	return w.writeFrame(&w.message)
}

func (w *writer) writeLarge(item *outgoing, tried, most int) (err error) {
	var deadline time.Time
	var release func()
	limit := most
	if tried < transport.UnsizedFrameBytes {
		limit = min(transport.UnsizedFrameBytes, most)
		deadline, release, err = w.shared.AdmitUnsizedFrame(w.ctx)
	} else {
		deadline, release, err = w.shared.AdmitFrame(w.ctx, w.term, most)
	}
	if err != nil {
		return err
	}
	defer release()
	if err := w.socket.SetWriteDeadline(deadline); err != nil {
		return err
	}
	return errors.Join(w.writeMessage(item, limit), w.socket.SetWriteDeadline(time.Time{}))
}

func (w *writer) writeFrame(f *wire.Frame) error {
	w.head, w.wrote = appendHead(w.head[:0], f, w.version), true
	return w.carrier.write(w.head, f.Body)
}
