package broker

import (
	"math"
	"strings"
	"time"

	"github.com/keelmq/keelmq/internal/codec/primitive"
	"github.com/keelmq/keelmq/internal/storage/record"
)

// The properties of a dead letter. The first two are ActiveMQ's.
const (
	causeProperty              = "dlqDeliveryFailureCause"
	originalExpirationProperty = "originalExpiration"
	attemptsProperty           = "dlqDeliveryAttempts"
	subscriptionProperty       = "dlqSubscription"
	// RedeliveryDelayProperty also tells Java not to poison the message unseen.
	RedeliveryDelayProperty = "redeliveryDelay"
)

const expiredCause = "java.lang.Throwable: Message Expired"

// deadLetterRetries is how a dead-letter queue offers a message again that a consumer has rejected there.
var deadLetterRetries = RedeliveryPolicy{Max: -1, Delay: time.Second, MaxDelay: 5 * time.Minute, Multiplier: 2}

// reject copies a poisoned message to where it goes next, within the group that removes it.
func (c *Core) reject(f failure, m *record.Message) Reason {
	q := f.lane.queue
	switch {
	case q.condemned:
		return ReasonDestinationRemoved
	case f.duplicate && c.renumber(f.delivery, m), c.redeliverLater(f.delivery, m, q.policy.Redelivery):
		return ReasonRedelivery
	}
	if to, ok := c.deadLetterQueue(q, m); ok {
		c.deadLetter(f.delivery, m, to, f.cause, f.attempts)
		return ReasonDeadLettered
	}
	if q.isDeadLetterQueue() && q.policy.DeadLetter.keeps(m) && c.redeliverLater(f.delivery, m, deadLetterRetries) {
		return ReasonRedelivery
	}
	return ReasonRejected
}

// expiredLetterQueue returns the dead-letter queue of a message that has expired, if it has one.
func (c *Core) expiredLetterQueue(q *queue, m *record.Message) (record.Destination, bool) {
	if q.feed != nil && q.feed.subscriber != nil || q.policy.DeadLetter.DiscardExpired {
		return record.Destination{}, false
	}
	return c.deadLetterQueue(q, m)
}

// expiryWaits reports whether an expired message must stay until the disk has room for its dead letter.
func (c *Core) expiryWaits(q *queue, m *record.Message) bool {
	if !c.copies.paused {
		return false
	}
	_, copied := c.expiredLetterQueue(q, m)
	return copied
}

// expire removes a message whose time is over.
func (c *Core) expire(d delivery, m *record.Message) {
	q := d.lane.queue
	q.counts.Expired++
	c.totals.Expired++
	c.beginGroup()
	c.adviseMessage("Expired", q.origin(m), m)
	reason := ReasonExpired
	if to, ok := c.expiredLetterQueue(q, m); ok {
		c.deadLetter(d, m, to, expiredCause, d.redeliveries)
		reason = ReasonDeadLettered
	}
	c.remove(d, reason)
	c.endGroup(nil, nil)
}

// origin is the destination that a queue's message counts as being in.
func (q *queue) origin(m *record.Message) record.Destination {
	if q.name.IsZero() {
		return m.Destination
	}
	return q.name
}

// renumber queues a dead letter again under a number that no client has seen, and with the same
// JMSMessageID. A message that failed in two queues is two dead letters with one id. Java's failover
// client takes the second for a duplicate and poisons it, and would do so each time.
func (c *Core) renumber(d delivery, m *record.Message) bool {
	q := d.lane.queue
	if _, dead := deadLetterOf(&m.Header); !dead {
		return false
	}
	again := new(*m)
	again.ID = c.nextMessageID()
	again.ID.Text, again.Redeliveries = m.ID.String(), d.redeliveries
	c.put([]*queue{q}, again, d.body())
	return true
}

// keeps reports whether the policy wants a failed message kept.
func (p *DeadLetterPolicy) keeps(m *record.Message) bool {
	return !p.Discard && (m.Persistent || p.NonPersistent) && m.Advisory == nil
}

// isDeadLetterQueue reports whether the queue's own policy would send its dead letters back to it.
func (q *queue) isDeadLetterQueue() bool {
	p := &q.policy.DeadLetter
	if p.Prefix != "" {
		return q.name.Kind == record.Queue && strings.HasPrefix(q.name.Name, p.Prefix)
	}
	return q.name == record.Destination{Kind: record.Queue, Name: p.Queue}
}

// deadLetterQueue returns where a message goes that has failed in q, if it goes anywhere.
func (c *Core) deadLetterQueue(q *queue, m *record.Message) (to record.Destination, ok bool) {
	policy, origin := &q.policy.DeadLetter, q.origin(m)
	if !policy.keeps(m) || q.isDeadLetterQueue() || q.condemned {
		return to, false
	}
	to = record.Destination{Kind: record.Queue, Name: policy.Queue}
	if !origin.IsTemporary() {
		if policy.Prefix != "" {
			to.Name = policy.Prefix + origin.Name
		}
		return to, true
	}
	// Anyone may create a temporary queue and send to one, so both its owner and the sender need the right.
	access := c.cfg.Access
	return to, access == nil || c.byName[origin].owner.allowed(Write, to) && access.Allows(m.UserID, Write, to)
}

// deadLetter copies a message to a dead-letter queue, within the group that removes it.
func (c *Core) deadLetter(d delivery, m *record.Message, to record.Destination, cause string, attempts int32) {
	q := d.lane.queue
	origin := q.origin(m)
	stamps := primitive.Map{
		causeProperty:              primitive.String(cause),
		attemptsProperty:           primitive.Int(attempts),
		originalExpirationProperty: primitive.Long(m.Expiration),
	}
	if s := q.subscription; s != nil {
		stamps[subscriptionProperty] = primitive.String(s.row.ClientID + ":" + s.row.Name)
	}
	dead := withProperties(m, stamps, RedeliveryDelayProperty)
	dead.Destination, dead.OriginalDestination = to, origin
	dead.Expiration, dead.Redeliveries, dead.Persistent, dead.Arrival = 0, 0, true, c.now
	c.totals.DeadLettered++
	c.totals.Enqueued++
	c.put([]*queue{c.ensure(to).queue}, dead, d.body())
	c.adviseMessage("MessageDLQd", origin, m)
}

// redeliverLater schedules a poisoned message again, if the policy allows one more try.
func (c *Core) redeliverLater(d delivery, m *record.Message, p RedeliveryPolicy) bool {
	q := d.lane.queue
	if q.scratch || p.Max >= 0 && int(m.Redeliveries) >= p.Max {
		return false
	}
	q.hadRedelivery = true
	limit := maxDelay
	if p.MaxDelay > 0 {
		limit = p.MaxDelay
	}
	delay := time.Duration(min(float64(p.Delay)*math.Pow(max(p.Multiplier, 1), float64(min(m.Redeliveries, 1000))), float64(limit)))
	if p.Delay == 0 {
		delay = 0
	}
	again := withProperties(m, primitive.Map{RedeliveryDelayProperty: primitive.Long(delay.Milliseconds())})
	again.Redeliveries, again.Target = m.Redeliveries+1, q.id
	c.scheduleAt(c.now+delay.Milliseconds()+1, again, d.body())
	return true
}

// dropForgedOrigin keeps a client from passing a message off as the dead letter of a
// destination that the client may not write to, where a replay would then put it.
func (conn *Conn) dropForgedOrigin(m *record.Message) {
	if conn.core.cfg.Access == nil || m.OriginalDestination.IsZero() {
		return
	}
	if dead, ok := deadLetterOf(&m.Header); ok && !conn.allowed(Write, dead.Origin) {
		m.OriginalDestination = record.Destination{}
	}
}
