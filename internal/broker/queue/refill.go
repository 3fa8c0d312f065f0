package queue

import (
	"github.com/keelmq/keelmq/internal/broker/commit"
	"github.com/keelmq/keelmq/internal/broker/memory"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/model/selector"
	"github.com/keelmq/keelmq/internal/storage/record"
)

// smallPageBytes is the size of a page while the cache is tight.
const smallPageBytes = 32 << 10

// cacheIsTight reports whether only the last quarter of the cache is left. That quarter is kept for the messages that consumers are waiting for.
func (s *Set) cacheIsTight() bool { return s.Memory.Cache.Used() > s.Memory.Cache.Limit*3/4 }

// refill reads a page for a reader that has run out of cached entries, or is about to.
func (r *Reader) refill() {
	// Pages may arrive for many readers whose consumers have lost their credit meanwhile.
	if r.queue.set.Memory.Cache.Exceeded() && r.job == nil && r.nextReady() == nil {
		r.evictAll()
	}
	if !r.awaitsCommit && !r.jobIsPaused() && r.loadNext() {
		return
	}
	r.queue.set.Memory.Large.Leave(&r.large)
}

// loadNext reports whether the reader is in the line for a large message.
func (r *Reader) loadNext() (awaitsLarge bool) {
	q, budget := r.queue, r.queue.set.Memory
	wantsMore := r.job != nil || !q.held() && r.nextReady() != nil || q.Overflow() > 1
	for _, cur := range r.cursors {
		if cur.catchUp(); cur.exhausted() {
			continue
		}
		empty := wantsMore && len(cur.cache) == 0
		// The cursor is stuck if all that it has cached belongs to groups whose consumers are busy.
		stuck := wantsMore && cur.skipped == len(cur.cache) && cur.skipped < lookahead && cur.cacheBytes < budget.Cache.Limit/4
		low := r.tookThisPass && cur.cacheBytes < memory.PageBytes
		switch {
		case cur.reading:
		case cur.largeBytes > 0:
			// A large message is read only when it is needed.
			if empty || stuck {
				if budget.Large.Admit(&r.large, cur.largeBytes) {
					r.load(cur, 1)
				}
				return true
			}
		case !q.set.cacheIsTight() && (empty || stuck || low):
			r.load(cur, memory.PageBytes)
		case empty && !budget.Cache.Full():
			r.load(cur, smallPageBytes)
		case empty:
			r.load(cur, 1)
		}
		if !stuck || cur.reading {
			return false
		}
	}
	return false
}

// storeSelector returns the selector that the store's goroutine can apply for the reader.
// That is nil if the selector needs the redelivery count, which only the queue knows.
func (r *Reader) storeSelector() *selector.Selector {
	if model.MayReadRedeliveries(r.selector) {
		return nil
	}
	return r.selector
}

// load reads the cursor's next page.
func (r *Reader) load(cur *cursor, maxBytes int) {
	l, s := cur.level, r.queue.set
	read := record.Read{Level: l.id, MaxBytes: maxBytes, HeadersOnly: r.job != nil && r.job.HeadersOnly}
	switch {
	case len(cur.pending) > 0:
		read.Only = cur.nextPending()
	case r.selector.Keyed():
		cur.largeBytes = 0
		cur.joinSearch(maxBytes)
		return
	default:
		read.From.Position, read.To.Position, cur.missed = cur.position(), r.end(l), false
	}
	if j, sel := r.job, r.storeSelector(); j != nil && j.Filter != nil {
		filter := j.Filter // the job's owner may clear the field when the job ends
		read.Filter = func(h *model.Header, p model.Position) bool { return filter(&s.Meters.Read, h, p) }
	} else if sel != nil {
		read.Filter = func(h *model.Header, _ model.Position) bool { return s.Meters.Read.Selects(sel, h, 0) }
	}
	large := cur.largeBytes
	if !read.HeadersOnly {
		read.MaxEntryBytes = max(memory.PageBytes, large)
	}
	cur.reading, cur.largeBytes = true, 0
	s.Memory.Large.Charge(large)
	s.Memory.Cache.Add(maxBytes)
	s.Log.Read(read, func(page record.Page) {
		cur.reading = false
		s.Memory.Cache.Add(-maxBytes)
		s.Memory.Large.Charge(-large)
		r.progress++
		if r.wake(); r.removed || r.jobIsPaused() {
			return
		}
		if cur.largeBytes = page.NextBytes; read.Only == nil {
			cur.passRange(page)
		} else {
			cur.dropPending(read.Only, page.Next.Position)
		}
		cur.takeEntries(page.Entries)
	})
}

// passRange moves the cursor past a page that was read up to the end of the level.
func (cur *cursor) passRange(page record.Page) {
	if cur.next = max(cur.next, page.Next.Position); page.Done && !cur.missed {
		cur.follow()
	}
}

// takeEntries caches the entries of a page that the cursor has moved past.
//
// Entries may have been given back meanwhile, and those go first. The page's later entries then
// become pending, so that a search keeps its progress however often consumers come and go.
func (cur *cursor) takeEntries(entries []record.Entry) {
	r := cur.reader
	filtered := r.storeSelector() == r.selector
	var later []model.Position
	for _, e := range entries {
		switch it := commit.ItemOf(e); {
		case !cur.level.Available(it.Position) || !filtered && !r.selects(cur.level, it):
		case len(cur.pending) > 0 && it.Position >= cur.pending[0]:
			later = append(later, it.Position)
		default:
			cur.add(it)
		}
	}
	if later != nil {
		cur.addPending(later)
	}
}
