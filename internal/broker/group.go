package broker

import (
	"slices"

	"github.com/keelmq/keelmq/internal/storage/record"
)

// group is a set of changes that go into one record, and the messages that
// become visible when it commits. Groups nest; the outermost one counts.
type group struct {
	depth  int
	logged bool
	// fenced makes it wait for a commit even if it logs nothing.
	fenced bool
	pubs   []publication
}

// publication shows a message to the consumers of a lane, or to the
// subscribers of a topic that are not durable, or to the schedule.
type publication struct {
	lane  *lane
	topic *destination
	item  item
	// kept is set if the topic has stored the message, for a subscription or as its last.
	kept bool
	// due is set for a message that goes to the scratch space of the schedule.
	due int64
}

func (c *Core) beginGroup() { c.group.depth++ }

// endGroup publishes at once if the group logged nothing and overtakes nothing:
// neither an earlier send of conn nor an earlier position in one of its lanes.
// Otherwise it publishes after the commit. Then it calls done with nil.
// Both conn and done may be nil, and are in a nested group.
func (c *Core) endGroup(conn *Conn, done func(error)) {
	g := &c.group
	if g.depth--; g.depth > 0 {
		return
	}
	pubs, logged, fenced := g.pubs, g.logged, g.fenced
	g.pubs, g.logged, g.fenced = nil, false, false
	if fenced {
		c.openBatch()
	}
	if len(pubs) == 0 && done == nil {
		c.sealIfFull()
		return
	}
	behind := func(p publication) bool { return p.lane != nil && p.lane.unpublished > 0 }
	if !logged && !fenced && (conn == nil || conn.unpublished == 0) && !slices.ContainsFunc(pubs, behind) {
		c.publish(pubs, done)
		clear(pubs)
		g.pubs = pubs[:0]
		return
	}
	// What waits in the batch is bounded with it, logged or not.
	waitingBytes := 0
	for _, p := range pubs {
		if !logged {
			waitingBytes += p.item.message.Bytes()
		}
	}
	c.holdBack(pubs, conn, 1, waitingBytes)
	c.whenCommitted(func() {
		c.holdBack(pubs, conn, -1, waitingBytes)
		c.publish(pubs, done)
	})
	c.sealIfFull()
}

func (c *Core) holdBack(pubs []publication, conn *Conn, change, bytes int) {
	for _, p := range pubs {
		if p.lane != nil {
			p.lane.unpublished += change
		} else {
			p.topic.unpublished += change
		}
	}
	if conn != nil {
		conn.unpublished += change
	}
	c.log.bytes += change * bytes
}

func (c *Core) publish(pubs []publication, done func(error)) {
	// The topics of one send follow one another, and their subscribers share one copy of the content.
	// No entry is removed within this loop, so that copy stays until the last topic has referred to it.
	var shared body
	for i, p := range pubs {
		m := p.item.message
		if i > 0 && !sameContent(m, pubs[i-1].item.message) {
			shared = body{}
		}
		switch {
		case p.due != 0:
			c.scheduleTemporary(p.due, m)
		case p.lane != nil:
			c.show(p.lane, p.item)
		default:
			shared.shared = shared.shared || i+1 < len(pubs) && sameContent(m, pubs[i+1].item.message)
			c.broadcast(p.topic, m, p.kept, &shared)
		}
	}
	if done != nil {
		done(nil)
	}
}

// sameContent reports whether two messages are copies that share their content in memory.
func sameContent(a, b *record.Message) bool {
	return len(a.Content) > 0 && len(a.Content) == len(b.Content) && &a.Content[0] == &b.Content[0]
}

// write sends an operation to the log or to scratch space.
func (c *Core) write(scratch bool, op record.Op) {
	if scratch {
		c.store.scratch = append(c.store.scratch, op)
	} else {
		c.propose(op)
	}
}
