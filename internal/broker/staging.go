package broker

import (
	"slices"

	"github.com/keelmq/keelmq/internal/storage/record"
)

// A staged transaction keeps its sends in a queue of its own and its acks in
// hold rows, written a slice at a time. One small row then prepares or commits
// it. After the commit the sends are routed from that queue like any others,
// again a slice at a time, and the next leader carries on where this one
// stopped. Without the row, all that was staged is garbage.
//
// Routing late costs a second write of each small message. In return no
// position is reserved, so no queue ever waits for a transaction.

// holdSlice is how many acks are written between two commits.
const holdSlice = 8192

// internalPolicy is the policy of queues that no client consumes from.
var internalPolicy Policy

func (c *Core) stageSends(tx *transaction) {
	if tx.staging == nil {
		tx.row.ID = record.QueueID(c.nextPosition())
		tx.staging = c.addQueue(tx.row.ID, &internalPolicy)
	}
	c.beginGroup()
	for _, m := range c.takeSends(tx) {
		c.put([]*queue{tx.staging}, m, &body{})
	}
	c.endGroup(nil, nil)
}

func (tx *transaction) holdRow(d delivery) *record.HoldRow {
	return &record.HoldRow{Transaction: tx.row.ID, Entry: d.ref()}
}

// storedAcks lists the acknowledged deliveries that a crash would bring back.
func (tx *transaction) storedAcks() []delivery {
	acks := append(make([]delivery, 0, tx.acks), tx.orphans...)
	tx.eachHeld(func(_ *Consumer, d *delivery) { acks = append(acks, *d) })
	return slices.DeleteFunc(acks, func(d delivery) bool { return d.scratch })
}

// inSlices calls each for every delivery, within a group, with a commit between
// slices. It calls then right after the last.
func (c *Core) inSlices(deliveries []delivery, each func(delivery), then func()) {
	n := min(len(deliveries), holdSlice)
	for _, d := range deliveries[:n] {
		c.beginGroup()
		each(d)
		c.endGroup(nil, nil)
	}
	if n == len(deliveries) {
		then()
		return
	}
	c.whenCommitted(func() { c.inSlices(deliveries[n:], each, then) })
}

// stage writes out all that the transaction holds, and then its row.
func (c *Core) stage(tx *transaction, state txState, then func()) {
	var acks []delivery
	if tx.state == txOpen {
		c.stageSends(tx)
		acks = tx.storedAcks()
	}
	tx.state, tx.busy = state, true
	tx.detachFromConn()
	c.staged.add(tx)
	hold := func(d delivery) { c.saveRow(tx.holdRow(d)) }
	c.inSlices(acks, hold, func() {
		tx.row.Committed = state == txCommitted
		c.beginGroup()
		c.saveRow(&tx.row)
		c.dropRoster(tx)
		c.saveOutcome(tx)
		c.noteNumbersOf(tx, numbersSlice)
		c.endGroup(nil, nil)
		// Numbers that do not fit follow the row. Before it, a crash would have a replay dropped.
		for len(tx.producers) > 0 {
			c.beginGroup()
			c.group.logged = true
			c.noteNumbersOf(tx, numbersSlice)
			c.endGroup(nil, nil)
		}
		then()
	})
}

func (tx *transaction) finishRequest(done func()) {
	tx.busy = false
	done()
	tx.proceed()
}

func (c *Core) prepare(tx *transaction, done func()) {
	c.stage(tx, txPrepared, func() {
		c.whenCommitted(func() { tx.finishRequest(done) })
	})
}

func (c *Core) unprepare(tx *transaction) {
	c.beginGroup()
	c.propose(record.EraseRow(&tx.row))
	c.saveOutcome(tx)
	c.endGroup(nil, nil)
	c.inSlices(tx.storedAcks(), func(d delivery) { c.propose(record.EraseRow(tx.holdRow(d))) }, func() {})
}

func (c *Core) commitStaged(tx *transaction, done func()) {
	c.stage(tx, txCommitted, func() {
		// Messages that skip the log must not be seen before the commit either.
		c.whenCommitted(func() { c.carryOut(tx, done) })
	})
}

// carryOut applies a committed transaction.
func (c *Core) carryOut(tx *transaction, done func()) {
	consume := func(d delivery) {
		c.consume(d)
		if !d.scratch {
			c.propose(record.EraseRow(tx.holdRow(d)))
		}
	}
	routed := c.confirmOnceRouted(func() { tx.finishRequest(done) })
	c.inSlices(c.takeAcks(tx), consume, func() {
		q := tx.staging
		c.addView(q, nil, &job{waits: func(*record.Message) bool { return c.copies.paused }, each: func(d delivery, m *record.Message) {
			c.route(m, d.body())
			c.remove(d, reasonInternal)
			// A copy that skips the log must not overtake one before it that does not.
			c.group.logged = true
		}})
		q.whenEmpty = func() {
			c.forgetQueue(q)
			c.propose(record.EraseRow(&tx.row))
			c.whenCommitted(func() {
				c.forgetTransaction(tx)
				routed()
			})
		}
	})
}

// awaitEarlierCommits pauses a client that has reconnected while a commit of its
// is being carried out, so that what it sends next comes after.
func (conn *Conn) awaitEarlierCommits() {
	for _, tx := range conn.core.staged.items {
		if tx.busy && tx.row.Connection == conn.info.ID {
			conn.recovering++
			tx.request(func() {
				conn.recovering--
				conn.sink.Resume()
			})
		}
	}
}
