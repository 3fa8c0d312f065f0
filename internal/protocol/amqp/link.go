package amqp

import (
	"slices"
	"strconv"
	"sync/atomic"

	wire "github.com/keelmq/keelmq/internal/codec/amqp"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/session"
)

// link is one of a channel's links. Apart from stopped, and the fields that never change, the broker's lock guards it.
type link struct {
	channel *channel
	handle  uint32
	// role is the client's.
	role wire.Role
	// serial is the value of the link's handle in the broker.
	serial int64
	// deliveryCount and credit are the link's flow state, as the broker knows it.
	deliveryCount, credit uint32
	// temporary is the destination that ends with the link, or zero.
	temporary model.Destination
	// detached is set once the broker has queued its detach.
	detached bool

	// On a link on which the client sends, there is a sender or else a coordinator, unless the link was refused.
	sender      *session.Sender
	coordinator bool
	// target is zero for the anonymous relay.
	target model.Destination
	// usualBytes is a moving average of the sizes of the link's messages.
	usualBytes int
	// unfinishedIn is the transaction of the message whose last frame has not come, or nil.
	unfinishedIn *transaction

	// On a link on which the client receives, receiver is set while the link is open.
	receiver *session.Receiver
	// presettled is set if transfers are settled as they are sent. tracked is set if the broker waits to hear what has become of each.
	presettled, tracked bool
	// found is set if the link came with no source, to look up a subscription.
	found    bool
	draining bool
	// defaultOutcome is for a delivery that the client settles without an outcome.
	defaultOutcome  session.Outcome
	maxMessageBytes uint64
	// unsettled counts the deliveries that have been charged to the connection's memory.
	unsettled int
	// batch collects the link's deliveries while one disposition is handled.
	batch []model.MessageRef
	// stopped tells Encode to drop the deliveries that are still queued.
	stopped atomic.Bool
}

// linkBytes is the memory of a link, with its entries in maps and without its address.
const linkBytes = 384

// attach takes the spec or the error that specOf has returned for a link on which the client receives.
func (ch *channel) attach(a *wire.Attach, spec *model.ConsumerSpec, err error) {
	c := ch.conn
	switch {
	case a.Handle > ch.handleMax:
		c.fail(wire.FramingError.Errorf("the handle %d is above the handle-max of %d", a.Handle, ch.handleMax))
		return
	case ch.links[a.Handle] != nil:
		ch.endWith(wire.HandleInUse.Errorf("another link has the handle %d", a.Handle))
		return
	case ch.links == nil:
		ch.links = map[uint32]*link{}
	}
	l := &link{channel: ch, handle: a.Handle, role: a.Role, serial: c.nextSerial()}
	ch.links[l.handle] = l
	if noRoom := c.Session.Memory().Reserve(linkBytes); noRoom != nil {
		c.Session.Memory().Add(linkBytes)
		err = noRoom
	}
	answer := &wire.Attach{Name: a.Name, Handle: l.handle, Role: !a.Role, SenderMode: a.SenderMode, Source: a.Source, Target: a.Target}
	switch {
	case err != nil:
	case a.Role == wire.Receiver:
		err = l.openReceiver(a, spec, answer)
	default:
		err = l.openSender(a, answer)
	}
	if err != nil {
		// The broker's own terminus is null in a refusal.
		if a.Role == wire.Receiver {
			answer.Source = nil
		} else {
			answer.Target = nil
		}
	}
	if size := wire.FrameHeaderBytes + len(answer.Append(nil)); size > c.frameBytes {
		c.fail(wire.FrameSizeTooSmall.Errorf("the answer to an attach takes %d bytes, and the client's max-frame-size is %d: raise it", size, c.frameBytes))
		return
	}
	if err != nil {
		ch.say(answer)
		l.close(model.Seen{})
		l.detachWith(errorOf(err))
		return
	}
	c.confirm(c.Session.Confirm, func() {
		if ch.say(answer); l.role == wire.Sender {
			l.credit = firstCredit
			l.sayCredit()
		}
	})
}

func (l *link) brokerHandle() model.Handle {
	return model.Handle{Connection: l.channel.conn.id, Session: int64(l.channel.number), Value: l.serial}
}

// kindOf returns the kind of destination that a terminus means by an address without a prefix.
func kindOf(t *wire.Terminus) model.DestinationKind {
	switch {
	case slices.Contains(t.Capabilities, "temporary-topic"):
		return model.TempTopic
	case slices.Contains(t.Capabilities, "topic"):
		return model.Topic
	case slices.Contains(t.Capabilities, "temporary-queue"):
		return model.TempQueue
	}
	return model.Queue
}

// addTemporary creates the destination for a dynamic terminus, and writes its address there.
func (l *link) addTemporary(t *wire.Terminus) error {
	c := l.channel.conn
	d := model.Destination{Kind: model.TempTopic, Name: c.id + ":" + strconv.FormatInt(l.serial, 10)}
	if (model.Destination{Kind: kindOf(t)}).IsQueue() {
		d.Kind = model.TempQueue
	}
	if err := c.Session.AddDestination(d); err != nil {
		return err
	}
	properties := wire.BeginCompound(nil)
	properties.AddSymbol("lifetime-policy")
	policy := wire.BeginFields(properties.Buf, wire.DeleteOnClose)
	properties.Add(policy.EndFields())
	l.temporary, t.Address, t.NodeProperties = d, d.String(), properties.EndMap()
	return nil
}

// detach handles the client's detach.
func (ch *channel) detach(d *wire.Detach) {
	c, l := ch.conn, ch.link(d.Handle, wire.DetachFrame)
	if l == nil {
		return
	}
	// A client that closes a link because of an error has not asked to lose the subscription's messages.
	var subscription *model.ConsumerSpec
	if l.receiver != nil && d.Closed && d.Error == nil && isDurable(l.receiver.Spec()) {
		subscription = l.receiver.Spec()
	}
	// A client that ends a link in order has reported the deliveries that failed, so the others do not count as redelivered.
	l.close(model.Seen{All: d.Error != nil})
	if l.forget(); l.detached {
		return
	}
	var err error
	wait := c.Session.ConfirmAcks
	if subscription != nil {
		wait = func(done func()) {
			l.unsubscribe(subscription, func(refusal error) {
				err = refusal
				c.Session.ConfirmAcks(done)
			})
		}
	}
	c.confirm(wait, func() {
		ch.say(&wire.Detach{Handle: l.handle, Closed: d.Closed, Error: c.fitted(errorOf(err))})
		l.detached = true
	})
}

// detachWith ends a link because of an error. Until the client has heard of that, the messages that it sends on the link are
// still taken, since its later frames may rely on them.
func (l *link) detachWith(err *wire.Error) {
	ch := l.channel
	if l.detached || ch.links[l.handle] != l {
		return
	}
	if l.role == wire.Receiver {
		l.close(model.Seen{All: true})
	}
	ch.say(&wire.Detach{Handle: l.handle, Closed: true, Error: ch.conn.fitted(err)})
	l.detached = true
	ch.conn.unanswered++
}

// close ends all that the link has in the broker. It may be called again.
func (l *link) close(seen model.Seen) {
	c := l.channel.conn
	if l.receiver != nil {
		l.closeReceiver(seen)
	}
	if l.sender != nil {
		l.sender.Close()
	}
	if l.coordinator {
		c.rollBackAll(l)
	}
	if !l.temporary.IsZero() {
		_ = c.Session.RemoveDestination(l.temporary) // its owner may always remove it, and it ends with the connection anyway
	}
	l.sender, l.coordinator, l.temporary = nil, false, model.Destination{}
}

// forget frees the handle of a link that is closed.
func (l *link) forget() {
	c := l.channel.conn
	delete(l.channel.links, l.handle)
	if c.Session.Memory().Add(-linkBytes); l.detached {
		c.unanswered--
	}
}
