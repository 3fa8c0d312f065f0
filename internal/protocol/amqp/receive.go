package amqp

import (
	"errors"
	"math"
	"strings"

	wire "github.com/keelmq/keelmq/internal/codec/amqp"
	"github.com/keelmq/keelmq/internal/convert"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/session"
	"github.com/keelmq/keelmq/internal/transport"
)

// openReceiver opens a link on which the client receives, and completes the answer to its attach.
func (l *link) openReceiver(a *wire.Attach, spec *model.ConsumerSpec, answer *wire.Attach) (err error) {
	c := l.channel.conn
	switch {
	case a.Source == nil:
		if *spec, err = c.Session.FindSubscription(spec.Subscription, spec.Global); err != nil {
			return err
		}
		l.found, spec.Credited, answer.Source = true, true, sourceOf(spec)
	case a.Source.Dynamic:
		if err := l.addTemporary(a.Source); err != nil {
			return err
		}
		spec.Destination = l.temporary
	}
	if source := answer.Source; !spec.Destination.IsQueue() {
		source.DistributionMode = "copy"
	} else if !spec.Browser {
		source.DistributionMode = "move"
	}
	answer.ReceiverSettlesSecond = a.ReceiverSettlesSecond
	l.presettled, l.maxMessageBytes = a.SenderMode == wire.SendSettled, a.MaxMessageBytes
	l.defaultOutcome, _ = outcomeOf(&answer.Source.DefaultOutcome, session.Retried)
	// A presettled message that would outlive the link is consumed only once it has been written.
	outlives := spec.Subscription != "" || spec.Destination.IsQueue() || strings.Contains(spec.Destination.Name, ",")
	l.tracked = !spec.Browser && (outlives || !l.presettled)
	spec.Handle, spec.Presettled = l.brokerHandle(), !l.tracked
	if l.receiver, err = c.Session.OpenReceiver(*spec); err != nil {
		return err
	}
	if c.consumers == nil {
		c.consumers = map[int64]*link{}
	}
	c.consumers[l.serial] = l
	return nil
}

// closeReceiver returns the link's unsettled messages to their queues.
func (l *link) closeReceiver(seen model.Seen) {
	ch := l.channel
	l.stopped.Store(true)
	l.receiver.SetCredit(0)
	ch.acceptWritten()
	l.receiver.Close(seen)
	ch.window.forget(l.unsettled)
	l.countUnsettled(-l.unsettled)
	l.receiver = nil
	delete(ch.conn.consumers, l.serial)
}

// unsubscribe deletes the durable subscription of a link that the client has closed.
func (l *link) unsubscribe(spec *model.ConsumerSpec, done func(error)) {
	clientID := ""
	if spec.Global {
		clientID = model.GlobalClientID
	}
	l.channel.conn.Session.Unsubscribe(clientID, spec.Subscription, func(err error) {
		// A member that leaves a shared subscription did not come to delete it, and the others keep it.
		if !l.found && errors.As(err, new(model.SubscriptionInUseError)) {
			err = nil
		}
		done(err)
	})
}

// grant handles a flow on a link on which the client receives.
func (l *link) grant(f *wire.Flow) {
	if f.Credit.Set {
		// The deliveries that the client has not yet seen have used some of its credit.
		unseen := uint32(max(int32(l.deliveryCount-f.DeliveryCount.N), 0))
		l.credit = f.Credit.N - min(unseen, f.Credit.N)
	}
	l.draining = f.Drain
	if l.applyCredit(); f.Echo && !f.Drain {
		l.sayState(false)
	}
}

// applyCredit gives the broker the link's credit, or none while the channel's window is closed.
func (l *link) applyCredit() {
	switch {
	case l.receiver == nil, l.stopped.Load():
	case l.channel.blocked:
		l.receiver.SetCredit(0)
	default:
		if l.receiver.SetCredit(int(min(l.credit, math.MaxInt32))); l.draining {
			l.receiver.Drain(l.endDrain)
		}
	}
}

func (l *link) endDrain(int) {
	l.deliveryCount, l.credit, l.draining = l.deliveryCount+l.credit, 0, false
	l.sayState(true)
}

func (l *link) sayState(drained bool) {
	l.channel.sayFlow(l, &wire.Flow{Handle: wire.Some(l.handle), DeliveryCount: wire.Some(l.deliveryCount), Credit: wire.Some(l.credit), Drain: drained})
}

// Prepare implements transport.Protocol.
func (c *connection) Prepare(d model.Delivery) (item outgoing, slow bool) {
	l, m := c.consumers[d.Consumer.Value], d.Message
	if l == nil || m == nil || c.closing {
		return outgoing{kind: noItem}, false
	}
	l.deliveryCount++
	if l.credit--; l.tracked {
		l.countUnsettled(1)
	}
	slow = m.Encoding != model.AMQPEncoding && (m.Compressed || len(m.Content) >= transport.LargeFrameBytes/valueFactor && convert.CopiesBody(m))
	return outgoing{kind: deliveryItem, channel: l.channel, link: l, delivery: d}, slow
}

func (l *link) countUnsettled(change int) {
	l.unsettled += change
	l.channel.conn.Session.Memory().AddForDelivery(change * deliveryBytes)
}
