package device

import (
	"github.com/keelmq/keelmq/internal/broker/consumer"
	"github.com/keelmq/keelmq/internal/broker/departure"
	"github.com/keelmq/keelmq/internal/broker/memory"
	"github.com/keelmq/keelmq/internal/broker/queue"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/storage/record"
)

// maxDelayedBytes is how much of a connection's deliveries may wait for a commit.
const maxDelayedBytes = 256 << 10

// HasWindow implements consumer.Outlet.
func (c *Conn) HasWindow() bool {
	return c.unanswered == 0 && c.inFlight < c.window && c.delayedBytes < maxDelayedBytes
}

// Wants implements consumer.Outlet.
func (c *Conn) Wants(topic model.Destination) bool {
	for _, f := range c.session.filters.matching(nil, topic) {
		if !model.MQTTHides(f.Topic, topic) {
			return true
		}
	}
	return false
}

// Take implements consumer.Outlet, for the messages of the session's own queue.
func (c *Conn) Take(e queue.Entry, m *model.Message) {
	s := c.session
	g := s.filters.grant(m, &s.inbox)
	if id, begun := s.unsent[e.Position]; begun {
		c.takeAgain(s.flights[id], &e, m, &g)
		return
	}
	// A delivery that has begun must be completed, even if its filter has gone.
	if !g.matched && e.Redeliveries > 0 && c.consumer.MayRead(m.Destination) {
		g.QoS, g.matched = min(model.QoSOf(&m.Header), model.AtLeastOnce), true
	}
	if !g.matched {
		c.discard(&e, departure.DestinationRemoved)
		return
	}
	derived := true
	if g.QoS > model.AtMostOnce {
		g.PacketID, derived = s.idFor(e.Position)
		// A delivery at QoS 2 would have a row if it had been sent before.
		g.Duplicate = g.QoS == model.AtLeastOnce && e.Redeliveries > 0
	}
	d := deliveryOf(c.consumer, &e, m, &g)
	switch {
	case !c.out.Fits(&d):
		c.discard(&e, departure.TooLarge)
	case g.QoS == model.AtMostOnce:
		if e.Queue() != nil {
			c.discard(&e, departure.Delivered)
			s.movedAt = s.all.Clock.Uptime()
		}
		c.send(c.consumer, d, false)
	default:
		f := s.addFlight(record.PacketRow{PacketID: g.PacketID, State: awaiting(g.QoS), Position: e.Position, Retain: g.Retain})
		if s.Stored() {
			// While the client is paused, its filters may be changing: see saveFlights.
			if f.Priority, f.Unlogged = e.Ref().Priority, e.Unlogged(); g.QoS == model.ExactlyOnce || !derived || c.Paused() {
				s.saveFlight(f)
			}
		}
		c.launch(f, c.consumer, &e, d, f.saved)
	}
}

// takeAgain sends an entry that has a packet id already, with the QoS and the retain flag that it had then.
func (c *Conn) takeAgain(f *flight, e *queue.Entry, m *model.Message, g *grant) {
	s := c.session
	if delete(s.unsent, f.Position); len(s.unsent) == 0 {
		s.unsent = nil
	}
	g.PacketID, g.QoS, g.Retain, g.Duplicate = f.PacketID, model.ExactlyOnce, f.Retain, !f.fresh
	if f.fresh, f.resent = false, !f.fresh; f.State == record.AwaitsAck {
		g.QoS = model.AtLeastOnce
	}
	if f.Shared {
		if g.SubscriptionIDs = nil; f.SubscriptionID != 0 {
			g.SubscriptionIDs = []uint32{f.SubscriptionID}
		}
	}
	switch d := deliveryOf(c.consumer, e, m, g); {
	case !g.matched && !c.consumer.MayRead(m.Destination):
		c.abandon(f, e, departure.DestinationRemoved)
	case !c.out.Fits(&d):
		c.abandon(f, e, departure.TooLarge)
	default:
		c.launch(f, c.consumer, e, d, false)
	}
}

func awaiting(qos model.QoS) record.PacketState {
	if qos == model.ExactlyOnce {
		return record.AwaitsReceipt
	}
	return record.AwaitsAck
}

// plainDelivery saves an allocation for each message of the commonest kind.
var plainDelivery model.MQTTDelivery

func deliveryOf(from *consumer.Consumer, e *queue.Entry, m *model.Message, g *grant) model.Delivery {
	d := model.Delivery{
		Consumer: from.Spec.Handle, Message: model.WithKeyDelivered(m), Destination: m.Destination,
		Position: e.Position, Redeliveries: e.Redeliveries, MQTT: &plainDelivery,
	}
	if g.QoS > model.AtMostOnce || g.Retain || g.SubscriptionIDs != nil {
		d.MQTT = new(g.MQTTDelivery)
	}
	return d
}

// discard removes an entry. A message of a clean session has left its queue already, and is only counted.
func (c *Conn) discard(e *queue.Entry, reason departure.Reason) {
	if e.Queue() != nil {
		e.RemoveAlone(reason)
		c.client.Tracker.Cover()
	} else if reason.Discards() {
		c.session.all.Departures.Depart(model.DeviceSessions, nil, reason)
	}
}

// launch sends a delivery of QoS 1 or 2.
func (c *Conn) launch(f *flight, from *consumer.Consumer, e *queue.Entry, d model.Delivery, afterCommit bool) {
	if s := c.session; c.inFlight == 0 && e.Redeliveries == 0 {
		s.movedAt = s.all.Clock.Uptime()
	}
	c.inFlight++
	f.holder, f.sequence = from, d.Message.ID.Sequence
	from.Hold(*e, d.Message)
	c.send(from, d, afterCommit)
}

// send keeps the order of deliveries: while one waits for a commit, so do the later ones.
func (c *Conn) send(from *consumer.Consumer, d model.Delivery, afterCommit bool) {
	if !afterCommit && c.delayed == 0 {
		from.Send(d)
		return
	}
	bytes := d.Message.Bytes()
	c.countDelayed(1, bytes)
	c.session.all.Log.WhenCommitted(func() {
		wasFull := c.delayedBytes >= maxDelayedBytes
		if c.countDelayed(-1, bytes); c.closed {
			return
		}
		if from.Send(d); wasFull && c.delayedBytes < maxDelayedBytes {
			c.client.ResumeConsumers()
		}
	})
}

// countDelayed counts a delivery that waits as a cached message, so that readers load less meanwhile.
func (c *Conn) countDelayed(change, bytes int) {
	c.delayed += change
	c.delayedBytes += change * bytes
	if budget := c.session.all.Memory; memory.IsLarge(bytes) {
		budget.Large.Charge(change * bytes)
	} else {
		budget.Cache.Add(change * bytes)
	}
}
