package consumer

import (
	"container/list"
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
	// newcomers and answering let some clients pass the line.
	newcomers, answering lane
	// served is the client whose turn it is, or nil.
	served *Client
	// poll looks for room, which the transport frees without the broker's lock.
	poll clock.Timer
	// moved is when the line became active, or when the last turn began.
	moved time.Duration
	// evicting is set while EvictStuck is at work.
	evicting bool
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
	if (class != memory.AnyOutput || cl == l.served) && l.hasRoom(class) {
		cl.lane.admittedBy = nil
		return true
	}
	if l.admitsToLane(cl) {
		return true
	}
	if cl.place == nil {
		cl.place = l.waiting.PushBack(cl)
	}
	return false
}

// hasRoom leaves out the lanes for AnyOutput, so that those who pass the line never hold it up.
func (l *outputLine) hasRoom(class memory.OutputClass) bool {
	if class == memory.AnyOutput {
		return l.set.Memory.Pool.HasRoomForOutput(class, l.newcomers.bytes+l.answering.bytes)
	}
	return l.set.Memory.Pool.HasRoomForOutput(class, 0)
}

// leave takes a client out of the line, if it is there.
func (l *outputLine) leave(cl *Client) {
	if cl.place != nil {
		l.waiting.Remove(cl.place)
		cl.place = nil
	}
	cl.lane.stopWaiting()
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
	if s := l.set; !l.active && !l.hasRoom(memory.AnyOutput) {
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
	l.served = nil
	l.serveLane(&l.answering)
	l.serveLane(&l.newcomers)
	switch {
	case !l.hasRoom(memory.AnyOutput):
		s.Clock.Set(&l.poll, outputPollPeriod)
	case l.waiting.Len() == 0:
		l.active, l.strict, l.answering.served, l.newcomers.served = false, false, nil, nil
	default:
		l.served, l.moved = l.waiting.Front().Value.(*Client), s.Clock.Uptime()
		l.leave(l.served)
		l.served.resumeConsumers()
		// The client's queues ask for their pages at the end of this locked call, and dispatch them at the end of a later one.
		s.Clock.Later(func() { s.Log.AfterReads(func() { s.Clock.Later(l.serveNext) }) })
	}
}
