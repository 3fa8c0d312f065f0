package queue

import (
	"github.com/keelmq/keelmq/internal/broker/commit"
	"github.com/keelmq/keelmq/internal/container"
	"github.com/keelmq/keelmq/internal/storage/record"
)

// spread is a message that one operation has written to many queues. After the commit, the queues' consumers
// come to see the message a slice of queues at a time. It implements commit.Audience.
type spread struct {
	set  *Set
	item commit.Item
	// levels is those that have yet to see the message, and slots has its place in each.
	levels []*Level
	slots  []record.Slot
	// order is unused, since each level's own order counts the message.
	order    commit.Order
	endDelay func()
}

// fewQueues is the most queues that get a message without a spread.
const fewQueues = 64

func (s *Set) newSpread(it commit.Item, slots []record.Slot) *spread {
	return &spread{set: s, item: it, slots: slots, levels: make([]*Level, 0, len(slots))}
}

// add must be called for the level of each slot, in order.
func (sp *spread) add(l *Level) {
	sp.levels = append(sp.levels, l)
	l.spreads++
	l.order.CountWaiting(1)
}

func (sp *spread) Order() *commit.Order { return &sp.order }

// Publish puts the message behind the spreads that are under way, which keeps each level's entries in order.
func (sp *spread) Publish(*commit.Publication, *commit.Body) {
	s := sp.set
	if len(s.spreads) == 0 && len(sp.levels) <= s.Clock.WorkLeft() {
		sp.advance(len(sp.levels))
		return
	}
	sp.endDelay = s.Log.Delay()
	if s.spreads = append(s.spreads, sp); len(s.spreads) == 1 {
		s.Clock.Later(s.continueSpreads)
	}
}

func (sp *spread) advance(n int) {
	for i, l := range sp.levels[:n] {
		l.spreads--
		l.order.CountWaiting(-1)
		sp.item.Position = sp.slots[i].Position
		l.makeVisible(sp.item)
	}
	sp.levels, sp.slots = sp.levels[n:], sp.slots[n:]
	sp.set.Clock.Spend(n)
}

func (s *Set) continueSpreads() {
	var ended []*spread
	s.inBackground(func() {
		for len(s.spreads) > 0 && s.Clock.WorkLeft() > 0 {
			sp := s.spreads[0]
			if sp.advance(min(len(sp.levels), s.Clock.WorkLeft())); len(sp.levels) == 0 {
				ended = append(ended, container.PopFront(&s.spreads))
			}
		}
	})
	if len(s.spreads) > 0 {
		s.Clock.Later(s.continueSpreads)
	}
	for _, sp := range ended {
		sp.endDelay()
	}
}
