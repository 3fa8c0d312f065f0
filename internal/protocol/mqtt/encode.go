package mqtt

import (
	"sync"

	wire "github.com/keelmq/keelmq/internal/codec/mqtt"
	"github.com/keelmq/keelmq/internal/convert"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/transport"
)

// outgoing is a delivery, an acknowledgement, a PINGRESP, or any other packet in its encoding.
type outgoing struct {
	// kind is zero for an encoded packet.
	kind   wire.Type
	id     uint16
	reason wire.Reason

	qos               model.QoS
	retain, duplicate bool
	// last is set if nothing may be written after the item.
	last bool

	message *model.Message
	// topic is the JMS name.
	topic           string
	subscriptionIDs []uint32

	encoded []byte
}

func deliveryItem(d *model.Delivery) outgoing {
	return outgoing{
		kind: wire.PUBLISH, message: d.Message, topic: d.Destination.Name,
		id: d.MQTT.PacketID, qos: d.MQTT.QoS, retain: d.MQTT.Retain, duplicate: d.MQTT.Duplicate, subscriptionIDs: d.MQTT.SubscriptionIDs,
	}
}

// Prepare implements transport.Protocol.
func (*connection) Prepare(d model.Delivery) (item outgoing, slow bool) {
	return deliveryItem(&d), d.Message.Compressed || convert.IsSlow(d.Message)
}

// maxMeasuredBytes is the largest message that Fits converts under the broker's lock.
const maxMeasuredBytes = 8 << 10

// Fits implements session.DeviceOutput. If the answer would take long, it says yes, and Encode skips the message if need be.
func (c *connection) Fits(d *model.Delivery) bool {
	switch m := d.Message; {
	case isPlain(m) && len(m.Content) > c.maxPacketBytes:
		return false
	case c.maxPacketBytes >= wire.MaxBodyBytes, m.Compressed, m.Bytes() > maxMeasuredBytes:
		return true
	}
	p := publishes.Get().(*wire.Publish)
	defer recycle(p)
	payload, isText, _ := payloadOf(d.Message, 0) // the body is not compressed
	c.fill(p, new(deliveryItem(d)), payload, isText)
	return p.Bytes(c.version) <= c.maxPacketBytes
}

// publishes keeps the memory in which topics and properties are built.
var publishes = sync.Pool{New: func() any { return new(wire.Publish) }}

func recycle(p *wire.Publish) {
	if *p = (wire.Publish{Topic: p.Topic[:0], Properties: p.Properties[:0]}); cap(p.Topic)+cap(p.Properties) <= maxMeasuredBytes {
		publishes.Put(p)
	}
}

// Encode implements transport.Protocol.
func (c *connection) Encode(out *transport.FrameWriter, items []outgoing) (afterWrite func(), err error) {
	p := publishes.Get().(*wire.Publish)
	defer recycle(p)
	var skipped []uint16
	for i := 0; i < len(items) && err == nil && !c.wroteLast; i++ {
		item := &items[i]
		switch c.wroteLast = item.last; item.kind {
		case wire.PUBLISH:
			var fits bool
			if fits, err = c.writePublish(out, p, item); !fits {
				skipped = append(skipped, item.id)
			}
			continue
		case wire.PINGRESP:
			if !c.wroteConnack { // the stall watch does not know that the login still waits for its commit
				continue
			}
			out.Buf = wire.AppendPingresp(out.Buf)
		case wire.PUBACK, wire.PUBREC, wire.PUBREL, wire.PUBCOMP:
			out.Buf = wire.AppendAck(out.Buf, c.version, item.kind, item.id, item.reason, nil)
		default:
			if len(item.encoded) == 0 {
				continue
			}
			out.Buf, c.wroteConnack = append(out.Buf, item.encoded...), true
		}
		err = out.EndFrame(nil, 0)
	}
	if skipped == nil {
		return nil, err
	}
	return c.skipper(skipped), err
}

func (c *connection) skipper(packetIDs []uint16) func() {
	return func() {
		for _, id := range packetIDs {
			c.device.Skip(id)
		}
	}
}

// writePublish writes a delivery, unless it is too large for the client.
func (c *connection) writePublish(out *transport.FrameWriter, p *wire.Publish, item *outgoing) (fits bool, err error) {
	if !convert.IsSlow(item.message) {
		return c.writeWithin(transport.LargeFrameBytes, out, p, item)
	}
	return c.writeReserving(convert.JMSBytes(item.message), out, p, item)
}

// writeWithin is writePublish with memory for a body of limitBytes. If the body inflates to more, it reserves more and tries again.
func (c *connection) writeWithin(limitBytes int, out *transport.FrameWriter, p *wire.Publish, item *outgoing) (fits bool, err error) {
	payload, isText, err := payloadOf(item.message, limitBytes)
	if err != nil {
		most := int(c.Shared.MaxFrameBytes)
		if limitBytes >= most {
			return false, nil
		} else if limitBytes < transport.UnsizedFrameBytes {
			most = min(most, transport.UnsizedFrameBytes)
		}
		return c.writeReserving(most, out, p, item)
	}
	if c.fill(p, item, payload, isText); p.Bytes(c.version) > c.maxPacketBytes {
		return false, nil
	}
	if out.Buf = p.AppendHead(out.Buf, c.version); len(payload) < transport.WriteBufferBytes {
		out.Buf, payload = append(out.Buf, payload...), nil
	}
	return true, out.EndFrame(payload, len(out.Buf))
}

func (c *connection) writeReserving(bytes int, out *transport.FrameWriter, p *wire.Publish, item *outgoing) (bool, error) {
	var fits bool
	err := c.WriteLarge(bytes, func() (err error) {
		fits, err = c.writeWithin(bytes, out, p, item)
		return err
	})
	return fits, err
}
