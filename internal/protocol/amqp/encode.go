package amqp

import (
	"slices"
	"sync"
	"time"

	wire "github.com/keelmq/keelmq/internal/codec/amqp"
	"github.com/keelmq/keelmq/internal/convert"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/transport"
)

// outgoing is an item of output. Its kind says which of the other fields it has.
type outgoing struct {
	kind itemKind
	// id and state belong to an outcomeItem.
	id    uint32
	state *wire.State
	// channel is nil for open and close.
	channel *channel
	// link is set for a delivery, and for a frame that must stay behind the link's deliveries.
	link     *link
	frame    wire.Performative
	delivery model.Delivery
}

type itemKind uint8

const (
	noItem itemKind = iota
	keepAliveItem
	frameItem
	// outcomeItem settles one of the client's deliveries. A run of them with the same state becomes one frame.
	outcomeItem
	deliveryItem
	// windowItem says that the client has opened a channel's window again.
	windowItem
)

// encoder is the state of one call of Encode. It comes from a pool, so an idle connection holds none.
type encoder struct {
	*connection
	out *transport.FrameWriter
	now int64
	// head is where the start of each message is built.
	head []byte
	// touched has the channels that need attention under the broker's lock after the write, and oversized the links that must be detached.
	touched   []*channel
	oversized []oversized
}

type oversized struct {
	link  *link
	bytes int
}

var encoders = sync.Pool{New: func() any { return new(encoder) }}

// Encode implements transport.Protocol.
func (c *connection) Encode(out *transport.FrameWriter, items []outgoing) (afterWrite func(), err error) {
	e := encoders.Get().(*encoder)
	e.connection, e.out = c, out
	parkedBefore := c.parkedBytes
	for len(items) > 0 && err == nil {
		n := 1
		switch item := &items[0]; {
		case item.kind == outcomeItem:
			n, err = e.writeOutcomes(items)
		case item.link != nil:
			err = e.writeOrPark(item)
		case item.kind == frameItem:
			err = e.writeControl(item)
		case item.kind == windowItem:
			err = e.writeParked(item.channel)
		case item.kind == keepAliveItem:
			out.Buf = wire.AppendFrameHeader(out.Buf, wire.AMQPType, 0)
			err = out.EndFrame(nil, 0)
		}
		items = items[n:]
	}
	if c.parkedBytes != parkedBefore {
		c.SetEncoderBytes(c.parkedBytes)
		c.StallDeliveries(c.parkedBytes > maxParkedBytes)
	}
	touched, oversized := e.touched, e.oversized
	if *e = (encoder{head: e.head}); cap(e.head) <= transport.LargeFrameBytes {
		encoders.Put(e)
	}
	if touched == nil && oversized == nil {
		return nil, err
	}
	return followUp(touched, oversized), err
}

// followUp returns what is to be done under the broker's lock after a write.
func followUp(touched []*channel, tooLarge []oversized) func() {
	return func() {
		for _, o := range tooLarge {
			o.link.detachWith(wire.MessageSizeExceeded.Errorf(
				"the next message has %d bytes, and the link's max-message-size is %d: raise it to receive the message", o.bytes, o.link.maxMessageBytes))
		}
		for _, ch := range touched {
			ch.acceptWritten()
			ch.followWindow()
		}
	}
}

func (e *encoder) touch(ch *channel) {
	if n := len(e.touched); n == 0 || e.touched[n-1] != ch {
		e.touched = append(e.touched, ch)
	}
}

// writeOutcomes writes one disposition for the run that items starts with, and returns the run's length.
func (e *encoder) writeOutcomes(items []outgoing) (n int, err error) {
	first := &items[0]
	for n = 1; n < len(items); n++ {
		if next := &items[n]; next.state != first.state || next.channel != first.channel || next.id != first.id+uint32(n) {
			break
		}
	}
	d := wire.Disposition{Role: wire.Receiver, First: first.id, Last: first.id + uint32(n-1), Settled: true, State: *first.state}
	start := len(e.out.Buf)
	e.out.Buf = d.Append(wire.AppendFrameHeader(e.out.Buf, wire.AMQPType, first.channel.number))
	wire.SetFrameSize(e.out.Buf[start:], len(e.out.Buf)-start)
	return n, e.out.EndFrame(nil, 0)
}

// writeControl writes any frame but a transfer.
func (e *encoder) writeControl(item *outgoing) error {
	ch, number := item.channel, uint16(0)
	if ch != nil {
		number = ch.number
	}
	switch p := item.frame.(type) {
	case *wire.Flow:
		// A flow that has been parked must not take back a window that a later one has opened.
		if id := p.NextIncomingID.N; int32(id-ch.toldID) > 0 {
			ch.toldID = id
		}
		p.NextIncomingID.N, p.NextOutgoingID = ch.toldID, ch.window.nextFrameID()
	case *wire.Detach, *wire.End:
		e.dropStopped(ch)
	}
	e.out.Buf = wire.AppendFrame(e.out.Buf, wire.AMQPType, number, item.frame, nil)
	return e.out.EndFrame(nil, 0)
}

// transfer is a message on its way into frames. head and body are what is left to write.
type transfer struct {
	link       *link
	ref        model.MessageRef
	id         int64
	begun      bool
	head, body []byte
}

// valueFactor is about how many bytes of memory it takes to convert a byte of a map or a stream.
const valueFactor = 16

// writeDelivery reserves memory first if the conversion needs much. Only such a delivery may wait, and Prepare has marked it as slow.
// The result is false if the window has no room for the delivery's first frame.
func (e *encoder) writeDelivery(item *outgoing) (begun bool, err error) {
	m := item.delivery.Message
	switch {
	case item.link.stopped.Load():
		return true, nil
	case m.Encoding == model.AMQPEncoding:
	case m.Compressed:
		return e.writeCompressed(item, transport.LargeFrameBytes)
	case len(m.Content) >= transport.LargeFrameBytes && convert.CopiesBody(m):
		err = e.WriteLarge(2*len(m.Content), func() (err error) {
			begun, err = e.writeMessage(item.link, &item.delivery)
			return err
		})
		return begun, err
	}
	return e.writeMessage(item.link, &item.delivery)
}

// writeCompressed writes a delivery whose body inflates to at most limit bytes. If the body
// is larger, writeCompressed reserves memory for a higher limit and tries again.
func (e *encoder) writeCompressed(item *outgoing, limit int) (begun bool, err error) {
	d, higher := item.delivery, int(e.Shared.MaxFrameBytes)
	inflated, tooLarge := convert.Inflate(d.Message, limit)
	if !tooLarge || limit >= higher {
		d.Message = inflated
		return e.writeMessage(item.link, &d)
	}
	if limit < transport.UnsizedFrameBytes {
		higher = min(higher, transport.UnsizedFrameBytes)
	}
	err = e.WriteLarge(higher, func() (err error) {
		begun, err = e.writeCompressed(item, higher)
		return err
	})
	return begun, err
}

func (e *encoder) writeMessage(l *link, d *model.Delivery) (begun bool, err error) {
	if e.now == 0 && d.Message.Expiration != 0 {
		e.now = time.Now().UnixMilli()
	}
	t := transfer{link: l, ref: d.Ref()}
	e.head, t.body = convert.AppendAMQP(e.head[:0], d, e.now)
	t.head = e.head
	if size := len(t.head) + len(t.body); l.maxMessageBytes > 0 && uint64(size) > l.maxMessageBytes {
		l.stopped.Store(true)
		e.oversized = append(e.oversized, oversized{l, size})
		return true, nil
	}
	finished, err := e.writeFrames(&t)
	if !finished && t.begun {
		rest := t
		rest.head = slices.Clone(t.head)
		e.parkRest(&rest)
	}
	return finished || t.begun, err
}

// transferFrameBytes is the most that a transfer's frame takes before its payload.
const transferFrameBytes = 40

// writeFrames writes as much of a transfer as the window allows. It reports whether there is nothing more to write.
func (e *encoder) writeFrames(t *transfer) (finished bool, err error) {
	l, out, room := t.link, e.out, e.frameBytes-transferFrameBytes
	ch := l.channel
	for last := false; !last && err == nil; {
		fromHead := min(len(t.head), room)
		fromBody := min(len(t.body), room-fromHead)
		last = fromHead == len(t.head) && fromBody == len(t.body)
		if answer := ch.window.claim(t, last); answer != granted {
			return answer == linkStopped, nil
		}
		p := wire.Transfer{Handle: l.handle, DeliveryID: wire.Some(uint32(t.id)), Settled: l.presettled, More: !last}
		start := len(out.Buf)
		out.Buf = append(p.Append(wire.AppendFrameHeader(out.Buf, wire.AMQPType, ch.number)), t.head[:fromHead]...)
		wire.SetFrameSize(out.Buf[start:], len(out.Buf)-start+fromBody)
		err = out.EndFrame(t.body[:fromBody], len(out.Buf))
		t.head, t.body = t.head[fromHead:], t.body[fromBody:]
	}
	if l.presettled && l.tracked {
		e.touch(ch)
	}
	return true, err
}
