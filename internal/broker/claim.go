package broker

import "github.com/keelmq/keelmq/internal/storage/record"

// claim is room in a queue's quota that transactions have taken for their sends.
// A commit cannot wait for room or be refused it, so the sends must.
type claim struct{ messages, bytes int64 }

func (a claim) plus(b claim) claim  { return claim{a.messages + b.messages, a.bytes + b.bytes} }
func (a claim) minus(b claim) claim { return claim{a.messages - b.messages, a.bytes - b.bytes} }

// quotaQueues returns the queues with a quota that a message would go to.
func (c *Core) quotaQueues(m *record.Message) (queues []*queue) {
	var space [1]*destination
	for _, d := range c.appendTargets(space[:0], m) {
		if d.queue != nil && d.queue.hasQuota() {
			queues = append(queues, d.queue)
		}
		for _, f := range d.stored.items {
			if f.queue.hasQuota() && c.accepts(f, m) {
				queues = append(queues, f.queue)
			}
		}
	}
	return queues
}

func (q *queue) hasQuota() bool { return q.policy.MaxBytes > 0 || q.policy.MaxMessages > 0 }

func (c *Core) claimRoom(tx *transaction, m *record.Message) {
	queues := c.quotaQueues(m)
	if len(queues) == 0 {
		return
	}
	if tx.claims == nil {
		tx.claims = map[*queue]claim{}
	}
	room := claim{messages: 1, bytes: int64(len(m.Encode()) + len(m.Content))}
	for _, q := range queues {
		tx.claims[q], q.claimed = tx.claims[q].plus(room), q.claimed.plus(room)
	}
}

func (c *Core) releaseClaims(tx *transaction) {
	for q, room := range tx.claims {
		q.claimed = q.claimed.minus(room)
		c.freeRoom()
	}
	tx.claims = nil
}

// outgrown refuses a send whose transaction fills a queue by itself, which no wait would cure.
func (c *Core) outgrown(tx *transaction, m *record.Message) error {
	for _, q := range c.quotaQueues(m) {
		if quota, unit := q.quotaReached(tx.claims[q]); quota > 0 {
			return Refuse(LimitReached, "the transaction alone fills %s (%d %s): commit sooner or raise its max-%[3]s", q, quota, unit)
		}
	}
	return nil
}

// quotaReached returns the quota that so much would fill, or zero.
func (q *queue) quotaReached(used claim) (quota int64, unit string) {
	switch p := q.policy; {
	case p.MaxBytes > 0 && used.bytes >= p.MaxBytes:
		return p.MaxBytes, "bytes"
	case p.MaxMessages > 0 && used.messages >= p.MaxMessages:
		return p.MaxMessages, "messages"
	}
	return 0, ""
}
