// Package stomp serves STOMP 1.0 to 1.2 in ActiveMQ's dialect, on a socket or a
// WebSocket, by translating frames into core's terms.
//
// Each connection has two goroutines. The reader decodes whatever has arrived and
// gives it to core in one turn. The writer encodes and writes what core has queued,
// and then acknowledges what it wrote for subscriptions in auto mode.
package stomp

import (
	"context"
	"errors"
	"net"
	"sync/atomic"
	"time"

	"github.com/keelmq/keelmq/internal/broker"
	wire "github.com/keelmq/keelmq/internal/codec/stomp"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/node"
	"github.com/keelmq/keelmq/internal/session"
	"github.com/keelmq/keelmq/internal/transport"
)

type connection struct {
	shared  *transport.Shared
	socket  net.Conn
	carrier carrier
	ctx     context.Context
	cancel  context.CancelCauseFunc
	outbox  *transport.Outbox[outgoing]
	// resumed has a value when core may have ended a pause.
	resumed chan struct{}
	// writerGone is closed when nothing more will be written.
	writerGone chan struct{}

	// framesRead numbers the frames after CONNECT.
	framesRead atomic.Int64

	// These are set by the login.
	term       *node.Term
	id         string
	version    wire.Version
	beatPeriod time.Duration

	// These belong to the reader.
	reader  transport.Reader
	decoder *wire.Decoder
	sent    int64
	// releases give back the budget of the large frame being handled.
	releases []func()
	// farewell is the receipt that DISCONNECT asked for.
	farewell receipt
	// unsubscribing is the UNSUBSCRIBE that ended the batch.
	unsubscribing *unsubscribing

	// The turn guards these.
	session       *session.Session
	producer      *session.Sender
	subscriptions map[int64]*subscription
	byID          map[string][]*subscription
	// unacked has the deliveries that an ACK may name by each key, oldest first.
	unacked      map[string][]*unacked
	transactions map[string]*transaction
	// serial numbers subscriptions, transactions and deliveries.
	serial int64
	// answers is those that are not yet in the outbox, in the order of their frames.
	// allAnswered, if set, is closed when there are none.
	answers     []answer
	allAnswered chan struct{}
	// lostSends counts the open transactions in which a SEND was refused.
	lostSends int
	// lastFrame, if set, is the frame whose failure has ended the connection.
	lastFrame int64
}

// Handle is a transport.Handler for STOMP straight on a socket.
func Handle(ctx context.Context, shared *transport.Shared, socket net.Conn) {
	handle(ctx, shared, socket, func(r *transport.Reader) (carrier, error) { return &stream{Reader: r}, nil })
}

func handle(ctx context.Context, shared *transport.Shared, socket net.Conn, open func(*transport.Reader) (carrier, error)) {
	c := &connection{
		shared: shared, socket: socket, outbox: transport.NewOutbox[outgoing](shared),
		resumed: make(chan struct{}, 1), writerGone: make(chan struct{}),
		reader: transport.Reader{Socket: socket, Deadline: time.Now().Add(transport.LoginTimeout)},
	}
	c.ctx, c.cancel = context.WithCancelCause(ctx)
	defer c.cancel(nil) // in case of a panic
	defer c.outbox.Close()
	defer context.AfterFunc(c.ctx, func() { _ = socket.Close() })() // only to end reads and writes
	// The deadline also covers the writes of a handshake.
	err := socket.SetWriteDeadline(c.reader.Deadline.Add(transport.GoodbyeTimeout))
	if err == nil {
		c.carrier, err = open(&c.reader)
	}
	if err == nil {
		err = c.serve()
	}
	c.cancel(err)
	shared.LogEnd("STOMP", socket, context.Cause(c.ctx))
}

func (c *connection) serve() error {
	c.decoder = wire.NewDecoder(c.carrier, transport.LoginFrameBytes)
	first, err := c.decoder.Decode()
	if err != nil {
		err = explainWrongPort(c.socket, err)
		if isFraming(err) {
			c.refuse(errorFrame(err, receipt{}))
		}
		return err
	}
	keepBytes(first)
	if err := c.logIn(first); err != nil {
		refusal := errorFrame(err, receiptOf(first, 0))
		if errors.Is(err, errNoVersion) {
			refusal.Add("version", "1.0,1.1,1.2")
		}
		c.refuse(refusal)
		return err
	}
	defer context.AfterFunc(c.term.Context(), func() { c.cancel(context.Cause(c.term.Context())) })()
	return c.shared.Converse(c.cancel, func() error {
		err := c.readRequests()
		c.frameHandled()
		c.leave(err)
		if isFraming(err) {
			c.answer(errorFrame(err, receipt{}))
		}
		return err
	}, (&writer{connection: c}).run)
}

func isFraming(err error) bool {
	_, foreign := errors.AsType[*wire.ForeignError](err)
	return foreign || errors.Is(err, wire.ErrMalformed) || errors.Is(err, wire.ErrTooLarge)
}

// refuse says why to a peer that has no writer.
func (c *connection) refuse(f *wire.Frame) {
	defer time.AfterFunc(transport.GoodbyeTimeout, func() { _ = c.socket.Close() }).Stop() // only to end the wait
	if c.carrier.write(appendHead(nil, f, c.version), f.Body) == nil && c.carrier.flush() == nil {
		c.carrier.hangUp()
	}
}

// handleOf puts everything in session -1, as ActiveMQ does.
func (c *connection) handleOf(value int64) model.Handle {
	return model.Handle{Connection: c.id, Session: -1, Value: value}
}

func (c *connection) nextSerial() int64 {
	c.serial++
	return c.serial
}

func (c *connection) budget() *wire.Budget {
	hold := func(deadline time.Time, release func(), err error) error {
		if err == nil {
			c.reader.Deadline, c.releases = deadline, append(c.releases, release)
		}
		return err
	}
	return &wire.Budget{
		FreeBytes: transport.LargeFrameBytes, UnsizedBytes: transport.UnsizedFrameBytes,
		Unsized: func() error { return hold(c.shared.AdmitUnsizedFrame(c.ctx)) },
		Sized:   func(size int) error { return hold(c.shared.AdmitFrame(c.ctx, c.term, size)) },
	}
}

func (c *connection) frameHandled() {
	for _, release := range c.releases {
		release()
	}
	c.releases, c.reader.Deadline = nil, time.Time{}
}

// leave closes core's end of the connection. However the socket ended, the sends
// that came whole are seen through: many clients send and hang up at once.
func (c *connection) leave(reason error) {
	defer c.term.Turn(func(*broker.Broker) { c.session.Drop() })
	var subscriptions []*subscription
	c.term.Turn(func(*broker.Broker) {
		if c.session.Closed() {
			return
		}
		for _, s := range c.subscriptions {
			subscriptions = append(subscriptions, s)
			s.stop()
		}
	})
	patience := transport.GoodbyeTimeout
	if errors.Is(reason, transport.ErrGoodbye) {
		patience = writeWait
	}
	written := c.awaitWrites(subscriptions, patience) == nil
	closed := make(chan struct{})
	if !c.term.Turn(func(*broker.Broker) { c.close(subscriptions, written, closed) }) {
		return
	}
	// A send that waits for room ends with its destination's timeout.
	select {
	case <-closed:
	case <-c.ctx.Done():
	}
}

// close runs inside a turn. It closes done once every frame has been answered.
func (c *connection) close(subscriptions []*subscription, written bool, done chan struct{}) {
	if c.session.Closed() && len(c.answers) == 0 {
		close(done)
		return
	}
	if c.allAnswered = done; c.session.Closed() {
		return
	}
	// The messages return at once, so that other consumers can make room for a SEND that waits.
	for _, s := range subscriptions {
		c.closeSubscription(s, written)
	}
	if c.farewell.frame == 0 {
		c.farewell.frame = c.framesRead.Add(1)
	}
	c.answerFor(c.farewell)
	closeInCore := func() { c.session.Close(model.Seen{All: true}, func() { c.finish(c.farewell, nil) }) }
	if c.session.HoldsRequests() {
		// Closing would roll back a transaction whose COMMIT is held.
		c.session.InOrder(closeInCore)
	} else {
		closeInCore()
	}
}

// Resume implements session.Output.
func (c *connection) Resume() {
	select {
	case c.resumed <- struct{}{}:
	default:
	}
}

// Evict implements session.Output.
func (c *connection) Evict(reason error) { c.cancel(reason) }
