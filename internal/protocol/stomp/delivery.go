package stomp

import (
	"bytes"
	"encoding/binary"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/keelmq/keelmq/internal/codec/openwire"
	"github.com/keelmq/keelmq/internal/codec/primitive"
	wire "github.com/keelmq/keelmq/internal/codec/stomp"
)

// fillMessage makes f the MESSAGE for a delivery. body is the message's inflated
// body, and bodyErr is the error from inflating it.
func (c *connection) fillMessage(f *wire.Frame, item *outgoing, body openwire.Body, bodyErr error) {
	d, s := &item.delivery, item.subscription
	m := d.Message
	*f = wire.Frame{Command: "MESSAGE", Headers: f.Headers[:0]}
	optional := func(name, value string) {
		if value != "" {
			f.Add(name, value)
		}
	}
	original := m.OriginalDestination
	if d.Destination != m.Destination {
		original = m.Destination
	}
	optional("destination", c.formatDestination(d.Destination))
	optional("message-id", m.ID.String())
	if s.hasID {
		f.Add("subscription", s.id)
	}
	optional("ack", item.ackID)
	f.Add("expires", strconv.FormatInt(m.Expiration, 10))
	f.Add("priority", strconv.Itoa(int(m.Priority)))
	f.Add("timestamp", strconv.FormatInt(m.Timestamp, 10))
	optional("correlation-id", m.CorrelationID)
	optional("type", m.Type)
	optional("JMSXUserID", m.UserID)
	if m.Persistent {
		f.Add("persistent", "true")
	}
	if d.Redeliveries > 0 {
		f.Add("redelivered", "true")
	}
	if !m.ReplyTo.IsZero() {
		optional("reply-to", c.formatDestination(m.ReplyTo))
	}
	if !original.IsZero() {
		optional("original-destination", c.formatDestination(original))
	}
	if isAdvisory(m) {
		fillAdvisory(f, m.Advisory, s.wantsXML)
	} else if bodyErr == nil {
		bodyErr = fillBody(f, body, s.wantsXML)
	}
	if m.External != nil {
		f.Add(transformationError, untransformed[openwire.BodyBlob])
		setCountedBody(f, []byte(m.External.URL))
	} else if bodyErr != nil {
		// Send the body as it is stored. Holding the message back would block the queue, and dropping it would lose it.
		f.Add(transformationError, bodyErr.Error())
		setCountedBody(f, m.Content)
	}
	if len(m.Properties) == 0 {
		return
	}
	own := wire.Frame{Headers: f.Headers}
	properties, _ := primitive.DecodeMap(m.Properties) // validated on arrival
	for _, name := range slices.Sorted(maps.Keys(properties)) {
		// A client may trim header names, and may use the last of two headers with the same name.
		header, trimmed := name, strings.TrimSpace(restoreBytes(name))
		_, taken := own.Lookup(trimmed)
		// Any sender may set the headers type and correlation-id, so a property can stand in for them.
		if taken || trimmed == "" || reserved[trimmed] && name != "type" && name != "correlation-id" {
			header = propertyPrefix + name
		}
		f.Add(header, properties[name].Describe())
	}
}

// propertyPrefix goes before the name of a property that would pass for one of the broker's headers.
const propertyPrefix = "property."

func setCountedBody(f *wire.Frame, body []byte) {
	f.Add(wire.ContentLength, strconv.Itoa(len(body)))
	f.Body = body
}

var untransformed = map[openwire.BodyType]string{
	openwire.BodyStream: "a stream message is not transformed: the body is as Java encodes it",
	openwire.BodyObject: "an object message is not transformed: the body is as Java serializes it",
	openwire.BodyBlob:   "a blob message is not transformed: the body is its URL",
}

func fillBody(f *wire.Frame, body openwire.Body, wantsXML bool) (err error) {
	switch body.Type {
	case openwire.BodyBytes:
		setCountedBody(f, body.Content)
		return nil
	case openwire.BodyText:
		f.Body, err = textIn(body)
	case openwire.BodyStream, openwire.BodyObject:
		f.Add(transformationError, untransformed[body.Type])
		setCountedBody(f, body.Content)
		return nil
	case openwire.BodyMap:
		transformation := mapJSON
		if wantsXML {
			transformation = mapXML
		}
		if f.Body, err = renderMap(transformation, body); err == nil {
			f.Add("transformation", transformation)
		}
	default:
	}
	if bytes.IndexByte(f.Body, 0) >= 0 {
		setCountedBody(f, f.Body)
	}
	return err
}

// textIn does not copy text that is the same in Java's UTF-8 as in the standard one.
func textIn(body openwire.Body) ([]byte, error) {
	b := body.Content
	whole := len(b) >= 4 && int64(binary.BigEndian.Uint32(b)) == int64(len(b)-4)
	if whole && utf8.Valid(b[4:]) {
		return b[4:], nil
	}
	text, err := body.Text(0)
	if whole && errors.Is(err, primitive.ErrInvalidText) {
		return b[4:], nil // the C++ client sends text in any charset
	}
	return []byte(wellFormed(text)), err
}

// fillBrowseEnd makes f the MESSAGE that follows a browser's last.
func (c *connection) fillBrowseEnd(f *wire.Frame, s *subscription) {
	*f = wire.Frame{Command: "MESSAGE", Headers: f.Headers[:0]}
	f.Add("destination", c.formatDestination(s.destination))
	f.Add("message-id", "0")
	if s.hasID {
		f.Add("subscription", s.id)
	}
	f.Add("browser", "end")
}
