package consumer

import (
	"github.com/keelmq/keelmq/internal/broker/departure"
	"github.com/keelmq/keelmq/internal/model"
)

// Find returns the deliveries in a range.
//
// If the range has more open messages than its Count, it holds some that the client has not handled.
// With exact set, Find refuses such a range. Otherwise it keeps the last Count messages.
func (c *Consumer) Find(r model.Range, exact bool) (Run, error) {
	u := &c.unsettled
	last := c.Lookup(r.Last)
	if last == nil {
		return Run{}, model.Refuse(model.AckStale, "the consumer does not hold the message at position %d", r.Last.Position)
	}
	run := Run{c, last.serial, last.serial + 1}
	switch r.First {
	case r.Last:
		return run, nil
	case model.MessageRef{}:
		run.from = u.firstSerial()
	default:
		first := u.find(r.First)
		if first == nil || first.serial > last.serial {
			return Run{}, model.Refuse(model.AckUnmatched, "the range starts at position %d, which the consumer does not hold", r.First.Position)
		}
		run.from = first.serial
	}
	if r.Count <= 0 || r.Count >= run.Span() {
		return run, nil
	}
	if extra := u.beforeLastOwed(run.from, run.to, r.Count); extra != nil {
		if exact {
			return Run{}, model.Refuse(model.AckUnmatched, "the range holds more than the %d messages that it claims", r.Count)
		}
		run.from = extra.serial + 1
	}
	return run, nil
}

// OwnsNothing is true for a browser, and for a consumer of topics alone that is not durable.
// Their messages are no longer in any queue, so a wrong acknowledgement cannot lose one.
func (c *Consumer) OwnsNothing() bool {
	return c.browser != nil || c.binding != nil && c.attachments.Len() == 1
}

// Extend says that the application has n more of the unsettled messages, which then no longer count against the window.
func (c *Consumer) Extend(n int) {
	c.extension += max(n, 0)
	c.Client.noteAnswer()
}

// NoteHandled says that the application has handled a delivery, and so has seen the earlier ones.
func (c *Consumer) NoteHandled(d *Delivery) { c.acceptedSerial = max(c.acceptedSerial, d.serial) }

func (c *Consumer) settle(d *Delivery) {
	c.forget(d)
	c.extension--
	c.lastSettled = c.Client.set.Clock.Uptime()
	c.Client.noteAnswer()
}

// forget takes a delivery out of the unsettled ones.
func (c *Consumer) forget(d *Delivery) {
	c.unsettled.settle(d)
	c.Client.set.Memory.Unsettled.Add(-1)
}

// Accept settles a delivery and removes its message.
func (c *Consumer) Accept(d *Delivery) {
	if c.settle(d); d.Queue() != nil {
		d.RemoveAlone(departure.Acknowledged)
		c.Client.Tracker.Cover()
	}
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
