package consumer

import (
	"container/list"
	"slices"
	"time"

	"github.com/keelmq/keelmq/internal/broker/clock"
	"github.com/keelmq/keelmq/internal/broker/commit"
	"github.com/keelmq/keelmq/internal/broker/memory"
	"github.com/keelmq/keelmq/internal/broker/rights"
	"github.com/keelmq/keelmq/internal/container"
	"github.com/keelmq/keelmq/internal/model"
)

// Peer is the far end of a connection. It is called under the broker's lock, and must not wait.
type Peer interface {
	// Deliver queues a delivery and reports whether there is room for more.
	// After false, Client.Drained must be called once there is.
	Deliver(model.Delivery) (room bool)
	// WatchDrain reports whether some deliveries are unwritten. After true, Client.Drained must be called once they are written.
	WatchDrain() bool
	// Evict ends the connection, and must drop it before it returns.
	Evict(reason error)
	// Resume says that something which held the connection's requests back has ended.
	Resume()
	// Aborted says that a consumer has been closed for being slow, or for lack of a right. It evicts the connection if the reason says so.
	Aborted(*model.AbortedError)
	// HeldUp reports whether a request of the connection waits for the broker, which may delay its acknowledgements.
	HeldUp() bool
}

// Client is what the consumers of one connection share.
type Client struct {
	set  *Set
	Peer Peer
	Info model.ConnInfo
	User rights.User
	// Tracker covers the connection's acknowledgements, and its changes to destinations and subscriptions.
	Tracker commit.Tracker

	consumers container.Set[*Consumer]
	// largeBytes is the large messages that the peer may still hold.
	largeBytes int
	// lastBytes is the size of the last message that the client was given, other than a small advisory.
	lastBytes int
	// busy counts the calls of BeginWork that have not ended.
	busy        int
	congestedAt time.Duration
	// blockedOn is the destination of the consumer that made the client congested, or zero.
	blockedOn model.Destination
	// place is set while the client is in the outputLine.
	place *list.Element
	lane  laneState
	// heldUp is the consumers that wait for room in the client's output, oldest first. resuming is set while they are being resumed in slices.
	heldUp                      []*Consumer
	congested, closed, resuming bool
}

func (s *Set) NewClient(info model.ConnInfo, user rights.User, peer Peer) *Client {
	return &Client{set: s, Peer: peer, Info: info, User: user, Tracker: s.Log.NewTracker()}
}

// Consumers returns the client's consumers. The slice is not a copy, and is valid until a consumer is added or closed.
func (cl *Client) Consumers() []*Consumer { return cl.consumers.Items() }

// SnapshotOfConsumers returns a copy of Consumers.
func (cl *Client) SnapshotOfConsumers() []*Consumer { return cl.consumers.Snapshot() }

// Congested reports whether the peer has no room for deliveries.
func (cl *Client) Congested() bool { return cl.congested }

// Closed reports whether the connection has ended.
func (cl *Client) Closed() bool { return cl.closed }

// AwaitsMemory reports whether the client's deliveries wait because other clients' unread messages fill the memory for output.
func (cl *Client) AwaitsMemory() bool { return cl.place != nil }

func (c *Consumer) send(d model.Delivery) {
	cl, s, bytes := c.Client, c.Client.set, 0
	if m := d.Message; m != nil {
		if bytes = m.Bytes(); m.Advisory == nil || bytes > memory.SmallOutputBytes {
			cl.lastBytes = bytes
		}
	}
	room := cl.Peer.Deliver(d)
	s.output.noteDelivery()
	if cl.lane.owesAnswer = true; cl.lane.admittedBy != nil {
		room = s.output.notePassed(cl, bytes) && room
	}
	if room {
		return
	}
	if !cl.congested {
		cl.congested, cl.congestedAt = true, s.Clock.Uptime()
		s.output.noteBlocked(c)
	}
	if memory.IsLarge(bytes) {
		cl.largeBytes += bytes
		s.Memory.Large.Charge(bytes)
	}
}

func (cl *Client) releaseLarge() {
	cl.set.Memory.Large.Charge(-cl.largeBytes)
	cl.largeBytes = 0
}

// Drained says that the peer has room again.
func (cl *Client) Drained() {
	if cl.closed {
		return
	}
	cl.congested = false
	cl.releaseLarge()
	cl.lane.release()
	cl.set.output.noteUnblocked(cl)
	cl.set.output.noteRoom()
	cl.resumeConsumers()
}

// awaitOutput has resumeConsumers visit the consumer.
func (c *Consumer) awaitOutput() {
	cl := c.Client
	if c.heldUp {
		return
	}
	if len(cl.heldUp) > 2*cl.consumers.Len()+resumedTogether {
		cl.heldUp = slices.DeleteFunc(cl.heldUp, (*Consumer).Closed)
	}
	c.heldUp, cl.heldUp = true, append(cl.heldUp, c)
}

// resumedTogether is how many of a client's consumers are resumed in one locked call.
const resumedTogether = 256

// resumeConsumers resumes the consumers that wait for room in the output, until the output is full again.
func (cl *Client) resumeConsumers() {
	n := min(len(cl.heldUp), resumedTogether)
	if n == 0 {
		return
	}
	// The first consumer to resume fills the output again, and is then the first to wait. So it goes last this time.
	first := container.PopFront(&cl.heldUp)
	for range n - 1 {
		if len(cl.heldUp) > 0 {
			container.PopFront(&cl.heldUp).resumeOutput()
		}
	}
	first.resumeOutput()
	if n < resumedTogether || cl.resuming {
		return
	}
	cl.resuming = true
	cl.set.Clock.Later(func() {
		if cl.resuming = false; !cl.congested && !cl.AwaitsMemory() {
			cl.resumeConsumers()
		}
	})
}

func (c *Consumer) resumeOutput() {
	c.heldUp = false
	if c.ResumeIfReady(); c.credit.drain != nil {
		c.Client.set.drains.Add(c)
	}
}

// StopDeliveries is for a connection that is about to end.
func (cl *Client) StopDeliveries() { cl.congested = true }

// MarkClosed says that the connection has ended. The caller goes on to close its consumers.
func (cl *Client) MarkClosed() {
	cl.closed, cl.congested = true, true
	cl.set.output.leave(cl)
	cl.set.output.noteUnblocked(cl)
	cl.releaseLarge()
	cl.lane.release()
}

// ClosingWork is what closing one consumer or producer counts for in a slice.
const ClosingWork = 4

// CloseAll closes some of the client's consumers, and then calls each of others, over as many locked calls
// as it takes. The client is Busy meanwhile, and the consumers get no more messages.
func (cl *Client) CloseAll(consumers []*Consumer, seen model.Seen, others []func()) {
	for _, c := range consumers {
		c.Halt()
	}
	finished, waits := false, false
	clock.InSlices(cl.set.Clock, consumers, func(c *Consumer) int {
		c.Close(seen)
		return ClosingWork
	}, func() {
		clock.InSlices(cl.set.Clock, others, func(end func()) int {
			end()
			return ClosingWork
		}, func() {
			if finished = true; waits {
				cl.EndWork()
			}
		})
	})
	if waits = !finished; waits {
		cl.BeginWork()
	}
}

// HoldsMessages reports whether any unsettled message would return to a queue if the connection ended now.
func (cl *Client) HoldsMessages() bool {
	return slices.ContainsFunc(cl.consumers.Items(), (*Consumer).holdsMessages)
}

func (c *Consumer) holdsMessages() bool {
	if c.browser != nil || c.attachments.Len() == 1 && c.attachments.Items()[0].Queue().Unlogged() {
		return false
	}
	for d := range c.unsettled.all() {
		if d.OutlivesConnection() {
			return true
		}
	}
	return false
}
