package queue

import (
	"time"

	"github.com/keelmq/keelmq/internal/model"
)

// expirySweep finds the expired messages of a queue that no consumer reaches.
type expirySweep struct {
	// due is at or before the earliest expiration in the queue, or zero.
	due int64
	// notBefore keeps the sweeps of a deep queue to a small share of the store's time.
	notBefore time.Duration
	running   bool
	// expires is set once the queue has had a message with an expiration.
	expires bool
}

func (s *expirySweep) note(expiration int64) {
	if expiration != 0 {
		s.due, s.expires = model.Earlier(s.due, expiration), true
	}
}

// recheck is for entries that are given back, since the last sweep could not see them.
func (s *expirySweep) recheck(now int64) {
	if s.expires {
		s.due = now
	}
}

func (q *Queue) sweepExpired() {
	sweep, s := &q.expiry, q.set
	now, began := s.Clock.Now(), s.Clock.Uptime()
	if sweep.due == 0 || sweep.due >= now || sweep.running || began < sweep.notBefore || q.Kind == Internal || q.deleted {
		return
	}
	if sweep.due = 0; q.depth == 0 {
		return
	}
	sweep.running = true
	q.Start(&Job{
		Filter: func(_ *model.Meter, h *model.Header, _ model.Position) bool { return h.Expired(now) },
		Copies: func(m *model.Message) bool { return s.handler.CopiesExpired(q, m) },
		Each:   s.handler.Expire,
		End:    s.Log.LastPosition() + 1,
		Done: func() {
			sweep.running, sweep.notBefore = false, s.Clock.Uptime()+min(10*s.Clock.Since(began), 5*time.Minute)
		},
	})
}
