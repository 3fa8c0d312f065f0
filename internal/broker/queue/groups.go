package queue

import (
	"hash/fnv"

	"github.com/keelmq/keelmq/internal/broker/memory"
	"github.com/keelmq/keelmq/internal/model"
)

// groups pins each message group of a queue to a consumer. Groups are known by
// a hash, and two groups whose hashes collide merely share a consumer.
type groups struct {
	owners map[uint64]groupOwner
	// pruneAt is the size at which groups with nothing in flight are forgotten.
	pruneAt int
}

type groupOwner struct {
	attachment *Attachment
	// serial is that of the group's last delivery to the receiver.
	serial uint64
}

// rememberedGroups is how many groups of a queue keep their consumer even while idle.
// That is very few once the groups of all queues take an eighth of the pool.
func (s *Set) rememberedGroups() int {
	if s.groups*memory.GroupBytes > s.Memory.Pool.Limit()/8 {
		return 4
	}
	return 16384
}

func (s *Set) countGroups(change int) {
	s.groups += change
	s.Memory.Pool.Add(memory.Consumers, change*memory.GroupBytes)
}

func groupKey(m *model.Message) uint64 {
	h := fnv.New64a()
	_, _ = h.Write([]byte(m.GroupID)) // a hash never fails
	return h.Sum64()
}

// owner returns nil if the message may go to any consumer. Sequence 1 starts a group afresh.
func (g *groups) owner(m *model.Message) *Attachment {
	if m.GroupID == "" || m.GroupSequence == 1 {
		return nil
	}
	if a := g.owners[groupKey(m)].attachment; a != nil && a.receiver != nil && a.Eligible() {
		return a
	}
	return nil
}

// assign notes that m is about to be delivered through a, and reports whether m is the
// first of its group to go there. A negative sequence ends the group.
func (g *groups) assign(m *model.Message, a *Attachment) (first bool) {
	if m.GroupID == "" {
		return false
	}
	s, key, before := a.reader.queue.set, groupKey(m), len(g.owners)
	defer func() { s.countGroups(len(g.owners) - before) }()
	previous := g.owners[key].attachment
	if first = previous != a || m.GroupSequence == 1; previous != nil {
		previous.groups--
	}
	if m.GroupSequence < 0 {
		delete(g.owners, key)
		return first
	}
	if g.owners == nil {
		g.owners = map[uint64]groupOwner{}
	}
	if previous == nil && len(g.owners) >= max(g.pruneAt, s.rememberedGroups()) {
		g.forgetIdle()
	}
	g.owners[key] = groupOwner{a, a.receiver.Delivered()}
	a.groups++
	return first
}

// forgetIdle makes a new map, since a map never shrinks.
func (g *groups) forgetIdle() {
	busy := map[uint64]groupOwner{}
	for key, o := range g.owners {
		if to := o.attachment.receiver; to == nil || to.SettledThrough(o.serial) {
			o.attachment.groups--
		} else {
			busy[key] = o
		}
	}
	g.owners, g.pruneAt = busy, 2*len(busy)
}

// maxGroupCandidates bounds the work of placing a new group. The consumers whose turn is nearest are among them.
const maxGroupCandidates = 256

// ownerForNewGroup returns the ready attachment that has the fewest groups, as ActiveMQ does, among those with
// the priority of next. So a consumer that joins gets the new groups until it has its share.
func (r *Reader) ownerForNewGroup(next *Attachment) *Attachment {
	best, ready := next, r.ready.Items()
	for i := 0; i < min(len(ready), maxGroupCandidates) && next.groups > 0; i++ {
		a := ready[i]
		better := a.groups < best.groups || a.groups == best.groups && a.Before(best)
		if better && a.rank.priority == next.rank.priority && a.Eligible() && a.receiver.Ready() {
			best = a
		}
	}
	return best
}

// BlockedGroups yields the group and its owner for each cached message that an idle
// consumer of this reader could take, if the message were not pinned to another consumer.
func (r *Reader) BlockedGroups(yield func(group string, owner *Attachment) bool) {
	if r.nextReady() == nil {
		return
	}
	for _, cur := range r.cursors {
		for _, it := range cur.cache[:min(len(cur.cache), lookahead)] {
			owner := r.queue.groups.owner(it.Message)
			if owner != nil && (owner.reader != r || !owner.receiver.Ready()) && !yield(it.Message.GroupID, owner) {
				return
			}
		}
	}
}
