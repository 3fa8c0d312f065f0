package core

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/keelmq/keelmq/internal/primitive"
	"github.com/keelmq/keelmq/internal/record"
)

// The properties of a dead letter. The first two are ActiveMQ's.
const (
	causeProperty              = "dlqDeliveryFailureCause"
	originalExpirationProperty = "originalExpiration"
	attemptsProperty           = "dlqDeliveryAttempts"
	subscriptionProperty       = "dlqSubscription"
	// redeliveryDelayProperty also tells Java not to poison the message unseen.
	redeliveryDelayProperty = "redeliveryDelay"
)

const (
	expiredCause  = "java.lang.Throwable: Message Expired"
	maxCauseBytes = 4096
)

// failures is the messages that clients have poisoned or found expired. Dispatch
// let go of their bodies, so they are read back, a page per commit.
type failures struct {
	list    []failure
	working bool
}

type failure struct {
	delivery
	consumer  *Consumer
	cause     string
	attempts  int32
	expired   bool
	duplicate bool
}

func (c *Core) addFailure(consumer *Consumer, d delivery, ack Ack) {
	f := failure{delivery: d, consumer: consumer, expired: ack.Kind == AckExpired, duplicate: ack.Duplicate, attempts: max(ack.Attempts, d.redeliveries+1)}
	f.cause = strings.Clone(strings.ToValidUTF8(ack.Cause[:min(len(ack.Cause), maxCauseBytes)], ""))
	d.keepUnderMark()
	consumer.failing++
	consumer.conn.failing++
	c.failures.list = append(c.failures.list, f)
	if !c.failures.working {
		c.readFailures()
	}
}

func (c *Core) readFailures() {
	fs := &c.failures
	if fs.working = len(fs.list) > 0; !fs.working {
		return
	}
	l := fs.list[0].lane
	window := min(len(fs.list), maxPagePending)
	r := record.Read{Lane: l.id, MaxBytes: pageBytes}
	for _, f := range fs.list[:window] {
		if f.lane == l {
			r.Only = append(r.Only, f.position)
		}
	}
	slices.Sort(r.Only)
	c.read(r, func(page record.Page) {
		var handled, rest []failure
		for _, f := range fs.list[:window] {
			if f.lane == l && f.position < page.Next.Position {
				handled = append(handled, f)
			} else {
				rest = append(rest, f)
			}
		}
		fs.list = fs.list[window-len(rest):]
		copy(fs.list, rest)
		for _, f := range handled {
			i, ok := slices.BinarySearchFunc(page.Entries, f.position, func(e record.Entry, p record.Position) int {
				return cmp.Compare(e.Position, p)
			})
			if !ok {
				panic("core: an unsettled message is not in the store")
			}
			c.handleFailure(f, page.Entries[i].Message)
		}
		c.whenCommitted(c.readFailures)
	})
}

func (c *Core) handleFailure(f failure, m *record.Message) {
	c.beginGroup()
	switch {
	case f.expired:
		c.expire(f.delivery, m)
	case f.duplicate && c.renumber(f.delivery, m), c.redeliverLater(f.delivery, m):
		c.remove(f.delivery, ReasonRedelivery)
	case c.deadLetter(f.delivery, m, f.cause, f.attempts):
		c.remove(f.delivery, ReasonDeadLettered)
	default:
		c.remove(f.delivery, ReasonRejected)
	}
	c.endGroup(nil, nil)
	consumer, conn := f.consumer, f.consumer.conn
	consumer.failing--
	if !consumer.closed {
		consumer.creditChanged()
	}
	conn.wrote()
	if conn.failing--; conn.failing == 0 {
		for len(conn.afterFails) > 0 {
			popFront(&conn.afterFails)()
		}
	}
}

// expire removes a message whose time is over.
func (c *Core) expire(d delivery, m *record.Message) {
	q := d.lane.queue
	q.counts.Expired++
	c.totals.Expired++
	c.beginGroup()
	c.adviseMessage("Expired", q.origin(m), m)
	reason := ReasonExpired
	if plain := q.feed != nil && q.feed.subscriber != nil; !plain && !q.policy.DeadLetter.DiscardExpired && c.deadLetter(d, m, expiredCause, d.redeliveries) {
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
// client takes the second for a duplicate and poisons it, which in a dead-letter queue would be the end of it.
func (c *Core) renumber(d delivery, m *record.Message) bool {
	q := d.lane.queue
	if _, dead := deadLetterOf(&m.Header); !dead || q.condemned {
		return false
	}
	again := new(*m)
	again.ID = c.nextMessageID()
	again.ID.Text, again.Redeliveries = m.ID.String(), d.redeliveries
	c.put([]*queue{q}, again, d.body())
	return true
}

// deadLetter copies a message to its dead-letter queue, within the group that removes it.
func (c *Core) deadLetter(d delivery, m *record.Message, cause string, attempts int32) bool {
	q := d.lane.queue
	policy, origin := &q.policy.DeadLetter, q.origin(m)
	to := record.Destination{Kind: record.Queue, Name: policy.Queue}
	if policy.Prefix != "" && !origin.IsTemporary() {
		to.Name = policy.Prefix + origin.Name
	}
	isDeadLetterQueue := origin == to || policy.Prefix != "" && origin.Kind == record.Queue && strings.HasPrefix(origin.Name, policy.Prefix)
	if policy.Discard || !m.Persistent && !policy.NonPersistent || isDeadLetterQueue || q.condemned || m.Advisory != nil {
		return false
	}
	stamps := primitive.Map{
		causeProperty:              primitive.String(cause),
		attemptsProperty:           primitive.Int(attempts),
		originalExpirationProperty: primitive.Long(m.Expiration),
	}
	if s := q.subscription; s != nil {
		stamps[subscriptionProperty] = primitive.String(s.row.ClientID + ":" + s.row.Name)
	}
	dead := withProperties(m, stamps, redeliveryDelayProperty)
	dead.Destination, dead.OriginalDestination = to, origin
	dead.Expiration, dead.Redeliveries, dead.Persistent, dead.Arrival = 0, 0, true, c.now
	c.totals.DeadLettered++
	c.totals.Enqueued++
	c.put([]*queue{c.ensure(to).queue}, dead, d.body())
	c.adviseMessage("MessageDLQd", origin, m)
	return true
}

// redeliverLater schedules a poisoned message again, if its policy allows one more try.
func (c *Core) redeliverLater(d delivery, m *record.Message) bool {
	q := d.lane.queue
	p := q.policy.Redelivery
	if q.scratch || q.condemned || p.Max >= 0 && int(m.Redeliveries) >= p.Max {
		return false
	}
	limit := maxDelay
	if p.MaxDelay > 0 {
		limit = p.MaxDelay
	}
	delay := time.Duration(min(float64(p.Delay)*math.Pow(max(p.Multiplier, 1), float64(min(m.Redeliveries, 1000))), float64(limit)))
	if p.Delay == 0 {
		delay = 0
	}
	again := withProperties(m, primitive.Map{redeliveryDelayProperty: primitive.Long(delay.Milliseconds())})
	again.Redeliveries, again.Target = m.Redeliveries+1, q.id
	c.scheduleAt(c.now+delay.Milliseconds()+1, again, d.body())
	return true
}
