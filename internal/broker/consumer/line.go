package consumer

import (
	"cmp"
	"container/list"
	"errors"
	"slices"
	"time"

	"github.com/keelmq/keelmq/internal/broker/clock"
	"github.com/keelmq/keelmq/internal/broker/memory"
	"github.com/keelmq/keelmq/internal/model"
)

// outputLine is the clients that wait for deliveries while the memory for output is used up.
//
// The clients are resumed one at a time, and the next one only when the store has answered the reads
// that the last one caused. Resuming them all would read a message for each, with room for only one.
type outputLine struct {
	set *Set
	// active is set from when the memory runs out until the line is empty again.
	active bool
	// blocked counts the congested clients by the destination of the consumer that filled their output.
	blocked map[model.Destination]int
	// strict makes all deliveries wait their turn. It lasts until the line is empty, or stuck clients are closed.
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

// admits reports whether a consumer may be given a message now. If not, its client is in the line.
func (l *outputLine) admits(c *Consumer) bool {
	if !l.active {
		return true
	}
	cl, class := c.Client, memory.AnyOutput
	switch {
	case l.strict:
	case cl.lastBytes > 0 && cl.lastBytes <= memory.SmallOutputBytes:
		class = memory.SmallOutput
	case l.blocked[c.Spec.Destination] == 0:
		class = memory.FlowingOutput
	}
	if (class != memory.AnyOutput || cl == l.served) && l.set.Memory.Pool.HasRoomForOutput(class) {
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

// noteBlocked says that a consumer has filled its client's output.
func (l *outputLine) noteBlocked(c *Consumer) {
	c.Client.blockedOn = c.Spec.Destination
	l.blocked[c.Spec.Destination]++
}

// noteUnblocked undoes noteBlocked, if that was called.
func (l *outputLine) noteUnblocked(cl *Client) {
	if d := cl.blockedOn; !d.IsZero() {
		if l.blocked[d]--; l.blocked[d] == 0 {
			delete(l.blocked, d)
		}
		cl.blockedOn = model.Destination{}
	}
}

// noteDelivery makes the line active if a delivery has used up the room.
func (l *outputLine) noteDelivery() {
	if s := l.set; !l.active && !s.Memory.Pool.HasRoomForOutput(memory.AnyOutput) {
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
	case !s.Memory.Pool.HasRoomForOutput(memory.AnyOutput):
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
// to their queues. It closes those with the largest messages first, until half of the memory is free,
// and goes on with those whose messages are nearly as large until it has closed one for each client in the line.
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
	freedOutput, waiting := false, s.output.waiting.Len()
	for _, cl := range clients {
		switch large := cl.largeBytes > 0; {
		case large && s.Memory.Large.Starved():
		case !large && starved && (excessBytes > 0 || waiting > 0 && cl.lastBytes > max(clients[0].lastBytes/2, memory.SmallOutputBytes)):
			excessBytes, waiting, freedOutput = excessBytes-max(cl.lastBytes, memory.SmallOutputBytes), waiting-1, true
		default:
			continue
		}
		s.evicted++
		cl.Peer.Evict(errStuck)
	}
	if starved {
		// If nobody was stuck, the memory is with clients that do read. Those that pass the line take back all that they free.
		s.output.strict = !freedOutput
	}
}

// Evicted counts the clients that EvictStuck has closed.
func (s *Set) Evicted() uint64 { return s.evicted }
