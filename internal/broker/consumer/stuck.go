package consumer

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/keelmq/keelmq/internal/broker/clock"
	"github.com/keelmq/keelmq/internal/broker/memory"
)

// errStuck is why a connection is closed when other consumers need the memory that its unread messages take.
var errStuck = errors.New("the client has stopped reading from its socket, and the broker needs the memory of its unread messages for other consumers")

// A client is stuck once it has not taken its output for stuckAfter, and stuckAfterPerMiB more for each MiB of its last message.
const (
	stuckAfter       = 30 * time.Second
	stuckAfterPerMiB = 3 * time.Second
)

func (cl *Client) isStuck() bool {
	return cl.congested && !cl.closed && cl.set.Clock.Since(cl.congestedAt) >= stuckAfter+time.Duration(cl.lastBytes>>20)*stuckAfterPerMiB
}

// watchDrain counts any unwritten output as congestion. Sockets that are far from full can use up the memory between
// them, and only Drained tells whether such a client still reads.
func (cl *Client) watchDrain() {
	if !cl.congested && cl.Peer.WatchDrain() {
		cl.congested, cl.congestedAt = true, cl.set.Clock.Uptime()
	}
}

// wantsMessage reports whether a message waits for one of the consumers that the client's output holds up. It also returns how many things it looked at.
func (cl *Client) wantsMessage() (wants bool, work int) {
	for _, c := range cl.heldUp {
		if work++; c.browser != nil && !c.closed && !c.credit.browsed {
			return true, work
		}
		for _, a := range c.attachments.Items() {
			if work++; hasWaiting(a) && a.Eligible() && !a.Reader().Finished() {
				return true, work
			}
		}
	}
	return false, work
}

// stalled reports whether clients are in the line, and no turn has begun for long.
func (l *outputLine) stalled() bool {
	return l.waiting.Len() > 0 && l.set.Clock.Since(l.moved) >= stuckAfter
}

// EvictStuck is called once a second. If a message has long waited for memory, and none has been freed meanwhile, EvictStuck closes
// some of the clients that have stopped reading. Their unsettled messages return to their queues. all returns a list of every client.
func (s *Set) EvictStuck(all func() []*Client) {
	l := &s.output
	if l.evicting || !l.stalled() && !s.Memory.Large.Starved() {
		return
	}
	l.evicting = true
	done := func() { l.evicting = false }
	s.countStarved(func(starved int) {
		if starved == 0 && !s.Memory.Large.Starved() {
			done()
			return
		}
		var stuck []*Client
		clock.InSlices(s.Clock, all(), func(cl *Client) int {
			if starved > 0 {
				cl.watchDrain()
			}
			if cl.isStuck() {
				stuck = append(stuck, cl)
			}
			return 0
		}, func() { s.evict(stuck, starved, done) })
	})
}

// countStarved counts the clients of a stalled line that have a message waiting. A consumer of an empty queue is in the line too, and needs no memory.
func (s *Set) countStarved(then func(starved int)) {
	var line []*Client
	if l := &s.output; l.stalled() {
		for e := l.waiting.Front(); e != nil; e = e.Next() {
			line = append(line, e.Value.(*Client))
		}
	}
	starved := 0
	clock.InSlices(s.Clock, line, func(cl *Client) int {
		wants, work := cl.wantsMessage()
		if wants && !cl.congested {
			starved++
		}
		return work
	}, func() { then(starved) })
}

// evict closes the clients that block a lane. Of the others it closes those with the largest messages first, until half of the
// memory is free, and goes on with those whose messages are nearly as large until it has closed one for each starved client.
func (s *Set) evict(stuck []*Client, starved int, done func()) {
	slices.SortStableFunc(stuck, func(a, b *Client) int { return cmp.Compare(b.lastBytes, a.lastBytes) })
	excessBytes, unserved, freedOutput := s.Memory.Pool.OutputBytes()/2, starved, false
	clock.InSlices(s.Clock, stuck, func(cl *Client) int {
		switch large := cl.largeBytes > 0; {
		case !cl.isStuck():
			return 0
		case large && s.Memory.Large.Starved():
		case large || starved == 0:
			return 0
		case cl.lane.charged != nil:
			freedOutput = true
		case excessBytes > 0 || unserved > 0 && cl.lastBytes > max(stuck[0].lastBytes/2, memory.SmallOutputBytes):
			excessBytes, unserved, freedOutput = excessBytes-max(cl.lastBytes, memory.SmallOutputBytes), unserved-1, true
		default:
			return 0
		}
		s.evicted++
		cl.Peer.Evict(errStuck)
		return ClosingWork
	}, func() {
		if starved > 0 && s.output.active {
			// If nobody was stuck, the memory is with clients that do read. Those that pass the line take back all that they free.
			s.output.strict = !freedOutput
		}
		done()
	})
}

// Evicted counts the clients that EvictStuck has closed.
func (s *Set) Evicted() uint64 { return s.evicted }
