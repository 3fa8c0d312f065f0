package world

import (
	"fmt"
	"slices"
	"time"

	"github.com/keelmq/keelmq/internal/testkit/sim"
	"github.com/keelmq/keelmq/internal/testkit/sim/world/simdisk"
)

// demand waits until there is no objection. Its timeout starts again while messages are
// consumed, since a backlog with a prefetch of 1 drains at the pace of its client.
func (w *world) demand(kind Kind, what string, objection func() string) {
	for before := w.tally[acksConfirmed]; !w.poll(100*time.Millisecond, demandTimeout, func() bool { return objection() == "" }); before = w.tally[acksConfirmed] {
		if w.tally[acksConfirmed] == before {
			w.violate(kind, "%s within %s: %s", what, demandTimeout, objection())
		}
	}
}

// undrained looks at the committed log, and asks the broker about messages that are not logged.
func (w *world) undrained() string {
	p := w.leader()
	if p == nil {
		return "there is no leader"
	}
	for _, c := range w.clients {
		if !c.idle() || c.socket.term != p.term {
			return "client " + c.name + " still waits"
		}
	}
	if c := p.term.broker; !c.Settled() || p.term.reads+p.term.congested > 0 || c.Totals().Unsettled > 0 {
		return fmt.Sprintf("the leader is busy, with %+v", c.Totals())
	}
	if census := w.census(&w.replicas.db); census.Entries+census.Transactions > 0 {
		return fmt.Sprintf("the log still holds %+v", census)
	}
	return ""
}

func (w *world) census(db *simdisk.Database) sim.Census {
	census, err := sim.TakeCensus(db)
	w.must(err)
	return census
}

func (w *world) unsettled() string {
	if p := w.leader(); p == nil || !w.steady() {
		return fmt.Sprintf("it has no leader, or other members than are wanted: %+v", w.replicas.members)
	}
	for _, m := range w.wanted() {
		if m.process == nil || m.process.node == nil || m.disk.DB.Flushed().Applied != w.replicas.last() {
			return fmt.Sprintf("node %s has not flushed all %d entries", m.Name, w.replicas.last())
		}
	}
	if slices.ContainsFunc(w.clients, func(c *client) bool { return c.socket != nil }) {
		return "a client cannot close"
	}
	return ""
}

func (w *world) leftovers() string {
	if objection := w.unsettled(); objection != "" {
		return objection
	}
	if t := w.leader().term.broker.Totals(); t.Consumers+t.Producers+t.Transactions+t.Unsettled+t.CacheBytes+t.TransactionBytes+t.BlockedBytes != 0 {
		return fmt.Sprintf("the leader still holds %+v", t)
	}
	for _, m := range w.wanted() {
		w.must(m.process.store.WriteOut())
		if census := w.census(m.disk.DB); census != (sim.Census{}) {
			return fmt.Sprintf("the store of node %s still holds %+v", m.Name, census)
		}
		if m.disk.JournalFiles() > 2 {
			return fmt.Sprintf("the journal of node %s still has %d files, and needs only a segment and its high-water mark", m.Name, m.disk.JournalFiles())
		}
	}
	return ""
}
