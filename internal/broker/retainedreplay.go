package broker

import (
	"cmp"
	"slices"

	"github.com/keelmq/keelmq/internal/storage/record"
)

// retainedReplays gives new subscribers the retained messages that only the store has.
// One page is read for each commit, and the subscribers take turns.
type retainedReplays struct {
	// lane holds the retained messages.
	lane           *lane
	waiting        []*retainedReplay
	busy           bool
	large          largeTicket
	warnedOfFormat bool
}

type retainedReplay struct {
	feed *feed
	// topics is in the order of their entries.
	topics []retainingTopic
	done   func()
}

// retainingTopic is a topic, and its last message when the subscriber came.
type retainingTopic struct {
	topic *destination
	last  *retained
}

// replaced reports whether the topic has had another message since, which the subscriber gets in the usual way.
func (t retainingTopic) replaced() bool { return t.topic.retained != t.last }

// replaysTo reports whether the topic has a last message for a new subscriber.
func (d *destination) replaysTo(retroactive bool) bool {
	return d.retained != nil && d.policy.RetainLast && (retroactive || d.policy.AlwaysRetroactive)
}

// roomForRetained refuses a new durable subscription that would get copies of retained messages on a full disk.
func (consumer *Consumer) roomForRetained() error {
	c := consumer.conn.core
	if c.diskFull == nil && !c.copies.paused {
		return nil
	}
	for _, member := range consumer.members {
		if slices.ContainsFunc(c.matching(member), func(d *destination) bool { return d.replaysTo(consumer.spec.Retroactive) }) {
			return errNoRoomForRetained
		}
	}
	return nil
}

// replayRetained gives a new feed the last message of each of its topics, and then calls done.
// Conn.Confirm waits for that.
func (conn *Conn) replayRetained(f *feed, retroactive bool, done func()) {
	c := conn.core
	var stored []retainingTopic
	for _, d := range f.attached.items {
		switch {
		case !d.replaysTo(retroactive):
		case !f.stored && d.unpublished > 0: // the subscriber gets the message when it is published
		case d.retained.message != nil:
			c.giveRetained(f, d.retained.message, &body{})
		default:
			stored = append(stored, retainingTopic{d, d.retained})
		}
	}
	if stored == nil {
		done()
		return
	}
	slices.SortFunc(stored, func(a, b retainingTopic) int { return cmp.Compare(a.last.entry.Position, b.last.entry.Position) })
	conn.unfinished++
	replay := &retainedReplay{f, stored, func() {
		done()
		conn.finishedOne()
	}}
	// A message that was retained a moment ago reaches the store with its commit.
	c.whenCommitted(func() {
		if c.replays.waiting = append(c.replays.waiting, replay); !c.replays.busy {
			c.readRetained()
		}
	})
}

func (c *Core) giveRetained(f *feed, m *record.Message, body *body) {
	switch {
	case m.Expired(c.now) || !c.accepts(f, m) || f.stored && !c.mayStore(m):
	case f.stored:
		c.beginGroup()
		c.put([]*queue{f.queue}, m, body)
		c.endGroup(nil, nil)
	default:
		c.tell(f, m, body)
	}
}

// readRetained reads the next page of the first replay in line.
func (c *Core) readRetained() {
	rs := &c.replays
	if c.copies.paused {
		c.abandonUnsavedSubscriptions()
	}
	for len(rs.waiting) > 0 && (len(rs.waiting[0].topics) == 0 || rs.waiting[0].feed.queue.condemned) {
		popFront(&rs.waiting).done()
	}
	if rs.busy = len(rs.waiting) > 0; !rs.busy {
		c.stopAwaitingLarge(&rs.large)
		return
	}
	replay := rs.waiting[0]
	firstBytes := int(replay.topics[0].last.entry.Bytes)
	if !isLarge(firstBytes) {
		c.stopAwaitingLarge(&rs.large)
	} else if !c.admitLarge(&rs.large, firstBytes) {
		return
	}
	r := record.Read{Lane: rs.lane.id, MaxBytes: pageBytes, MaxEntryBytes: max(pageBytes, firstBytes)}
	for _, t := range replay.topics[:min(len(replay.topics), maxPagePending)] {
		r.Only = append(r.Only, t.last.entry.Position)
	}
	c.chargeLarge(firstBytes)
	c.read(r, func(page record.Page) {
		c.chargeLarge(-firstBytes)
		c.replayPage(replay, page)
		rs.waiting = append(rs.waiting, popFront(&rs.waiting))
		c.whenCommitted(c.readRetained)
	})
}

var errNoRoomForRetained = Refuse(LimitReached, "the broker's disk has no room for the retained messages of a new durable subscription: subscribe again once it has")

// abandonUnsavedSubscriptions ends the replays that would fill the last of the disk. No client has been told that these subscriptions exist.
func (c *Core) abandonUnsavedSubscriptions() {
	for _, replay := range c.replays.waiting {
		if s := replay.feed.queue.subscription; s != nil && !s.saved && !s.queue.condemned && len(replay.topics) > 0 {
			if s.consumer != nil {
				s.consumer.conn.evict(errNoRoomForRetained)
			}
			c.removeSubscription(s)
		}
	}
}

func (c *Core) replayPage(replay *retainedReplay, page record.Page) {
	for len(replay.topics) > 0 && replay.topics[0].last.entry.Position < page.Next.Position {
		t := popFront(&replay.topics)
		if len(page.Entries) == 0 || page.Entries[0].Position != t.last.entry.Position {
			continue
		}
		if e := popFront(&page.Entries); !t.replaced() && !replay.feed.queue.condemned {
			c.giveRetained(replay.feed, e.Message, bodyOf(e))
		}
	}
}
