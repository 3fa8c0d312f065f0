package queue

import (
	"slices"

	"github.com/keelmq/keelmq/internal/broker/commit"
	"github.com/keelmq/keelmq/internal/broker/memory"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/storage/record"
)

// smallPageBytes is the size of a page while the cache is full.
const smallPageBytes = 32 << 10

// refill reads a page for a reader that has run out of cached entries, or is about to.
func (r *Reader) refill() {
	if !r.awaitsCommit && !r.jobIsPaused() && r.loadNext() {
		return
	}
	r.queue.set.Memory.Large.Leave(&r.large)
}

// loadNext reports whether the reader is in the line for a large message.
func (r *Reader) loadNext() (awaitsLarge bool) {
	q, budget := r.queue, r.queue.set.Memory
	wantsMore := r.job != nil || !q.paused && r.nextReady() != nil || q.Overflow() > 1
	for _, cur := range r.cursors {
		if r.exhausted(cur) {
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
		case !budget.Cache.Full() && (empty || stuck || low):
			r.load(cur, memory.PageBytes)
		case empty && budget.Cache.Used() < 2*budget.Cache.Limit:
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

// load reads the cursor's next page.
func (r *Reader) load(cur *cursor, maxBytes int) {
	l, s := cur.level, r.queue.set
	read := record.Read{Level: l.id, MaxBytes: maxBytes, HeadersOnly: r.job != nil && r.job.HeadersOnly}
	if len(cur.pending) > 0 {
		read.Only = slices.Clone(cur.pending[:min(len(cur.pending), MaxPagePositions)])
	} else {
		read.From.Position, read.To.Position = max(cur.next, l.firstUnread), r.end(l)
	}
	// A search runs on the store's goroutine, unless it needs the redelivery count, which only the queue knows.
	filtered := !model.MayReadRedeliveries(r.selector)
	if j, sel := r.job, r.selector; j != nil && j.Filter != nil {
		filter := j.Filter // the job's owner may clear the field when the job ends
		read.Filter = func(h *model.Header, p model.Position) bool { return filter(&s.Meters.Read, h, p) }
	} else if sel != nil && filtered {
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
		r.queue.wake()
		if !r.removed && !r.jobIsPaused() {
			r.takePage(cur, read.Only, page, filtered)
		}
	})
}

// takePage moves the cursor past a page. The page was read for the positions in only or, if that is nil, from the cursor's next.
//
// Entries may have been given back meanwhile, and those go first. The page's later entries then
// become pending, so that a search keeps its progress however often consumers come and go.
func (r *Reader) takePage(cur *cursor, only []model.Position, page record.Page, filtered bool) {
	if only == nil {
		cur.next = max(cur.next, page.Next.Position)
	} else {
		cur.dropPending(only, page.Next.Position)
	}
	var later []model.Position
	for _, e := range page.Entries {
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
	r.queue.expiry.note(page.Expiration)
	cur.largeBytes = page.NextBytes
}

// dropPending removes the positions that were asked for, up to but excluding end.
func (cur *cursor) dropPending(asked []model.Position, end model.Position) {
	covered, _ := slices.BinarySearch(cur.pending, end)
	kept := slices.DeleteFunc(cur.pending[:covered], func(p model.Position) bool {
		_, wasAsked := slices.BinarySearch(asked, p)
		return wasAsked
	})
	copy(cur.pending[covered-len(kept):], kept)
	cur.pending = cur.pending[covered-len(kept):]
}
