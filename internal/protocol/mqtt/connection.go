// Package mqtt serves MQTT 3.1, 3.1.1 and 5. It translates packets into calls of a session.Device, which keeps the
// subscriptions, the packet identifiers and the will.
package mqtt

import (
	"context"
	"errors"
	"net"
	"time"

	wire "github.com/keelmq/keelmq/internal/codec/mqtt"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/session"
	"github.com/keelmq/keelmq/internal/transport"
)

// connection implements transport.Protocol. A broker may have 100,000 idle ones, so an idle connection has no buffer, map or timer.
type connection struct {
	*transport.Conn[outgoing]

	// The login sets these.
	id     string
	device *session.Device
	// maxPacketBytes is the most that the client takes.
	maxPacketBytes int
	keepAlive      time.Duration
	version        wire.Version
	// wantsProblems is false if the client has asked for no reason strings in acknowledgements.
	wantsProblems bool

	// These belong to the reader goroutine.
	decoder   wire.Decoder
	topics    topics
	published int64
	stall     *stallWatch
	// goodbye is set once the client has sent DISCONNECT.
	goodbye *goodbye

	// The broker's lock guards these.
	//
	// unanswered counts the CONNECT and the publishes of QoS 1 and 2 whose outcome is not known yet.
	// unreleased counts the publishes of QoS 2 without a PUBREL.
	unanswered, unreleased int32
	// accepted is set once the CONNACK is queued. No DISCONNECT may come before it.
	accepted bool
	// ending is set once the broker has decided to close the connection. No later request takes effect.
	ending *ending

	// These belong to Encode. wroteLast is set once a packet has been written that nothing may follow.
	wroteConnack, wroteLast bool
}

// goodbye is a client's DISCONNECT.
type goodbye struct {
	keepWill bool
	// expiry is nil unless the packet changes the session's expiry.
	expiry *time.Duration
}

// ending is the broker's decision to close a connection. The earlier publishes are answered first, since the client would send them again.
type ending struct {
	reason wire.Reason
	cause  error
	// announced is closed once the last packet is queued.
	announced chan struct{}
	done      bool
}

// connectionBytes is the memory of a connection, without its read buffer and its topics.
const connectionBytes = 320

// Handle is a transport.Handler for MQTT.
func Handle(ctx context.Context, shared *transport.Shared, socket net.Conn) {
	transport.Run(ctx, shared, socket, "MQTT", func(c *transport.Conn[outgoing]) transport.Protocol[request, outgoing] {
		c.Linger = true
		return &connection{Conn: c, maxPacketBytes: wire.MaxPacketBytes}
	})
}

// Drained implements transport.Idler.
func (c *connection) Drained() bool { return c.decoder.Drained() }

// Idle implements transport.Idler.
func (c *connection) Idle() {
	c.decoder.Release()
	c.topics.latest = nil
	c.stall.stop()
	c.stall = nil
	c.SetDecoderBytes(c.topics.aliasBytes)
}

// Close implements transport.Protocol.
func (c *connection) Close(reason error) {
	c.Idle()
	if c.Session == nil {
		return
	}
	if c.goodbye != nil {
		if reason = c.leave(); reason == nil {
			return
		}
	}
	if fault, ok := errors.AsType[*wire.Error](reason); ok {
		c.endAndWait(fault.Reason, reason)
	} else if errors.Is(reason, transport.ErrSilent) {
		c.endAndWait(wire.KeepAliveTimeout, reason)
	}
}

// leave obeys a DISCONNECT, and waits for the client's publishes, because many clients publish and disconnect at once.
// It returns an error if the DISCONNECT is not allowed.
func (c *connection) leave() (fault error) {
	var closed chan struct{}
	_ = c.Locked(func() { // if the term has ended, the next leader deals with the will
		if c.Session.Closed() {
			return
		}
		if expiry := c.goodbye.expiry; expiry != nil {
			if err := c.device.SetExpiry(*expiry); err != nil {
				fault = wire.Errorf(wire.ProtocolError, "bad DISCONNECT: %v", err)
				return
			}
		}
		closed = make(chan struct{})
		c.device.Disconnect(c.goodbye.keepWill)
		c.Session.Close(model.Seen{All: true}, func() { close(closed) })
	})
	if closed != nil {
		// This wait ends, since a publish waits for room only until its destination's timeout.
		select {
		case <-closed:
		case <-c.Context().Done():
		}
	}
	return fault
}

func (c *connection) endAndWait(reason wire.Reason, cause error) {
	var e *ending
	if c.Locked(func() { e = c.end(reason, cause) }) != nil {
		return
	}
	select {
	case <-e.announced:
	case <-c.Context().Done():
	case <-time.After(transport.GoodbyeTimeout):
		_ = c.Locked(c.announceEnd) // the connection ends with its term anyway
	}
}

// end starts to close the connection, unless that has begun. It runs under the broker's lock, and does not call the session.
func (c *connection) end(reason wire.Reason, cause error) *ending {
	if c.ending == nil {
		c.ending = &ending{reason: reason, cause: cause, announced: make(chan struct{})}
		c.Resume()
	}
	if c.unanswered == 0 {
		c.announceEnd()
	}
	return c.ending
}

// announceEnd queues the last packet, once.
func (c *connection) announceEnd() {
	e := c.ending
	if e.done {
		return
	}
	e.done = true
	close(e.announced)
	last := outgoing{last: true}
	if c.version == wire.V5 && c.accepted {
		last.encoded = c.withReasonString(e.cause, func(ps wire.Properties) []byte { return wire.AppendDisconnect(nil, e.reason, ps) })
	}
	c.Answer(last)
}

// hangUp closes the connection because of a refusal that no acknowledgement can carry. It runs under the broker's lock.
// With atOnce, the publishes that are still unanswered stay so.
func (c *connection) hangUp(reason wire.Reason, cause error, atOnce bool) {
	if c.end(reason, cause); atOnce {
		c.announceEnd()
	}
	if c.ending.done {
		c.EndAfterRefusal()
	}
}

// answered follows the answer to a request that unanswered counts.
func (c *connection) answered() {
	if c.unanswered--; c.unanswered == maxUnanswered-1 {
		c.Resume()
	}
	if e := c.ending; e != nil && !e.done && c.unanswered == 0 {
		c.hangUp(e.reason, e.cause, true)
	}
}

// ExplainEviction implements transport.Explainer.
func (c *connection) ExplainEviction(cause error) bool {
	if c.version != wire.V5 || !c.accepted {
		return false
	}
	c.end(evictionReason(cause), cause)
	c.announceEnd()
	return true
}
