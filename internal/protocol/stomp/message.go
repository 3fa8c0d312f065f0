package stomp

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/keelmq/keelmq/internal/codec/openwire"
	"github.com/keelmq/keelmq/internal/codec/primitive"
	wire "github.com/keelmq/keelmq/internal/codec/stomp"
	"github.com/keelmq/keelmq/internal/model"
)

// reserved is the headers that are not properties, in either direction.
// So a sender cannot forge a header that the broker sets.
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
func (c *connection) envelope(f *wire.Frame, destination model.Destination) (*model.Message, error) {
	c.sent++
	n := numbers{frame: f}
	m := &model.Message{Header: model.Header{
		ID:            model.MessageID{Producer: c.handleOf(1), Sequence: c.sent},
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
		if !reserved[h.Name] {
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
	m.Body, m.Content, f.Body = model.BodyKind(body.Type), body.Content, nil
	if len(properties) > 0 {
		if m.Properties, err = primitive.AppendMapForJava(nil, properties); err != nil {
			return nil, err
		}
	}
	return m, nil
}

// bodyOf follows ActiveMQ: a frame with content-length is bytes, unless it says otherwise.
func bodyOf(f *wire.Frame, properties primitive.Map) (openwire.Body, error) {
	_, isBytes := f.Lookup(wire.ContentLength)
	if kind, ok := f.Lookup("amq-msg-type"); ok {
		if isBytes = strings.EqualFold(kind, "bytes"); !isBytes && !strings.EqualFold(kind, "text") {
			return openwire.Body{}, fmt.Errorf("amq-msg-type must be text or bytes, not %.40q", kind)
		}
	}
	// As text, a body that is not UTF-8 could be read by neither Java nor Go.
	if isBytes || !utf8.Valid(f.Body) {
		return openwire.BytesBody(f.Body), nil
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
