package broker

import (
	"cmp"
	"maps"
	"slices"

	"github.com/keelmq/keelmq/internal/model/selector"
	"github.com/keelmq/keelmq/internal/storage/record"
)

// view is a queue as seen through one selector, shared by the consumers that
// have that selector, or by a background job. Each view reads the queue at its
// own pace, so a search of a deep queue holds up no other.
type view struct {
	queue    *queue
	selector *selector.Selector
	job      *job
	// cursors has one for each of the queue's lanes, in the same order.
	cursors []*cursor
	subs    int
	ready   readySubs
	// cooling holds back the next read until what the last page caused is committed.
	cooling bool
	large   largeTicket
	// progress counts the entries taken and the pages read.
	progress, progressChecked uint64
	tookThisPass              bool
	// passedOver is set once the view has left an expired entry for the sweep.
	passedOver bool
	removed    bool
}

// cursor is a view's place in a lane. The available entries that it has yet to
// hand out are, in this order: those in cache, those in pending, and those
// from next on.
type cursor struct {
	lane *lane
	// cache holds only available entries that the view selects. It can be shed at any time.
	cache      []item
	cacheBytes int
	pending    []record.Position
	next       record.Position
	// skipped is how many cached entries this pass found pinned to busy consumers.
	skipped int
	reading bool
	// largeBytes is the size of the next entry, if the last page stopped short of it.
	largeBytes int
}

const (
	pageBytes      = 1 << 20
	smallPageBytes = 32 << 10
	maxPagePending = 2048
)

func (c *Core) addView(q *queue, s *selector.Selector, j *job) *view {
	v := &view{queue: q, selector: s, job: j}
	v.large.resume = func() { c.wake(q) }
	for _, l := range q.lanes {
		v.cursors = append(v.cursors, v.newCursor(l))
	}
	q.views = append(q.views, v)
	c.wake(q)
	return v
}

func (v *view) newCursor(l *lane) *cursor {
	cur := &cursor{lane: l, next: l.floor}
	cur.addPending(slices.Sorted(maps.Keys(l.returned)))
	return cur
}

func (c *Core) removeView(v *view) {
	c.stopAwaitingLarge(&v.large)
	for _, cur := range v.cursors {
		c.shed(cur, 0)
	}
	v.removed = true
	c.copies.jobs.remove(v)
	v.queue.views = slices.DeleteFunc(v.queue.views, func(other *view) bool { return other == v })
}

func (v *view) cursor(l *lane) *cursor { return v.cursors[slices.Index(v.queue.lanes, l)] }

func (v *view) selectsAll() bool { return v.selector == nil && (v.job == nil || v.job.filter == nil) }

func (v *view) selects(e *effort, l *lane, it item) bool {
	h := &it.message.Header
	if v.job != nil {
		return v.job.filter == nil || v.job.filter(e, h, it.position)
	}
	return v.selector == nil || e.selects(v.selector, h, l.redeliveries(h, it.position).count)
}

// end is the first position that the view is not to read.
func (v *view) end(l *lane) record.Position {
	if v.job != nil && v.job.end != 0 {
		return min(v.job.end, l.tail+1)
	}
	return l.tail + 1
}

// exhausted reports whether the cache holds all that the cursor has left.
func (v *view) exhausted(cur *cursor) bool {
	return len(cur.pending) == 0 && max(cur.next, cur.lane.floor) >= v.end(cur.lane)
}

// isWaiting reports whether a consumer has credit and nothing to spend it on.
func (v *view) isWaiting() bool {
	return v.ready.best() != nil && !slices.ContainsFunc(v.cursors, func(cur *cursor) bool {
		return len(cur.cache) > 0 || !v.exhausted(cur)
	})
}

// offerToCursor caches a new entry if the cursor has caught up and there is
// room. Otherwise the cursor falls behind, and will read it from the store.
func (c *Core) offerToCursor(v *view, cur *cursor, it item) {
	if cur.reading || !v.exhausted(cur) || v.job != nil && v.job.end != 0 && it.position >= v.job.end {
		return
	}
	if v.selects(&c.inTurn, cur.lane, it) {
		budget := c.cfg.Limits.CacheBytes
		full := cur.cacheBytes >= budget/4 || c.totals.CacheBytes >= budget
		bytes := it.message.Bytes()
		if (full || isLarge(bytes)) && (len(cur.cache) > 0 || v.ready.best() == nil) || isLarge(bytes) && !c.hasRoomForLarge(bytes) {
			cur.next = it.position
			return
		}
		c.cache(cur, it)
	}
	cur.next = it.position + 1
}

func (c *Core) cache(cur *cursor, it item) {
	cur.cache = append(cur.cache, it)
	c.charge(cur, it.message.Bytes())
}

func (c *Core) charge(cur *cursor, bytes int) {
	cur.cacheBytes += bytes
	c.totals.CacheBytes += bytes
	c.chargeLarge(bytes)
}

func (c *Core) uncache(cur *cursor, i int) {
	c.charge(cur, -cur.cache[i].message.Bytes())
	// A view takes from near its front, and another that has caught up from near its back.
	if i > len(cur.cache)/2 {
		cur.cache = slices.Delete(cur.cache, i, i+1)
	} else {
		copy(cur.cache[1:], cur.cache[:i])
		popFront(&cur.cache)
	}
	if i < cur.skipped {
		cur.skipped--
	}
}

func (cur *cursor) search(p record.Position) (int, bool) {
	return slices.BinarySearchFunc(cur.cache, p, func(it item, p record.Position) int { return cmp.Compare(it.position, p) })
}

// shed lets go of the cached messages from index i on, and keeps their positions.
func (c *Core) shed(cur *cursor, i int) {
	if i == len(cur.cache) {
		return
	}
	positions := make([]record.Position, 0, len(cur.cache)-i)
	for _, it := range cur.cache[i:] {
		positions = append(positions, it.position)
		c.charge(cur, -it.message.Bytes())
	}
	cur.cache = slices.Clone(cur.cache[:i])
	cur.skipped = min(cur.skipped, i)
	cur.addPending(positions)
}

// addPending takes sorted positions. Those from next on will be met by reading ahead.
func (cur *cursor) addPending(positions []record.Position) {
	cur.next = max(cur.next, cur.lane.floor)
	behind, _ := slices.BinarySearch(positions, cur.next)
	cur.pending = slices.Concat(positions[:behind], cur.pending)
	slices.Sort(cur.pending)
	cur.pending = slices.Compact(cur.pending)
}

// revisit has the cursor hand out returned entries before any later one.
func (c *Core) revisit(cur *cursor, positions []record.Position) {
	i, _ := cur.search(positions[0])
	c.shed(cur, i)
	cur.addPending(positions)
}

// take removes a cached entry from every view, and returns it as a delivery.
func (c *Core) take(v *view, cur *cursor, i int) delivery {
	l, it := cur.lane, cur.cache[i]
	before := l.redeliveries(&it.message.Header, it.position)
	d := delivery{
		lane: l, position: it.position, blob: it.blob, bytes: it.bytes, scratch: it.scratch,
		redeliveries: before.count, perhapsUnseen: before.perhapsUnseen,
	}
	c.uncache(cur, i)
	for _, other := range l.queue.views {
		if other != v {
			cur := other.cursor(l)
			if i, ok := cur.search(it.position); ok {
				c.uncache(cur, i)
			}
		}
	}
	l.queue.unsettled++
	delete(l.returned, it.position)
	switch {
	case it.position < l.floor:
	case i == 0 && v.selectsAll() && !v.passedOver:
		l.floor = it.position + 1
	default:
		l.withhold(it.position)
	}
	v.progress++
	v.tookThisPass = true
	return d
}

// load reads the cursor's next page.
func (c *Core) load(v *view, cur *cursor, maxBytes int) {
	l := cur.lane
	r := record.Read{Lane: l.id, MaxBytes: maxBytes, HeadersOnly: v.job != nil && v.job.headersOnly}
	if len(cur.pending) > 0 {
		r.Only = slices.Clone(cur.pending[:min(len(cur.pending), maxPagePending)])
	} else {
		r.From.Position, r.To.Position = max(cur.next, l.floor), v.end(l)
	}
	// The search runs beside the store, unless it needs the redelivery count, which only core knows.
	filtered := !mayReadCount(v.selector)
	if j, s := v.job, v.selector; j != nil && j.filter != nil {
		filter := j.filter // a job that ends lets go of it
		r.Filter = func(h *record.Header, p record.Position) bool { return filter(&c.inRead, h, p) }
	} else if s != nil && filtered {
		r.Filter = func(h *record.Header, _ record.Position) bool { return c.inRead.selects(s, h, 0) }
	}
	large := cur.largeBytes
	if !r.HeadersOnly {
		r.MaxEntryBytes = max(pageBytes, large)
	}
	cur.reading, cur.largeBytes = true, 0
	c.chargeLarge(large)
	c.totals.CacheBytes += maxBytes
	c.read(r, func(page record.Page) {
		cur.reading = false
		c.totals.CacheBytes -= maxBytes
		c.chargeLarge(-large)
		v.progress++
		c.wake(v.queue)
		if !v.removed && (v.job == nil || !c.copies.jobs.has(v)) {
			c.takePage(v, cur, r.Only, page, filtered)
		}
	})
}

// takePage moves the cursor past a page, which was read for the positions in only, or else from
// the cursor's next. Entries may have come back meanwhile, and those go first. The page's later
// entries then become pending, so that a search keeps its progress however often consumers come and go.
func (c *Core) takePage(v *view, cur *cursor, only []record.Position, page record.Page, filtered bool) {
	if only == nil {
		cur.next = max(cur.next, page.Next.Position)
	} else {
		cur.dropPending(only, page.Next.Position)
	}
	var later []record.Position
	for _, e := range page.Entries {
		switch it := itemOf(e); {
		case !cur.lane.available(it.position) || !filtered && !v.selects(&c.inTurn, cur.lane, it):
		case len(cur.pending) > 0 && it.position >= cur.pending[0]:
			later = append(later, it.position)
		default:
			c.cache(cur, it)
		}
	}
	if later != nil {
		cur.addPending(later)
	}
	v.queue.sweep.noteExpiration(page.Expiration)
	cur.largeBytes = page.NextBytes
}

// dropPending removes the positions that were asked for, up to but excluding end.
func (cur *cursor) dropPending(asked []record.Position, end record.Position) {
	covered, _ := slices.BinarySearch(cur.pending, end)
	kept := slices.DeleteFunc(cur.pending[:covered], func(p record.Position) bool {
		_, wasAsked := slices.BinarySearch(asked, p)
		return wasAsked
	})
	copy(cur.pending[covered-len(kept):], kept)
	cur.pending = cur.pending[covered-len(kept):]
}
