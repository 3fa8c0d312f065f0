package broker

import "fmt"

// Residue lists what core still remembers about messages and clients. It is
// empty once every queue is drained and every connection closed.
func (c *Core) Residue() (residue []string) {
	note := func(what string, n int) {
		if n != 0 {
			residue = append(residue, fmt.Sprintf("%s: %d", what, n))
		}
	}
	for _, q := range c.queues.items {
		name := fmt.Sprintf("queue %d %s ", q.id, q)
		if c.byName[q.name] == nil && (q.subscription == nil || q.condemned) && q != c.schedule.lane.queue && q != c.replays.lane.queue {
			note(name+"belongs to nothing", 1)
		}
		note(name+"depth", int(q.depth))
		note(name+"bytes", int(q.bytes))
		note(name+"claimed", int(q.claimed.messages+q.claimed.bytes))
		note(name+"unsettled", q.unsettled)
		note(name+"views", len(q.views))
		for _, l := range q.lanes {
			note(name+"lane depth", int(l.depth))
			note(name+"taken", len(l.taken))
			note(name+"returned", len(l.returned))
			note(name+"unpublished", l.unpublished)
		}
	}
	t := c.totals
	note("consumers", t.Consumers)
	note("producers", t.Producers)
	note("transactions", t.Transactions)
	note("unsettled", t.Unsettled)
	note("cache bytes", t.CacheBytes)
	note("transaction bytes", t.TransactionBytes)
	note("blocked bytes", t.BlockedBytes)
	note("uncommitted bytes", c.UncommittedBytes())
	note("connections", c.conns.len())
	note("branches", len(c.branches))
	note("heuristic outcomes", len(c.heuristics.byXID)+c.heuristics.all.len())
	note("staged", c.staged.len())
	note("audiences", len(c.audiences))
	note("large bytes", c.large.bytes)
	note("readers waiting for a large message", len(c.large.waiting))
	note("polls", c.polls.len())
	note("failures", len(c.failures.list))
	note("parked failures", len(c.failures.parked))
	note("replays", len(c.replays.waiting))
	note("schedules for temporary destinations", c.schedule.temporary)
	note("graves", len(c.store.graves))
	return residue
}

// LostBranches counts the XA branches of which only the roster is left.
func (c *Core) LostBranches() int { return c.rosters.lost.Len() }

// PositionMaps counts the lanes' maps of positions. A map keeps the memory of its largest size.
func (c *Core) PositionMaps() (n int) {
	for _, q := range c.queues.items {
		for _, l := range q.lanes {
			if l.taken != nil {
				n++
			}
			if l.returned != nil {
				n++
			}
		}
	}
	return n
}
