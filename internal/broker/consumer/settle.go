package consumer

import (
	"github.com/keelmq/keelmq/internal/broker/commit"
	"github.com/keelmq/keelmq/internal/broker/departure"
	"github.com/keelmq/keelmq/internal/broker/queue"
	"github.com/keelmq/keelmq/internal/model"
)

// Find returns the deliveries in a range, some of which may not be Open. They stay valid until Tidy.
//
// If the range has more open messages than its Count, it holds some that the client has not handled.
// With exact set, Find refuses such a range. Otherwise it keeps the last Count messages.
func (c *Consumer) Find(r model.Range, exact bool) ([]Delivery, error) {
	u, single := &c.unsettled, r.First == r.Last
	var first, last int
	if single {
		last = u.find(r.Last)
	} else {
		last = u.scan(r.Last)
	}
	switch {
	case last < 0:
		return nil, model.Refuse(model.AckStale, "the consumer does not hold the message at position %d", r.Last.Position)
	case single:
		return u.list[last : last+1], nil
	case r.First != model.MessageRef{}:
		if first = u.scan(r.First); first < 0 || first > last {
			return nil, model.Refuse(model.AckUnmatched, "the range starts at position %d, which the consumer does not hold", r.First.Position)
		}
	}
	count := 0
	for i := last; i >= first && r.Count > 0; i-- {
		if d := &u.list[i]; !d.Open() || d.Queue() == nil {
			continue
		}
		if count++; count <= r.Count {
			continue
		}
		if exact {
			return nil, model.Refuse(model.AckUnmatched, "the range holds more than the %d messages that it claims", r.Count)
		}
		first = i + 1
	}
	return u.list[first : last+1], nil
}

// OwnsNothing is true for a browser, and for a consumer of topics alone that is not durable.
// Their messages are no longer in any queue, so a wrong acknowledgement cannot lose one.
func (c *Consumer) OwnsNothing() bool {
	return c.browser != nil || c.binding != nil && c.attachments.Len() == 1
}

// Extend says that the application has n more of the unsettled messages, which then no longer count against the window.
func (c *Consumer) Extend(n int) { c.extension += max(n, 0) }

// NoteHandled says that the application has handled a delivery, and so has seen the earlier ones.
func (c *Consumer) NoteHandled(d *Delivery) { c.acceptedSerial = max(c.acceptedSerial, d.serial) }

func (c *Consumer) settle(d *Delivery) {
	s := c.Client.set
	c.unsettled.settle(d)
	c.extension--
	c.lastSettled = s.Clock.Uptime()
	s.Memory.Unsettled.Add(-1)
}

// Accept settles a delivery and removes its message.
func (c *Consumer) Accept(d *Delivery) {
	if c.settle(d); d.Queue() != nil {
		d.RemoveAlone(departure.Acknowledged)
		c.Client.Tracker.Cover()
	}
}

// AcceptMany settles the open deliveries at once, and then removes their messages a slice at a time. It calls done after the last.
func (c *Consumer) AcceptMany(deliveries []Delivery, done func()) {
	s, tracker := c.Client.set, &c.Client.Tracker
	c.unsettled.index = nil // building it again costs less than removing so many
	c.NoteHandled(&deliveries[len(deliveries)-1])
	entries := make([]queue.Entry, 0, len(deliveries))
	for i := range deliveries {
		if d := &deliveries[i]; d.Open() {
			if c.settle(d); d.Queue() != nil {
				d.MarkSeen()
				entries = append(entries, d.Entry)
			}
		}
	}
	c.Tidy()
	s.Memory.Unsettled.Add(len(entries))
	tracker.Expect()
	commit.InSlices(s.Log, entries, func(ch *commit.Change, e queue.Entry) {
		e.Remove(ch, departure.Acknowledged)
		s.Memory.Unsettled.Add(-1)
	}, func() {
		tracker.Finish()
		done()
	})
}

// Fail settles a delivery that the client has rejected, or found expired. It reports whether the caller must now
// dispose of the entry. A subscriber's message has left its backlog already, so it is only counted.
func (c *Consumer) Fail(d *Delivery, reason departure.Reason) (hasEntry bool) {
	if c.settle(d); d.Queue() == nil && c.binding != nil {
		c.Client.set.Departures.Depart(c.binding.Queue.Source.Destination, nil, reason)
		if reason == departure.Expired {
			c.binding.CountExpired()
		}
	}
	return d.Queue() != nil
}

// CountFailing counts a settled message against the window (1) until its dead letter is written (-1).
func (c *Consumer) CountFailing(change int) {
	if c.failing += change; change < 0 && !c.closed {
		c.ResumeIfReady()
	}
}

// Tidy is called after some deliveries have been settled. It frees the settled deliveries, and asks for more messages.
func (c *Consumer) Tidy() {
	c.unsettled.tidy()
	c.extension = min(max(c.extension, 0), c.unsettled.live)
	c.ResumeIfReady()
}

// DropSettled is Tidy in the midst of settling, and asks for no message. It keeps the next search of the deliveries short.
func (c *Consumer) DropSettled() { c.unsettled.tidy() }
