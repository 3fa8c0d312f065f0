// Package amqp serves AMQP 1.0, with ActiveMQ's addresses and Artemis's capabilities. It translates frames into calls of a session.
//
// A connection has one session of the broker. What AMQP calls a session is a channel here.
package amqp

import (
	"context"
	"errors"
	"net"

	wire "github.com/keelmq/keelmq/internal/codec/amqp"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/transport"
)

// connection implements transport.Protocol.
type connection struct {
	*transport.Conn[outgoing]

	// The login sets these. frameBytes is the largest frame that the broker writes.
	id         string
	frameBytes int
	channelMax uint16

	// These belong to the reader goroutine.
	frames   *wire.Reader
	assembly assembly
	// sent numbers the client's messages.
	sent int64
	// pipelining counts down the sends since the client last had many without an outcome.
	pipelining int
	// inFlight is the most sends that had no outcome while the last batch was handled.
	inFlight int
	// closedWithError is set if the client's close frame has an error.
	closedWithError bool
	// failure is an error of Handle that ends the connection.
	failure *wire.Error

	// The broker's lock guards these.
	channels map[uint16]*channel
	// consumers has the open links on which the client receives, by the values of their handles in the broker.
	consumers    map[int64]*link
	transactions map[string]*transaction
	// oneLink saves an allocation for the usual disposition, whose deliveries are all of one link.
	oneLink [1]*link
	// serial numbers links, temporary destinations and transactions.
	serial int64
	// unfinished counts the client's sends that have no outcome yet.
	unfinished int
	// confirming is set while the answer to an attach, a detach or an end waits for the log. Later frames wait
	// too, so that the client hears of each link and channel before it hears of any use of them.
	confirming bool
	// unanswered counts the links and channels that the broker has ended, and the client has not.
	unanswered int
	// closing is set once the close frame is queued. Nothing may follow that frame.
	closing bool

	// parkedBytes belongs to Encode. It is the deliveries that wait for their channels' windows.
	parkedBytes int
}

// connectionBytes is the memory of a connection's own state.
const connectionBytes = 512

// Handle is a transport.Handler.
func Handle(ctx context.Context, shared *transport.Shared, socket net.Conn) {
	transport.Run(ctx, shared, socket, "AMQP", func(conn *transport.Conn[outgoing]) transport.Protocol[request, outgoing] {
		conn.Linger = true
		c := &connection{Conn: conn, frameBytes: wire.MinFrameBytes}
		c.assembly.conn = conn
		c.frames = wire.NewReader(&conn.Reader, &c.assembly)
		return c
	})
}

func (c *connection) nextSerial() int64 {
	c.serial++
	return c.serial
}

// queue adds an item to the output. It runs under the broker's lock.
func (c *connection) queue(item outgoing) {
	if !c.closing {
		c.Answer(item)
	}
}

// confirm calls answer once wait says that the log has the connection's changes. The next frame is handled after that.
func (c *connection) confirm(wait func(done func()), answer func()) {
	c.confirming = true
	wait(func() {
		c.confirming = false
		answer()
		c.Resume()
	})
}

// maxUnanswered bounds the links and channels that are kept only until the client acknowledges their end.
const maxUnanswered = 1024

func (c *connection) checkUnanswered() {
	if c.unanswered > maxUnanswered {
		c.fail(wire.ResourceLimitExceeded.Errorf("the client has not answered the detach or end of %d links and sessions", maxUnanswered))
	}
}

// fail ends the connection because of a frame that is being handled.
func (c *connection) fail(err *wire.Error) {
	if c.failure == nil {
		c.failure = err
	}
}

// sayClose queues the last frame. The error may be nil.
func (c *connection) sayClose(err *wire.Error) {
	c.queue(outgoing{kind: frameItem, frame: &wire.Close{Error: c.fitted(err)}})
	c.closing = true
}

// ExplainEviction implements transport.Explainer.
func (c *connection) ExplainEviction(reason error) bool {
	for _, l := range c.consumers {
		l.stopped.Store(true)
	}
	c.sayClose(forced(wire.ConnectionForced, reason))
	return true
}

// Close implements transport.Protocol.
func (c *connection) Close(reason error) {
	c.frames.Release()
	c.assembly.close()
	if c.Session == nil {
		return
	}
	closed := make(chan struct{})
	if c.Locked(func() { c.leave(reason, closed) }) != nil {
		return
	}
	// This wait ends, since a send waits for room only until its destination's timeout.
	select {
	case <-closed:
	case <-c.Context().Done():
	}
}

// leave runs under the broker's lock. It closes done once the last frame is queued.
func (c *connection) leave(reason error, done chan struct{}) {
	if c.Session.Closed() {
		close(done)
		return
	}
	for _, ch := range c.channels {
		ch.stopDeliveries()
	}
	if !errors.Is(reason, transport.ErrGoodbye) {
		if err := closeError(reason); err != nil {
			c.sayClose(err)
		}
		c.closing = true
		close(done)
		return
	}
	seen := model.Seen{All: c.closedWithError}
	closeNow := func() {
		c.Session.Close(seen, func() {
			c.sayClose(nil)
			close(done)
		})
	}
	if !c.Session.HoldsRequests() {
		closeNow()
		return
	}
	// Closing would roll back a transaction whose commit is held behind a send. Other consumers can make room for that send meanwhile.
	for _, l := range c.consumers {
		l.receiver.Close(seen)
	}
	c.Session.InOrder(closeNow)
}

// tellAborted detaches a link whose consumer the broker has closed.
func (c *connection) tellAborted(reason *model.AbortedError) {
	if l := c.consumers[reason.Consumer.Value]; l != nil && !reason.EndsConnection {
		l.detachWith(forced(wire.DetachForced, reason))
	}
}

// forced is the error with which the broker ends a connection or a link. It has the given condition, unless a login or a right has gone.
func forced(condition wire.Condition, reason error) *wire.Error {
	if model.CodeOf(reason) == model.Denied {
		condition = wire.UnauthorizedAccess
	}
	return condition.Errorf("%v", reason)
}
