package broker

import (
	"bytes"
	"strconv"
	"strings"

	"github.com/keelmq/keelmq/internal/codec/primitive"
	"github.com/keelmq/keelmq/internal/model/selector"
	"github.com/keelmq/keelmq/internal/storage/record"
)

func (e *effort) selects(s *selector.Selector, h *record.Header, redeliveries int32) bool {
	if s == nil {
		return true
	}
	e.spend(len(s.String()))
	return s.Matches(&fields{header: h, redeliveries: redeliveries, effort: e})
}

// mayReadCount is true for every selector that looks at the redelivery count.
func mayReadCount(s *selector.Selector) bool {
	text := selectorText(s)
	return strings.Contains(text, "JMSRedelivered") || strings.Contains(text, "JMSXDeliveryCount")
}

// fields is a message as a selector sees it.
type fields struct {
	header       *record.Header
	redeliveries int32
	effort       *effort
	// decoded keeps a long selector from scanning long properties again and again.
	decoded primitive.Map
}

const maxScannedPropertiesBytes = 2048

// Field implements selector.Fields.
func (f *fields) Field(name string) primitive.Value {
	h := f.header
	switch name {
	case "JMSMessageID":
		return primitive.String(h.ID.String())
	case "JMSCorrelationID":
		return optional(h.CorrelationID)
	case "JMSType":
		return optional(h.Type)
	case "JMSDestination":
		if !h.OriginalDestination.IsZero() {
			return primitive.String(h.OriginalDestination.String())
		}
		return primitive.String(h.Destination.String())
	case "JMSReplyTo":
		return optional(h.ReplyTo.String())
	case "JMSDeliveryMode":
		if h.Persistent {
			return primitive.String("PERSISTENT")
		}
		return primitive.String("NON_PERSISTENT")
	case "JMSPriority":
		return primitive.Int(int32(h.Priority))
	case "JMSTimestamp":
		return primitive.Long(h.Timestamp)
	case "JMSExpiration":
		return primitive.Long(h.Expiration)
	case "JMSRedelivered":
		return primitive.Bool(f.redeliveries > 0)
	case "JMSXDeliveryCount":
		return primitive.Int(f.redeliveries + 1)
	case "JMSXGroupID":
		return optional(h.GroupID)
	case "JMSXGroupSeq":
		return primitive.Int(h.GroupSequence)
	case "JMSActiveMQBrokerInTime":
		return primitive.Long(h.Arrival)
	case "JMSXUserID":
		if h.UserID != "" {
			return primitive.String(h.UserID)
		}
	}
	if len(h.Properties) <= maxScannedPropertiesBytes {
		return property(h, name)
	}
	f.effort.spend(len(h.Properties))
	if f.decoded == nil {
		f.decoded, _ = primitive.DecodeMap(h.Properties) // validated on arrival
	}
	return f.decoded[name]
}

func optional(s string) primitive.Value {
	if s == "" {
		return primitive.Value{}
	}
	return primitive.String(s)
}

func property(h *record.Header, name string) primitive.Value {
	v, _ := primitive.Lookup(h.Properties, name) // validated on arrival
	return v
}

// hasBrokerProperties is a quick test that is true for every message with a
// deduplication key or a timetable.
func hasBrokerProperties(m *record.Message) bool { return bytes.Contains(m.Properties, []byte("AMQ_")) }

// textOf returns a string or a whole number as text, and anything else as "".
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

// withProperties returns a copy of m with properties set and removed.
func withProperties(m *record.Message, set primitive.Map, remove ...string) *record.Message {
	clone := new(*m)
	// The message's were validated on arrival, and the broker's own always encode.
	clone.Properties, _ = primitive.With(m.Properties, set, remove...)
	return clone
}

func encodeMap(m primitive.Map) []byte {
	encoded, _ := primitive.AppendMap(nil, m) // short keys and flat values always encode
	return encoded
}
