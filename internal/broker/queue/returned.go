package queue

import (
	"cmp"
	"slices"

	"github.com/RaduBerinde/btreemap"

	"github.com/keelmq/keelmq/internal/broker/clock"
	"github.com/keelmq/keelmq/internal/broker/memory"
	"github.com/keelmq/keelmq/internal/container"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/model/selector"
)

// returnedEntries has the redelivery count of each entry of a level that came back, in order of position. The zero value is empty.
type returnedEntries struct {
	tree *btreemap.BTreeMap[model.Position, redeliveries]
}

func (r *returnedEntries) len() int {
	if r.tree == nil {
		return 0
	}
	return r.tree.Len()
}

func (r *returnedEntries) get(p model.Position) (before redeliveries, ok bool) {
	if r.tree != nil {
		_, before, ok = r.tree.Get(p)
	}
	return before, ok
}

func (r *returnedEntries) add(p model.Position, before redeliveries) {
	if r.tree == nil {
		r.tree = btreemap.New[model.Position, redeliveries](32, cmp.Compare)
	}
	r.tree.ReplaceOrInsert(p, before)
}

// remove reports whether the entry was there.
func (r *returnedEntries) remove(p model.Position) (ok bool) {
	if r.tree != nil {
		_, _, ok = r.tree.Delete(p)
	}
	return ok
}

// between returns up to limit positions, from one position up to but excluding another.
func (r *returnedEntries) between(from, to model.Position, limit int) (positions []model.Position) {
	if r.tree == nil {
		return nil
	}
	for p := range r.tree.Ascend(btreemap.GE(from), btreemap.LT(to)) {
		if positions = append(positions, p); len(positions) == limit {
			break
		}
	}
	return positions
}

// pendingReturn is entries that have been given back, and are not available yet.
type pendingReturn struct {
	entries []Entry
	takenBy *selector.Selector
}

// GiveBack takes over some entries, and makes each available again in its old place. takenBy is the selector of the consumer that
// took them all, or nil. Many entries take several locked calls, and their queues dispatch nothing meanwhile.
func (s *Set) GiveBack(entries []Entry, takenBy *selector.Selector) {
	for i := range entries {
		e := &entries[i]
		if e.level.queue.returning++; e.Redeliveries > 0 {
			e.MarkSeen()
		}
	}
	if len(entries) > 0 {
		s.pendingReturns = append(s.pendingReturns, pendingReturn{entries, takenBy})
		s.continueReturns()
	}
}

// continueReturns makes as many entries available as this locked call has time for.
func (s *Set) continueReturns() {
	for len(s.pendingReturns) > 0 && s.returnWork < clock.SliceWork {
		h := &s.pendingReturns[0]
		n := min(len(h.entries), clock.SliceWork-s.returnWork)
		s.makeAvailable(h.entries[:n], h.takenBy)
		if h.entries = h.entries[n:]; len(h.entries) == 0 {
			container.PopFront(&s.pendingReturns)
		}
	}
}

func (s *Set) makeAvailable(entries []Entry, takenBy *selector.Selector) {
	var levels container.Set[*Level]
	positions, keyed := map[*Level][]model.Position{}, takenBy.Keyed()
	for _, e := range entries {
		l := e.level
		l.queue.countUnsettled(-1, e.bytes)
		l.queue.returning--
		delete(l.taken, e.Position)
		s.keptHeaders.take(e.Position)
		l.returned.add(e.Position, redeliveries{e.Redeliveries, e.PerhapsUnseen})
		levels.Add(l)
		positions[l], keyed = append(positions[l], e.Position), keyed && e.keyed
	}
	s.countReturned(len(entries))
	s.returnWork += len(entries)
	for _, l := range levels.Items() {
		q := l.queue
		readers := q.readers.All()
		if keyed {
			readers = q.readers.Rivals(takenBy)
		}
		slices.Sort(positions[l])
		for r := range readers {
			if s.returnWork++; r.job == nil || r.job.only == nil {
				r.cursor(l).revisit(positions[l])
				r.wake()
			}
		}
		l.recheckExpired()
		q.wake()
		q.resumeAfterReturns()
	}
}

// forgetReturned bounds the memory of returned entries. Past the bound, a queue that nobody reads forgets their redelivery counts,
// as it does at a restart: all entries up to the last one that came back are then flagged as redelivered once.
func (q *Queue) forgetReturned() {
	s, removals := q.set, q.removals()
	mayForget := func() bool {
		return s.returnedEntries > s.maxReturnedEntries() && q.readers.Len() == 0 && q.unsettled == 0 && q.removals() == removals
	}
	if !mayForget() || !slices.ContainsFunc(q.levels, func(l *Level) bool { return l.returned.len() > 0 }) {
		return
	}
	// Readers will start before firstUnread again, so the entries that were removed there must have left the store.
	s.Log.WhenCommitted(func() {
		if !mayForget() {
			return
		}
		for _, l := range q.levels {
			if l.returned.len() > 0 {
				first, _, _ := l.returned.tree.Min()
				last, _, _ := l.returned.tree.Max()
				s.countReturned(-l.returned.len())
				l.firstUnread, l.inheritedMark, l.returned = min(l.firstUnread, first), max(l.inheritedMark, last), returnedEntries{}
			}
		}
	})
}

func (s *Set) countReturned(change int) {
	s.returnedEntries += change
	s.Memory.Unsettled.AddReturned(change)
}

// maxReturnedEntries keeps the returned entries to a small part of the pool.
func (s *Set) maxReturnedEntries() int { return s.Memory.Pool.Limit() / 8 / memory.ReturnedBytes }
