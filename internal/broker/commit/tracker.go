package commit

import (
	"time"

	"github.com/keelmq/keelmq/internal/container"
)

// Tracker follows one connection's writes, so that an answer to the connection can wait until they have committed.
type Tracker struct {
	log *Log
	// unpublished counts the changes that called Follow and wait for a commit, and delayed those that wait for a Delay to end.
	unpublished, delayed int
	// last is the newest record that Confirm must wait for.
	last *Record
	// unfinished counts the requests that have yet to write, such as a rejection whose message is being read back.
	unfinished int
	// waiting is the confirmations that wait for those requests. The first has waited since waitingSince.
	waiting      []func()
	waitingSince time.Duration
}

func (l *Log) NewTracker() Tracker { return Tracker{log: l} }

// Cover makes Confirm wait for all that has been written so far.
func (t *Tracker) Cover() { t.last = t.log.last() }

// HasUnpublished reports whether a change that called Follow has yet to reach its audience. WhenPublished waits for that.
func (t *Tracker) HasUnpublished() bool { return t.unpublished > 0 || t.delayed > 0 }

// CoverSends makes Confirm wait for the changes that called Follow.
func (t *Tracker) CoverSends() {
	if t.unpublished > 0 {
		t.Cover()
	}
}

// Expect makes Confirm wait for a request that will write later. The request calls Finish once it has written.
func (t *Tracker) Expect() { t.unfinished++ }

// Finish ends what Expect began.
func (t *Tracker) Finish() {
	t.Cover()
	if t.unfinished--; t.unfinished == 0 {
		for len(t.waiting) > 0 {
			container.PopFront(&t.waiting)()
		}
	}
}

// Confirm calls done once all that the tracker covers or expects has committed.
func (t *Tracker) Confirm(done func()) {
	switch {
	case t.unfinished > 0:
		if len(t.waiting) == 0 {
			t.waitingSince = t.log.clock.Uptime()
		}
		t.waiting = append(t.waiting, func() { t.Confirm(done) })
	case t.last == nil || t.last.committed:
		t.last = nil
		done()
	default:
		if t.last == t.log.open {
			t.log.FlushSoon()
		}
		t.last.AfterCommit(done)
	}
}

// GiveUp drops the confirmations that wait for an expected request, if the first has waited for
// patience. It reports whether it did, and the caller must then end the connection.
func (t *Tracker) GiveUp(patience time.Duration) bool {
	if len(t.waiting) == 0 || t.log.clock.Since(t.waitingSince) < patience {
		return false
	}
	t.waiting = nil
	return true
}

// Repeat is clock.Clock.Repeat. Confirm waits for the steps that do not run at once.
func (t *Tracker) Repeat(step func() (more bool), work int) {
	finished, waits := false, false
	t.log.clock.Repeat(step, work, func() {
		if finished = true; waits {
			t.Finish()
		}
	})
	if waits = !finished; waits {
		t.Expect()
	}
}
