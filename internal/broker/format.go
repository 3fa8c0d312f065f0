package broker

import (
	"maps"
	"slices"

	"github.com/keelmq/keelmq/internal/storage/record"
)

// Format returns the data format that the broker writes.
func (c *Core) Format() record.Format { return c.format }

// SwitchFormat proposes the switch to the newest data format, and calls done once it is committed.
// The caller has made sure that every member of the cluster reads that format.
func (c *Core) SwitchFormat(done func()) {
	if c.format < record.NewestFormat {
		c.format = record.NewestFormat
		c.saveRow(&record.FormatRow{Format: c.format})
		c.storeWhatWaited()
		c.saveBranches()
	}
	c.whenCommitted(done)
}

// storeWhatWaited writes what format 1 kept only in memory.
func (c *Core) storeWhatWaited() {
	for _, q := range c.queues.items {
		if s := q.subscription; s != nil && s.saved && s.row.User != "" {
			c.saveSubscription(s)
		} else if d := c.byName[q.name]; d != nil && d.virtualTopic != "" {
			c.saveRow(d.row())
		}
	}
	ids := slices.Collect(maps.Values(c.reserved.byID))
	slices.SortFunc(ids, func(a, b *reservedID) int { return slices.Compare(a.Connection[:], b.Connection[:]) })
	for _, id := range ids {
		c.storeID(id)
	}
	c.saveKeysAgain(c.dedup.rows())
}

// WaitingProtections describes, for an operator, what the broker cannot promise until it leaves a format.
func WaitingProtections(format record.Format) []string {
	if format >= record.Format2 {
		return nil
	}
	return []string{
		"a durable subscription keeps its owner across a restart or a failover",
		"the id of a connection with temporary destinations stays its user's across a restart or a failover",
		"each destination keeps its own deduplication keys across a restart or a failover",
		"a virtual topic feeds its queues on a node that lacks the setting",
		"a retained message of any size, on any number of topics, survives a restart or a failover",
		"an XA branch that several connections share stays whole across a restart or a failover",
		"a transaction manager learns of an operator's decision even after a restart or a failover",
	}
}

// needFormat2 refuses a feature until the switch.
func (c *Core) needFormat2(feature string) error {
	if c.format >= record.Format2 {
		return nil
	}
	return Refuse(NeedsUpgrade, `%s needs data format 2: run "keelmq upgrade"`, feature)
}

// saveRow proposes a row, without the fields that the present format lacks.
func (c *Core) saveRow(row record.Row) { c.propose(c.format.SaveRow(row)) }
