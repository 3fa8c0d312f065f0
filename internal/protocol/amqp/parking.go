package amqp

import (
	"slices"
	"sync/atomic"

	wire "github.com/keelmq/keelmq/internal/codec/amqp"
)

// parking is a channel's deliveries that wait for the client to open its window. They cannot wait in the outbox, where they would
// hold up the connection's other frames. The client may well need one of those before it opens the window.
//
// While a channel has anything parked, the broker gives its links no more messages. So it parks at most what was in the outbox.
type parking struct {
	// rest is a transfer of which some frames have been written, or nil. It goes before items.
	rest      *transfer
	restBytes int
	items     []outgoing
	// inUse is set while anything is parked. It is read under the broker's lock.
	inUse atomic.Bool
}

// maxParkedBytes is how much a connection may park before none of its channels is given more. The broker then treats
// the client as one that has stopped reading, and goes on counting a large message.
const maxParkedBytes = 1 << 20

// parkedItemBytes is the memory of an item, without its message.
const parkedItemBytes = 192

func (item *outgoing) bytes() int {
	if m := item.delivery.Message; m != nil {
		return parkedItemBytes + m.Bytes()
	}
	return parkedItemBytes
}

// flow returns nil for any other item.
func (item *outgoing) flow() *wire.Flow {
	f, _ := item.frame.(*wire.Flow)
	return f
}

// writeOrPark is for a delivery, or a flow that must stay behind its link's deliveries.
func (e *encoder) writeOrPark(item *outgoing) error {
	p := &item.channel.parking
	if !p.inUse.Load() {
		if begun, err := e.writeInOrder(item); begun || err != nil {
			return err
		}
	}
	// Of a link's flows that have nothing between them, the last says all. So a client cannot fill memory by asking for echoes.
	for i := len(p.items) - 1; item.flow() != nil && i >= 0 && p.items[i].flow() != nil; i-- {
		if earlier := &p.items[i]; earlier.link == item.link {
			item.flow().Drain = item.flow().Drain || earlier.flow().Drain
			*earlier = *item
			return nil
		}
	}
	p.items = append(p.items, *item)
	e.parkedBytes += item.bytes()
	e.setInUse(item.channel, true)
	return nil
}

func (e *encoder) writeInOrder(item *outgoing) (begun bool, err error) {
	switch {
	case item.kind == deliveryItem:
		return e.writeDelivery(item)
	case item.link.stopped.Load():
		return true, nil
	}
	return true, e.writeControl(item)
}

func (e *encoder) parkRest(t *transfer) {
	ch := t.link.channel
	ch.parking.rest, ch.parking.restBytes = t, len(t.head)+len(t.body)
	e.parkedBytes += ch.parking.restBytes
	e.setInUse(ch, true)
}

func (e *encoder) setInUse(ch *channel, inUse bool) {
	if ch.parking.inUse.Swap(inUse) != inUse {
		e.touch(ch)
	}
}

// writeParked writes as much of what is parked as the window allows.
func (e *encoder) writeParked(ch *channel) error {
	p := &ch.parking
	for {
		if p.rest != nil {
			if finished, err := e.writeFrames(p.rest); !finished || err != nil {
				return err
			}
			e.parkedBytes -= p.restBytes
			p.rest = nil
		}
		if len(p.items) == 0 {
			p.items = nil
			e.setInUse(ch, false)
			return nil
		}
		item := &p.items[0]
		if begun, err := e.writeInOrder(item); !begun || err != nil {
			return err
		}
		e.parkedBytes -= item.bytes()
		*item, p.items = outgoing{}, p.items[1:]
	}
}

// dropStopped frees what is parked for links that have ended.
func (e *encoder) dropStopped(ch *channel) {
	p := &ch.parking
	if p.rest != nil && p.rest.link.stopped.Load() {
		e.parkedBytes -= p.restBytes
		p.rest = nil
	}
	p.items = slices.DeleteFunc(p.items, func(item outgoing) bool {
		stopped := item.link.stopped.Load()
		if stopped {
			e.parkedBytes -= item.bytes()
		}
		return stopped
	})
	if p.rest == nil && len(p.items) == 0 {
		e.setInUse(ch, false)
	}
}
