package consumer

import (
	"cmp"
	"container/list"
	"errors"
	"slices"
	"time"

	"github.com/keelmq/keelmq/internal/broker/clock"
	"github.com/keelmq/keelmq/internal/broker/memory"
)

// outputLine is the clients that wait for deliveries while the memory for output is used up.
//
// The clients are resumed one at a time, and the next one only when the store has answered the reads
// that the last one caused. Resuming them all would read a message for each, with room for only one.
type outputLine struct {
	set *Set
	// active is set from when the memory runs out until the line is empty again.
	active bool
	// strict makes small messages wait their turn too. It lasts until the line is empty.
	strict bool
	// waiting holds a *Client in each element.
	waiting list.List
	// served is the client whose turn it is, or nil.
	served *Client
	// poll looks for room, which the transport frees without the broker's lock.
	poll clock.Timer
	// moved is when the line became active, or when the last turn began.
	moved time.Duration
}

const outputPollPeriod = 5 * time.Millisecond

// admits reports whether a client may be given a message now. If not, the client is in the line.
func (l *outputLine) admits(cl *Client) bool {
	if !l.active {
		return true
	}
	small := cl.lastBytes > 0 && cl.lastBytes <= memory.SmallOutputBytes
	if (small && !l.strict || cl == l.served) && l.set.Memory.Pool.HasRoomForOutput(small) {
		return true
	}
	if cl.place == nil {
		cl.place = l.waiting.PushBack(cl)
	}
	return false
}

// leave takes a client out of the line, if it is there.
func (l *outputLine) leave(cl *Client) {
	if cl.place != nil {
		l.waiting.Remove(cl.place)
		cl.place = nil
	}
}

// noteDelivery makes the line active if a delivery has used up the room.
func (l *outputLine) noteDelivery() {
	if s := l.set; !l.active && !s.Memory.Pool.HasRoomForOutput(false) {
		l.active, l.moved = true, s.Clock.Uptime()
		s.Clock.Set(&l.poll, outputPollPeriod)
	}
}

// noteRoom has the line look for room at once.
func (l *outputLine) noteRoom() {
	if l.poll.IsSet() {
		l.set.Clock.Set(&l.poll, 0)
	}
}

// serveNext ends the present turn, and begins the next if there is room.
func (l *outputLine) serveNext() {
	s := l.set
	switch l.served = nil; {
	case !s.Memory.Pool.HasRoomForOutput(false):
		s.Clock.Set(&l.poll, outputPollPeriod)
	case l.waiting.Len() == 0:
		l.active, l.strict = false, false
	default:
		l.served, l.moved = l.waiting.Front().Value.(*Client), s.Clock.Uptime()
		l.leave(l.served)
		l.served.resumeConsumers()
		// The client's queues ask for their pages at the end of this locked call, and dispatch them at the end of a later one.
		s.Clock.Later(func() { s.Log.AfterReads(func() { s.Clock.Later(l.serveNext) }) })
	}
}

// errStuck is why a connection is closed when other consumers need the memory that its unread messages take.
var errStuck = errors.New("the client has stopped reading from its socket, and the broker needs the memory of its unread messages for other consumers")

// A client is stuck once it has not taken its output for stuckAfter, and stuckAfterPerMiB more for each MiB of its last message.
const (
	stuckAfter       = 30 * time.Second
	stuckAfterPerMiB = 3 * time.Second
)

func (cl *Client) isStuck() bool {
	return cl.congested && cl.set.Clock.Since(cl.congestedAt) >= stuckAfter+time.Duration(cl.lastBytes>>20)*stuckAfterPerMiB
}

// watchDrain counts any unwritten output as congestion. Sockets that are far from full can use up the memory between
// them, and only Drained tells whether such a client still reads.
func (cl *Client) watchDrain() {
	if !cl.congested && cl.Peer.WatchDrain() {
		cl.congested, cl.congestedAt = true, cl.set.Clock.Uptime()
	}
}

// Starved reports whether some consumer has long waited for memory, and none has been freed meanwhile.
func (s *Set) Starved() bool { return s.output.starved() || s.Memory.Large.Starved() }

func (l *outputLine) starved() bool {
	return l.waiting.Len() > 0 && l.set.Clock.Since(l.moved) >= stuckAfter
}

// EvictStuck ends a starvation by closing some of the clients that have stopped reading. Their unsettled messages return
// to their queues. It closes those with the largest messages first, and no more than it takes to free half of the memory.
func (s *Set) EvictStuck(clients []*Client) {
	starved := s.output.starved()
	for i := 0; starved && i < len(clients); i++ {
		clients[i].watchDrain()
	}
	clients = slices.DeleteFunc(clients, func(cl *Client) bool { return !cl.isStuck() })
	slices.SortStableFunc(clients, func(a, b *Client) int { return cmp.Compare(b.lastBytes, a.lastBytes) })
	excessBytes := 0
	if starved {
		excessBytes = s.Memory.Pool.OutputBytes() / 2
	}
	freedOutput := false
	for _, cl := range clients {
		switch large := cl.largeBytes > 0; {
		case large && s.Memory.Large.Starved():
		case !large && excessBytes > 0:
			excessBytes, freedOutput = excessBytes-max(cl.lastBytes, memory.SmallOutputBytes), true
		default:
			continue
		}
		s.evicted++
		cl.Peer.Evict(errStuck)
	}
	if starved && !freedOutput {
		// The memory is with clients that do read. Those with small messages pass the line, and take back all that they free.
		s.output.strict = true
	}
}

// Evicted counts the clients that EvictStuck has closed.
func (s *Set) Evicted() uint64 { return s.evicted }
