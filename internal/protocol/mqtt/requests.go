package mqtt

import (
	"time"

	wire "github.com/keelmq/keelmq/internal/codec/mqtt"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/transport"
)

// request is a packet, with whatever work on it could be done outside the broker's lock.
type request struct {
	kind wire.Type
	id   uint16
	qos  model.QoS
	// failed is set for an acknowledgement whose reason code is one of failure.
	failed bool
	// A PUBLISH has a topic, and either a message or an error. repeated is its DUP flag.
	repeated bool
	topic    *topic
	message  *model.Message
	err      error
	// filters is set for a SUBSCRIBE or an UNSUBSCRIBE.
	filters *filters
}

// IsSend implements transport.Protocol.
func (*connection) IsSend(r *request) bool { return r.message != nil }

// maxUnanswered is how many publishes may await their outcome before the next must wait. MQTT 3 announces no
// such limit, and some MQTT 5 clients ignore the receive maximum, so a client past it is slowed down and not refused.
const maxUnanswered = 4 * receiveMaximum

// Paused implements transport.Protocol.
func (c *connection) Paused(next *request) bool {
	switch {
	case c.ending != nil || c.Session.Closed():
		return false
	case next.filters != nil:
		return c.Session.AwaitsSends()
	default:
		return next.kind == wire.PUBLISH && c.unanswered >= maxUnanswered
	}
}

// Decode implements transport.Protocol.
func (c *connection) Decode(batch []request) ([]request, error) {
	c.stall.handled()
	c.SetDecoderBytes(c.decoder.HeldBytes() + c.topics.aliasBytes)
	var p wire.Packet
	var now int64
	var err error
	published, awaited := false, false
	for len(batch) == 0 || len(batch) < transport.MaxBatch && c.decoder.Ready() {
		if err = c.decoder.Next(&p); err != nil {
			break
		}
		if p.Type == wire.PUBLISH && !published {
			published, now = true, time.Now().UnixMilli()
		}
		r := request{kind: p.Type}
		if err = c.parse(&p, &r, now); err != nil {
			break
		}
		batch, awaited = append(batch, r), awaited || r.kind != wire.PUBLISH || r.qos > model.AtMostOnce
	}
	if len(batch) > 0 {
		c.watchForStall()
	}
	switch {
	case err != nil:
		return batch, err
	case awaited:
		return batch, c.Reader.Awaited()
	default:
		return batch, c.Reader.Streamed(len(batch))
	}
}

func (c *connection) parse(p *wire.Packet, r *request, now int64) (err error) {
	if err := p.CheckFromClient(c.version); err != nil {
		return err
	}
	switch p.Type {
	case wire.PUBLISH:
		return c.parsePublish(p, r, now)
	case wire.PUBACK, wire.PUBREC, wire.PUBREL, wire.PUBCOMP:
		var reason wire.Reason
		r.id, reason, err = wire.ParseAck(c.version, p.Type, p.Body)
		r.failed = reason.Failed()
		return err
	case wire.SUBSCRIBE, wire.UNSUBSCRIBE:
		return c.parseFilters(p, r)
	case wire.PINGREQ:
		return nil
	case wire.DISCONNECT:
		return c.parseDisconnect(p)
	case wire.CONNECT:
		return wire.Errorf(wire.ProtocolError, "a connection may have only one CONNECT")
	default:
		return wire.Errorf(wire.ProtocolError, "an AUTH needs an authentication method, and the broker has none")
	}
}

func (c *connection) parseDisconnect(p *wire.Packet) error {
	d, err := wire.ParseDisconnect(c.version, p.Body)
	if err != nil {
		return err
	}
	c.goodbye = &goodbye{keepWill: d.Reason != wire.Success}
	if n, found := d.Properties.Number(wire.SessionExpiry); found {
		c.goodbye.expiry = new(seconds(n))
	}
	return transport.ErrGoodbye
}

// Handle implements transport.Protocol.
func (c *connection) Handle(r request) {
	if c.ending != nil || c.Session.Closed() {
		c.ignore(&r)
		return
	}
	// A client may repeat an acknowledgement after a reconnect, so one with an unknown packet identifier is no fault.
	switch r.kind {
	case wire.PUBLISH:
		c.publish(&r)
	case wire.PUBREL:
		c.release(r.id)
	case wire.PUBACK:
		c.device.Acknowledge(r.id, r.failed)
	case wire.PUBREC:
		if !c.device.Received(r.id, r.failed) && !r.failed {
			c.Answer(outgoing{kind: wire.PUBREL, id: r.id, reason: wire.PacketIDNotFound})
		}
	case wire.PUBCOMP:
		c.device.Completed(r.id)
	case wire.SUBSCRIBE:
		c.subscribe(r.id, r.filters)
	case wire.UNSUBSCRIBE:
		c.unsubscribe(r.id, r.filters)
	default:
		c.Answer(outgoing{kind: wire.PINGRESP})
	}
}

// Release implements session.DeviceOutput.
func (c *connection) Release(packetID uint16) { c.Answer(outgoing{kind: wire.PUBREL, id: packetID}) }
