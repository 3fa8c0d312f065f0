package broker

import (
	"cmp"
	"maps"
	"slices"

	"github.com/keelmq/keelmq/internal/codec/primitive"
	"github.com/keelmq/keelmq/internal/storage/record"
)

// MigrationFormat is the XID format of the branches of "keelmq migrate". What
// they send was queued on another broker, and so has been forwarded, scheduled,
// deduplicated and stamped with its user already. It is stored as it is.
const MigrationFormat int32 = 0x4b4d5131 // "KMQ1"

// DurableStatistics is the service topic that lists the durable subscriptions,
// and then sends an empty reply. ActiveMQ has no such service.
const DurableStatistics = statisticsPrefix + "Durable"

// These values of AMQ_SCHEDULER_ACTION are about the messages that wait in the schedule for a
// redelivery. ActiveMQ has no such actions.
const (
	// ListRedeliveries sends a reply for each message, with the queue or the durable subscription that it is for.
	ListRedeliveries = "LIST_REDELIVERIES"
	// ReleaseRedeliveries puts the messages back in their queues at once. The property "queue" is a pattern
	// that picks the queues.
	ReleaseRedeliveries = "RELEASE_REDELIVERIES"
)

func (id *TxID) migrates() bool { return id != nil && id.XA && id.XID.Format == MigrationFormat }

// admitMigrated binds a message to its queue. That takes the right to administer
// the queue, since the message may name any user as its sender.
func (conn *Conn) admitMigrated(m *record.Message) error {
	d := conn.core.byName[m.Destination]
	if d == nil || d.name.Kind != record.Queue {
		return Refuse(DestinationInvalid, "a migrated message must go to one queue, and %.200s is not one", m.Destination)
	}
	if dead, ok := deadLetterOf(&m.Header); ok && !conn.allowed(Write, dead.Origin) {
		return Refuse(Denied, "user %q may not write to %.200s, where a replay would put this dead letter", conn.info.User, dead.Origin)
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

func isRedeliveryAction(action string) bool {
	return action == ListRedeliveries || action == ReleaseRedeliveries
}

// manageRedeliveries needs the right to administer the scheduler's topic, as every request to it does.
func (c *Core) manageRedeliveries(request *record.Message) {
	scan := &scheduleScan{to: endOfTime}
	switch {
	case schedulerAction(request) == ReleaseRedeliveries:
		// The filter runs beside the store, so it gets a set of its own.
		pattern, chosen := textOf(property(&request.Header, "queue")), map[record.QueueID]bool{}
		for _, d := range c.destinations.items {
			if d.name.Kind == record.Queue && Covers(pattern, d.name.Name) {
				chosen[d.queue.id] = true
			}
		}
		scan.filter, scan.each = func(h *record.Header, _ record.Position) bool { return chosen[h.Target] }, c.fire
	case request.ReplyTo.IsZero():
		return
	default:
		scan.filter = func(h *record.Header, _ record.Position) bool { return h.Target != 0 }
		scan.each = func(e record.Entry) {
			if q := c.queuesByID[e.Message.Target]; q != nil && !q.condemned {
				c.reply(request, primitive.Map{"destinationName": primitive.String(q.String())})
			}
		}
	}
	c.scanSchedule(scan)
}
