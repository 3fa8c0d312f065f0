package route

import (
	"github.com/keelmq/keelmq/internal/broker/commit"
	"github.com/keelmq/keelmq/internal/broker/departure"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/storage/record"
)

// retained is a topic's last message. It is an entry of the queue record.RetainedID, and if the entry
// is logged, a row names it. Format 1 has no such queue, and stores the whole message in a row.
type retained struct {
	// message is nil if only the store has it.
	message *model.Message
	// row is set if the message is stored as in format 1, and entry otherwise.
	row      *record.RetainedRow
	entry    record.Ref
	unlogged bool
	// awaitsFormat2 is set if the message is unlogged only because format 1 cannot store it.
	awaitsFormat2 bool
}

// maxCachedRetainedBytes is the largest retained message that stays in memory, or that format 1 stores.
const maxCachedRetainedBytes = record.PartBytes

// HasRetained reports whether the topic has a last message.
func (d *Destination) HasRetained() bool { return d.retained != nil }

// retains reports whether the topic keeps each message as its last. A topic that has a retained message keeps
// updating it even if retain-last is off, so that a later leader with the setting hands out nothing stale.
func (d *Destination) retains() bool { return d.Policy.RetainLast || d.retained != nil }

func (d *Destination) entryRow(r *retained) *record.RetainedEntryRow {
	return &record.RetainedEntryRow{Topic: d.Name.Name, Entry: r.entry}
}

// retain makes m the topic's last message.
func (d *Destination) retain(ch *commit.Change, m *model.Message, body *commit.Body) {
	t := d.table
	d.dropRetained(ch, departure.Internal)
	r := &retained{unlogged: !m.Persistent || d.Name.IsTemporary()}
	d.setRetained(r)
	if m.Bytes() <= maxCachedRetainedBytes && !t.Memory.Retained.Full() {
		r.message = m
		t.Memory.Retained.Add(m.Bytes())
	}
	if !r.unlogged && t.Log.Format() == record.Format1 {
		if r.message != nil {
			r.row = &record.RetainedRow{ID: t.Log.NextPosition(), Message: *m}
			r.message = &r.row.Message
			ch.Save(r.row)
			return
		}
		if r.unlogged, r.awaitsFormat2 = true, true; !t.retained.warnedOfFormat {
			t.retained.warnedOfFormat = true
			t.Logger.Warn("a retained message would not survive a restart or a failover",
				"topic", d.Name.Name, "reason", t.Log.Require(record.Format2, "storing a retained message that does not fit in memory"))
		}
	}
	if r.entry = t.retained.queue.Insert(ch, 0, commit.Item{Message: m, Unlogged: r.unlogged}, body); !r.unlogged {
		ch.Save(d.entryRow(r))
	}
}

func (d *Destination) setRetained(r *retained) {
	d.retained = r
	d.table.retaining.Add(d.Name, d)
	d.table.spare.update(d)
}

// dropRetained leaves the topic without a last message.
func (d *Destination) dropRetained(ch *commit.Change, reason departure.Reason) {
	t, r := d.table, d.retained
	if r == nil {
		return
	}
	d.retained = nil
	t.retaining.Remove(d.Name, d)
	if r.message != nil {
		t.Memory.Retained.Add(-r.message.Bytes())
	}
	if r.row != nil {
		ch.Erase(r.row)
		t.Departures.Depart(d.Name, nil, reason)
		return
	}
	if t.retained.queue.Erase(ch, r.entry, r.unlogged, d.Name, reason); !r.unlogged {
		ch.Erase(d.entryRow(r))
	}
}

func (t *Table) recoverRetained(state *record.State) {
	t.retained.queue = t.queues.AddInternal(record.RetainedID)
	t.retained.large.Resume = t.readRetained
	unwanted := 0
	restore := func(topic model.Destination, r *retained) {
		d := t.Ensure(topic)
		if d.setRetained(r); !d.Policy.RetainLast {
			unwanted++
		}
	}
	for _, row := range state.Retained {
		restore(row.Message.Destination, &retained{message: &row.Message, row: &row})
		t.Memory.Retained.Add(row.Message.Bytes())
	}
	for _, row := range state.RetainedEntries {
		restore(model.Destination{Kind: model.Topic, Name: row.Topic}, &retained{entry: row.Entry})
	}
	if unwanted > 0 {
		t.Logger.Warn("some topics have a retained message and no retain-last policy, so subscribers do not get the message: "+
			"restore the policy, or remove the topics", "topics", unwanted)
	}
}
