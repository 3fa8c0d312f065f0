package broker

import (
	"cmp"
	"slices"

	"github.com/keelmq/keelmq/internal/model/selector"
	"github.com/keelmq/keelmq/internal/storage/record"
)

// recover rebuilds what the last leader knew, without reading a message, and
// takes up the work that it left.
func (c *Core) recover(state *record.State) {
	c.schedule.lane = c.addQueue(record.ScheduleID, &internalPolicy).lane(defaultPriority)
	c.schedule.timer.fire = c.runSchedule
	// An advisory would be queued in a lane that is not restored yet.
	c.restoring = true
	c.recoverQueues(state.Queues)
	for _, row := range state.Subscriptions {
		c.recoverSubscription(row)
	}
	c.recoverRetained(state)
	transactions := c.recoverTransactions(state)
	garbage := c.recoverLanes(state.Lanes)
	c.restoring = false
	for _, row := range state.Holds {
		c.recoverHold(row, transactions[row.Transaction])
	}
	for _, q := range garbage {
		c.condemn(q)
	}
	for _, id := range state.LooseBlobs {
		c.propose(&record.DropBlob{Blob: id})
	}
	slices.SortStableFunc(state.Producers, func(a, b record.ProducerRow) int { return cmp.Compare(a.LastUsed, b.LastUsed) })
	for _, row := range state.Producers {
		c.ledger.add(row).saved = true
	}
	for _, row := range state.DedupKeys {
		c.dedup.add(row, c.cfg.Limits.DedupKeys)
	}
	for _, row := range state.Connections {
		c.reserved.end(&reservedID{ConnectionRow: row, hasTemporaries: true})
	}
	for _, tx := range c.staged.snapshot() {
		if tx.row.Committed {
			c.carryOut(tx, func() {})
		}
	}
	c.runSchedule()
}

func (c *Core) recoverQueues(rows []record.QueueRow) {
	var unconfigured []string
	for _, row := range rows {
		d := c.addDestination(record.Destination{Kind: record.Queue, Name: row.Name}, row, nil)
		// The schedule has not been read, so the policy must tell whether it can hold a redelivery.
		d.queue.hadRedelivery = d.policy.Redelivery.Max != 0 || d.queue.isDeadLetterQueue()
		if _, configured := c.configuredTopicOf(d.name); !configured && d.virtualTopic != "" {
			unconfigured = append(unconfigured, row.Name)
		}
		if d.virtualTopic != row.VirtualTopic && c.format >= record.Format2 {
			c.saveRow(d.row())
		}
	}
	if unconfigured != nil {
		c.cfg.Logger.Warn("some queues are fed by a virtual topic that this node's settings lack, and go on being fed: "+
			"restore the setting, or remove the queues", "queues", len(unconfigured), "first", unconfigured[0])
	}
}

func (c *Core) recoverSubscription(row record.SubscriptionRow) {
	topics, _ := appendMembers(nil, row.Topic) // validated before it was stored
	sel, err := selector.Parse(row.Selector)
	if err != nil {
		// Collecting too much loses nothing.
		c.cfg.Logger.Error("a durable subscription's selector no longer parses, and is ignored",
			"client", row.ClientID, "name", row.Name, "error", err)
	}
	c.addSubscription(row, topics, sel).saved = true
}

func (c *Core) recoverTransactions(state *record.State) map[record.QueueID]*transaction {
	c.recoverRosters(state.Rosters)
	for _, row := range state.Heuristics {
		c.addHeuristic(row)
	}
	transactions := map[record.QueueID]*transaction{}
	for _, row := range state.Transactions {
		tx := &transaction{row: row, state: txPrepared, touched: true, staging: c.addQueue(row.ID, &internalPolicy)}
		if row.Committed {
			tx.state, tx.busy = txCommitted, true
		}
		if !row.Committed || row.XID != (record.XID{}) {
			tx.id = TxID{XID: row.XID, XA: true}
			c.branches[row.XID] = tx
		}
		c.staged.add(tx)
		c.totals.Transactions++
		transactions[row.ID] = tx
	}
	return transactions
}

// recoverLanes returns the queues that have entries and no row.
func (c *Core) recoverLanes(states []record.LaneState) (garbage []*queue) {
	for _, s := range states {
		q := c.queuesByID[s.Lane.Queue]
		if q == nil {
			q = c.addQueue(s.Lane.Queue, &internalPolicy)
			garbage = append(garbage, q)
		}
		l := q.lane(s.Lane.Priority)
		l.floor, l.tail, l.depth = s.Head.Position, s.Tail, int64(s.Depth)
		l.flagged = min(s.Mark, s.Tail)
		l.mark, l.markAsked, l.seen = l.flagged, l.flagged, l.flagged
		q.depth += l.depth
		q.recovered += s.Depth
		q.bytes += int64(s.Bytes)
		q.sweep.noteExpiration(s.Expiration)
		if l == c.schedule.lane {
			c.schedule.nextDue = s.Head.Due
		}
	}
	return garbage
}

func (c *Core) recoverHold(row record.HoldRow, tx *transaction) {
	if tx == nil {
		c.propose(record.EraseRow(&row))
		return
	}
	e := row.Entry
	l := c.queuesByID[e.Queue].lane(e.Priority)
	l.withhold(e.Position)
	l.queue.unsettled++
	tx.orphans = append(tx.orphans, delivery{lane: l, tx: tx, position: e.Position, blob: e.Blob, bytes: e.Bytes})
	tx.acks++
	c.totals.Unsettled++
}
