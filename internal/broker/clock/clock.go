// Package clock gives the broker's parts their time and their timers. It never reads the
// system's clock: the node sets the time at the start of each locked call.
package clock

import (
	"time"

	"github.com/keelmq/keelmq/internal/container"
)

// Clock is the time within one term of leadership.
type Clock struct {
	started time.Time
	now     int64
	uptime  time.Duration
	timers  container.Heap[*Timer]
	// later is the long work that waits for its next slice, oldest first. sliceDue is set if the first has waited since an earlier locked call.
	later    []func()
	sliceDue bool
	// work is what long work has done in this locked call.
	work int
}

// Timer is embedded in whatever waits, so that a cancelled wait leaves nothing behind.
type Timer struct {
	container.Slot
	Fire func()
	when time.Duration
}

// IsSet reports whether the timer has yet to fire.
func (t *Timer) IsSet() bool { return t.InHeap() }

// Before implements container.Ranked.
func (t *Timer) Before(other *Timer) bool { return t.when < other.when }

// New starts a term's clock.
func New(now time.Time) *Clock { return &Clock{started: now, now: now.UnixMilli()} }

// Advance sets the time, at the start of a locked call. It fires no timer.
func (c *Clock) Advance(now time.Time) {
	c.now, c.uptime = now.UnixMilli(), now.Sub(c.started)
	c.sliceDue, c.work = len(c.later) > 0, 0
}

// Started is when the term began.
func (c *Clock) Started() time.Time { return c.started }

// Now is the wall clock in Unix milliseconds, for expiry and schedules. It can jump.
func (c *Clock) Now() int64 { return c.now }

// Uptime is the age of the term, for whatever only measures a wait. It never jumps.
func (c *Clock) Uptime() time.Duration { return c.uptime }

// Since is how long ago an earlier Uptime was.
func (c *Clock) Since(uptime time.Duration) time.Duration { return c.uptime - uptime }

// Set has a timer fire after a delay, in place of any time that it was set for.
func (c *Clock) Set(t *Timer, delay time.Duration) {
	t.when = c.uptime + delay
	c.timers.Put(t)
}

// Stop does nothing if the timer is not set.
func (c *Clock) Stop(t *Timer) { c.timers.Remove(t) }

// maxFired is how many timers one locked call fires.
const maxFired = SliceWork / 2

// FireDue fires the timers whose time has come, earliest first. It also runs one slice of long work.
// If very many timers are due, it leaves the rest to the next locked call.
func (c *Clock) FireDue() {
	if c.sliceDue {
		c.sliceDue, c.work = false, 0
		container.PopFront(&c.later)()
	}
	for fired := 0; fired < maxFired && c.timers.Len() > 0 && c.timers.Items()[0].when <= c.uptime; fired++ {
		t := c.timers.Items()[0]
		c.timers.Remove(t)
		t.Fire()
	}
}

// Deadline is when the next timer is due, or now if long work is waiting. At least one timer must be set.
func (c *Clock) Deadline() time.Time {
	if len(c.later) > 0 {
		return c.started.Add(c.uptime)
	}
	return c.started.Add(c.timers.Items()[0].when)
}
