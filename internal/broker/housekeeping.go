package broker

import (
	"slices"
	"time"
)

const housekeepingPeriod = time.Second

// unusedTopicAge is how long an unused topic is kept once the broker has half
// of the destinations that it may.
const unusedTopicAge = time.Minute

func (c *Core) keepHouse() {
	c.timers.set(&c.housekeeping, c.uptime+housekeepingPeriod)
	c.stalled, c.departures.logged = nil, 0
	c.collectLoans()
	c.unscheduleRemovedTemporaries()
	c.endWaitsForParked()
	c.large.moved = true // the first in line may be a request that has ended
	tight := c.totals.CacheBytes > c.cfg.Limits.CacheBytes*3/4
	for _, q := range c.queues.snapshot() {
		c.sweepExpired(q)
		q.dropEmptyMaps()
		for _, v := range q.views {
			c.checkProgress(v, tight)
			v.passedOver = v.passedOver && q.depth > 0
		}
		s, limit := q.subscription, q.policy.RemoveAbandonedAfter
		if s != nil && s.consumer == nil && !q.condemned && limit > 0 && c.uptime-s.offlineSince >= limit {
			c.cfg.Logger.Info("removing an abandoned durable subscription", "client", s.row.ClientID, "name", s.row.Name, "messages", q.depth)
			c.removeSubscription(s)
		}
	}
	crowded := c.destinations.len() > c.cfg.Limits.Destinations/2
	for _, d := range c.destinations.snapshot() {
		limit := d.policy.RemoveIdleAfter
		if crowded && d.queue == nil && d.retained == nil && (limit == 0 || limit > unusedTopicAge) {
			limit = unusedTopicAge
		}
		if limit > 0 && c.isIdle(d, limit) {
			c.removeDestination(d)
		}
	}
}

// dropEmptyMaps gives back what a large rollback took, since a map never shrinks.
func (q *queue) dropEmptyMaps() {
	for _, l := range q.lanes {
		if len(l.taken) == 0 {
			l.taken = nil
		}
		if len(l.returned) == 0 {
			l.returned = nil
		}
	}
}

func (c *Core) isIdle(d *destination, limit time.Duration) bool {
	if d.owner != nil || d.inUse() || c.audiences[audienceKey{d.name, true}] > 0 {
		d.lastUsed = c.uptime
		return false
	}
	if q := d.queue; q != nil && (q.depth > 0 || c.uptime-q.idleSince < limit || c.awaitsRedelivery(q)) {
		return false
	}
	return c.uptime-d.lastUsed >= limit
}

// awaitsRedelivery reports whether the schedule may hold a message of the queue.
func (c *Core) awaitsRedelivery(q *queue) bool {
	return q.hadRedelivery && c.schedule.lane.depth > 0
}

// checkProgress deals with a view that has not moved since the last look.
func (c *Core) checkProgress(v *view, tight bool) {
	moved := v.progress != v.progressChecked
	v.progressChecked = v.progress
	if moved || v.job != nil || v.large.waiting {
		return
	}
	if v.ready.best() == nil || v.queue.paused {
		for _, cur := range v.cursors {
			if tight {
				c.shed(cur, 0)
			}
		}
		// The broker's limit on unsettled messages may be what stopped its consumers.
		for _, s := range v.queue.subs.items {
			if s.view == v && s.resting {
				s.consumer.creditChanged()
			}
		}
		return
	}
	for _, cur := range v.cursors {
		if slices.ContainsFunc(cur.cache[:min(len(cur.cache), 1)], func(it item) bool { return v.queue.groups.owner(it.message) != nil }) {
			return // held up by a busy group, which is its consumer's doing
		}
		if len(cur.cache) > 0 || !v.exhausted(cur) {
			if c.stalled == nil {
				c.stalled = v
			}
			return
		}
	}
}

// Stall describes a queue that has had, for a second or so, a message to deliver
// and a consumer with credit. It returns "" if there is none. The number stays
// the same for as long as the same queue makes no progress.
func (c *Core) Stall() (queue string, progress uint64) {
	v := c.stalled
	if v == nil {
		return "", 0
	}
	progress = v.progress + uint64(v.queue.id)
	// Reads are answered in order, so each answer brings its own nearer.
	if slices.ContainsFunc(v.cursors, func(cur *cursor) bool { return cur.reading }) {
		progress += c.store.answered + c.inRead.reports.Load()
	}
	return v.queue.String(), progress
}
