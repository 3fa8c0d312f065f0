package route

import (
	"container/list"

	"github.com/keelmq/keelmq/internal/broker/memory"
	"github.com/keelmq/keelmq/internal/model"
)

// spareTopics lists the topics that nobody names and that hold nothing, least recently used first. Removing such a topic loses only
// its statistics, and its next message creates it again. So the table removes them to make room, and a publisher cannot use up the limit on destinations.
type spareTopics struct{ list.List }

// maxSpareTopics is how many spare topics stay while the broker is far from its limits.
// A broker with little memory keeps fewer, so that they do not take the memory that a new client needs.
func (t *Table) maxSpareTopics() int {
	return min(10_000, t.Memory.Pool.Limit()/16/memory.DestinationBytes(model.Destination{Kind: model.Topic}))
}

func (d *Destination) isSpare() bool {
	return d.Queue == nil && d.Owner == nil && d.named.len() == 0 && !d.declared && (!d.retains() || d.agedOut) &&
		d.table.producers[d.Name] == 0 && d.Exists()
}

// update is called whenever a destination may have become spare, or ceased to be. It takes nil for one that does not exist.
func (s *spareTopics) update(d *Destination) {
	switch {
	case d == nil || d.isSpare() == (d.spare != nil):
	case d.spare == nil:
		d.spare = s.PushBack(d)
	default:
		s.Remove(d.spare)
		d.spare = nil
	}
}

func (s *spareTopics) used(d *Destination) {
	if d.spare != nil {
		s.MoveToBack(d.spare)
	}
}

func (s *spareTopics) removeOldest() { s.Front().Value.(*Destination).Remove() }

// trimSpareTopics removes up to n topics from a list that is over its limit.
func (t *Table) trimSpareTopics(n int) {
	for ; n > 0 && t.spare.Len() > t.maxSpareTopics(); n-- {
		t.spare.removeOldest()
	}
}
