package route

import (
	"github.com/keelmq/keelmq/internal/broker/clock"
	"github.com/keelmq/keelmq/internal/broker/commit"
	"github.com/keelmq/keelmq/internal/broker/departure"
	"github.com/keelmq/keelmq/internal/broker/memory"
	"github.com/keelmq/keelmq/internal/container"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/storage/record"
)

// history is the messages that one topic retains, oldest first.
//
// A message leaves in two steps. Once it is past the policy's limits it is retired, and no new subscriber gets it. It is erased
// later if a subscriber that came earlier has yet to read it, or if there are too many to erase in one locked call.
type history struct {
	// Slot is the history's place in historyStore.longest.
	container.Slot
	topic    *Destination
	messages []*pastMessage
	// Messages are numbered in the order of their arrival. first is the number of messages[0].
	first int
	// retired counts the messages at the front that wait to be erased, and keptBytes is the size of the others.
	retired   int
	keptBytes int64
	// recovered is how many messages the topic had when the term began, or when it lost its policy.
	recovered int
	// readers is the cursors that hold back the erasure of retired messages.
	readers container.Set[*cursor]
	// removed is set once the topic has been removed.
	removed bool
}

// Before implements container.Ranked.
func (h *history) Before(other *history) bool { return len(h.messages) > len(other.messages) }

func (h *history) kept() int          { return len(h.messages) - h.retired }
func (h *history) end() int           { return h.first + len(h.messages) }
func (h *history) last() *pastMessage { return h.messages[len(h.messages)-1] }

// keepsHistory reports whether new subscribers get more of the topic's messages than the last.
func (d *Destination) keepsHistory() bool {
	return d.Policy.History != model.History{} && d.table.Log.Format() > record.Format1
}

// limits returns how much the topic keeps. A leader that lacks the policy keeps as many
// messages as it found, so that a later leader with the policy hands out nothing stale.
func (h *history) limits() model.History {
	switch d := h.topic; {
	case d.keepsHistory():
		return d.Policy.History
	case d.Policy.Retains():
		return model.History{Messages: 1, Age: d.Policy.History.Age}
	}
	return model.History{Messages: max(h.recovered, 1)}
}

func (h *history) add(r *pastMessage) {
	h.messages = append(h.messages, r)
	if h.keptBytes += int64(r.bytes()); len(h.messages) > 1 {
		h.countEarlier(1)
	}
}

// countEarlier follows a change in the number of messages before the last. The last is charged for with its topic.
func (h *history) countEarlier(change int) {
	t := h.topic.table
	t.histories.earlier += change
	t.Memory.Pool.Add(memory.Destinations, change*memory.RetainedBytes)
	if len(h.messages) > 1 {
		t.histories.longest.Put(h)
	} else {
		t.histories.longest.Remove(h)
	}
}

func (h *history) retireOldest() {
	h.keptBytes -= int64(h.messages[h.retired].bytes())
	h.retired++
}

// trim retires the messages that are past the limits.
func (h *history) trim() {
	limits, now := h.limits(), h.topic.table.Clock.Now()
	for h.kept() > 0 && !h.removed {
		tooOld := limits.Age > 0 && now-h.messages[h.retired].since > limits.Age.Milliseconds()
		tooMany := limits.Messages > 0 && h.kept() > limits.Messages || limits.Bytes > 0 && h.keptBytes > limits.Bytes
		if h.kept() == 1 {
			tooOld, tooMany = tooOld && !h.topic.Policy.RetainLast, false
		}
		if !tooOld && !tooMany {
			return
		}
		h.retireOldest()
	}
}

// erasable counts the messages at the front that nobody needs.
func (h *history) erasable() int {
	if h.removed {
		return len(h.messages)
	}
	n := h.retired
	for _, c := range h.readers.Items() {
		n = min(n, max(c.next-h.first, 0))
	}
	return n
}

// eraseOldest counts the message's departure under reason.
func (h *history) eraseOldest(ch *commit.Change, reason departure.Reason) {
	if h.retired == 0 {
		h.retireOldest()
	}
	h.topic.erase(ch, container.PopFront(&h.messages), reason)
	if h.first, h.retired = h.first+1, h.retired-1; len(h.messages) > 0 {
		h.countEarlier(-1)
	}
	// A burst must not leave its room in the slice behind, which is no longer charged for.
	if len(h.messages) == 1 {
		h.messages = []*pastMessage{h.messages[0]}
	}
}

// erase erases up to most of the messages that nobody needs, and leaves the rest to the sweep. It returns how many it erased.
func (h *history) erase(ch *commit.Change, most int) int {
	erasable := h.erasable()
	for range min(erasable, most) {
		if h.retired > 0 {
			h.eraseOldest(ch, departure.Internal)
		} else {
			h.eraseOldest(ch, departure.DestinationRemoved)
		}
	}
	if t := h.topic.table; erasable > most {
		t.histories.unswept.Add(h)
		t.sweepHistories()
	}
	return min(erasable, most)
}

// fewErasures is how many messages a topic erases in passing, as when it gets a new one.
const fewErasures = 8

// tidy applies the limits, and leaves a topic whose messages have all gone without a history. It returns how many messages it erased.
func (h *history) tidy(most int) (erased int) {
	d := h.topic
	if h.trim(); h.retired > 0 || h.removed {
		d.table.Log.Atomic(func(ch *commit.Change) { erased = h.erase(ch, most) })
	}
	if len(h.messages) == 0 && d.history == h {
		d.agedOut = true
		d.dropHistory()
	}
	return erased
}

// sweepHistories erases one slice of messages for each commit, until none is left that nobody needs.
func (t *Table) sweepHistories() {
	s := &t.histories
	if s.sweeping || s.unswept.Len() == 0 {
		return
	}
	s.sweeping = true
	t.Log.WhenCommitted(func() {
		t.Clock.Later(func() {
			for left := clock.SliceWork; left > 0 && s.unswept.Len() > 0; left-- {
				h := s.unswept.Items()[0]
				s.unswept.Remove(h)
				left -= h.tidy(left)
			}
			s.sweeping = false
			t.sweepHistories()
		})
	})
}

// limitHistories follows the growth of a history. If the histories have outgrown their memory, the longest loses its oldest message.
func (t *Table) limitHistories(ch *commit.Change) {
	s, pool := &t.histories, &t.Memory.Pool
	if s.longest.Len() == 0 || s.earlier*memory.RetainedBytes <= pool.Limit()/8 && pool.Check(memory.Destinations, 0) == nil {
		return
	}
	if h := s.longest.Items()[0]; h.erase(ch, 1) == 0 {
		h.eraseOldest(ch, departure.RetentionFull)
	}
}
