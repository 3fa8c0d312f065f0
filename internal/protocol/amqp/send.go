package amqp

import (
	"cmp"

	wire "github.com/keelmq/keelmq/internal/codec/amqp"
	"github.com/keelmq/keelmq/internal/convert"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/session"
)

// A client gets no more credit on a link while one of the link's messages waits for room. The credit that it has left then covers
// about creditBytes, which the session lets wait without a pause. So the connection's other links go on, and can make the room.
const (
	creditBytes = 768 << 10
	minCredit   = 8
	maxCredit   = 1000
	// firstCredit is given before the size of any message is known.
	firstCredit = 256
)

// openSender opens a link on which the client sends, and completes the answer to its attach.
func (l *link) openSender(a, answer *wire.Attach) (err error) {
	c, t := l.channel.conn, a.Target
	l.deliveryCount, answer.MaxMessageBytes = a.InitialDeliveryCount, uint64(c.Shared.MaxFrameBytes-session.DispatchSlack)
	switch {
	case t == nil:
		return wire.InvalidField.Errorf("the link has no target: for the anonymous relay, give a target without an address")
	case t.Kind == wire.Coordinator:
		l.coordinator, t.Capabilities = true, coordinatorCapabilities
		return nil
	case t.Dynamic:
		err = l.addTemporary(t)
		l.target = l.temporary
	case t.Address != "":
		l.target, _ = convert.ParseAddress(t.Address, kindOf(t))
		err = model.CheckReadable(model.DestinationInvalid, l.target)
	}
	if err == nil {
		l.sender, err = c.Session.OpenSender(l.brokerHandle(), l.target)
	}
	if err == nil {
		l.sender.OnRevoked(func(denial error) { l.detachWith(errorOf(denial)) })
	}
	return err
}

func (l *link) sayCredit() {
	l.channel.sayFlow(nil, &wire.Flow{Handle: wire.Some(l.handle), DeliveryCount: wire.Some(l.deliveryCount), Credit: wire.Some(l.credit)})
}

// topUp gives more credit once half of it is used.
func (l *link) topUp() {
	if l.credit > maxCredit/2 || l.detached || l.sender == nil && !l.coordinator {
		return
	}
	full := uint32(min(max(creditBytes/max(l.usualBytes, 1), minCredit), maxCredit))
	if l.credit <= full/2 && (l.coordinator || !l.sender.Waiting()) {
		l.credit = full
		l.sayCredit()
	}
}

// noteSenderFlow handles a flow on a link on which the client sends. A sender may give up credit by advancing its delivery-count.
func (l *link) noteSenderFlow(f *wire.Flow) {
	// One more than the broker has counted may be a message whose last frame has not come.
	if given := f.DeliveryCount.Or(l.deliveryCount) - l.deliveryCount; given > 1 && given <= l.credit {
		l.deliveryCount, l.credit = l.deliveryCount+given-1, l.credit-given+1
		l.topUp()
	}
	if f.Echo {
		l.sayCredit()
	}
}

// take handles a whole delivery from the client.
func (l *link) take(r *request) {
	if l.sender == nil && !l.coordinator {
		l.channel.conn.failTransaction(r.transfer.State.TxID, errLinkRefused)
		return
	}
	if l.deliveryCount++; l.credit > 0 {
		l.credit--
	} else {
		r.err = wire.TransferLimitExceeded.Errorf("a message came on a link that has no credit")
	}
	switch {
	case r.transfer.Aborted:
	case l.coordinator:
		l.control(r)
	default:
		l.send(r)
	}
	l.topUp()
}

var acceptedState = &wire.State{Outcome: wire.Accepted}

func (l *link) send(r *request) {
	c, m, err := l.channel.conn, r.message, r.err
	// The closure outlives the locked call, and must not keep the request or the message.
	d := incoming{link: l, id: r.transfer.DeliveryID.N, settled: r.transfer.Settled, accepted: acceptedState}
	to, mode := l.target, session.Awaited
	var txID *model.TxID
	if name := r.transfer.State.TxID; name != "" {
		if tx := c.transactions[name]; tx != nil {
			txID, d.accepted = &tx.id, &tx.accepted
		} else if err == nil {
			err = errUnknownTransaction(name)
		}
	}
	switch {
	case txID != nil: // Qpid JMS commits without waiting for the outcomes
		mode = session.Unawaited
	case d.settled && (m == nil || m.Persistent):
		// The application believes that such a message is safe, and may accept the work that it came from.
		mode = session.Pipelined
	case d.settled:
		mode = session.Unawaited
	}
	if m != nil {
		m.Destination = cmp.Or(l.target, m.Destination)
		to, l.usualBytes = m.Destination, max(m.Bytes(), l.usualBytes-l.usualBytes/8)
	}
	if err == nil && to.IsZero() {
		err = wire.InvalidField.Errorf(`the message has no address: set its "to", or attach the link to a target with an address`)
	}
	if c.unfinished++; c.unfinished >= pipelinedSends {
		c.pipelining = pipeliningLasts
	} else if c.pipelining > 0 {
		c.pipelining--
	}
	c.inFlight = max(c.inFlight, c.unfinished)
	done := func(err error) {
		// If the connection is ending, the client sends an unsettled message again.
		if err != nil && (d.settled || c.Context().Err() == nil) {
			c.LogRefusal(to, err)
		}
		d.finishSend(err)
	}
	if err != nil {
		c.Session.RefuseSend(to, txID, mode, err, done)
	} else {
		l.sender.Send(m, txID, mode, done)
	}
}

// incoming is a delivery from the client that has no outcome yet.
type incoming struct {
	link    *link
	id      uint32
	settled bool
	// accepted is the state to report if all goes well.
	accepted *wire.State
}

func (d incoming) finishSend(err error) {
	d.link.channel.conn.unfinished--
	d.finish(err)
}

// finish tells the client what has become of the delivery. If the client has settled it, only a detach can tell of an error.
func (d incoming) finish(err error) {
	l, ch := d.link, d.link.channel
	c, state := ch.conn, d.accepted
	if ch.ended || l.detached {
		return
	}
	if err != nil {
		// If the connection is ending, as when the broker stops, do not answer. The client will reconnect and send again.
		if c.Context().Err() != nil || c.Session.Closed() && c.closing {
			return
		}
		refusal := errorOf(err)
		if d.settled || refusal.Condition == wire.MessageSizeExceeded || refusal.Condition == wire.TransferLimitExceeded {
			l.detachWith(refusal)
			return
		}
		state = &wire.State{Outcome: wire.Rejected, Error: c.fitted(refusal), TxID: state.TxID}
	}
	if !d.settled {
		c.queue(outgoing{kind: outcomeItem, channel: ch, id: d.id, state: state})
	}
	l.topUp()
}
