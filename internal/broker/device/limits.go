package device

import (
	"time"

	"github.com/keelmq/keelmq/internal/model"
)

// limits is what a session takes from the policy of a filter's topic. Among its filters, the strictest limit counts.
type limits struct {
	maxMessages, maxBytes, maxPendingBytes int64
	maxUnsettled                           int
	fullTimeout                            time.Duration
	slow                                   model.SlowConsumerPolicy
}

var noFilters = limitsOf(new(model.DefaultPolicy()))

func limitsOf(p *model.Policy) limits {
	return limits{p.MaxMessages, p.MaxBytes, p.MaxPendingBytes, p.MaxUnsettled, p.FullTimeout, p.Consumers.Slow}
}

func (a limits) and(b limits) limits {
	return limits{
		maxMessages: stricter(a.maxMessages, b.maxMessages), maxBytes: stricter(a.maxBytes, b.maxBytes),
		maxPendingBytes: stricter(a.maxPendingBytes, b.maxPendingBytes), maxUnsettled: stricter(a.maxUnsettled, b.maxUnsettled),
		fullTimeout: min(a.fullTimeout, b.fullTimeout),
		slow: model.SlowConsumerPolicy{
			AbortAfter: stricter(a.slow.AbortAfter, b.slow.AbortAfter), AckTimeout: stricter(a.slow.AckTimeout, b.slow.AckTimeout),
			AbortIdle: a.slow.AbortIdle || b.slow.AbortIdle,
		},
	}
}

// stricter takes zero to mean no limit.
func stricter[T ~int | ~int64](a, b T) T { return T(model.Earlier(int64(a), int64(b))) }

// policyFor returns a policy that all sessions with the same limits share. The settings bound how many there are.
// A session's queue keeps the order of arrival whatever the priorities, and makes no dead letters.
func (all *Sessions) policyFor(l limits) *model.Policy {
	p := all.policies[l]
	if p == nil {
		p = &model.Policy{
			MaxMessages: l.maxMessages, MaxBytes: l.maxBytes, MaxPendingBytes: l.maxPendingBytes, MaxUnsettled: l.maxUnsettled, FullTimeout: l.fullTimeout,
			Consumers: model.ConsumerPolicy{Slow: l.slow}, DeadLetter: model.DeadLetterPolicy{Discard: true},
		}
		all.policies[l] = p
	}
	return p
}

// tighten applies the limits of a filter that has just been added.
func (s *Session) tighten(f *filter) {
	p := f.policy
	if s.filters.unshared > 1 && p != s.Queue().Policy {
		p = s.all.policyFor(limitsOf(p).and(limitsOf(s.Queue().Policy)))
	}
	s.setPolicy(p)
}

// loosen follows the removal of some filters.
func (s *Session) loosen() {
	var p *model.Policy
	for _, f := range s.filters.all.Items() {
		switch {
		case f.Share != "", f.policy == p:
		case p == nil:
			p = f.policy
		default:
			p = s.all.policyFor(limitsOf(p).and(limitsOf(f.policy)))
		}
	}
	if p == nil {
		p = s.all.policyFor(noFilters)
	}
	s.setPolicy(p)
}

func (s *Session) setPolicy(p *model.Policy) {
	q := s.Queue()
	if q.Policy == p {
		return
	}
	q.Policy = p
	s.all.Waiters.RoomFreed()
	if c := s.Consumer(); c != nil {
		c.PolicyChanged(q)
	}
}
