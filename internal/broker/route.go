package broker

import (
	"slices"
	"time"

	"github.com/keelmq/keelmq/internal/storage/record"
)

// route sends an accepted message on its way, within a group. It cannot fail.
func (c *Core) route(m *record.Message, body *body) {
	if isService(m.Destination) {
		c.answerService(m)
		return
	}
	if m.Target != 0 {
		c.putMigrated(m, body)
		return
	}
	if c.isRepeatedKey(m) {
		c.depart(m.Destination, nil, ReasonDuplicate)
		// Confirm the duplicate only after the original has committed.
		c.group.logged = true
		return
	}
	if t, _ := c.timetableOf(m); t.isSet() && asksForSchedule(m) { // validated on arrival
		c.scheduleFirst(m, t, body)
		return
	}
	c.deposit(m, body)
}

// deposit puts a message in each destination that it is for, within a group.
func (c *Core) deposit(m *record.Message, body *body) {
	var space [1]*destination
	targets := c.followRoutes(space[:0], m, func(from record.Destination, reason Reason) { c.depart(from, nil, reason) })
	body.shared = body.shared || len(targets) > 1
	for _, d := range targets {
		clone := m
		if d.name != m.Destination {
			clone = new(*m)
			clone.Destination, clone.OriginalDestination = d.name, m.Destination
		}
		d.lastUsed = c.uptime
		if d.queue != nil {
			c.totals.Enqueued++
			c.put([]*queue{d.queue}, clone, body)
		} else {
			c.depositInTopic(d, clone, body)
		}
	}
}

// appendTargets appends the destinations that a message would be put in.
func (c *Core) appendTargets(targets []*destination, m *record.Message) []*destination {
	return c.followRoutes(targets, m, func(record.Destination, Reason) {})
}

// followRoutes follows composites and forwarding, and calls deadEnd for each route that leads nowhere.
// Each destination is reached once, so forwarding in a circle ends.
func (c *Core) followRoutes(targets []*destination, m *record.Message, deadEnd func(record.Destination, Reason)) []*destination {
	if d := c.byName[m.Destination]; d != nil && d.policy.Forward == nil {
		return append(targets, d)
	}
	names, _ := appendMembers(nil, m.Destination) // validated on arrival
	accountedFor := false
	for i := 0; i < len(names); i++ {
		if isService(names[i]) {
			continue
		}
		if names[i].IsTemporary() && c.byName[names[i]] == nil {
			deadEnd(names[i], ReasonDestinationRemoved)
			accountedFor = true
			continue
		}
		d, forwarded := c.ensure(names[i]), false
		for _, f := range d.policy.Forward {
			if c.inTurn.selects(f.Selector, &m.Header, 0) {
				if forwarded = true; !slices.Contains(names, f.To) {
					names = append(names, f.To)
				}
			}
		}
		if d.policy.Forward == nil || d.policy.KeepCopy {
			targets, accountedFor = append(targets, d), true
		} else if !forwarded {
			deadEnd(d.name, ReasonUnrouted)
			accountedFor = true
		}
	}
	if !accountedFor {
		deadEnd(m.Destination, ReasonUnrouted)
	}
	return targets
}

// maxCopyBytes keeps the record of one send well within what the log takes.
const maxCopyBytes = 8 << 20

// copyBytes estimates what routing some messages would write besides their content, which copies share.
func (c *Core) copyBytes(messages ...*record.Message) (bytes int) {
	var space [1]*destination
	for _, m := range messages {
		for _, d := range c.appendTargets(space[:0], m) {
			bytes += m.Bytes() - len(m.Content) + d.stored.len()*record.SlotBytes
			if d.retains() {
				bytes += min(m.Bytes(), maxCachedRetainedBytes)
			}
		}
	}
	return bytes
}

func (c *Core) checkCopies(m *record.Message) error {
	if bytes := c.copyBytes(m); bytes > maxCopyBytes {
		return Refuse(MessageInvalid, "the headers of the message's copies take %d bytes together, and the limit is %d: "+
			"send it to fewer destinations at once, or move properties to the body", bytes, maxCopyBytes)
	}
	return c.checkHeaderCopies(m)
}

// Each subscriber's entry has its own copy of the header. These bound the disk that an unusually large one can take.
const (
	usualHeaderBytes   = 2 << 10
	maxHeaderCopyBytes = 64 << 20
)

func (c *Core) checkHeaderCopies(m *record.Message) error {
	excess, copies := m.Bytes()-len(m.Content)-usualHeaderBytes, 0
	if excess <= 0 {
		return nil
	}
	for _, d := range c.appendTargets(nil, m) {
		copies += d.stored.len() + d.live.len()
	}
	if excess*copies > maxHeaderCopyBytes {
		return Refuse(MessageInvalid, "the message's headers and properties would take %d bytes for its %d subscribers together, and the limit is %d: "+
			"move properties to the body, which subscribers share", excess*copies, copies, maxHeaderCopyBytes)
	}
	return nil
}

// maxUnreadReplies is how many replies may wait on a full disk, where the broker still answers those who read them.
const maxUnreadReplies = 1024

// lackOfRoom returns why a message cannot be taken now, and how long its sender may wait.
func (c *Core) lackOfRoom(m *record.Message) (time.Duration, error) {
	if c.diskFull != nil && isService(m.Destination) {
		if d := c.byName[m.ReplyTo]; d != nil && d.queue != nil && d.queue.depth >= maxUnreadReplies {
			return d.policy.FullTimeout, Refuse(LimitReached, "%v", c.diskFull)
		}
	}
	var space [1]*destination
	for _, d := range c.appendTargets(space[:0], m) {
		if d.queue != nil {
			if err := c.queueFull(d.queue); err != nil {
				return d.policy.FullTimeout, err
			}
		}
		for _, f := range d.stored.items {
			if err := c.queueFull(f.queue); err != nil && c.accepts(f, m) {
				return f.queue.policy.FullTimeout, err
			}
		}
		if c.diskFull != nil && (hasBrokerProperties(m) || d.retains()) {
			return d.policy.FullTimeout, Refuse(LimitReached, "%v", c.diskFull)
		}
		if c.copies.lateCommits > 0 {
			return d.policy.FullTimeout, Refuse(LimitReached, "a large commit has waited for room on the disk, and must reach its queues first: try again later")
		}
	}
	return 0, nil
}

func (c *Core) queueFull(q *queue) error {
	switch quota, unit := q.quotaReached(q.claimed.plus(claim{q.depth, q.bytes})); {
	case c.diskFull != nil:
		return Refuse(LimitReached, "%v", c.diskFull)
	case quota == 0:
		return nil
	case q.claimed.messages > 0:
		return Refuse(LimitReached, "%s is full (%d %s, counting transactions): consume from it, end them or raise its max-%[3]s", q, quota, unit)
	default:
		return Refuse(LimitReached, "%s is full (%d %s): consume from it or raise its max-%[3]s", q, quota, unit)
	}
}

func (q *queue) String() string {
	if s := q.subscription; s != nil {
		return "durable subscription " + s.row.ClientID + ":" + s.row.Name
	}
	return q.name.String()
}
