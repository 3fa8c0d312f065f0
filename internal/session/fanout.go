package session

import "github.com/keelmq/keelmq/internal/broker/commit"

// fanOut paces a session whose messages go to many subscribers. A hundred bytes to 20,000 durable subscriptions are a small
// request, and 20,000 writes for the store. So the session pauses until the store has caught up with it, and other senders go first.
type fanOut struct {
	// behind counts the copies that the store may not have applied. unmarked counts the copies made since the last call of WhenApplied.
	behind, unmarked int
}

// pauses leaves room for two slices, so that the session can fill one while the store applies the other.
func (f *fanOut) pauses() bool { return f.behind >= 2*commit.SliceCopies }

// countCopies runs a request, and counts the copies that it makes.
func (s *Session) countCopies(request func()) {
	f, log := &s.fanOut, s.broker.Log
	before := log.Copies()
	request()
	copies := log.Copies() - before
	f.behind += copies
	if f.unmarked += copies; f.unmarked < commit.SliceCopies {
		return
	}
	marked := f.unmarked
	f.unmarked = 0
	applied := func() {
		if f.behind -= marked; s.waiting.Len() > 0 {
			s.broker.Waiters.RoomFreed()
		}
		s.out.Resume()
	}
	// Publishing may make further copies, for the subscribers that are behind.
	s.conn.Tracker.WhenPublished(func() { log.WhenApplied(applied) })
}
