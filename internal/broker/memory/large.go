package memory

import (
	"context"
	"slices"
	"time"

	"github.com/keelmq/keelmq/internal/broker/clock"
)

// PageBytes is how much of a queue is read from the store at a time.
const PageBytes = 1 << 20

// IsLarge reports whether a message of this size must wait in line to be read.
func IsLarge(bytes int) bool { return bytes > PageBytes }

// Large bounds the memory of messages that are each larger than a page, from when they are
// read until they are written to a socket. Those who want to read one wait in a line.
type Large struct {
	share Share
	clock *clock.Clock
	pool  *Pool
	line  []*Ticket
	// moved is set when the first in the line should ask again.
	moved bool
	timer clock.Timer
	// overdraft lets the first in the line read its message although there is no room. See mayOverdraw.
	overdraft bool
	loans     []loan
}

// Ticket is a place in the line.
type Ticket struct {
	// Resume must call Admit again, or Leave.
	Resume  func()
	waiting bool
}

// Waiting reports whether the ticket is in the line.
func (t *Ticket) Waiting() bool { return t.waiting }

// loan is a message that an operator holds until the request ends.
type loan struct {
	request context.Context
	bytes   int
}

// largePatience is how long the line waits for consumers that hold large messages and have
// stopped reading. Then one more message is read, if mayOverdraw agrees.
const largePatience = 10 * time.Second

// HasRoom reports whether a large message fits. One always does if there is no other.
func (l *Large) HasRoom(bytes int) bool {
	return l.share.used == 0 || l.share.used+bytes <= l.share.Limit
}

// Charge counts a message if it is large. Negative bytes release the message.
func (l *Large) Charge(bytes int) {
	if !IsLarge(max(bytes, -bytes)) {
		return
	}
	if l.share.Add(bytes); bytes < 0 {
		l.moved = true
	}
}

// Admit reports whether the ticket's holder may read a large message now. If not, the ticket is in the line.
func (l *Large) Admit(t *Ticket, bytes int) bool {
	if !t.waiting {
		t.waiting = true
		l.line = append(l.line, t)
	}
	if l.line[0] != t {
		return false
	}
	if l.collectLoans(); !l.HasRoom(bytes) && (!l.overdraft || !l.mayOverdraw()) {
		if !l.timer.IsSet() {
			l.clock.Set(&l.timer, largePatience)
		}
		return false
	}
	l.Leave(t)
	return true
}

// Leave takes a ticket out of the line, if it is there.
func (l *Large) Leave(t *Ticket) {
	if !t.waiting {
		return
	}
	if l.line[0] == t {
		l.overdraft, l.moved = false, true
		l.clock.Stop(&l.timer)
	}
	t.waiting = false
	l.line = slices.DeleteFunc(l.line, func(other *Ticket) bool { return other == t })
}

// ResumeFirst has the first in the line ask again if anything has changed, and reports whether it had.
func (l *Large) ResumeFirst() bool {
	moved := l.moved
	if l.moved = false; moved && len(l.line) > 0 {
		l.line[0].Resume()
	}
	return moved
}

// mayOverdraw keeps the overdrafts within half of the pool's free room, and one more message.
func (l *Large) mayOverdraw() bool {
	return l.share.used <= l.share.Limit+max(l.pool.lendableBytes()-l.pool.lentBytes(), 0)/2
}

// Starved reports whether the line has run out of patience, and may not overdraw any further.
func (l *Large) Starved() bool { return l.overdraft && !l.mayOverdraw() }

func (l *Large) allowOverdraft() { l.overdraft, l.moved = true, true }

// Lend is Charge for a message that is released when a request ends.
func (l *Large) Lend(request context.Context, bytes int) {
	if IsLarge(bytes) {
		l.Charge(bytes)
		l.loans = append(l.loans, loan{request, bytes})
	}
}

// Maintain notices requests that have ended, whether they hold a message or are first in the line.
func (l *Large) Maintain() {
	l.collectLoans()
	l.moved = true
}

func (l *Large) collectLoans() {
	l.loans = slices.DeleteFunc(l.loans, func(loan loan) bool {
		ended := loan.request.Err() != nil
		if ended {
			l.Charge(-loan.bytes)
		}
		return ended
	})
}

// InUse returns the bytes that are charged, and the length of the line.
func (l *Large) InUse() (bytes, waiting int) { return l.share.used, len(l.line) }
