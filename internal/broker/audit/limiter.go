package audit

import (
	"strings"
	"time"

	"github.com/keelmq/keelmq/internal/model"
)

// Limiter bounds the entries for events that anyone can repeat. In each period it admits the first event of each kind,
// and counts the others. Its zero value is ready for use.
type Limiter struct {
	// ends is when the present period is over. A period begins with an event.
	ends   time.Duration
	byKind map[kind]*model.AuditEvent
	// repeats has the latest event of each kind, with the number left out. It is in the order in which the kinds came.
	repeats []*model.AuditEvent
	byHost  map[string]int
	// overflow counts the events of the kinds that were not admitted.
	overflow model.AuditEvent
}

// kind is what two events share if one repeats the other.
type kind struct {
	user, host, via, target string
	action                  model.AuditAction
	outcome                 model.AuditOutcome
}

const (
	// Period is how long events are counted together.
	Period = time.Minute
	// maxKinds is how many kinds a period admits. One host may have maxKindsOfHost of them, so that it cannot hide the others.
	maxKinds       = 100
	maxKindsOfHost = 20
)

// Admit reports whether the event gets an entry of its own. now is on a clock that never jumps.
func (l *Limiter) Admit(e model.AuditEvent, now time.Duration) bool {
	if l.byKind == nil {
		l.ends, l.byKind, l.byHost = now+Period, map[kind]*model.AuditEvent{}, map[string]int{}
	}
	e = Trim(e)
	host := e.Address
	if port := strings.LastIndexByte(host, ':'); port >= 0 {
		host = host[:port]
	}
	k := kind{e.User, host, e.Via, e.Target, e.Action, e.Outcome}
	switch latest := l.byKind[k]; {
	case latest != nil:
		e.Omitted = latest.Omitted + 1
		*latest = e
	case len(l.repeats) >= maxKinds || l.byHost[host] >= maxKindsOfHost:
		l.overflow = Overflow(e, l.overflow.Omitted+1)
	default:
		l.byKind[k], l.repeats = &e, append(l.repeats, &e)
		l.byHost[host]++
		return true
	}
	return false
}

// Overflow returns an entry that counts events of various kinds, and gives only the time and the place of the latest.
func Overflow(latest model.AuditEvent, omitted uint64) model.AuditEvent {
	return model.AuditEvent{
		Time: latest.Time, Node: latest.Node, Actor: model.Actor{Address: latest.Address}, Action: model.AuditOverflow,
		Outcome: model.AuditRefused, Detail: "too many different refusals to list; the address is that of the last", Omitted: omitted,
	}
}

// Counts returns nothing until the period is over. It then ends the period, and returns an entry for each kind that was left out.
func (l *Limiter) Counts(now time.Duration) (counts []model.AuditEvent) {
	if now < l.ends {
		return nil
	}
	for _, e := range append(l.repeats, &l.overflow) {
		if e.Omitted > 0 {
			counts = append(counts, *e)
		}
	}
	*l = Limiter{}
	return counts
}

// Counting reports whether a period has begun that Counts has not ended.
func (l *Limiter) Counting() bool { return l.byKind != nil }
