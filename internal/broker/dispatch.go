package broker

import (
	"container/heap"
	"slices"
)

// pairing is a cached entry and the sub that it would go to.
type pairing struct {
	sub    *sub
	cursor *cursor
	index  int
}

// lookahead is how many messages of busy groups a view looks past.
const lookahead = 1024

// dispatch hands out what it can, and asks the store for what is next.
func (c *Core) dispatch(q *queue) {
	for _, v := range q.views {
		v.tookThisPass = false
		for _, cur := range v.cursors {
			cur.skipped = 0
		}
	}
	c.runJobs(q)
	c.dropOverflow(q)
	for !q.paused {
		var best pairing
		for _, v := range q.views {
			if m := c.nextPairing(v); m.sub != nil && (best.sub == nil || m.sub.before(best.sub)) {
				best = m
			}
		}
		if best.sub == nil {
			break
		}
		c.serve(best)
	}
	for _, v := range q.views {
		c.refill(v)
	}
	if f := q.whenEmpty; f != nil && q.depth == 0 {
		q.whenEmpty = nil
		f()
	}
}

func (c *Core) nextPairing(v *view) pairing {
	first := v.ready.best()
	if first == nil {
		return pairing{}
	}
	for _, cur := range v.cursors {
		for cur.skipped < min(len(cur.cache), lookahead) {
			it := cur.cache[cur.skipped]
			if it.message.Expired(c.now) && c.expiryWaits(v.queue, it.message) {
				// Consumers must get past it to drain the disk. The sweep finds it again.
				c.uncache(cur, cur.skipped)
				v.queue.sweep.noteExpiration(it.message.Expiration)
				v.passedOver = true
				continue
			}
			if it.message.Expired(c.now) {
				c.expire(c.take(v, cur, cur.skipped), it.message)
				c.cool(v)
				continue
			}
			s := first
			if owner := v.queue.groups.owner(it.message); owner != nil {
				busy := !owner.consumer.hasCredit()
				if busy {
					owner.rest()
				}
				if s = owner; busy || s.view != v {
					cur.skipped++
					continue
				}
			}
			c.strideMark(cur, s)
			if !it.scratch && it.position > cur.lane.mark {
				return pairing{}
			}
			return pairing{s, cur, cur.skipped}
		}
		// A lower priority waits for this one's next page.
		if !v.exhausted(cur) && len(cur.cache) < lookahead {
			break
		}
	}
	return pairing{}
}

// strideMark keeps the dispatch mark ahead of a drain, so that the sync it needs
// is done before it is wanted. What lies under the mark is flagged after a
// crash, so the stride is no longer than the consumer's own window.
func (c *Core) strideMark(cur *cursor, s *sub) {
	stride := min(max(s.consumer.prefetch, 8), 1024)
	last, asked := len(cur.cache)-1, cur.lane.markAsked
	next, soon := cur.cache[cur.skipped], cur.cache[min(cur.skipped+stride/2, last)]
	if !next.scratch && next.position > asked || !soon.scratch && soon.position > asked && cur.skipped+stride/2 <= last {
		c.setMark(cur.lane, cur.cache[min(cur.skipped+stride, last)].position)
	}
}

func (c *Core) serve(m pairing) {
	s, message := m.sub, m.cursor.cache[m.index].message
	v, q := s.view, s.view.queue
	d := c.take(v, m.cursor, m.index)
	c.served++
	s.served = c.served
	if s.slot != 0 {
		heap.Fix(&v.ready, s.slot-1)
	}
	q.counts.Dispatched++
	if q.feed != nil && q.feed.subscriber != nil {
		// Nobody else could be given it, so it need not be kept until its ack.
		c.remove(d, ReasonDelivered)
		d = delivery{position: d.position}
	}
	destination, firstInGroup := message.Destination, false
	if !q.name.IsZero() {
		destination, firstInGroup = q.name, q.groups.assign(message, s)
	}
	s.consumer.deliver(d, message, destination, firstInGroup)
}

// dropOverflow drops the oldest messages of a subscriber that is over its limit.
func (c *Core) dropOverflow(q *queue) {
	if q.overflow() <= 1 {
		return
	}
	v := q.subs.items[0].view
	for _, cur := range slices.Backward(v.cursors) {
		for len(cur.cache) > 0 && q.overflow() > 1 {
			c.remove(c.take(v, cur, 0), ReasonSlowSubscriber)
		}
	}
}

// cool makes a view that writes as it reads keep pace with the log.
func (c *Core) cool(v *view) {
	if v.cooling {
		return
	}
	v.cooling = true
	c.whenCommitted(func() {
		v.cooling = false
		c.wake(v.queue)
	})
}

// refill reads a page for a view that has run dry, or is about to.
func (c *Core) refill(v *view) {
	awaitsLarge := false
	defer func() {
		if !awaitsLarge {
			c.stopAwaitingLarge(&v.large)
		}
	}()
	if v.cooling || v.job != nil && c.copies.jobs.has(v) {
		return
	}
	hungry := v.job != nil || !v.queue.paused && v.ready.best() != nil || v.queue.overflow() > 1
	budget := c.cfg.Limits.CacheBytes
	for _, cur := range v.cursors {
		if v.exhausted(cur) {
			continue
		}
		dry := hungry && len(cur.cache) == 0
		pinned := hungry && cur.skipped == len(cur.cache) && cur.skipped < lookahead && cur.cacheBytes < budget/4
		low := v.tookThisPass && cur.cacheBytes < pageBytes
		switch {
		case cur.reading:
		case cur.largeBytes > 0:
			// It is never read ahead.
			if awaitsLarge = dry || pinned; awaitsLarge {
				if c.admitLarge(&v.large, cur.largeBytes) {
					c.load(v, cur, 1)
				}
				return
			}
		case c.totals.CacheBytes < budget && (dry || pinned || low):
			c.load(v, cur, pageBytes)
		case dry && c.totals.CacheBytes < 2*budget:
			c.load(v, cur, smallPageBytes)
		case dry:
			c.load(v, cur, 1)
		}
		if !pinned || cur.reading {
			return
		}
	}
}
