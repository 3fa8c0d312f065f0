package stomp

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/keelmq/keelmq/internal/openwire"
	"github.com/keelmq/keelmq/internal/primitive"
	"github.com/keelmq/keelmq/internal/record"
	wire "github.com/keelmq/keelmq/internal/stomp"
)

// reserved is the headers that are not properties, in either direction. So
// nobody can pass a property off as the broker's word.
var reserved = map[string]bool{
	"destination": true, "persistent": true, "priority": true, "expires": true, "timestamp": true,
	"correlation-id": true, "type": true, "message-id": true, "redelivered": true,
	"JMSXUserID": true, "JMSXGroupID": true, "JMSXGroupSeq": true, "original-destination": true,
	"subscription": true, "ack": true, "receipt": true, "transaction": true, wire.ContentLength: true,
}

const (
	defaultPriority     = 4
	transformationError = "transformation-error"
)

func isTrue(value string) bool { return strings.EqualFold(strings.TrimSpace(value), "true") }

// numbers reads numeric headers, and keeps the first error.
type numbers struct {
	frame *wire.Frame
	err   error
}

// within returns the header's value or else the fallback, moved into the range.
func (n *numbers) within(header string, fallback, least, most int64) int64 {
	text, ok := n.frame.Lookup(header)
	if !ok {
		return fallback
	}
	value, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
	if err != nil && n.err == nil {
		n.err = fmt.Errorf("header %s must be a whole number, not %.40q", header, text)
	}
	return min(max(value, least), most)
}

// envelope turns a SEND into a message.
func (c *connection) envelope(f *wire.Frame) (*record.Message, error) {
	destination, err := c.destinationIn(f)
	if err != nil {
		return nil, err
	}
	c.sent++
	n := numbers{frame: f}
	m := &record.Message{Header: record.Header{
		ID:            record.MessageID{Producer: c.handleOf(1), Sequence: c.sent},
		Destination:   destination,
		CorrelationID: f.Get("correlation-id"),
		Type:          f.Get("type"),
		GroupID:       f.Get("JMSXGroupID"),
		GroupSequence: int32(n.within("JMSXGroupSeq", 0, math.MinInt32, math.MaxInt32)),
		Timestamp:     n.within("timestamp", time.Now().UnixMilli(), math.MinInt64, math.MaxInt64),
		Expiration:    n.within("expires", 0, 0, math.MaxInt64),
		Priority:      uint8(n.within("priority", defaultPriority, 0, 9)),
		Persistent:    isTrue(f.Get("persistent")),
	}}
	if n.err != nil {
		return nil, n.err
	}
	properties := primitive.Map{}
	for _, h := range slices.Backward(f.Headers) {
		if !reserved[h.Name] && h.Name != "" {
			properties[h.Name] = primitive.String(h.Value)
		}
	}
	if replyTo, ok := c.parseDestination(f.Get("reply-to")); ok {
		m.ReplyTo = replyTo
		delete(properties, "reply-to")
	}
	body, err := bodyOf(f, properties)
	if err != nil {
		return nil, err
	}
	m.Body, m.Content, f.Body = record.BodyKind(body.Type), body.Content, nil
	if len(properties) > 0 {
		if m.Properties, err = primitive.AppendMap(nil, properties); err != nil {
			return nil, err
		}
	}
	return m, c.shared.CheckSize(m)
}

// bodyOf follows ActiveMQ: a frame with content-length is bytes, unless it says otherwise.
func bodyOf(f *wire.Frame, properties primitive.Map) (openwire.Body, error) {
	_, isBytes := f.Lookup(wire.ContentLength)
	if kind, ok := f.Lookup("amq-msg-type"); ok {
		if isBytes = strings.EqualFold(kind, "bytes"); !isBytes && !strings.EqualFold(kind, "text") {
			return openwire.Body{}, fmt.Errorf("amq-msg-type must be text or bytes, not %.40q", kind)
		}
	}
	if isBytes {
		return openwire.BytesBody(f.Body), nil
	}
	if !utf8.Valid(f.Body) {
		return openwire.Body{}, errors.New("the body is not valid UTF-8: to send it as bytes, add a content-length header")
	}
	if name, ok := f.Lookup("transformation"); ok && name != "jms-byte" {
		body, err := parseTransformed(transformations[strings.ToLower(name)], f.Body)
		if err == nil {
			return body, nil
		}
		properties[transformationError] = primitive.String(err.Error())
	}
	return openwire.TextBody(string(f.Body))
}

// fillMessage makes f the MESSAGE for a delivery. body is the message's, inflated
// unless that failed with bodyErr.
func (c *connection) fillMessage(f *wire.Frame, item *outgoing, body openwire.Body, bodyErr error) {
	d, s := &item.delivery, item.subscription
	m := d.Message
	*f = wire.Frame{Command: "MESSAGE", Headers: f.Headers[:0]}
	optional := func(name, value string) {
		if value != "" {
			f.Add(name, wellFormed(value))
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
	if bodyErr == nil {
		bodyErr = fillBody(f, body, s.transformation)
	}
	if bodyErr != nil {
		// Withholding it would block the queue, and dropping it would lose it.
		f.Add(transformationError, bodyErr.Error())
		setCountedBody(f, m.Content)
	}
	if len(m.Properties) == 0 {
		return
	}
	own := wire.Frame{Headers: f.Headers}
	properties, _ := primitive.DecodeMap(m.Properties) // validated on arrival
	for _, name := range slices.Sorted(maps.Keys(properties)) {
		// A client may trim names, and may let the last of two win.
		trimmed := strings.TrimSpace(name)
		if _, taken := own.Lookup(trimmed); !taken && !reserved[trimmed] && trimmed != "" {
			f.Add(wellFormed(name), wellFormed(textOf(properties[name])))
		}
	}
}

// wellFormed replaces the half surrogate pairs that a Java string may hold.
func wellFormed(s string) string { return strings.ToValidUTF8(s, "\uFFFD") }

func setCountedBody(f *wire.Frame, body []byte) {
	f.Add(wire.ContentLength, strconv.Itoa(len(body)))
	f.Body = body
}

func fillBody(f *wire.Frame, body openwire.Body, transformation string) (err error) {
	switch {
	case body.Type == openwire.BodyBytes:
		setCountedBody(f, body.Content)
		return nil
	case body.Type == openwire.BodyText:
		f.Body, err = textIn(body)
	case body.Type == openwire.BodyMap && transformation != "":
		if f.Body, err = renderMap(transformation, body); err == nil {
			f.Add("transformation", transformation)
		}
	}
	if bytes.IndexByte(f.Body, 0) >= 0 {
		setCountedBody(f, f.Body)
	}
	return err
}

// textIn does not copy text that is the same in Java's UTF-8 as in the standard one.
func textIn(body openwire.Body) ([]byte, error) {
	if b := body.Content; len(b) >= 4 && int64(binary.BigEndian.Uint32(b)) == int64(len(b)-4) && utf8.Valid(b[4:]) {
		return b[4:], nil
	}
	text, err := body.Text(0)
	return []byte(wellFormed(text)), err
}

// fillBrowseEnd makes f the MESSAGE that follows a browser's last.
func (c *connection) fillBrowseEnd(f *wire.Frame, s *subscription) {
	*f = wire.Frame{Command: "MESSAGE", Headers: f.Headers[:0]}
	f.Add("destination", c.formatDestination(s.destination))
	f.Add("message-id", "0")
	f.Add("subscription", s.id)
	f.Add("browser", "end")
}

// textOf writes a property as Java's toString does, except that bytes are in hexadecimal.
func textOf(v primitive.Value) string {
	if text, ok := v.JavaText(); ok {
		return text
	}
	var parts []string
	switch v.Kind() {
	case primitive.KindBytes:
		return fmt.Sprintf("%x", v.Bytes())
	case primitive.KindList:
		for _, element := range v.List() {
			parts = append(parts, textOf(element))
		}
		return "[" + strings.Join(parts, ", ") + "]"
	case primitive.KindMap:
		for _, key := range slices.Sorted(maps.Keys(v.Map())) {
			parts = append(parts, key+"="+textOf(v.Map()[key]))
		}
		return "{" + strings.Join(parts, ", ") + "}"
	default:
		return "null"
	}
}
