package broker

import (
	"slices"
	"time"

	"github.com/keelmq/keelmq/internal/storage/record"
)

// queue is anything that holds messages for consumers or for a background job.
// Its messages are in the store; in memory it has only positions that are
// exceptions to "everything from here on is waiting".
type queue struct {
	id     record.QueueID
	policy *Policy
	// name is zero unless this is a named queue.
	name record.Destination
	// source is the destination that its departures count under: its name, or the topics that feed it.
	// The broker's own queues have none.
	source       record.Destination
	account      *account
	subscription *subscription
	feed         *feed
	// lanes is ordered by priority, highest first.
	lanes []*lane
	views []*view
	subs  set[*sub]
	// exclusive, if set, is the only consumer that is served.
	exclusive *sub
	groups    groups

	// depth and bytes count from a send's proposal to its removal's.
	depth, bytes int64
	claimed      claim
	counts       Counts
	// recovered is the depth when the term began.
	recovered uint64
	left      ByReason
	sweep     sweep
	// unsettled counts the entries that are taken, and neither removed nor given back.
	unsettled int
	// whenEmpty is called once, when depth is zero.
	whenEmpty func()
	// scratch is set if even persistent messages skip the log.
	scratch bool
	paused  bool
	// condemned is set once the queue is being deleted.
	condemned bool
	dirty     bool
	// hadRedelivery is set once the schedule may hold a message of the queue.
	hadRedelivery bool
	// idleSince is when a consumer last left or a message last came or went.
	idleSince time.Duration
}

// Counts is what has happened to a queue's messages in this term.
type Counts struct{ Enqueued, Dequeued, Dispatched, Expired, Dropped uint64 }

// lane is one priority of a queue. An entry is available to consumers if it is
// in returned, or if it is at or past floor and not in taken.
type lane struct {
	id    record.Lane
	queue *queue
	floor record.Position
	// tail is the last position that consumers may see.
	tail        record.Position
	unpublished int
	depth       int64
	taken       map[record.Position]struct{}
	// returned has the redelivery count of each entry that came back.
	returned map[record.Position]redeliveries

	// No stored entry past mark is dispatched, so that the next leader knows
	// which to flag. markAsked is the mark once the log has caught up.
	mark, markAsked record.Position
	markDirty       bool
	// flagged is the previous leader's mark.
	flagged record.Position
	// seen is the last position that a consumer may have seen and not consumed.
	seen record.Position

	oldest oldestEntry
}

// item is an entry with its message, ready for dispatch.
type item struct {
	position record.Position
	blob     record.BlobID
	message  *record.Message
	bytes    uint32
	scratch  bool
}

func itemOf(e record.Entry) item {
	return item{position: e.Position, blob: e.Blob, message: e.Message, bytes: e.Bytes, scratch: e.Scratch}
}

// defaultPriority is JMS's, and the lane of every message where order ignores priority.
const defaultPriority = 4

func (c *Core) addQueue(id record.QueueID, policy *Policy) *queue {
	q := &queue{id: id, policy: policy, idleSince: c.uptime}
	c.queues.add(q)
	c.queuesByID[id] = q
	return q
}

// wake has the queue looked at when the turn ends.
func (c *Core) wake(q *queue) {
	if !q.dirty {
		q.dirty = true
		c.dirtyQueues = append(c.dirtyQueues, q)
	}
}

func (q *queue) laneFor(m *record.Message) *lane {
	if q.policy.PriorityOrder {
		return q.lane(min(m.Priority, 9))
	}
	return q.lane(defaultPriority)
}

func (q *queue) lane(priority uint8) *lane {
	i := 0
	for ; i < len(q.lanes) && q.lanes[i].id.Priority >= priority; i++ {
		if q.lanes[i].id.Priority == priority {
			return q.lanes[i]
		}
	}
	l := &lane{id: record.Lane{Queue: q.id, Priority: priority}, queue: q, floor: 1}
	q.lanes = slices.Insert(q.lanes, i, l)
	for _, v := range q.views {
		v.cursors = slices.Insert(v.cursors, i, v.newCursor(l))
	}
	return l
}

func (l *lane) slot(p record.Position) record.Slot {
	return record.Slot{Lane: l.id, Place: record.Place{Position: p}}
}

func (l *lane) count(change int64, bytes uint32) {
	l.depth += change
	l.queue.depth += change
	l.queue.bytes += change * int64(bytes)
}

func (l *lane) available(p record.Position) bool {
	if _, ok := l.returned[p]; ok {
		return true
	}
	_, taken := l.taken[p]
	return p >= l.floor && !taken
}

func (l *lane) withhold(p record.Position) {
	if l.taken == nil {
		l.taken = map[record.Position]struct{}{}
	}
	l.taken[p] = struct{}{}
}

// redeliveries is how often an entry has been dispatched before.
type redeliveries struct {
	count int32
	// perhapsUnseen is set if the last of those deliveries may never have reached an application.
	perhapsUnseen bool
}

// redeliveries is what an available entry is dispatched with.
func (l *lane) redeliveries(h *record.Header, p record.Position) redeliveries {
	if r, ok := l.returned[p]; ok {
		return r
	}
	count := initialRedeliveries(h, p, l.flagged)
	return redeliveries{count, count > h.Redeliveries}
}

// initialRedeliveries is at least one, not one more, for what an earlier leader
// may have dispatched. Java would dead-letter innocent messages after a few crashes.
func initialRedeliveries(h *record.Header, p, flagged record.Position) int32 {
	if p <= flagged {
		return max(h.Redeliveries, 1)
	}
	return h.Redeliveries
}

// show makes a new entry visible to the lane's consumers.
func (c *Core) show(l *lane, it item) {
	q := l.queue
	for _, v := range q.views {
		c.offerToCursor(v, v.cursor(l), it)
	}
	l.tail = it.position
	q.sweep.noteExpiration(it.message.Expiration)
	c.wake(q)
}

// erase deletes an entry from the store, and counts its departure from a destination.
func (c *Core) erase(l *lane, ref record.Ref, scratch bool, from record.Destination, reason Reason) {
	c.write(scratch, &record.Remove{Ref: ref})
	l.count(-1, ref.Bytes)
	c.depart(from, l.queue, reason)
}

// remove deletes an entry that has been taken.
func (c *Core) remove(d delivery, reason Reason) {
	l, q := d.lane, d.lane.queue
	c.erase(l, d.ref(), d.scratch, q.source, reason)
	q.unsettled--
	q.idleSince = c.uptime
	if _, taken := l.taken[d.position]; taken {
		if p := d.position; d.scratch {
			c.bury(l, p)
		} else {
			c.eventually(func() { c.bury(l, p) })
		}
	}
	if l.depth == 0 {
		// A later consumer need not read what is known to be gone.
		l.floor = l.tail + 1
	}
	if q.depth == 0 && q.whenEmpty != nil {
		c.wake(q)
	}
	if q.hasQuota() {
		c.freeRoom()
	}
}

// consume removes an entry that a consumer is done with.
func (c *Core) consume(d delivery) { c.remove(d, ReasonAcknowledged) }

// giveBack makes taken entries available again, ahead of all later ones.
func (c *Core) giveBack(deliveries []delivery) {
	var lanes set[*lane]
	positions := map[*lane][]record.Position{}
	for _, d := range deliveries {
		l := d.lane
		l.queue.unsettled--
		delete(l.taken, d.position)
		if l.returned == nil {
			l.returned = map[record.Position]redeliveries{}
		}
		l.returned[d.position] = redeliveries{d.redeliveries, d.perhapsUnseen}
		if d.redeliveries > 0 {
			d.keepUnderMark()
		}
		lanes.add(l)
		positions[l] = append(positions[l], d.position)
	}
	for _, l := range lanes.items {
		slices.Sort(positions[l])
		for _, v := range l.queue.views {
			c.revisit(v.cursor(l), positions[l])
		}
		l.queue.sweep.recheck(c.now)
		c.wake(l.queue)
	}
}
