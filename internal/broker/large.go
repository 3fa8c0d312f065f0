package broker

import (
	"context"
	"slices"
	"time"
)

// largeMessages bounds the memory of messages that are each larger than a page,
// from when they are read until they are written to a socket. They take turns.
type largeMessages struct {
	bytes   int
	waiting []*largeTicket
	// moved has End resume the first that waits.
	moved bool
	timer timer
	// overdraft lets one through although there is no room.
	overdraft bool
	loans     []largeLoan
}

// largeTicket is a reader's place in the line: a view's, a browser's or an operator's.
type largeTicket struct {
	waiting bool
	// resume has the reader ask again, or leave the line.
	resume func()
}

// largeLoan is a message that an operator holds until its request ends.
type largeLoan struct {
	request context.Context
	bytes   int
}

// largePatience is how long the waiting readers let consumers that have stopped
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
	if c.large.bytes += bytes; bytes < 0 {
		c.large.moved = true
	}
}

// admitLarge reports whether it is the reader's turn to load a large message. If not, it is in the line.
func (c *Core) admitLarge(t *largeTicket, bytes int) bool {
	l := &c.large
	if !t.waiting {
		t.waiting = true
		l.waiting = append(l.waiting, t)
	}
	if l.waiting[0] != t {
		return false
	}
	if c.collectLoans(); !c.hasRoomForLarge(bytes) && !l.overdraft {
		if !l.timer.isSet() {
			c.timers.set(&l.timer, c.uptime+largePatience)
		}
		return false
	}
	c.stopAwaitingLarge(t)
	return true
}

func (c *Core) stopAwaitingLarge(t *largeTicket) {
	l := &c.large
	if !t.waiting {
		return
	}
	if l.waiting[0] == t {
		l.overdraft, l.moved = false, true
		c.timers.stop(&l.timer)
	}
	t.waiting = false
	l.waiting = slices.DeleteFunc(l.waiting, func(other *largeTicket) bool { return other == t })
}

func (c *Core) resumeLarge() {
	if c.large.moved = false; len(c.large.waiting) > 0 {
		c.large.waiting[0].resume()
	}
}

func (c *Core) allowOverdraft() { c.large.overdraft, c.large.moved = true, true }

// lendLarge counts a message, if it is large, until a request ends.
func (c *Core) lendLarge(request context.Context, bytes int) {
	if isLarge(bytes) {
		c.chargeLarge(bytes)
		c.large.loans = append(c.large.loans, largeLoan{request, bytes})
	}
}

func (c *Core) collectLoans() {
	c.large.loans = slices.DeleteFunc(c.large.loans, func(loan largeLoan) bool {
		ended := loan.request.Err() != nil
		if ended {
			c.chargeLarge(-loan.bytes)
		}
		return ended
	})
}
