package broker

import (
	"math"
	"slices"
	"time"

	"github.com/keelmq/keelmq/internal/model/selector"
	"github.com/keelmq/keelmq/internal/storage/record"
)

// ConsumerSpec is what a client asks for when it subscribes.
type ConsumerSpec struct {
	Handle record.Handle
	// Destination may have wildcards and be composite.
	Destination record.Destination
	Selector    *selector.Selector
	// Subscription, if set, names a durable subscription.
	Subscription string
	// Prefetch is the window. With zero, each message has to be pulled.
	Prefetch int
	// MaxPending, if set, bounds a plain subscriber's backlog in messages.
	MaxPending int
	Priority   int

	Browser, Exclusive, NoLocal, Retroactive bool
}

// Consumer receives from one or more queues, within one window.
type Consumer struct {
	conn       *Conn
	spec       ConsumerSpec
	members    []record.Destination
	hasPattern bool
	subs       set[*sub]
	// resting is the subs that were passed over for lack of credit.
	resting []*sub
	// backlog is the queue that a plain subscriber's topics feed.
	backlog      *queue
	subscription *subscription
	browser      *browser

	unsettled unsettled
	prefetch  int
	// extension is how many unsettled messages the client says it has handed to
	// the application. They do not count against the window.
	extension int
	// failing is how many messages are on their way to being dead letters. They do.
	failing        int
	maxUnsettled   int
	strictPrefetch bool
	// ackedSerial is past the latest delivery that was acknowledged apart from those before it.
	ackedSerial uint64

	pulling   bool
	polling   bool
	pullTimer timer
	// lastSettled is when the consumer last settled a message, or had none to settle.
	lastSettled time.Duration
	closed      bool
}

// Subscribe adds a consumer. Its first messages are delivered when the turn ends,
// apart from those that the broker replays for a topic, which come at once.
func (conn *Conn) Subscribe(spec ConsumerSpec) (*Consumer, error) {
	c := conn.core
	consumer := &Consumer{conn: conn, spec: spec, prefetch: max(spec.Prefetch, 0), maxUnsettled: math.MaxInt}
	consumer.pullTimer.fire = consumer.endPull
	if err := consumer.admit(); err != nil {
		return nil, err
	}
	switch {
	case spec.Subscription != "":
		if err := consumer.openSubscription(); err != nil {
			return nil, err
		}
	case spec.Browser:
		consumer.startBrowsing()
	default:
		consumer.attachAll()
	}
	conn.consumers.add(consumer)
	c.totals.Consumers++
	c.adviseConsumer(nil, record.ConsumerAdded, consumer)
	return consumer, nil
}

// admit checks the request and creates the destinations that it names.
func (consumer *Consumer) admit() (err error) {
	conn, c := consumer.conn, consumer.conn.core
	if limit := c.cfg.Limits.Consumers; c.totals.Consumers >= limit {
		return overLimit("consumers", limit, "consumers")
	}
	if consumer.members, err = appendMembers(nil, consumer.spec.Destination); err != nil {
		return err
	}
	for _, member := range consumer.members {
		if err := conn.may(Read, member); err != nil {
			return err
		}
		if consumer.spec.Subscription != "" && member.Kind != record.Topic {
			return Refuse(DestinationInvalid, "a durable subscription needs a topic, and %s is not one", member)
		}
		// Only a subscriber that ends with its connection gets advisories without a right.
		if access := c.cfg.Access; consumer.spec.Subscription != "" && access != nil && !access.Allows(conn.info.User, Read, member) {
			return conn.denial(Read, member)
		}
		if consumer.spec.Browser && !member.IsQueue() {
			return Refuse(DestinationInvalid, "only a queue can be browsed, and %s is not one", member)
		}
	}
	for _, member := range consumer.members {
		if isPattern(member) {
			consumer.hasPattern = true
			// A virtual topic's consumer needs a queue to collect in, if none matches yet.
			if _, virtual := c.virtualTopicOf(member); !virtual || len(c.matching(member)) > 0 {
				continue
			}
		}
		d, err := c.find(member)
		if err != nil {
			return err
		}
		if d.queue != nil && d.queue.feed != nil {
			// Without its row, a virtual topic's queue would collect nothing after a crash.
			conn.wrote()
		}
	}
	return nil
}

func (c *Core) matching(pattern record.Destination) []*destination {
	if !isPattern(pattern) {
		if d := c.byName[pattern]; d != nil {
			return []*destination{d}
		}
		return nil
	}
	return slices.DeleteFunc(c.destinations.snapshot(), func(d *destination) bool { return !matches(pattern, d.name) })
}

// wants reports whether the consumer is to receive from a queue.
func (consumer *Consumer) wants(d *destination) bool {
	named := slices.ContainsFunc(consumer.members, func(m record.Destination) bool {
		return m == d.name || isPattern(m) && matches(m, d.name)
	})
	return named && consumer.conn.may(Read, d.name) == nil
}

// queues returns the existing queues that the consumer wants.
func (consumer *Consumer) queues() []*queue {
	var queues set[*queue]
	for _, member := range consumer.members {
		if !member.IsQueue() {
			continue
		}
		for _, d := range consumer.conn.core.matching(member) {
			if consumer.wants(d) {
				queues.add(d.queue)
			}
		}
	}
	return queues.items
}

func (consumer *Consumer) attachAll() {
	c, spec := consumer.conn.core, &consumer.spec
	for _, q := range consumer.queues() {
		consumer.attach(q, spec.Selector)
	}
	if consumer.hasPattern {
		c.patternConsumers.add(consumer)
	}
	topics := slices.DeleteFunc(slices.Clone(consumer.members), record.Destination.IsQueue)
	if len(topics) == 0 {
		return
	}
	q := c.addQueue(record.QueueID(c.nextPosition()), c.policyOf(topics[0]))
	q.scratch, q.source, consumer.backlog = true, spec.Destination, q
	if len(topics) == 1 {
		q.source = topics[0]
	}
	q.feed = &feed{topics: topics, queue: q, selector: spec.Selector, subscriber: consumer}
	if spec.NoLocal {
		q.feed.notFrom = consumer.conn.info.ID
	}
	consumer.attach(q, nil)
	c.addFeed(q.feed)
	c.replayAdvisories(q.feed)
	consumer.conn.replayRetained(q.feed, spec.Retroactive, func() {})
}

func (c *Core) policyOf(name record.Destination) *Policy {
	if d := c.byName[name]; d != nil {
		return &d.policy
	}
	return new(c.cfg.Policy(name))
}

// obey applies the strictest policy among the consumer's queues.
func (consumer *Consumer) obey(p *Policy) {
	if p.MaxUnsettled > 0 {
		consumer.maxUnsettled = min(consumer.maxUnsettled, p.MaxUnsettled)
	}
	consumer.strictPrefetch = consumer.strictPrefetch || p.StrictPrefetch
}

// scarceUnsettled is what a consumer may hold while the broker is at its limit.
const scarceUnsettled = 100

func (consumer *Consumer) hasCredit() bool { return !consumer.conn.congested && consumer.hasWindow() }

func (consumer *Consumer) hasWindow() bool {
	c := consumer.conn.core
	held := consumer.unsettled.live + consumer.failing
	switch {
	case held >= consumer.maxUnsettled, held >= scarceUnsettled && c.totals.Unsettled >= c.cfg.Limits.Unsettled:
		return false
	case consumer.prefetch == 0:
		return consumer.pulling
	case consumer.strictPrefetch:
		return held < consumer.prefetch
	}
	return held-consumer.extension < consumer.prefetch
}

// creditChanged brings the consumer back into dispatch if it can take more.
func (consumer *Consumer) creditChanged() {
	if !consumer.hasCredit() {
		return
	}
	if consumer.browser != nil {
		consumer.browse()
	}
	// The queue that took the last of the credit came to rest first. It goes last.
	for i := range consumer.resting {
		s := consumer.resting[(i+1)%len(consumer.resting)]
		s.resting = false
		consumer.conn.core.makeReady(s)
	}
	clear(consumer.resting)
	consumer.resting = consumer.resting[:0]
}

func (consumer *Consumer) deliver(d delivery, m *record.Message, from record.Destination, firstInGroup bool) {
	c := consumer.conn.core
	if consumer.unsettled.live == 0 {
		consumer.lastSettled = c.uptime
	}
	d.sequence = uint32(m.ID.Sequence)
	consumer.unsettled.add(d)
	c.totals.Unsettled++
	c.totals.Dispatched++
	consumer.stopPulling()
	consumer.conn.send(Delivery{
		Consumer: consumer.spec.Handle, Message: withKeyDelivered(m), Destination: from,
		Position: d.position, Redeliveries: d.redeliveries, PerhapsUnseen: d.perhapsUnseen, FirstInGroup: firstInGroup,
	})
}

// SetPrefetch resizes the window. Shrinking it recalls nothing.
func (consumer *Consumer) SetPrefetch(prefetch int) {
	consumer.prefetch = max(prefetch, 0)
	consumer.creditChanged()
}

// Seen says which of a closing consumer's unsettled messages its application
// may have had. Those come back with a higher redelivery count.
type Seen struct {
	All bool
	// Last is the last message that the application had, or zero.
	Last record.Position
	// Highest is set if Last is the highest among several consumers' last messages.
	Highest bool
}

// Close removes the consumer and returns its unsettled messages to their queues.
// Those acknowledged in a transaction stay with it.
func (consumer *Consumer) Close(seen Seen) {
	if consumer.closed {
		return
	}
	conn, c := consumer.conn, consumer.conn.core
	consumer.closed = true
	consumer.stopPulling()
	conn.consumers.remove(consumer)
	c.patternConsumers.remove(consumer)
	c.totals.Consumers--
	if consumer.backlog != nil {
		c.condemn(consumer.backlog)
	}
	for _, s := range consumer.subs.snapshot() {
		c.detach(s)
	}
	if s := consumer.subscription; s != nil {
		s.consumer, s.offlineSince = nil, c.uptime
	}
	if consumer.browser != nil {
		consumer.browser.stop(c)
	}
	consumer.flag(seen)
	// A consumer that is lost has surely had the messages that it reported, and is likely to have had the next.
	sure := consumer.extension + 1
	returned := consumer.unsettled.list[:0]
	for _, d := range consumer.unsettled.list {
		switch {
		case d.settled:
			continue
		case d.tx != nil:
			d.keepUnderMark()
			d.perhapsUnseen = false
			d.tx.orphans = append(d.tx.orphans, d)
			continue
		case d.lane != nil:
			if d.seen || seen.All {
				d.redeliveries, d.perhapsUnseen = d.redeliveries+1, !d.seen && len(returned) >= sure
			}
			returned = append(returned, d)
		}
		c.totals.Unsettled--
	}
	consumer.unsettled, consumer.resting = unsettled{}, nil
	c.giveBack(returned)
	c.adviseConsumer(nil, record.ConsumerRemoved, consumer)
}

func (consumer *Consumer) flag(seen Seen) {
	list := consumer.unsettled.list
	last := slices.IndexFunc(list, func(d delivery) bool { return !d.settled && d.position == seen.Last })
	// Its own last one is no higher than the highest, and dispatch need not have been in order.
	for i := len(list) - 1; seen.Highest && i > last; i-- {
		if !list[i].settled && list[i].position <= seen.Last {
			last = i
		}
	}
	for i := range list {
		d := &list[i]
		switch {
		case i <= last:
			d.seen = true
		case seen.Last == 0:
		case last < 0 || seen.Highest:
			// The last one is settled or another consumer's, so order must tell.
			d.seen = d.seen || d.position <= seen.Last || d.serial < consumer.ackedSerial
		}
	}
}
