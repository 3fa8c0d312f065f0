package signin

import (
	"maps"
	"slices"
	"time"

	"github.com/keelmq/keelmq/internal/model"
)

// table is the sessions by key, within maxBytes. 4 MiB have room for about 8,000 sessions by password, or 2,000
// with a refresh token of 1.5 KiB.
type table struct {
	sessions        map[string]*session
	bytes, maxBytes int
	// charge is told of each change in bytes.
	charge func(bytes int)
}

func (t *table) grow(bytes int) {
	t.bytes += bytes
	t.charge(bytes)
}

// session is one node's view of a session. A node that knows of none has only the key.
type session struct {
	Key string `json:"key"`
	Login
	// Renewals orders the versions of Login.
	Renewals int       `json:"renewals,omitempty"`
	Ends     time.Time `json:"ends,omitzero"`
	Used     time.Time `json:"used,omitzero"`
	// Ended marks a session that is remembered until Ends only so that no node brings it back.
	Ended bool `json:"ended,omitempty"`

	// These are this node's own.
	compared, retryAt time.Time
}

func (s session) exists() bool { return !s.Ends.IsZero() }

func (s session) isOver(now time.Time) bool {
	return !now.Before(s.Ends) || !s.Ended && now.Sub(s.Used) >= maxIdle
}

func (s session) needsRenewal(now time.Time) bool {
	return !s.RenewAt.IsZero() && !now.Before(s.RenewAt) && !now.Before(s.retryAt)
}

func (s session) ended() session {
	return session{Key: s.Key, Login: Login{Who: model.Principal{Name: s.Who.Name}}, Ends: s.Ends, Used: s.Used, Ended: true}
}

// mergedWith gives the same result in whichever order the views arrive.
func (s session) mergedWith(other session) session {
	switch {
	case s.Ended || !other.exists():
		return s
	case other.Ended || !s.exists():
		return other
	case other.Renewals > s.Renewals:
		s.Login, s.Renewals = other.Login, other.Renewals
	}
	if other.Used.After(s.Used) {
		s.Used = other.Used
	}
	return s
}

func (s session) size() int {
	bytes := 480 + len(s.Who.Name) + len(s.Who.Credential) + len(s.Subject) + len(s.RefreshToken)
	for _, group := range s.Who.Groups {
		bytes += 16 + len(group)
	}
	return bytes
}

func (t *table) find(key string, now time.Time) session {
	if kept := t.sessions[key]; kept != nil && !kept.isOver(now) {
		return *kept
	}
	t.remove(key)
	return session{Key: key}
}

func (t *table) put(s session) {
	if kept := t.sessions[s.Key]; kept != nil {
		t.grow(s.size() - kept.size())
		*kept = s
		return
	}
	t.sessions[s.Key] = &s
	t.grow(s.size())
}

func (t *table) remove(key string) {
	if kept := t.sessions[key]; kept != nil {
		t.grow(-kept.size())
		delete(t.sessions, key)
	}
}

// trim makes room once the table is full. It takes the room from whoever has the most sessions, so that a script that
// signs in for each request signs nobody else out. It frees an eighth, so that it seldom runs.
func (t *table) trim(now time.Time) (dropped int, user string) {
	if t.bytes <= t.maxBytes {
		return 0, ""
	}
	all := slices.SortedFunc(maps.Values(t.sessions), func(a, b *session) int { return b.Used.Compare(a.Used) })
	// ranked[n] has the session of each user that n others of that user were used after.
	var ranked [][]*session
	counts := map[string]int{}
	for _, s := range all {
		if s.isOver(now) {
			t.remove(s.Key)
			continue
		}
		rank := counts[s.Who.Name]
		if counts[s.Who.Name]++; rank == len(ranked) {
			ranked = append(ranked, nil)
		}
		ranked[rank] = append(ranked[rank], s)
	}
	for _, s := range slices.Backward(slices.Concat(ranked...)) {
		if t.bytes <= t.maxBytes/8*7 {
			break
		}
		if t.remove(s.Key); dropped == 0 {
			user = s.Who.Name
		}
		dropped++
	}
	return dropped, user
}
