package route

import (
	"cmp"
	"slices"

	"github.com/keelmq/keelmq/internal/broker/clock"
	"github.com/keelmq/keelmq/internal/broker/commit"
	"github.com/keelmq/keelmq/internal/broker/memory"
	"github.com/keelmq/keelmq/internal/broker/queue"
	"github.com/keelmq/keelmq/internal/container"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/storage/record"
)

// retainedStore holds the retained messages, and gives new subscribers those that are not in memory.
// It reads one page for each commit, and the subscribers take turns.
type retainedStore struct {
	queue          *queue.Queue
	replays        []*replay
	reading        bool
	large          memory.Ticket
	warnedOfFormat bool
	// awaitsRoom is set if the disk had no room to store the messages that format 1 could not.
	awaitsRoom bool
}

// replay reads the retained messages of some topics.
type replay struct {
	// to is nil if the messages are read in order to store them in format 2.
	to *Binding
	// topics is in the order of their entries.
	topics []retainingTopic
	done   func()
}

// retainingTopic is a topic, and its last message when the subscriber came.
type retainingTopic struct {
	topic *Destination
	last  *retained
}

// replaysTo reports whether the topic has a last message for a new subscriber.
func (d *Destination) replaysTo(retroactive bool) bool {
	return d.retained != nil && d.Policy.RetainLast && (retroactive || d.Policy.AlwaysRetroactive)
}

var errNoRoomForRetained = model.Refuse(model.LimitReached, "the broker's disk has no room for the retained messages of a new durable subscription: subscribe again once it has")

// CheckRoomForRetained refuses a new durable subscription that would get copies of retained messages on a full disk.
func (t *Table) CheckRoomForRetained(topics []model.Destination, retroactive bool) error {
	if t.Disk.Full() == nil && !t.Disk.CopyingPaused() {
		return nil
	}
	if slices.ContainsFunc(t.retainingTopics(topics), func(d *Destination) bool { return d.replaysTo(retroactive) }) {
		return errNoRoomForRetained
	}
	return nil
}

// retainingTopics returns, once each, the topics with a retained message that some names and patterns stand for.
func (t *Table) retainingTopics(topics []model.Destination) []*Destination {
	var found container.Set[*Destination]
	for _, topic := range topics {
		if model.HasWildcard(topic) {
			for d := range t.retaining.Within(topic) {
				found.Add(d)
			}
		} else if d := t.byName[topic]; d != nil && d.retained != nil {
			found.Add(d)
		}
	}
	return found.Items()
}

// ReplayRetained gives a new binding the last message of each of its topics, and then calls done.
// The tracker's confirmations wait for that.
func (b *Binding) ReplayRetained(retroactive bool, tracker *commit.Tracker, done func()) {
	t := b.table
	var toRead []retainingTopic
	for i, d := range t.retainingTopics(b.topics) {
		switch {
		case !d.replaysTo(retroactive):
		case b.subscriber != nil && d.order.Waiting() > 0: // the subscriber gets the message when it is published
		// Reading the rest from the store spreads the work over many locked calls.
		case d.retained.row != nil, d.retained.message != nil && i < clock.SliceWork:
			b.giveRetained(d.retained.message, &commit.Body{})
		default:
			toRead = append(toRead, retainingTopic{d, d.retained})
		}
	}
	if toRead == nil {
		done()
		return
	}
	tracker.Expect()
	t.startReplay(&replay{b, toRead, func() {
		done()
		tracker.Finish()
	}})
}

// StoreRetained logs the persistent retained messages that format 1 could not store, and then calls done.
// If the disk has no room for them, it calls done without waiting, and Maintain stores the rest later.
func (t *Table) StoreRetained(done func()) {
	r := &replay{done: done}
	for _, d := range t.all.Items() {
		if d.retained != nil && d.retained.awaitsFormat2 {
			r.topics = append(r.topics, retainingTopic{d, d.retained})
		}
	}
	if t.retained.awaitsRoom = false; r.topics == nil {
		done()
		return
	}
	t.startReplay(r)
}

func (t *Table) startReplay(r *replay) {
	slices.SortFunc(r.topics, func(a, b retainingTopic) int { return cmp.Compare(a.last.entry.Position, b.last.entry.Position) })
	// A message that was retained a moment ago is in the store only after its commit.
	t.Log.WhenCommitted(func() {
		if t.retained.replays = append(t.retained.replays, r); !t.retained.reading {
			t.readRetained()
		}
	})
}

func (b *Binding) giveRetained(m *model.Message, body *commit.Body) {
	switch {
	case m.Expired(b.table.Clock.Now()) || !b.accepts(m):
	case b.subscriber == nil:
		b.table.Log.Atomic(func(ch *commit.Change) { b.Queue.Put(ch, m, body) })
	default:
		b.deliverToSubscriber(m, body)
	}
}

// readRetained reads the next page of the first replay in line.
func (t *Table) readRetained() {
	s, large := &t.retained, &t.Memory.Large
	if t.Disk.CopyingPaused() {
		t.abandonCopyingReplays()
	}
	for len(s.replays) > 0 && s.replays[0].ended() {
		container.PopFront(&s.replays).done()
	}
	if s.reading = len(s.replays) > 0; !s.reading {
		large.Leave(&s.large)
		return
	}
	r := s.replays[0]
	firstBytes := int(r.topics[0].last.entry.Bytes)
	if !memory.IsLarge(firstBytes) {
		large.Leave(&s.large)
	} else if !large.Admit(&s.large, firstBytes) {
		return
	}
	read := record.Read{Level: s.queue.InsertLevel(), MaxBytes: memory.PageBytes, MaxEntryBytes: max(memory.PageBytes, firstBytes)}
	for _, topic := range r.topics[:min(len(r.topics), queue.MaxPagePositions)] {
		read.Only = append(read.Only, topic.last.entry.Position)
	}
	large.Charge(firstBytes)
	t.Log.Read(read, func(page record.Page) {
		large.Charge(-firstBytes)
		r.takePage(page)
		s.replays = append(s.replays, container.PopFront(&s.replays))
		t.Log.WhenCommitted(t.readRetained)
	})
}

func (r *replay) ended() bool { return len(r.topics) == 0 || r.to != nil && r.to.Queue.Deleted() }

// abandonCopyingReplays ends the replays that would fill the last of the disk. It removes the
// durable subscriptions among them, which no client has been told exist.
func (t *Table) abandonCopyingReplays() {
	for _, r := range t.retained.replays {
		if r.to == nil {
			r.topics, t.retained.awaitsRoom = nil, true
		} else if s := t.SubscriptionOf(r.to.Queue); s != nil && !s.saved && len(r.topics) > 0 {
			if s.holder != nil {
				s.holder.Evict(errNoRoomForRetained)
			}
			s.Remove()
		}
	}
}

func (r *replay) takePage(page record.Page) {
	for len(r.topics) > 0 && r.topics[0].last.entry.Position < page.Next.Position {
		t := container.PopFront(&r.topics)
		if len(page.Entries) == 0 || page.Entries[0].Position != t.last.entry.Position {
			continue
		}
		switch e := container.PopFront(&page.Entries); {
		case t.topic.retained != t.last: // the topic has had a newer message since, which went the usual way
		case r.to == nil:
			t.topic.table.Log.Atomic(func(ch *commit.Change) { t.topic.retain(ch, e.Message, &commit.Body{}) })
		case !r.to.Queue.Deleted():
			r.to.giveRetained(e.Message, commit.BodyIn(e.Blob, e.Unlogged))
		}
	}
}
