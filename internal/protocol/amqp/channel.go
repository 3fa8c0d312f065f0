package amqp

import (
	"maps"
	"math"
	"slices"

	wire "github.com/keelmq/keelmq/internal/codec/amqp"
	"github.com/keelmq/keelmq/internal/container"
	"github.com/keelmq/keelmq/internal/model"
)

// channel is what AMQP calls a session. The broker uses the client's number for it, and the client's handles for its links.
type channel struct {
	conn   *connection
	number uint16

	// The broker's lock guards these.
	links     map[uint32]*link
	handleMax uint32
	// nextIncomingID numbers the client's transfer frames. announcedID is its value in the last begin or flow.
	nextIncomingID, announcedID uint32
	// ended is set once the channel is of no more use. blocked is set while its deliveries wait for the client's window.
	ended, blocked bool

	// The lock and Encode share these.
	window window

	// These belong to Encode.
	parking parking
	// toldID is the highest next-incoming-id that Encode has been given.
	toldID uint32
}

const (
	// incomingWindow is how many transfer frames a client may send beyond those that the broker has handled.
	incomingWindow = 4096
	outgoingWindow = math.MaxInt32
	maxHandle      = 65535
	// channelBytes is the memory of a channel, with its maps.
	channelBytes = 768
)

func (c *connection) begin(number uint16, b *wire.Begin) {
	switch {
	case number > c.channelMax:
		c.fail(wire.FramingError.Errorf("channel %d is above the channel-max of %d", number, c.channelMax))
		return
	case c.channels[number] != nil:
		c.fail(wire.IllegalState.Errorf("channel %d has a session already", number))
		return
	case b.RemoteChannel.Set:
		c.fail(wire.IllegalState.Errorf("the begin answers one on channel %d, and the broker has sent none", b.RemoteChannel.N))
		return
	case c.channels == nil:
		c.channels = map[uint16]*channel{}
	}
	ch := &channel{
		conn: c, number: number, handleMax: min(b.HandleMax, maxHandle),
		nextIncomingID: b.NextOutgoingID, announcedID: b.NextOutgoingID, toldID: b.NextOutgoingID,
	}
	ch.window.size = b.IncomingWindow
	c.channels[number] = ch
	ch.say(&wire.Begin{RemoteChannel: wire.Some(uint32(number)), IncomingWindow: incomingWindow, OutgoingWindow: outgoingWindow, HandleMax: ch.handleMax})
	if err := c.Session.Memory().Reserve(channelBytes); err != nil {
		c.Session.Memory().Add(channelBytes)
		ch.endWith(errorOf(err))
	}
	c.checkUnanswered()
}

// say queues a frame, unless the channel has ended.
func (ch *channel) say(p wire.Performative) {
	if !ch.ended {
		ch.conn.queue(outgoing{kind: frameItem, channel: ch, frame: p})
	}
}

// end handles the client's end frame.
func (ch *channel) end(e *wire.End) {
	c := ch.conn
	delete(c.channels, ch.number)
	c.Session.Memory().Add(-channelBytes)
	if ch.ended {
		c.unanswered--
		return
	}
	closed := func(done func()) {
		ch.closeLinks(model.Seen{All: e.Error != nil}, func() { c.Session.ConfirmAcks(done) })
	}
	c.confirm(closed, func() { ch.sayEnd(nil) })
}

// endWith ends the channel because of an error. Its frames are ignored until the client's end.
func (ch *channel) endWith(err *wire.Error) {
	ch.closeLinks(model.Seen{All: true}, func() {})
	ch.sayEnd(err)
	ch.conn.unanswered++
}

func (ch *channel) sayEnd(err *wire.Error) {
	ch.say(&wire.End{Error: ch.conn.fitted(err)})
	ch.ended = true
}

// closeLinks pauses the session until it has called done, since a channel may have very many links.
func (ch *channel) closeLinks(seen model.Seen, done func()) {
	ch.stopDeliveries()
	links := slices.Collect(maps.Values(ch.links))
	ch.conn.Session.Repeat(func() (more bool) {
		if len(links) > 0 {
			l := container.PopFront(&links)
			l.close(seen)
			l.forget()
		}
		return len(links) > 0
	}, done)
}

// stopDeliveries is for a channel that is about to end. None of its links may be given the messages that another returns.
func (ch *channel) stopDeliveries() {
	for _, l := range ch.links {
		if l.stopped.Store(true); l.receiver != nil {
			l.receiver.SetCredit(0)
		}
	}
	ch.acceptWritten()
}

// link returns the link that a frame names. If there is none, it ends the channel and returns nil.
func (ch *channel) link(handle uint32, kind wire.Descriptor) *link {
	l := ch.links[handle]
	if l == nil {
		ch.endWith(wire.UnattachedHandle.Errorf("%v names the handle %d, which no link has", kind, handle))
	}
	return l
}

func (ch *channel) flow(f *wire.Flow) {
	if ch.window.update(f.NextIncomingID.N, f.IncomingWindow) && !ch.conn.closing {
		ch.conn.AnswerSlowly(outgoing{kind: windowItem, channel: ch})
	}
	if !f.Handle.Set {
		if f.Echo {
			ch.sayFlow(nil, &wire.Flow{})
		}
		return
	}
	switch l := ch.link(f.Handle.N, wire.FlowFrame); {
	case l == nil, l.detached:
	case l.receiver != nil:
		l.grant(f)
	default:
		l.noteSenderFlow(f)
	}
}

// sayFlow queues a flow, which also opens the window for the client's transfers. behind, if not nil, is a link whose deliveries go first.
func (ch *channel) sayFlow(behind *link, f *wire.Flow) {
	f.NextIncomingID, f.IncomingWindow, f.OutgoingWindow = wire.Some(ch.nextIncomingID), incomingWindow, outgoingWindow
	if behind == nil { // any other flow may have to wait for the client's window
		ch.announcedID = ch.nextIncomingID
	}
	if !ch.ended {
		ch.conn.queue(outgoing{kind: frameItem, channel: ch, link: behind, frame: f})
	}
}

func (ch *channel) transfer(r *request) {
	ch.nextIncomingID++
	switch l := ch.link(r.transfer.Handle, wire.TransferFrame); {
	case l == nil:
		ch.conn.failTransaction(r.transfer.State.TxID, errSessionEnded)
		return
	case l.role == wire.Receiver:
		err := wire.NotAllowed.Errorf("a transfer came on a link on which the client receives")
		ch.conn.failTransaction(r.transfer.State.TxID, err)
		l.detachWith(err)
	case r.ends:
		l.noteUnfinished(nil)
		l.take(r)
	default:
		l.noteUnfinished(ch.conn.transactions[r.transfer.State.TxID])
	}
	if ch.nextIncomingID-ch.announcedID >= incomingWindow/2 {
		ch.sayFlow(nil, &wire.Flow{})
	}
}

// followWindow keeps messages in their queues while the channel's deliveries wait for the client's window, and lets them go again afterwards.
func (ch *channel) followWindow() {
	if blocked := ch.parking.inUse.Load(); blocked != ch.blocked {
		ch.blocked = blocked
		for _, l := range ch.links {
			l.applyCredit()
		}
	}
}
