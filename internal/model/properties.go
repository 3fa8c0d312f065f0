package model

import (
	"bytes"
	"strconv"
	"strings"

	"github.com/keelmq/keelmq/internal/codec/primitive"
)

// DefaultPriority is the priority that JMS gives a message unless the sender chooses another.
const DefaultPriority = 4

// The functions here take messages that the broker has accepted, whose properties are known to decode.

// Property returns null if the message has no such property.
func Property(h *Header, name string) primitive.Value {
	v, _ := primitive.Lookup(h.Properties, name)
	return v
}

// TextProperty returns a string or a whole number as text, and any other value as "".
func TextProperty(h *Header, name string) string { return textOf(Property(h, name)) }

func textOf(v primitive.Value) string {
	switch v.Kind() {
	case primitive.KindString:
		return v.Text()
	case primitive.KindByte, primitive.KindShort, primitive.KindInt, primitive.KindLong:
		return strconv.FormatInt(v.Int64(), 10)
	default:
		return ""
	}
}

// NumberProperty reads a whole number, which STOMP sends as text. A missing property counts as zero.
func NumberProperty(h *Header, name string, least, most int64) (int64, error) {
	value := Property(h, name)
	if value.Kind() == primitive.KindNull {
		return 0, nil
	}
	n, err := strconv.ParseInt(strings.TrimSpace(textOf(value)), 10, 64)
	if err != nil || n < least || n > most {
		return 0, Refuse(MessageInvalid, "property %s must be a whole number from %d to %d", name, least, most)
	}
	return n, nil
}

// HasBrokerProperties is a quick test that is true for every message with a
// deduplication key or a timetable.
func HasBrokerProperties(m *Message) bool { return bytes.Contains(m.Properties, []byte("AMQ_")) }

// WithProperties returns a copy of m with some properties set and others removed.
func WithProperties(m *Message, set primitive.Map, remove ...string) *Message {
	clone := new(*m)
	clone.Properties, _ = primitive.With(m.Properties, set, remove...) // the broker's own values always encode
	if m.Encoding == AMQPEncoding {
		clone.Annotations, _ = primitive.With(m.Annotations, set, remove...)
	}
	return clone
}

// TextOrNull returns null for an empty string.
func TextOrNull(s string) primitive.Value {
	if s == "" {
		return primitive.Value{}
	}
	return primitive.String(s)
}

const (
	// dedupProperty holds an application's own key for a message, as in Artemis.
	dedupProperty = "_AMQ_DUPL_ID"
	// DeliveredKeyProperty repeats the key in each message that the broker hands out. An application
	// that sends such a message on copies both properties, which shows that it did not choose the key.
	DeliveredKeyProperty = "_AMQ_DELIVERED_DUPL_ID"
	// maxKeyBytes leaves room in a frame for the second copy of the key.
	maxKeyBytes = 4096
)

func keyText(v primitive.Value) string {
	if v.Kind() == primitive.KindBytes {
		return string(v.Bytes())
	}
	return textOf(v)
}

// DedupKey returns the deduplication key that the message's sender chose, or "".
func DedupKey(m *Message) string {
	if !HasBrokerProperties(m) {
		return ""
	}
	key := keyText(Property(&m.Header, dedupProperty))
	if key == "" || key == keyText(Property(&m.Header, DeliveredKeyProperty)) {
		return ""
	}
	return key
}

// CheckDedupKey refuses a key that is too long.
func CheckDedupKey(m *Message) error {
	if n := len(DedupKey(m)); n > maxKeyBytes {
		return Refuse(MessageInvalid, "%s is %d bytes long, and the limit is %d: use a hash of it", dedupProperty, n, maxKeyBytes)
	}
	return nil
}

// WithKeyDelivered returns the message as a client is to see it.
func WithKeyDelivered(m *Message) *Message {
	if key := DedupKey(m); key == "" || len(key) > maxKeyBytes {
		return m
	}
	return WithProperties(m, primitive.Map{DeliveredKeyProperty: Property(&m.Header, dedupProperty)})
}
