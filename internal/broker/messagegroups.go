package broker

import (
	"hash/fnv"
	"maps"

	"github.com/keelmq/keelmq/internal/storage/record"
)

// groups pins each message group of a queue to a consumer. Groups are known by
// a hash; two that collide merely share a consumer.
type groups struct {
	owners map[uint64]groupOwner
	// pruneAt is the size at which groups with nothing in flight are forgotten.
	pruneAt int
}

type groupOwner struct {
	sub *sub
	// serial is that of the group's last delivery to the consumer.
	serial uint64
}

// minRememberedGroups is how many groups of a queue keep their consumer even while idle.
const minRememberedGroups = 16384

func groupKey(m *record.Message) uint64 {
	h := fnv.New64a()
	_, _ = h.Write([]byte(m.GroupID)) // a hash never fails
	return h.Sum64()
}

// owner returns nil if the message may go to anyone. Sequence 1 starts a group afresh.
func (g *groups) owner(m *record.Message) *sub {
	if m.GroupID == "" || m.GroupSequence == 1 {
		return nil
	}
	if s := g.owners[groupKey(m)].sub; s != nil && !s.detached && s.eligible() {
		return s
	}
	return nil
}

// assign notes that m is about to be delivered to s, and reports whether it is
// the first of its group there. A negative sequence ends the group.
func (g *groups) assign(m *record.Message, s *sub) (first bool) {
	if m.GroupID == "" {
		return false
	}
	key := groupKey(m)
	first = g.owners[key].sub != s || m.GroupSequence == 1
	if m.GroupSequence < 0 {
		delete(g.owners, key)
		return first
	}
	if g.owners == nil {
		g.owners = map[uint64]groupOwner{}
	}
	if _, known := g.owners[key]; !known && len(g.owners) >= max(g.pruneAt, minRememberedGroups) {
		maps.DeleteFunc(g.owners, func(_ uint64, o groupOwner) bool {
			return o.sub.detached || o.sub.consumer.unsettled.settledThrough(o.serial)
		})
		g.pruneAt = 2 * len(g.owners)
	}
	g.owners[key] = groupOwner{s, s.consumer.unsettled.nextSerial}
	return first
}
