package core

import (
	"cmp"
	"maps"
	"slices"

	"github.com/keelmq/keelmq/internal/primitive"
	"github.com/keelmq/keelmq/internal/record"
)

// MigrationFormat is the XID format of the branches of "keelmq migrate". What
// they send was queued on another broker, and so has been forwarded, scheduled,
// deduplicated and stamped with its user already. It is stored as it is.
const MigrationFormat int32 = 0x4b4d5131 // "KMQ1"

// DurableStatistics is the service topic that lists the durable subscriptions,
// and then sends an empty reply. ActiveMQ has no such service.
const DurableStatistics = statisticsPrefix + "Durable"

func (id *TxID) migrates() bool { return id != nil && id.XA && id.XID.Format == MigrationFormat }

// admitMigrated binds a message to its queue. That takes the right to administer
// the queue, since the message may name any user as its sender.
func (conn *Conn) admitMigrated(m *record.Message) error {
	d := conn.core.byName[m.Destination]
	if d == nil || d.name.Kind != record.Queue {
		return Refuse(DestinationInvalid, "a migrated message must go to one queue, and %.200s is not one", m.Destination)
	}
	m.Target = d.queue.id
	return conn.may(Admin, d.name)
}

// putMigrated goes by the name, because the queue may have been deleted since the send.
func (c *Core) putMigrated(m *record.Message, body *body) {
	d, clone := c.ensure(m.Destination), new(*m)
	clone.Target, d.lastUsed = 0, c.uptime
	c.totals.Enqueued++
	c.put([]*queue{d.queue}, clone, body)
}

func (c *Core) listDurable(request *record.Message) {
	byID := func(a, b *subscription) int { return cmp.Compare(a.row.ID, b.row.ID) }
	for _, s := range slices.SortedFunc(maps.Values(c.subscriptions), byID) {
		c.reply(request, primitive.Map{
			"clientId":         primitive.String(s.row.ClientID),
			"subscriptionName": primitive.String(s.row.Name),
			"topic":            primitive.String(s.row.Topic.Name),
			"size":             long(s.queue.depth),
		})
	}
	c.reply(request, nil)
}
