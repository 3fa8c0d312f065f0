package broker

import (
	"time"

	"github.com/keelmq/keelmq/internal/storage/record"
)

// sweep finds the expired messages of a queue that no consumer reaches.
type sweep struct {
	// due is at or before the earliest expiration in the queue, or zero.
	due int64
	// notBefore keeps the sweeps of a deep queue to a small share of the store's time.
	notBefore time.Duration
	running   bool
	expires   bool
}

func (s *sweep) noteExpiration(at int64) {
	if at != 0 {
		s.due, s.expires = record.Earlier(s.due, at), true
	}
}

// recheck is for messages that were with a consumer during the last sweep.
func (s *sweep) recheck(now int64) {
	if s.expires {
		s.due = now
	}
}

func (c *Core) sweepExpired(q *queue) {
	s := &q.sweep
	if s.due == 0 || s.due >= c.now || s.running || c.uptime < s.notBefore || q.policy == &internalPolicy || q.condemned {
		return
	}
	if s.due = 0; q.depth == 0 {
		return
	}
	s.running = true
	now, began := c.now, c.uptime
	c.addView(q, nil, &job{
		filter: func(_ *effort, h *record.Header, _ record.Position) bool { return h.Expired(now) },
		waits:  func(m *record.Message) bool { return c.expiryWaits(q, m) },
		each:   c.expire,
		end:    c.lastPosition + 1,
		done:   func() { s.running, s.notBefore = false, c.uptime+min(10*(c.uptime-began), 5*time.Minute) },
	})
}
