package consumer

import (
	"slices"

	"github.com/keelmq/keelmq/internal/broker/departure"
	"github.com/keelmq/keelmq/internal/broker/queue"
)

// credit is the state of a consumer whose client grants deliveries apart from settling them, as AMQP's link credit does.
type credit struct {
	left int
	// drain is nil unless the client waits to hear that there is nothing more to deliver.
	drain *drain
	// browsed is set once a browser has shown its last message.
	browsed bool
}

type drain struct {
	done func(unused int)
	// awaitsSends is set until the connection's earlier sends are in their queues.
	awaitsSends bool
}

// Credit is how many more messages a credited consumer may be given.
func (c *Consumer) Credit() int { return c.credit.left }

// SetCredit replaces the credit, and cancels a drain. Shrinking the credit recalls no message.
func (c *Consumer) SetCredit(n int) {
	if c.closed {
		return
	}
	c.cancelDrain()
	if c.Delivered() > 0 {
		c.Client.noteAnswer()
	}
	if c.credit.left = max(n, 0); n > 0 {
		c.prefetch = n // which sets the stride of the dispatch mark
	}
	c.ResumeIfReady()
}

// spendCredit is for a message that is about to be delivered. It reports whether that has settled the message.
func (c *Consumer) spendCredit(e *queue.Entry) (settled bool) {
	if c.credit.left--; !c.Spec.Presettled {
		return false
	}
	c.unsettled.nextSerial++
	if e.Queue() != nil {
		e.RemoveAlone(departure.Acknowledged)
		c.Client.Tracker.Cover()
	}
	return true
}

// endBrowse follows a browser's last message.
func (c *Consumer) endBrowse() {
	if c.Spec.Credited {
		c.credit.browsed = true
	} else {
		c.endPull()
	}
}

// Drain takes away the credit once it is clear that no message can use it now, and then calls done with what was left.
func (c *Consumer) Drain(done func(unused int)) {
	if c.closed {
		return
	}
	s, d := c.Client.set, &drain{done: done, awaitsSends: c.Client.Tracker.HasUnpublished()}
	if c.credit.drain = d; d.awaitsSends {
		c.Client.Tracker.WhenPublished(func() { d.awaitsSends = false })
	}
	s.drains.Add(c)
}

func (c *Consumer) cancelDrain() {
	if c.credit.drain != nil {
		c.credit.drain = nil
		c.Client.set.drains.Remove(c)
	}
}

// AnswerDrains ends the drains that have nothing to wait for. It is called after dispatch.
func (s *Set) AnswerDrains() {
	for i := s.drains.Len() - 1; i >= 0; i-- {
		switch c := s.drains.Items()[i]; {
		case c.Client.closed:
			c.cancelDrain()
		case c.credit.left > 0 && !c.credit.browsed && (c.Client.congested || c.Client.AwaitsMemory()):
			// The wait for a socket may be long, so it must cost other locked calls nothing. resumeConsumers ends it.
			s.drains.Remove(c)
			c.awaitOutput()
		case c.isDrained():
			unused, done := c.credit.left, c.credit.drain.done
			c.credit.left = 0
			c.cancelDrain()
			done(unused)
		}
	}
}

// isDrained is for a consumer whose client has room for output.
func (c *Consumer) isDrained() bool {
	switch {
	case c.credit.left == 0:
		return true
	case c.browser != nil:
		return c.credit.browsed
	case !c.hasWindow():
		// Only the client can make room, by settling. It would not do that while it waits for the drain.
		return true
	}
	return !c.credit.drain.awaitsSends && !c.attaching && !c.replaying && c.turns.open == 0 &&
		!slices.ContainsFunc(c.attachments.Items(), (*queue.Attachment).ExpectsMore)
}
