package queue

import (
	"cmp"
	"slices"
)

// Maintain is called once a second. It starts expiry sweeps, frees memory and looks for stalls.
func (s *Set) Maintain() {
	s.stalled = nil
	tight := s.Memory.Cache.Used() > s.Memory.Cache.Limit*3/4
	for _, q := range s.all.Items() {
		q.sweepExpired()
		q.dropEmptyMaps()
		for _, r := range q.readers {
			r.checkProgress(tight)
			r.passedOver = r.passedOver && q.depth > 0
		}
	}
}

// dropEmptyMaps gives back the memory that a large rollback took, since a map never shrinks.
func (q *Queue) dropEmptyMaps() {
	for _, l := range q.levels {
		if len(l.taken) == 0 {
			l.taken = nil
		}
		if len(l.returned) == 0 {
			l.returned = nil
		}
	}
}

// checkProgress deals with a reader that has not moved since the last check. If the cache is tight, an idle reader gives up its part.
func (r *Reader) checkProgress(tight bool) {
	q, moved := r.queue, r.progress != r.progressChecked
	r.progressChecked = r.progress
	if moved || r.job != nil || r.large.Waiting() {
		return
	}
	if r.nextReady() == nil || q.paused {
		if tight {
			r.evictAll()
		}
		// The broker's limit on unsettled messages may have stopped the consumers, and nothing tells them when there is room again.
		for _, a := range q.attachments.Items() {
			if a.reader == r && a.awaitsCredit {
				a.receiver.ResumeIfReady()
			}
		}
		return
	}
	for _, cur := range r.cursors {
		if len(cur.cache) > 0 && q.groups.owner(cur.cache[0].Message) != nil {
			return // a busy group holds the reader up, which is no fault of the broker's
		}
		if len(cur.cache) > 0 || !r.exhausted(cur) {
			q.set.stalled = cmp.Or(q.set.stalled, r)
			return
		}
	}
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
	// Maps counts the maps of positions, each of which keeps the memory of its largest size.
	Maps int
}

func (q *Queue) Residue() Residue {
	r := Residue{Used: q.Used(), Unsettled: q.unsettled, Readers: len(q.readers)}
	for _, l := range q.levels {
		r.Unpublished += l.order.Waiting()
		r.Positions += len(l.taken) + len(l.returned)
		if l.taken != nil || l.returned != nil {
			r.Maps++
		}
	}
	return r
}
