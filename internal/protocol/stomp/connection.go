// Package stomp serves STOMP 1.0 to 1.2 in ActiveMQ's dialect, on a socket or a WebSocket. It translates frames into calls of a session.
package stomp

import (
	"context"
	"errors"
	"net"
	"sync/atomic"

	wire "github.com/keelmq/keelmq/internal/codec/stomp"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/session"
	"github.com/keelmq/keelmq/internal/transport"
)

// connection implements transport.Protocol.
type connection struct {
	*transport.Conn[outgoing]

	// framesRead numbers the frames after CONNECT.
	framesRead atomic.Int64

	// The login sets these.
	id      string
	version wire.Version

	// These belong to the reader goroutine.
	decoder *wire.Decoder
	sent    int64
	// disconnect is the receipt that DISCONNECT asked for.
	disconnect receipt
	// unsubscribing is the UNSUBSCRIBE that ended the batch.
	unsubscribing *unsubscribing

	// The broker's lock guards these.
	producer      *session.Sender
	subscriptions map[int64]*subscription
	byID          map[string][]*subscription
	// unacked has the deliveries that an ACK may name by each key, oldest first.
	unacked map[string][]*unacked
	// mostUnacked is the greatest length that unacked has had.
	mostUnacked  int
	transactions map[string]*transaction
	// serial numbers subscriptions, transactions and deliveries.
	serial int64
	// answers has the receipts and errors that are not yet queued for writing, in the order of their frames.
	// allAnswered, if set, is closed when answers becomes empty.
	answers     []answer
	allAnswered chan struct{}
	// lostSends counts the open transactions in which a SEND was refused.
	lostSends int
	// committing counts the COMMIT frames that have neither taken effect nor failed.
	committing int
	// lastFrame, if set, is the frame whose failure has ended the connection.
	lastFrame int64
}

// Handle is a transport.Handler.
func Handle(ctx context.Context, shared *transport.Shared, socket net.Conn) {
	transport.Run(ctx, shared, socket, "STOMP", func(c *transport.Conn[outgoing]) transport.Protocol[request, outgoing] {
		c.Linger = true
		return &connection{Conn: c}
	})
}

// OverWebSocket returns STOMP for a transport.WebSocketHandler.
func OverWebSocket() transport.WebSocketProtocol {
	return transport.WebSocketProtocol{Subprotocols: []string{"v12.stomp", "v11.stomp", "v10.stomp", "stomp"}, Text: true, Handle: Handle}
}

// Open implements transport.Protocol.
func (c *connection) Open() error {
	c.decoder = wire.NewDecoder(&c.Reader, transport.LoginFrameBytes+c.Shared.TokenBytes())
	first, err := c.decoder.Decode()
	if err != nil {
		return explainWrongPort(c.Socket, err)
	}
	keepBytes(first)
	if err = c.logIn(first); err != nil {
		asked := receiptOf(first, 0)
		asked.id = c.echo(first, "receipt")
		refusal := errorFrame(err, asked)
		if errors.Is(err, errNoVersion) {
			refusal.Add("version", "1.0,1.1,1.2")
		}
		c.answer(refusal)
	}
	return err
}

// Close implements transport.Protocol.
func (c *connection) Close(reason error) {
	if c.Session != nil {
		c.leave(reason)
	}
	if isFraming(reason) {
		c.answer(errorFrame(reason, receipt{}))
	}
}

func isFraming(err error) bool {
	_, foreign := errors.AsType[*wire.ForeignError](err)
	return foreign || errors.Is(err, wire.ErrMalformed) || errors.Is(err, wire.ErrTooLarge)
}

// handleOf puts every producer and consumer in JMS session -1, as ActiveMQ does.
func (c *connection) handleOf(value int64) model.Handle {
	return model.Handle{Connection: c.id, Session: -1, Value: value}
}

func (c *connection) nextSerial() int64 {
	c.serial++
	return c.serial
}

// leave closes the session in order. However the socket ended, the sends that
// arrived whole are completed, because many clients send and hang up at once.
func (c *connection) leave(reason error) {
	var subscriptions []*subscription
	if c.Locked(func() {
		if c.Session.Closed() {
			return
		}
		for _, s := range c.subscriptions {
			subscriptions = append(subscriptions, s)
			s.stop()
		}
	}) != nil {
		return
	}
	timeout := transport.GoodbyeTimeout
	if errors.Is(reason, transport.ErrGoodbye) {
		timeout = writeWait
	}
	written := c.awaitWrites(subscriptions, timeout) == nil
	closed := make(chan struct{})
	if c.Locked(func() { c.closeSession(subscriptions, written, closed) }) != nil {
		return
	}
	// This wait ends, since a send waits for room only until its destination's timeout.
	select {
	case <-closed:
	case <-c.Context().Done():
	}
}

// closeSession runs under the broker's lock. It closes done once every frame has been answered.
func (c *connection) closeSession(subscriptions []*subscription, written bool, done chan struct{}) {
	if c.Session.Closed() && len(c.answers) == 0 {
		close(done)
		return
	}
	if c.allAnswered = done; c.Session.Closed() {
		return
	}
	// Return the unacknowledged messages at once, so that other consumers can make room for a SEND that waits.
	for _, s := range subscriptions {
		c.closeSubscription(s, written)
	}
	if c.disconnect.frame == 0 {
		c.disconnect.frame = c.framesRead.Add(1)
	}
	c.answerFor(c.disconnect)
	closeNow := func() { c.Session.Close(model.Seen{All: true}, func() { c.finish(c.disconnect, nil) }) }
	if c.Session.HoldsRequests() {
		// Closing would roll back a transaction whose COMMIT is held.
		c.Session.InOrder(closeNow)
	} else {
		closeNow()
	}
}
