package stomp

import (
	"errors"

	"github.com/keelmq/keelmq/internal/codec/openwire"
	wire "github.com/keelmq/keelmq/internal/codec/stomp"
	"github.com/keelmq/keelmq/internal/convert"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/transport"
)

// outgoing is a heart-beat, a frame, or a delivery for a subscription.
type outgoing struct {
	heartBeat bool
	frame     *wire.Frame

	subscription *subscription
	delivery     model.Delivery
	ackID        string
}

// autoAck is a delivery that counts as consumed once it has been written.
type autoAck struct {
	subscription *subscription
	ref          model.MessageRef
}

// Encode implements transport.Protocol.
func (c *connection) Encode(out *transport.FrameWriter, items []outgoing) (afterWrite func(), err error) {
	var message wire.Frame // reused for each MESSAGE
	var acks []autoAck
	for i := 0; i < len(items) && err == nil; i++ {
		switch item, s := &items[i], items[i].subscription; {
		case item.heartBeat:
			out.Buf = append(out.Buf, '\n')
			err = out.EndFrame(nil, 0)
		case item.frame != nil:
			err = c.writeFrame(out, item.frame)
		case s == nil || s.stopped.Load():
		case item.delivery.Message == nil:
			c.fillBrowseEnd(&message, s)
			err = c.writeFrame(out, &message)
		default:
			if err = c.writeDelivery(out, &message, item); s.mode == ackAuto {
				acks = append(acks, autoAck{s, item.delivery.Ref()})
			}
		}
	}
	if len(acks) == 0 {
		return nil, err
	}
	return func() { c.acceptWritten(acks) }, err
}

// acceptWritten runs under the broker's lock.
func (c *connection) acceptWritten(acks []autoAck) {
	for _, ack := range acks {
		if consumer := ack.subscription.consumer; consumer != nil {
			if err := consumer.Accept(ack.ref, nil); err != nil {
				c.Abort(err)
			}
		}
	}
}

// writeDelivery first converts a message that was sent with AMQP.
func (c *connection) writeDelivery(out *transport.FrameWriter, f *wire.Frame, item *outgoing) error {
	m := item.delivery.Message
	write := func() error {
		converted := *item
		converted.delivery.Message = convert.ToJMS(m)
		return c.writeMessage(out, f, &converted, transport.LargeFrameBytes)
	}
	if convert.IsSlow(m) {
		if bytes := convert.JMSBytes(m); bytes >= transport.LargeFrameBytes {
			return c.WriteLarge(bytes, write)
		}
	}
	return write()
}

// writeMessage writes a delivery whose body inflates to at most limit bytes. If the body
// is larger, writeMessage reserves memory for a higher limit and tries again.
func (c *connection) writeMessage(out *transport.FrameWriter, f *wire.Frame, item *outgoing, limit int) error {
	m := item.delivery.Message
	body, bodyErr := openwire.Body{Type: openwire.BodyType(m.Body), Compressed: m.Compressed, Content: m.Content}.Inflate(limit)
	if higher := int(c.Shared.MaxFrameBytes); errors.Is(bodyErr, openwire.ErrBodyTooLarge) && limit < higher {
		if limit < transport.UnsizedFrameBytes {
			higher = min(higher, transport.UnsizedFrameBytes)
		}
		return c.WriteLarge(higher, func() error { return c.writeMessage(out, f, item, higher) })
	}
	c.fillMessage(f, item, body, bodyErr)
	return c.writeFrame(out, f)
}

func (c *connection) writeFrame(out *transport.FrameWriter, f *wire.Frame) error {
	out.Buf = appendHead(out.Buf, f, c.version)
	bodyAt := len(out.Buf)
	if out.Buf = append(out.Buf, 0); !c.IsWebSocket() {
		out.Buf = append(out.Buf, '\n')
	}
	return out.EndFrame(f.Body, bodyAt)
}
