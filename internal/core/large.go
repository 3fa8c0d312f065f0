package core

import (
	"slices"
	"time"
)

// largeMessages bounds the memory of messages that are each larger than a page,
// from when they are read until they are written to a socket. They take turns.
type largeMessages struct {
	bytes   int
	waiting []*view
	timer   timer
	// overdraft lets one through although there is no room.
	overdraft bool
}

// largePatience is how long the waiting views let consumers that have stopped
// reading keep the room. Then one more message is loaded regardless.
const largePatience = 10 * time.Second

func isLarge(bytes int) bool { return bytes > pageBytes }

func (c *Core) hasRoomForLarge(bytes int) bool {
	return c.large.bytes == 0 || c.large.bytes+bytes <= 2*c.cfg.Limits.CacheBytes
}

// chargeLarge counts a message, or with negative bytes lets it go, if it is large.
func (c *Core) chargeLarge(bytes int) {
	if !isLarge(max(bytes, -bytes)) {
		return
	}
	if c.large.bytes += bytes; bytes < 0 && len(c.large.waiting) > 0 {
		c.wake(c.large.waiting[0].queue)
	}
}

// loadLarge reads the large message at the cursor once it is the view's turn.
func (c *Core) loadLarge(v *view, cur *cursor) {
	l := &c.large
	if !v.awaitsLarge {
		v.awaitsLarge = true
		l.waiting = append(l.waiting, v)
	}
	if l.waiting[0] != v {
		return
	}
	if !c.hasRoomForLarge(cur.largeBytes) && !l.overdraft {
		if !l.timer.isSet() {
			c.timers.set(&l.timer, c.uptime+largePatience)
		}
		return
	}
	c.stopAwaitingLarge(v)
	c.load(v, cur, 1)
}

func (c *Core) stopAwaitingLarge(v *view) {
	l := &c.large
	if !v.awaitsLarge {
		return
	}
	if l.waiting[0] == v {
		l.overdraft = false
		c.timers.stop(&l.timer)
	}
	v.awaitsLarge = false
	if l.waiting = slices.DeleteFunc(l.waiting, func(other *view) bool { return other == v }); len(l.waiting) > 0 {
		c.wake(l.waiting[0].queue)
	}
}

func (c *Core) allowOverdraft() {
	c.large.overdraft = true
	c.wake(c.large.waiting[0].queue)
}
