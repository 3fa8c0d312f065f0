package broker_test

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/keelmq/keelmq/internal/codec/primitive"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/session"
)

// The reference model is lists of entries. It does not predict which consumer
// gets a message, or when. It judges each delivery, and says what must have been
// delivered once the broker is at rest.

const deadLetters = "ActiveMQ.DLQ"

type modelQueue struct {
	// name is a queue's, or "client:name" for a subscription.
	name string
	// topic and colour say what it collects, if anything.
	topic, colour string
	byPriority    bool
	// retries is how often the broker itself redelivers a poisoned message.
	retries             int
	durable, nonDurable bool
	retired             bool
	entries             []*entry
}

// note is a message as its sender knows it.
type note struct {
	message *model.Message
	colour  string
	// notBefore is set if it is scheduled.
	notBefore int64
	// stream is the producer or transaction within which order is kept.
	stream string
	// sent and confirmed are read from a counter of events. Zero means that the event has not happened.
	sent, confirmed int
}

func (n *note) name() string { return n.message.CorrelationID }

// entry is a copy of a note in a queue.
type entry struct {
	*note
	name       string
	queue      *modelQueue
	persistent bool
	expiration int64

	holder *modelConsumer
	ref    model.MessageRef
	tx     *modelTx
	// leaving is set from an ack until the broker confirms it.
	leaving, poisoned bool
	poisons           int
	// After a kill an entry may have gone for good, or to the dead letters.
	mayBeGone, mayBeDead bool
	// unordered entries come back from the schedule.
	unordered bool

	delivered bool
	// handled is set while the holder's application is known to have the entry. had is set from then on.
	handled, had bool
	// count is the next redelivery count, unless a restart has made that unknown.
	count        int32
	countUnknown bool
}

type oracle struct {
	queues    []*modelQueue
	consumers []*modelConsumer
	events    int
	now       func() int64
	fail      func(format string, args ...any)
}

func (m *oracle) tick() int {
	m.events++
	return m.events
}

func (m *oracle) queue(name string) *modelQueue {
	i := slices.IndexFunc(m.queues, func(q *modelQueue) bool { return q.name == name })
	if i < 0 {
		m.fail("there is no queue %q", name)
	}
	return m.queues[i]
}

func (q *modelQueue) find(name string) *entry {
	if i := slices.IndexFunc(q.entries, func(e *entry) bool { return e.name == name }); i >= 0 {
		return q.entries[i]
	}
	return nil
}

func (e *entry) remove() {
	e.queue.entries = slices.DeleteFunc(e.queue.entries, func(other *entry) bool { return other == e })
}

func (m *oracle) route(n *note) (entries []*entry) {
	n.sent = m.tick()
	for to := range strings.SplitSeq(n.message.Destination.Name, ",") {
		d := model.ParseDestination(to, n.message.Destination.Kind)
		for _, q := range m.queues {
			if d.IsQueue() && q.name == d.Name || !d.IsQueue() && q.topic == d.Name && !q.retired && likes(q.colour, n) {
				e := &entry{
					note: n, name: n.name(), queue: q, unordered: n.notBefore != 0,
					persistent: n.message.Persistent && !q.nonDurable, expiration: n.message.Expiration,
				}
				q.entries, entries = append(q.entries, e), append(entries, e)
			}
		}
	}
	return entries
}

func likes(colour string, n *note) bool { return colour == "" || colour == n.colour }

func (m *oracle) expired(e *entry) bool { return e.expiration != 0 && m.now() > e.expiration }

func (e *entry) free() bool { return e.holder == nil && e.tx == nil && !e.leaving }

// waiting reports whether the entry is surely in its queue, for whoever wants it.
func (m *oracle) waiting(e *entry) bool {
	return e.free() && !e.mayBeGone && !e.mayBeDead && !e.unordered && !m.expired(e)
}

// moveToDeadLetters moves an entry to the dead letters.
func (m *oracle) moveToDeadLetters(e *entry) *entry {
	e.remove()
	q := m.queue(deadLetters)
	dead := &entry{note: e.note, name: e.name + " from " + e.queue.name, queue: q, persistent: true, unordered: true, countUnknown: true}
	q.entries = append(q.entries, dead)
	return dead
}

// deadLetter finds the entry of a dead letter, which may have only now turned out to be one.
func (m *oracle) deadLetter(message *model.Message) *entry {
	origin := message.OriginalDestination.Name
	if v, _ := primitive.Lookup(message.Properties, "dlqSubscription"); v.Kind() == primitive.KindString {
		origin = v.Text()
	}
	if e := m.queue(deadLetters).find(message.CorrelationID + " from " + origin); e != nil {
		return e
	}
	e := m.queue(origin).find(message.CorrelationID)
	if e == nil || !e.persistent || !e.mayBeDead && (!e.free() || !m.expired(e)) {
		m.fail("%s from %s is a dead letter for no reason, or twice: %+v", message.CorrelationID, origin, e)
	}
	return m.moveToDeadLetters(e)
}

func (m *oracle) deliver(c *modelConsumer, d model.Delivery) {
	q := c.queues[0]
	if d.Destination.IsQueue() {
		q = m.queue(d.Destination.Name)
	}
	e := q.find(d.Message.CorrelationID)
	if q.name == deadLetters {
		e = m.deadLetter(d.Message)
	}
	if e == nil {
		m.fail("%s got %s, which is not in %s", c, d.Message.CorrelationID, q.name)
	}
	if why := m.objection(c, e, d); why != "" {
		m.fail("%s got %s from %s, %s: %+v", c, e.name, q.name, why, *e)
	}
	e.holder, e.ref, e.delivered, e.handled = c, d.Ref(), true, false
	e.mayBeGone, e.mayBeDead, e.persistent = false, false, e.persistent && e.message.Persistent
	e.count, e.countUnknown = d.Redeliveries, false
	c.held = append(c.held, e)
}

func (m *oracle) objection(c *modelConsumer, e *entry, d model.Delivery) string {
	switch {
	case c.closed:
		return "though it is closed"
	case !slices.Contains(c.queues, e.queue) || !likes(c.colour, e.note):
		return "which it did not ask for"
	case !e.free():
		return "which is taken"
	case !bytes.Equal(d.Message.Content, e.message.Content):
		return "with other content"
	case m.expired(e):
		return "after it expired"
	case m.now() < e.notBefore:
		return "early"
	case e.had && d.Redeliveries == 0:
		return "a second time, and unflagged"
	case !e.countUnknown && d.Redeliveries != e.count:
		return fmt.Sprint("with redelivery count ", d.Redeliveries)
	case len(c.outsideTransactions()) >= c.prefetch:
		return "beyond its window"
	}
	group := e.message.GroupID
	for _, other := range e.queue.entries {
		otherGroup := other.message.GroupID
		if group != "" && otherGroup == group && other.holder != nil && other.holder != c {
			return "while another consumer has " + other.name + " of the same group"
		}
		if other != e && m.waiting(other) && likes(c.colour, other.note) && (otherGroup == "" || otherGroup == group) && other.precedes(e) {
			return "ahead of " + other.name
		}
	}
	return ""
}

func (e *entry) precedes(other *entry) bool {
	if a, b := e.message.Priority, other.message.Priority; e.queue.byPriority && a != b {
		return a > b && e.confirmed != 0
	}
	return e.confirmed != 0 && e.confirmed < other.sent || e.stream == other.stream && e.sent < other.sent
}

// checkNothingStranded is for a broker at rest.
func (m *oracle) checkNothingStranded() {
	for _, q := range m.queues {
		// Messages over a megabyte take turns at being in memory, which can need the clock.
		if slices.ContainsFunc(q.entries, func(e *entry) bool { return e.free() && len(e.message.Content) > 1000<<10 }) {
			return
		}
	}
	for _, c := range m.consumers {
		for _, q := range c.queues {
			// A group whose consumer is busy may hold up what is behind it.
			busy := slices.ContainsFunc(m.consumers, func(c *modelConsumer) bool { return slices.Contains(c.queues, q) && c.full() })
			grouped := slices.ContainsFunc(q.entries, func(e *entry) bool { return e.message.GroupID != "" })
			if c.full() || busy && grouped {
				continue
			}
			for _, e := range q.entries {
				if m.waiting(e) && likes(c.colour, e.note) {
					m.fail("%s has credit, and %s waits in %s: %+v", c, e.name, q.name, *e)
				}
			}
		}
	}
}

// checkNothingLost is for a broker whose queues have been drained.
func (m *oracle) checkNothingLost() {
	for _, q := range m.queues {
		for _, e := range q.entries {
			if !e.mayBeGone && (e.persistent || !m.expired(e)) {
				m.fail("%s never came out of %s: %+v", e.name, q.name, *e)
			}
		}
	}
}

// restart forgets what a new leader does not know.
func (m *oracle) restart() {
	for _, q := range m.queues {
		q.entries = slices.DeleteFunc(q.entries, func(e *entry) bool { return !e.persistent })
		for _, e := range q.entries {
			e.had = e.had || e.holder != nil
			e.mayBeGone = e.mayBeGone || e.leaving && !e.poisoned
			e.holder, e.leaving, e.poisoned, e.countUnknown = nil, false, false, true
		}
		q.retired = q.retired || q.nonDurable
	}
	m.consumers = nil
}

type modelConsumer struct {
	*session.Receiver
	handle   model.Handle
	queues   []*modelQueue
	colour   string
	prefetch int
	// held is in the order of delivery.
	held   []*entry
	closed bool
}

func (c *modelConsumer) String() string { return "consumer " + c.handle.String() }

func (c *modelConsumer) full() bool { return len(c.held) >= c.prefetch }

func (c *modelConsumer) outsideTransactions() []*entry {
	return slices.DeleteFunc(slices.Clone(c.held), func(e *entry) bool { return e.tx != nil })
}

func (e *entry) release() {
	if c := e.holder; c != nil {
		c.held, e.holder = slices.DeleteFunc(c.held, func(other *entry) bool { return other == e }), nil
	}
}

// close returns what the consumer holds. Its application had the first seen of them.
func (m *oracle) close(c *modelConsumer, seen int) {
	for i, e := range c.held {
		if e.holder = nil; e.tx == nil && (i < seen || e.handled) {
			e.count++
			e.had = true
		}
	}
	if q := c.queues[0]; q.nonDurable {
		q.retired, q.entries = true, nil
	}
	c.held, c.closed = nil, true
	m.consumers = slices.DeleteFunc(m.consumers, func(other *modelConsumer) bool { return other == c })
}

type txPhase uint8

const (
	open txPhase = iota
	preparing
	prepared
	committing
	rollingBack
)

type modelTx struct {
	id    model.TxID
	phase txPhase
	// wasPrepared is set once the broker has confirmed that.
	wasPrepared bool
	// marker names a message of the transaction that tells, after a kill, whether it committed.
	marker string
	sends  []*note
	acks   []*entry
	routed []*entry
}

func (m *oracle) commit(tx *modelTx) {
	tx.phase = committing
	for _, n := range tx.sends {
		tx.routed = append(tx.routed, m.route(n)...)
	}
	for _, e := range tx.acks {
		e.release()
	}
}

func (m *oracle) committed(tx *modelTx) {
	for _, n := range tx.sends {
		n.confirmed = m.tick()
	}
	for _, e := range tx.acks {
		e.remove()
	}
}

// uncommit is for a commit that a kill kept from the log.
func (m *oracle) uncommit(tx *modelTx) {
	for _, e := range tx.routed {
		if e.remove(); e.delivered {
			m.fail("%s was delivered, and its transaction did not commit", e.name)
		}
	}
	tx.routed = nil
}

func (tx *modelTx) rollBack() {
	for _, e := range tx.acks {
		if e.tx = nil; e.holder == nil {
			e.count++
		}
	}
}
