package broker

import "github.com/keelmq/keelmq/internal/storage/record"

// retained is a topic's last message. It is an entry of the queue RetainedID, and a row names
// the entry if it is logged. Format 1 has no such queue, and stores the whole message in a row.
type retained struct {
	// message is nil if only the store has it.
	message *record.Message
	// row is set if the message is stored as in format 1, and entry otherwise.
	row     *record.RetainedRow
	entry   record.Ref
	scratch bool
}

// maxCachedRetainedBytes is the largest retained message that stays in memory, or that format 1 stores.
const maxCachedRetainedBytes = record.PartBytes

// retains reports whether the topic keeps each message as its last. A topic that has a retained message keeps
// updating it even if retain-last is off, so that a later leader with the setting hands out nothing stale.
func (d *destination) retains() bool { return d.policy.RetainLast || d.retained != nil }

func (r *retained) entryRow(d *destination) *record.RetainedEntryRow {
	return &record.RetainedEntryRow{Topic: d.name.Name, Entry: r.entry}
}

// retain makes m the topic's last message, within a group.
func (c *Core) retain(d *destination, m *record.Message, body *body) {
	c.dropRetained(d, reasonInternal)
	r := &retained{scratch: !m.Persistent || d.name.IsTemporary()}
	d.retained = r
	if m.Bytes() <= maxCachedRetainedBytes && c.totals.RetainedBytes < c.cfg.Limits.CacheBytes/2 {
		r.message = m
		c.totals.RetainedBytes += m.Bytes()
	}
	if !r.scratch && c.format == record.Format1 {
		if r.message != nil {
			r.row = &record.RetainedRow{ID: c.nextPosition(), Message: *m}
			r.message = &r.row.Message
			c.saveRow(r.row)
			return
		}
		if r.scratch = true; !c.replays.warnedOfFormat {
			c.replays.warnedOfFormat = true
			c.cfg.Logger.Warn("a retained message lasts only until a restart or a failover",
				"topic", d.name.Name, "reason", c.needFormat2("storing a retained message that does not fit in memory"))
		}
	}
	l := c.replays.lane
	it, slot := item{message: m, scratch: r.scratch}, l.slot(c.nextPosition())
	c.writeEntries([]record.Slot{slot}, &it, body)
	l.count(1, it.bytes)
	l.queue.counts.Enqueued++
	if r.entry = (record.Ref{Slot: slot, Blob: it.blob, Bytes: it.bytes}); !r.scratch {
		c.saveRow(r.entryRow(d))
	}
}

// dropRetained leaves the topic no last message, within a group.
func (c *Core) dropRetained(d *destination, reason Reason) {
	r := d.retained
	if d.retained = nil; r == nil {
		return
	}
	if r.message != nil {
		c.totals.RetainedBytes -= r.message.Bytes()
	}
	if r.row != nil {
		c.propose(record.EraseRow(r.row))
		c.depart(d.name, nil, reason)
		return
	}
	if c.erase(c.replays.lane, r.entry, r.scratch, d.name, reason); !r.scratch {
		c.propose(record.EraseRow(r.entryRow(d)))
	}
}

func (c *Core) recoverRetained(state *record.State) {
	c.replays.lane = c.addQueue(record.RetainedID, &internalPolicy).lane(defaultPriority)
	c.replays.large.resume = c.readRetained
	unwanted := 0
	restore := func(topic record.Destination, r *retained) {
		d := c.ensure(topic)
		if d.retained = r; !d.policy.RetainLast {
			unwanted++
		}
	}
	for _, row := range state.Retained {
		restore(row.Message.Destination, &retained{message: &row.Message, row: &row})
		c.totals.RetainedBytes += row.Message.Bytes()
	}
	for _, row := range state.RetainedEntries {
		restore(record.Destination{Kind: record.Topic, Name: row.Topic}, &retained{entry: row.Entry})
	}
	if unwanted > 0 {
		c.cfg.Logger.Warn("some topics have a retained message and no retain-last policy, so subscribers do not get the message: "+
			"restore the policy, or remove the topics", "topics", unwanted)
	}
}
