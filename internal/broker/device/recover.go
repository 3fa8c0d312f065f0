package device

import (
	"time"

	"github.com/keelmq/keelmq/internal/broker/clock"
	"github.com/keelmq/keelmq/internal/broker/queue"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/storage/record"
)

// Recover rebuilds the sessions and the wills from their rows. It must follow the recovery of the
// shared subscriptions, and precede that of the queues' entries.
func (all *Sessions) Recover(state *record.State) {
	byID := make(map[model.QueueID]*Session, len(state.Sessions))
	var interrupted []*Session
	for _, row := range state.Sessions {
		s := all.add(row, queue.Session)
		if row.OfflineSince == 0 {
			// The client could not have been back before now, so the session's expiry counts from now.
			s.row.OfflineSince, s.row.Interrupted = all.Clock.Now(), true
			interrupted = append(interrupted, s)
		} else {
			s.movedAt = -s.offlineFor()
		}
		s.beginOffline()
		byID[row.ID] = s
	}
	var garbage []record.Row
	for i := range state.Filters {
		row := &state.Filters[i]
		s := byID[row.Session]
		if s == nil || s.filters.find(keyOf(&row.Filter)) != nil { // salvage can bring back a row that was erased
			garbage = append(garbage, row)
			continue
		}
		f := s.addFilter(row.ID, row.Filter)
		if f.saved = true; f.Share != "" {
			s.enrol(f)
		}
	}
	for i := range state.Packets {
		if row := &state.Packets[i]; byID[row.Session] == nil {
			garbage = append(garbage, row)
		} else {
			byID[row.Session].recoverPacket(*row)
		}
	}
	for _, row := range state.Wills {
		all.recoverWill(row, byID[row.Session], len(state.Wills))
	}
	all.eraseAll(garbage)
	all.saveInterrupted(interrupted)
	all.setTimer()
}

func (s *Session) recoverPacket(row record.PacketRow) {
	if row.State == record.AwaitsRelease {
		s.addUnreleased(row.PacketID)
		return
	}
	f := s.addFlight(row)
	switch f.saved = true; {
	case !row.HasEntry():
	case !row.Unlogged:
		s.markUnsent(f)
	case row.State == record.AwaitsReceipt: // the message is gone, and the client may be holding its id
		f.State = record.AwaitsCompletion
	default:
		s.removeFlight(f)
	}
}

// saveInterrupted stores when the sessions went offline, so that the next failover does not start their clocks again.
func (all *Sessions) saveInterrupted(sessions []*Session) {
	n := min(len(sessions), clock.SliceWork/2)
	for _, s := range sessions[:n] {
		if s.row.Interrupted && !s.Removed() {
			s.save(&s.row)
		}
	}
	if n < len(sessions) {
		all.Log.WhenApplied(func() {
			if !all.stopped {
				all.saveInterrupted(sessions[n:])
			}
		})
	}
}

// A new leader gives a client that was connected this long to return, before it publishes the client's will.
const (
	minGrace = 10 * time.Second
	maxGrace = 90 * time.Second
	// gracePerWill allows for the pacing of logins: 100,000 clients get a minute.
	gracePerWill = 600 * time.Microsecond
)

// graceFor is the time in which the broker would have noticed a dead client anyway, within those bounds.
func graceFor(keepAlive time.Duration, wills int) time.Duration {
	grace := maxGrace
	if keepAlive > 0 {
		grace = min(max(keepAlive*3/2, minGrace), maxGrace)
	}
	return max(grace, time.Duration(wills)*gracePerWill)
}

// recoverWill takes the will's session, which is nil if it was clean or has ended.
func (all *Sessions) recoverWill(row record.WillRow, s *Session, wills int) {
	if old := all.wills[willKey{row.ClientID, row.User}]; old != nil { // salvage can bring back a row that was erased
		old.remove()
	}
	w := all.addWill(row)
	if s != nil {
		w.dueAt = min(w.delay(), s.expiry()) - s.offlineFor()
	}
	if s == nil || s.row.Interrupted {
		w.graceEnd = graceFor(time.Duration(row.KeepAliveSeconds)*time.Second, wills)
		w.dueAt = max(w.dueAt, w.graceEnd)
	}
	all.pending.Put(w)
}
