// Package openwire serves ActiveMQ's Java client, and others that speak its
// protocol, by translating their commands into core's terms.
//
// Each connection has two goroutines. The reader decodes whatever has arrived and
// gives it to core in one turn. The writer encodes and writes what core has queued,
// unless that is so little that whoever took the turn has written it as an errand.
package openwire

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"time"

	"github.com/keelmq/keelmq/internal/broker"
	wire "github.com/keelmq/keelmq/internal/codec/openwire"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/node"
	"github.com/keelmq/keelmq/internal/session"
	"github.com/keelmq/keelmq/internal/transport"
)

type connection struct {
	shared *transport.Shared
	socket net.Conn
	term   *node.Term
	ctx    context.Context
	cancel context.CancelCauseFunc
	outbox *transport.Outbox[outgoing]
	// resumed has a value when core may have ended a pause.
	resumed chan struct{}
	// ending is closed when a refused send has ended the connection.
	ending chan struct{}
	// jakarta is set for the clients that know only the newer names of JMS's exceptions.
	jakarta bool
	version int32

	// These belong to the reader.
	reader  transport.Reader
	decoder *wire.Decoder
	// releaseFrame gives back the budget of the large frame being handled.
	releaseFrame func()

	// The turn guards these.
	id       wire.ConnectionID
	session  *session.Session
	sessions map[int64]*jmsSession
	replays  replays
}

// Handle is a transport.Handler.
func Handle(ctx context.Context, shared *transport.Shared, socket net.Conn) {
	c := &connection{
		shared: shared, socket: socket, outbox: transport.NewOutbox[outgoing](shared), resumed: make(chan struct{}, 1),
		ending: make(chan struct{}), reader: transport.Reader{Socket: socket},
	}
	c.ctx, c.cancel = context.WithCancelCause(ctx)
	defer c.cancel(nil) // in case of a panic
	defer c.outbox.Close()
	defer context.AfterFunc(c.ctx, func() { _ = socket.Close() })() // only to end reads and writes
	c.cancel(c.serve())
	c.logEnd(context.Cause(c.ctx))
}

func (c *connection) serve() error {
	terms, err := c.negotiate()
	if err != nil {
		return err
	}
	defer context.AfterFunc(c.term.Context(), func() { c.cancel(context.Cause(c.term.Context())) })()
	return c.shared.Converse(c.cancel, c.read, newWriter(c, terms).run)
}

func (c *connection) read() error {
	c.answer(&wire.BrokerInfo{
		BrokerID: wire.BrokerID(c.shared.Engine.BrokerID()), BrokerName: c.shared.Engine.BrokerName(),
		BrokerURL: "tcp://" + c.socket.LocalAddr().String(),
	})
	err := c.logIn()
	if err == nil {
		err = c.readRequests()
	}
	c.frameHandled()
	if c.session != nil {
		c.term.Turn(func(*broker.Broker) { c.session.Drop() })
	}
	if errors.Is(err, wire.ErrMalformed) || isFrameTooLarge(err) {
		c.answer(&wire.ConnectionError{Exception: &wire.Throwable{Class: wire.ClassIO, Message: err.Error()}})
	}
	return err
}

func isFrameTooLarge(err error) bool {
	_, ok := errors.AsType[*wire.FrameTooLargeError](err)
	return ok
}

// maxSilence is how long a client may be silent, unless it asks for less.
const maxSilence = 30 * time.Second

func (c *connection) negotiate() (terms wire.Terms, err error) {
	c.reader.Deadline = time.Now().Add(transport.LoginTimeout)
	ctx, cancel := context.WithDeadline(c.ctx, c.reader.Deadline)
	defer cancel()
	if c.term, err = c.shared.Engine.Lead(ctx); err != nil {
		return terms, err
	}
	offer := wire.DefaultOffer()
	offer.MaxFrameBytes, offer.ProviderName, offer.ProviderVersion = c.shared.MaxFrameBytes, "KeelMQ", c.shared.Version
	if c.shared.Engine.Clustered() {
		offer.MaxInactivity, offer.InitialDelay = transport.ClusterSilence, transport.ClusterFirstCheck
	}
	frame, err := wire.AppendOffer(nil, offer)
	if err != nil {
		return terms, err
	}
	// The deadline also covers a TLS handshake, which the first write starts.
	if err := c.socket.SetDeadline(c.reader.Deadline); err != nil {
		return terms, err
	}
	if _, err := c.socket.Write(frame); err != nil {
		return terms, err
	}
	c.decoder = wire.NewDecoder(&c.reader, transport.LoginFrameBytes)
	peer, err := c.decoder.ReadOffer()
	if err != nil {
		return terms, err
	}
	if terms, err = wire.Negotiate(offer, peer); err != nil {
		return terms, err
	}
	c.decoder.SetFormat(terms.Format)
	c.version = terms.Version
	c.jakarta = peer.ProviderName == "ActiveMQ" && strings.HasPrefix(peer.ProviderVersion, "6.0.")
	if terms.MaxInactivity > 0 {
		// A Java client sends its first keep-alive only after the initial delay.
		c.reader.Silence = min(peer.MaxInactivity, maxSilence) + terms.InitialDelay
	}
	if c.shared.Authenticate == nil {
		// Java logs in when a connection is first used, which may be much later.
		c.reader.Deadline = time.Time{}
	} else {
		c.reader.Quota = transport.LoginBytes
	}
	return terms, c.socket.SetWriteDeadline(time.Time{})
}

const maxAnswersBeforeLogin = 32

// logIn reads up to the ConnectionInfo. A client that is refused is kept for a
// moment, since closing at once could destroy the answer on its way.
func (c *connection) logIn() error {
	var refusal error
	for {
		cmd, err := c.decoder.Decode()
		if refusal != nil && errors.Is(err, transport.ErrOverQuota) {
			c.reader.Quota = 0
			_, _ = io.Copy(io.Discard, &c.reader) // the deadline ends it
		}
		if err != nil {
			return cmp.Or(refusal, err)
		}
		switch cmd := cmd.(type) {
		case *wire.ConnectionInfo:
			if refusal == nil {
				if refusal = c.connect(cmd); refusal == nil {
					c.reader.Deadline, c.reader.Quota = time.Time{}, 0
					c.decoder.SetMaxFrameBytes(c.shared.MaxFrameBytes)
					c.decoder.SetAdmit(transport.LargeFrameBytes, c.admitFrame)
					return nil
				}
				c.reader.Deadline = time.Now().Add(transport.GoodbyeTimeout)
			}
			c.finish(cmd, refusal)
		case *wire.KeepAliveInfo:
			c.keepAlive(cmd)
		case *wire.ConnectionControl, *wire.RemoveInfo, *wire.NullFrame:
			c.finish(cmd, nil)
		case *wire.ShutdownInfo:
			return cmp.Or(refusal, transport.ErrGoodbye)
		case *wire.BrokerInfo:
			c.finish(cmd, errNetworkOfBrokers)
			return errNetworkOfBrokers
		default:
			if refusal == nil {
				refusal = illegalState("%s came before the connection was opened", nameOf(cmd))
				c.reader.Deadline = time.Now().Add(transport.GoodbyeTimeout)
			}
			c.finish(cmd, refusal)
		}
		if c.outbox.UnreadAnswers() > maxAnswersBeforeLogin {
			return cmp.Or(refusal, transport.ErrNotReading)
		}
	}
}

func (c *connection) connect(info *wire.ConnectionInfo) error {
	user, err := c.shared.LogIn(c.ctx, c.socket, transport.Login{User: info.UserName, Password: info.Password})
	if err != nil {
		return err
	}
	if !c.term.Turn(func(b *broker.Broker) {
		c.session, err = session.Open(b, model.ConnInfo{
			ID: string(info.ConnectionID), ClientID: info.ClientID, User: user,
			Address: "tcp://" + c.socket.RemoteAddr().String(), Protocol: "openwire",
		}, c)
		if err == nil {
			c.id, c.sessions = info.ConnectionID, map[int64]*jmsSession{implicitSession: {}}
			if info.FailoverReconnect {
				c.replays = replays{under: true, open: map[wire.TransactionID]*replay{}}
			}
			c.finish(info, nil)
		}
	}) {
		// An answer would be an error to the application. A lost socket is a reason to fail over.
		c.outbox.Close()
		c.cancel(node.ErrStopped)
		return node.ErrStopped
	}
	return err
}

func (c *connection) admitFrame(size int) (err error) {
	c.reader.Deadline, c.releaseFrame, err = c.shared.AdmitFrame(c.ctx, c.term, size)
	return err
}

func (c *connection) frameHandled() {
	if c.releaseFrame != nil {
		c.releaseFrame()
		c.releaseFrame, c.reader.Deadline = nil, time.Time{}
	}
}

// Deliver implements session.Output.
func (c *connection) Deliver(d model.Delivery) bool {
	bytes := 100
	if d.Message != nil {
		bytes = d.Message.Bytes()
	}
	return c.outbox.Deliver(outgoing{delivery: d}, bytes)
}

// Resume implements session.Output.
func (c *connection) Resume() {
	select {
	case c.resumed <- struct{}{}:
	default:
	}
}

// Evict implements session.Output.
func (c *connection) Evict(reason error) {
	if errors.Is(reason, session.ErrSendRefused) {
		close(c.ending)
		transport.CloseSoon(c.cancel)
		return
	}
	c.cancel(reason)
}

func (c *connection) logEnd(err error) {
	if errors.Is(err, wire.ErrNotOpenWire) {
		err = fmt.Errorf("%w: STOMP and HTTP have ports of their own, and TLS must be on at both ends or neither", err)
	}
	c.shared.LogEnd("OpenWire", c.socket, err)
}
