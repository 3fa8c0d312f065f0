package queue

import (
	"cmp"
	"slices"

	"github.com/keelmq/keelmq/internal/broker/clock"
)

// Maintain is called once a second. It starts expiry sweeps, frees memory and looks for stalls.
// It visits only the queues that may need one of those, so an idle queue costs nothing.
func (s *Set) Maintain() {
	if s.maintaining {
		return
	}
	watched := s.watched
	s.watched, s.maintaining = nil, true
	var stalled *Reader
	clock.InSlices(s.Clock, watched, func(q *Queue) int {
		stalled = cmp.Or(stalled, q.maintain())
		return q.attachments.Len()
	}, func() { s.stalled, s.maintaining = stalled, false })
}

// watch has the next Maintain visit the queue.
func (q *Queue) watch() {
	if !q.watched {
		q.watched = true
		q.set.watched = append(q.set.watched, q)
	}
}

// maintain returns a reader that is making no progress, or nil.
func (q *Queue) maintain() (stalled *Reader) {
	q.watched = false
	q.sweepExpired()
	q.forgetReturned()
	q.checkFrontTaken()
	hasPositions := q.freeEmptyTables()
	cache := &q.set.Memory.Cache
	for r := range q.readers.All() {
		if r.checkProgress(cache.Used() > cache.Limit/2) {
			stalled = cmp.Or(stalled, r)
		}
		r.skippedExpired = r.skippedExpired && q.depth > 0
	}
	// The broker's limit on unsettled messages may have stopped the consumers, and nothing tells them when there is room again.
	for _, a := range q.attachments.Items() {
		if a.awaitsCredit && q.depth > 0 {
			a.receiver.ResumeIfReady()
		}
	}
	if hasPositions || q.depth > 0 && (q.readers.Len() > 0 || q.expiry.due != 0) {
		q.watch()
	}
	return stalled
}

// freeEmptyTables gives back the memory that a large rollback took, since a map never shrinks. It reports whether any table has positions left.
func (q *Queue) freeEmptyTables() (hasPositions bool) {
	for _, l := range q.levels {
		if len(l.taken) == 0 {
			l.taken = nil
		}
		if l.returned.len() == 0 {
			l.returned = returnedEntries{}
		}
		if l.depth == 0 {
			l.expirations = expirations{}
		}
		hasPositions = hasPositions || l.taken != nil || l.returned.len() > 0
	}
	return hasPositions
}

// checkProgress reports whether a reader that has a message to deliver has not moved since the last check.
// If the cache is tight, an idle reader gives up its part.
func (r *Reader) checkProgress(tight bool) (stalled bool) {
	q, moved := r.queue, r.progress != r.progressChecked
	r.progressChecked = r.progress
	if moved || r.job != nil || r.large.Waiting() || q.returning > 0 {
		return false
	}
	if r.nextReady() == nil || q.paused || q.Gated() {
		if tight {
			r.evictAll()
		}
		return false
	}
	for _, cur := range r.cursors {
		if len(cur.cache) > 0 && q.groups.owner(cur.cache[0].Message) != nil {
			if !r.Finished() {
				r.wake() // to read past the group, in case the cache had no room for that until now
			}
			return false // a busy group holds the reader up, which is no fault of the broker's
		}
		if len(cur.cache) > 0 || !cur.exhausted() {
			return true
		}
	}
	return false
}

// Stalled returns a queue that has had, for a second or so, a message to deliver and a consumer with credit.
// It returns nil if there is none. The number stays the same for as long as the same queue makes no progress.
func (s *Set) Stalled() (q *Queue, progress uint64) {
	r := s.stalled
	if r == nil {
		return nil, 0
	}
	progress = r.progress + uint64(r.queue.ID)
	// The store answers reads in order, so any finished read is progress for a queue whose read is still waiting.
	if slices.ContainsFunc(r.cursors, func(cur *cursor) bool { return cur.reading }) {
		progress += s.Log.ReadsAnswered() + s.Meters.Read.Reports()
	}
	return r.queue, progress
}

// Residue is what a queue holds in memory about its messages and consumers. Tests use it to find leaks.
type Residue struct {
	Used                                       Amount
	Unsettled, Readers, Unpublished, Positions int
	// Maps counts the tables of positions, each of which keeps the memory of its largest size.
	Maps int
}

func (q *Queue) Residue() Residue {
	r := Residue{Used: q.Used(), Unsettled: q.unsettled, Readers: q.readers.Len() + len(q.active) + len(q.resumed)}
	for _, l := range q.levels {
		r.Unpublished += l.order.Waiting()
		r.Positions += len(l.taken) + l.returned.len()
		if l.taken != nil || l.returned.tree != nil {
			r.Maps++
		}
	}
	return r
}
