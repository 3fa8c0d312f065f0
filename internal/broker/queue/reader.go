package queue

import (
	"cmp"
	"maps"
	"slices"

	"github.com/keelmq/keelmq/internal/broker/commit"
	"github.com/keelmq/keelmq/internal/broker/memory"
	"github.com/keelmq/keelmq/internal/container"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/model/selector"
)

// Reader reads a queue for the consumers that share one selector, or for a background job.
// Each reader goes at its own pace, so one that searches a deep queue holds up no other.
type Reader struct {
	queue    *Queue
	selector *selector.Selector
	job      *Job
	// cursors has a cursor for each of the queue's levels, in the same order.
	cursors     []*cursor
	attachments int
	// ready is the attachments whose receivers had credit when last asked.
	ready container.Heap[*Attachment]
	// awaitsCommit holds back the next read until the writes that the last page caused have committed.
	awaitsCommit bool
	large        memory.Ticket
	// progress counts the entries taken and the pages read.
	progress, progressChecked uint64
	// tookThisPass is set if the reader has taken an entry during the queue's present dispatch.
	tookThisPass bool
	// passedOver is set once the reader has left an expired entry for the expiry sweep.
	passedOver bool
	removed    bool
}

// cursor is a reader's place in a level. The available entries that it has yet to hand out
// are, in this order: those in cache, those in pending, and those from next on.
type cursor struct {
	level *Level
	// cache holds only available entries that the reader selects. They can be evicted at any time.
	cache      []commit.Item
	cacheBytes int
	pending    []model.Position
	next       model.Position
	// skipped is how many cached entries this pass found to belong to groups whose consumers are busy.
	skipped int
	reading bool
	// largeBytes is the size of the next entry, if the last page stopped short of it.
	largeBytes int
}

// MaxPagePositions is how many single entries one read asks for.
const MaxPagePositions = 2048

func (q *Queue) addReader(s *selector.Selector, j *Job) *Reader {
	r := &Reader{queue: q, selector: s, job: j}
	r.large.Resume = q.wake
	for _, l := range q.levels {
		r.cursors = append(r.cursors, newCursor(l))
	}
	q.readers = append(q.readers, r)
	q.wake()
	return r
}

func newCursor(l *Level) *cursor {
	cur := &cursor{level: l, next: l.firstUnread}
	cur.addPending(slices.Sorted(maps.Keys(l.returned)))
	return cur
}

func (r *Reader) remove() {
	q := r.queue
	q.set.Memory.Large.Leave(&r.large)
	r.evictAll()
	r.removed = true
	q.set.pausedJobs.Remove(r)
	q.readers = slices.DeleteFunc(q.readers, func(other *Reader) bool { return other == r })
}

// Selector may be nil.
func (r *Reader) Selector() *selector.Selector { return r.selector }

// Finished reports whether the reader has handed out every entry that it selects.
func (r *Reader) Finished() bool {
	return !slices.ContainsFunc(r.cursors, func(cur *cursor) bool { return len(cur.cache) > 0 || !r.exhausted(cur) })
}

func (r *Reader) cursor(l *Level) *cursor { return r.cursors[slices.Index(r.queue.levels, l)] }

func (r *Reader) selectsAll() bool { return r.selector == nil && (r.job == nil || r.job.Filter == nil) }

func (r *Reader) selects(l *Level, it commit.Item) bool {
	h, meter := &it.Message.Header, &r.queue.set.Meters.Locked
	if r.job != nil {
		return r.job.Filter == nil || r.job.Filter(meter, h, it.Position)
	}
	return r.selector == nil || meter.Selects(r.selector, h, l.Redeliveries(h, it.Position))
}

// end is the first position that the reader is not to read.
func (r *Reader) end(l *Level) model.Position {
	if r.job != nil && r.job.End != 0 {
		return min(r.job.End, l.End())
	}
	return l.End()
}

// exhausted reports whether the cache holds all that the cursor has left.
func (r *Reader) exhausted(cur *cursor) bool {
	return len(cur.pending) == 0 && max(cur.next, cur.level.firstUnread) >= r.end(cur.level)
}

// isWaiting reports whether a consumer has credit and the reader has no message for it.
func (r *Reader) isWaiting() bool { return r.nextReady() != nil && r.Finished() }

// offer caches a new entry if the cursor has caught up and there is room.
// Otherwise the cursor falls behind, and will read the entry from the store.
func (r *Reader) offer(cur *cursor, it commit.Item) {
	if cur.reading || !r.exhausted(cur) || r.job != nil && r.job.End != 0 && it.Position >= r.job.End {
		return
	}
	if r.selects(cur.level, it) {
		budget, bytes := r.queue.set.Memory, it.Message.Bytes()
		full, large := cur.cacheBytes >= budget.Cache.Limit/4 || budget.Cache.Full(), memory.IsLarge(bytes)
		// A message that a consumer can take at once passes through a full cache.
		if (full || large) && (len(cur.cache) > 0 || r.nextReady() == nil) || large && !budget.Large.HasRoom(bytes) {
			cur.next = it.Position
			return
		}
		cur.add(it)
	}
	cur.next = it.Position + 1
}

func (cur *cursor) add(it commit.Item) {
	cur.cache = append(cur.cache, it)
	cur.charge(it.Message.Bytes())
}

func (cur *cursor) charge(bytes int) {
	budget := cur.level.queue.set.Memory
	cur.cacheBytes += bytes
	budget.Cache.Add(bytes)
	budget.Large.Charge(bytes)
}

func (cur *cursor) uncache(i int) {
	cur.charge(-cur.cache[i].Message.Bytes())
	// A reader takes entries from near the front of its own cache. In the cache of
	// another reader that has caught up, the same entry is near the back.
	if i > len(cur.cache)/2 {
		cur.cache = slices.Delete(cur.cache, i, i+1)
	} else {
		copy(cur.cache[1:], cur.cache[:i])
		container.PopFront(&cur.cache)
	}
	if i < cur.skipped {
		cur.skipped--
	}
}

func (cur *cursor) search(p model.Position) (int, bool) {
	return slices.BinarySearchFunc(cur.cache, p, func(it commit.Item, p model.Position) int { return cmp.Compare(it.Position, p) })
}

// evict lets go of the cached messages from index i on, and keeps their positions.
func (cur *cursor) evict(i int) {
	if i == len(cur.cache) {
		return
	}
	positions := make([]model.Position, 0, len(cur.cache)-i)
	for _, it := range cur.cache[i:] {
		positions = append(positions, it.Position)
		cur.charge(-it.Message.Bytes())
	}
	cur.cache = slices.Clone(cur.cache[:i])
	cur.skipped = min(cur.skipped, i)
	cur.addPending(positions)
}

func (r *Reader) evictAll() {
	for _, cur := range r.cursors {
		cur.evict(0)
	}
}

// addPending takes sorted positions. It ignores those from next on, which the cursor will read anyway.
func (cur *cursor) addPending(positions []model.Position) {
	cur.next = max(cur.next, cur.level.firstUnread)
	behind, _ := slices.BinarySearch(positions, cur.next)
	cur.pending = slices.Concat(positions[:behind], cur.pending)
	slices.Sort(cur.pending)
	cur.pending = slices.Compact(cur.pending)
}

// revisit has the cursor hand out returned entries before any later one.
func (r *Reader) revisit(cur *cursor, positions []model.Position) {
	i, _ := cur.search(positions[0])
	cur.evict(i)
	cur.addPending(positions)
}

// take removes a cached entry from every reader's cache.
func (r *Reader) take(cur *cursor, i int) Entry {
	l, it := cur.level, cur.cache[i]
	before := l.redeliveries(&it.Message.Header, it.Position)
	cur.uncache(i)
	for _, other := range l.queue.readers {
		if other != r {
			cur := other.cursor(l)
			if i, ok := cur.search(it.Position); ok {
				cur.uncache(i)
			}
		}
	}
	l.queue.unsettled++
	delete(l.returned, it.Position)
	switch {
	case it.Position < l.firstUnread:
	case i == 0 && r.selectsAll() && !r.passedOver:
		// No available entry lies before this one, so firstUnread can move past it, and taken need not list it.
		l.firstUnread = it.Position + 1
	default:
		l.withhold(it.Position)
	}
	r.progress++
	r.tookThisPass = true
	return Entry{
		level: l, Position: it.Position, blob: it.Blob, bytes: it.Bytes, unlogged: it.Unlogged,
		Redeliveries: before.count, PerhapsUnseen: before.perhapsUnseen,
	}
}

// pauseUntilCommit keeps a reader that causes writes from running ahead of the log.
func (r *Reader) pauseUntilCommit() {
	if r.awaitsCommit {
		return
	}
	r.awaitsCommit = true
	r.queue.set.Log.WhenCommitted(func() {
		r.awaitsCommit = false
		r.queue.wake()
	})
}
