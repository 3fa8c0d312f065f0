package broker

import (
	"slices"

	"github.com/keelmq/keelmq/internal/storage/record"
)

// job works through a queue's available messages in the background, a page per
// commit, so that neither a turn nor the log ever holds more than a page of it.
type job struct {
	// filter picks the messages. It runs beside the store, outside the turn.
	filter      func(*effort, *record.Header, record.Position) bool
	headersOnly bool
	// admit, if set, has the last word on a message, within the turn. It may set stopped.
	admit func(*record.Message) bool
	// waits, if set, reports whether a message must wait until the broker may copy again.
	waits func(*record.Message) bool
	// stopped ends the job early.
	stopped bool
	// each must remove the entry. It is called within a group.
	each func(delivery, *record.Message)
	// end, if set, is the first position to leave alone. The job ends there and
	// calls done; without an end it lasts as long as its queue.
	end  record.Position
	done func()
}

func (c *Core) runJobs(q *queue) {
	for i := 0; i < len(q.views); i++ {
		v := q.views[i]
		if v.job == nil {
			continue
		}
		c.advanceJob(v)
		if v.job.stopped || v.job.end != 0 && v.finished() {
			c.endJob(v)
			i--
		}
	}
}

// Between two commits a job handles at most jobSlice entries, and stops sooner
// once they have caused sliceBytes of records, as they do when they fan out.
const (
	jobSlice   = 2048
	sliceBytes = 3 * pageBytes / 2
)

func (c *Core) advanceJob(v *view) {
	if v.cooling || c.copies.jobs.has(v) {
		return
	}
	handled, logLimit := 0, c.log.bytes+sliceBytes
	for _, cur := range v.cursors {
		for ; len(cur.cache) > 0 && handled < jobSlice && c.log.bytes < logLimit && !v.job.stopped; handled++ {
			m := cur.cache[0].message
			if v.job.waits != nil && v.job.waits(m) {
				c.awaitCopying(v)
				break
			}
			if v.job.admit != nil && !v.job.admit(m) {
				c.uncache(cur, 0)
				continue
			}
			c.beginGroup()
			v.job.each(c.take(v, cur, 0), m)
			c.endGroup(nil, nil)
		}
	}
	if handled > 0 {
		// The next page is read while this one is synced.
		c.refill(v)
		c.cool(v)
	}
}

func (v *view) finished() bool {
	return !slices.ContainsFunc(v.cursors, func(cur *cursor) bool { return len(cur.cache) > 0 || !v.exhausted(cur) })
}

func (c *Core) endJob(v *view) {
	c.removeView(v)
	if v.job.done != nil {
		c.whenCommitted(v.job.done)
	}
}

// condemn deletes a queue whose row, if it had one, is already erased. Its
// entries go in the background; the next leader finishes that if need be.
func (c *Core) condemn(q *queue) {
	reason := ReasonDestinationRemoved
	if q.feed != nil && q.feed.subscriber != nil {
		reason = ReasonSubscriberClosed
	}
	q.condemned, q.paused = true, false
	if q.feed != nil {
		c.removeFeed(q.feed)
		q.feed = nil
	}
	for _, s := range q.subs.snapshot() {
		c.detach(s)
	}
	for len(q.views) > 0 {
		c.endJob(q.views[0])
	}
	c.freeRoom()
	if q.unsettled > 0 {
		c.removeParked(q, reason)
	}
	if q.depth == 0 {
		c.forgetQueue(q)
		return
	}
	c.addView(q, nil, &job{headersOnly: true, each: func(d delivery, _ *record.Message) { c.remove(d, reason) }})
	q.whenEmpty = func() { c.forgetQueue(q) }
}

func (c *Core) forgetQueue(q *queue) {
	for len(q.views) > 0 {
		c.removeView(q.views[0])
	}
	c.queues.remove(q)
	delete(c.queuesByID, q.id)
}
