// Package retained keeps the one message that a sender may leave on a topic for its later subscribers, as MQTT has it.
//
// The messages are in the store, under their topics' names. The broker holds nothing for each, and does not know which topics have one.
package retained

import (
	"github.com/keelmq/keelmq/internal/broker/base"
	"github.com/keelmq/keelmq/internal/broker/commit"
	"github.com/keelmq/keelmq/internal/broker/departure"
	"github.com/keelmq/keelmq/internal/codec/primitive"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/storage/record"
)

// Store writes and reads the retained messages.
type Store struct {
	base.Parts
	// totals is what the store last reported, and changed is set if there has been a write since that report was asked for.
	totals            record.RetainedTotals
	changed, counting bool
	// published is the position of the last retained message that has been published. order counts the ones that wait for their commit.
	published model.Position
	order     commit.Order

	// line is the replays that wait for their turn to read, and readingBytes the memory of the pages of the others.
	line         []*Replay
	readingBytes int
	// awaitingDisk is the replays that wait for room on the disk.
	awaitingDisk []*Replay
	loan         loan
	replays      int
	replayed     uint64
}

func NewStore(parts base.Parts) *Store {
	return &Store{Parts: parts, published: parts.Log.LastPosition(), order: commit.Order{PerSender: true}}
}

// Recover takes the levels of the retained messages, and returns the others.
func (s *Store) Recover(levels []record.LevelState) (others []record.LevelState) {
	for i := range levels {
		if levels[i].Level.Queue == record.RetainedQueue {
			s.totals.Add(&levels[i])
		} else {
			others = append(others, levels[i])
		}
	}
	return others
}

// IsEmpty is true only if no topic has a retained message.
func (s *Store) IsEmpty() bool { return s.totals.Messages == 0 && !s.changed && !s.counting }

// Keep makes m the retained message of its topic, or removes the topic's retained message if m is empty.
// It logs even a message that is not persistent. The same change must go on to publish m.
func (s *Store) Keep(ch *commit.Change, m *model.Message, body *commit.Body) {
	topic, position := m.Destination.Name, s.Log.NextPosition()
	if s.changed = true; model.HasEmptyPayload(m) {
		ch.Write(&record.Unretain{Topic: topic, Through: position})
	} else {
		kept := model.WithProperties(m, primitive.Map{model.RetainedProperty: primitive.Bool(true)}, model.RetainProperty)
		kept.Retention = model.Retained
		slot, it := record.RetainedSlot(position, m.Expiration), commit.Item{Message: kept}
		ch.WriteMessage([]record.Slot{slot}, &it, body)
		ch.Write(&record.Retain{Topic: topic, Entry: record.Ref{Slot: slot, Blob: it.Blob, Bytes: it.Bytes}})
	}
	ch.Publish(commit.Publication{To: s, Item: commit.Item{Position: position, Message: m}})
}

// Order implements commit.Audience.
func (s *Store) Order() *commit.Order { return &s.order }

// Publish implements commit.Audience.
func (s *Store) Publish(p *commit.Publication, _ *commit.Body) { s.published = p.Item.Position }

// Clear removes the retained message of a topic, if it has one.
func (s *Store) Clear(topic model.Destination) {
	if topic.Kind == model.Topic && !s.IsEmpty() {
		s.changed = true
		s.Log.Atomic(func(ch *commit.Change) { ch.Write(&record.Unretain{Topic: topic.Name, Through: s.Log.LastPosition()}) })
	}
}

// Remove removes the messages of a page, except those that have been replaced since the page was read.
// It counts them under one name for all topics, since a count for each would take memory.
func (s *Store) Remove(entries []record.Entry, reason departure.Reason) {
	for _, e := range entries {
		s.changed = true
		s.Log.Atomic(func(ch *commit.Change) {
			ch.Write(&record.Unretain{Topic: e.Message.Destination.Name, Through: e.Position})
		})
		s.Departures.Depart(model.EveryTopic, nil, reason)
	}
}

// Read is commit.Log.Read for a page that reflects all writes so far.
func (s *Store) Read(r record.Read, then func(record.Page)) {
	s.Log.WhenCommitted(func() { s.Log.Read(r, then) })
}

// sweepPageBytes is the size of a page of expired messages.
const sweepPageBytes = 256 << 10

// Maintain is called once a second. It removes the messages that have expired, and brings the totals up to date.
func (s *Store) Maintain() {
	s.loan.review(s.Disk.CopyingPaused())
	if !s.Disk.CopyingPaused() {
		waiting := s.awaitingDisk
		s.awaitingDisk = nil
		for _, r := range waiting {
			r.askForPage()
		}
	}
	switch due := s.totals.Expiration; {
	case s.counting:
	case due != 0 && due < s.Clock.Now():
		s.counting = true
		s.sweep(record.Place{})
	case s.changed:
		s.counting = true
		s.count()
	}
}

// sweep removes a page of expired messages for each commit, and then counts.
func (s *Store) sweep(from record.Place) {
	read := record.Read{Level: record.ExpiringRetained, From: from, To: record.Place{Due: s.Clock.Now()}, MaxBytes: sweepPageBytes, HeadersOnly: true}
	s.Memory.Cache.Add(sweepPageBytes)
	s.Read(read, func(page record.Page) {
		s.Memory.Cache.Add(-sweepPageBytes)
		if s.Remove(page.Entries, departure.Expired); page.Done {
			s.count()
		} else {
			s.sweep(page.Next)
		}
	})
}

func (s *Store) count() {
	s.changed = false
	s.Read(record.Read{Retained: &record.RetainedRead{}}, func(page record.Page) { s.totals, s.counting = page.Retained.Totals, false })
}

// Status is the retained messages as an operator sees them.
type Status struct {
	// Messages and Bytes may be a second old.
	Messages, Bytes uint64
	// Replays counts the new subscriptions that are getting retained messages, and Replayed the messages that such subscriptions have had in this term.
	Replays  int
	Replayed uint64
}

func (s *Store) Status() Status {
	return Status{s.totals.Messages, s.totals.Bytes, s.replays, s.replayed}
}
