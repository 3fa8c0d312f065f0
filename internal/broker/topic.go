package broker

import (
	"slices"

	"github.com/keelmq/keelmq/internal/model/selector"
	"github.com/keelmq/keelmq/internal/storage/record"
)

// feed copies the messages of some topics into a queue: that of a durable
// subscription, of a virtual topic's consumers, or of a plain subscriber.
type feed struct {
	topics   []record.Destination
	queue    *queue
	selector *selector.Selector
	// notFrom is the connection whose own messages a noLocal subscriber skips.
	notFrom string
	// stored feeds outlive their consumers. The others have a subscriber.
	stored     bool
	subscriber *Consumer
	attached   set[*destination]
}

func (f *feed) wants(topic record.Destination) bool {
	return slices.ContainsFunc(f.topics, func(t record.Destination) bool {
		return t == topic || !t.IsTemporary() && matches(t, topic)
	})
}

func (c *Core) accepts(f *feed, m *record.Message) bool {
	if f.notFrom != "" && f.notFrom == m.ID.Producer.Connection {
		return false
	}
	return c.inTurn.selects(f.selector, &m.Header, 0)
}

func (f *feed) among(d *destination) *set[*feed] {
	if f.stored {
		return &d.stored
	}
	return &d.live
}

func (f *feed) attach(d *destination) {
	if f.attached.has(d) {
		return
	}
	f.attached.add(d)
	f.among(d).add(f)
	if slices.Contains(f.topics, d.name) {
		d.namedFeeds++
	}
}

// addFeed attaches a feed to its topics, creating those that it names.
func (c *Core) addFeed(f *feed) *feed {
	for _, topic := range f.topics {
		if !isPattern(topic) {
			f.attach(c.ensure(topic))
		}
	}
	if slices.ContainsFunc(f.topics, isPattern) {
		c.patternFeeds.add(f)
		for _, d := range c.destinations.items {
			if f.wants(d.name) {
				f.attach(d)
			}
		}
	}
	return f
}

func (c *Core) removeFeed(f *feed) {
	c.patternFeeds.remove(f)
	for _, d := range f.attached.items {
		f.among(d).remove(f)
		d.lastUsed = c.uptime
		if slices.Contains(f.topics, d.name) {
			d.namedFeeds--
		}
	}
	f.attached = set[*destination]{}
}

// mayStore keeps an advisory that contains another message's header out of stored feeds,
// where the right of whoever reads it later is not checked.
func (c *Core) mayStore(m *record.Message) bool { return c.cfg.Access == nil || !showsMessage(m) }

// depositInTopic stores a copy for each stored feed, within a group.
func (c *Core) depositInTopic(d *destination, m *record.Message, body *body) {
	d.published++
	c.totals.Enqueued++
	var queues []*queue
	for _, f := range d.stored.items {
		if c.accepts(f, m) && c.mayStore(m) {
			queues = append(queues, f.queue)
		}
	}
	if len(queues) > 0 {
		c.put(queues, m, body)
	} else if c.cfg.Clustered && m.Persistent && !d.name.IsTemporary() {
		// Only a commit shows that no successor has taken a subscription that wants it.
		c.group.fenced = true
	}
	if d.retains() {
		c.retain(d, m, body)
	}
	c.group.pubs = append(c.group.pubs, publication{topic: d, item: item{message: m}, kept: len(queues) > 0 || d.policy.RetainLast})
}

// broadcast gives a message to a topic's plain subscribers. kept says that the topic has stored it too.
func (c *Core) broadcast(d *destination, m *record.Message, kept bool, body *body) {
	if m.Expired(c.now) {
		c.totals.Expired++
		if !kept {
			c.depart(d.name, nil, ReasonExpired)
		}
		return
	}
	var backlogs []*queue
	m = withKeyDelivered(m) // once, and not for each subscriber
	for _, f := range d.live.items {
		// A topic that was removed while the message waited for its commit has not seen its subscribers leave.
		if !f.subscriber.closed && c.accepts(f, m) {
			if kept = true; c.offer(f, m) {
				backlogs = append(backlogs, f.queue)
			}
		}
	}
	c.addToBacklogs(backlogs, m, body)
	if !kept && m.Advisory == nil {
		c.depart(d.name, nil, ReasonNoSubscriber)
	}
}

// advisoryBurst is how far advisories may run ahead of a full outbox. Java
// refuses to reply to a temporary destination before it has heard of it, so its
// advisory must not wait while requests pass.
const advisoryBurst = 1000

// tell delivers a message to one plain subscriber, or adds it to the subscriber's backlog.
func (c *Core) tell(f *feed, m *record.Message, body *body) {
	if c.offer(f, m) {
		c.addToBacklogs([]*queue{f.queue}, m, body)
	}
}

// offer delivers a message to a plain subscriber if it can, and reports whether the message belongs in the backlog.
func (c *Core) offer(f *feed, m *record.Message) (backlog bool) {
	q, consumer := f.queue, f.subscriber
	if showsMessage(m) && consumer.conn.maySee(m.Advisory.Destination) != nil {
		return false
	}
	q.counts.Enqueued++
	ahead := m.Advisory != nil && consumer.hasWindow() && consumer.unsettled.live < advisoryBurst
	switch {
	case q.depth == 0 && (ahead || consumer.hasCredit()):
		q.counts.Dispatched++
		c.depart(q.source, q, ReasonDelivered)
		consumer.deliver(delivery{position: c.nextPosition()}, m, m.Destination, false)
	case c.diskFull != nil:
		c.depart(q.source, q, ReasonDiskFull)
	case q.overflow() > 2:
		// Dropping the oldest means reading it, and that has not kept up.
		c.depart(q.source, q, ReasonSlowSubscriber)
	default:
		return true
	}
	return false
}

// addToBacklogs writes a message to scratch space for plain subscribers, which share one copy of its content.
func (c *Core) addToBacklogs(queues []*queue, m *record.Message, body *body) {
	if len(queues) == 0 {
		return
	}
	it, slots := item{message: m, scratch: true}, make([]record.Slot, len(queues))
	for i, q := range queues {
		slots[i] = q.laneFor(m).slot(c.nextPosition())
	}
	c.writeEntries(slots, &it, body)
	for i, q := range queues {
		l := q.laneFor(m)
		it.position = slots[i].Position
		l.count(1, it.bytes)
		c.show(l, it)
	}
}

// overflow is a subscriber's backlog as a multiple of its limit.
func (q *queue) overflow() float64 {
	if q.feed == nil || q.feed.subscriber == nil || q.depth <= 1 {
		return 0
	}
	var ratio float64
	if limit := q.policy.MaxPendingBytes; limit > 0 {
		ratio = float64(q.bytes) / float64(limit)
	}
	if limit := q.feed.subscriber.spec.MaxPending; limit > 0 && q.depth > int64(limit) {
		// The oldest must go, however far a burst has passed so small a limit.
		ratio = max(ratio, 2)
	}
	return ratio
}
