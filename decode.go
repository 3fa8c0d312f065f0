package keelmq

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/keelmq/keelmq/internal/codec/openwire"
	"github.com/keelmq/keelmq/internal/codec/primitive"
)

// decode returns a message that shares nothing with d, so that a handler's changes to it cannot reach
// a retry. On an error the message has its headers, at least.
func decode(d *openwire.MessageDispatch, limitBytes int) (*Message, error) {
	wire := d.Message
	m := &Message{
		CorrelationID: wire.CorrelationID, Type: wire.JMSType, ReplyTo: Destination{wire.ReplyTo},
		Group: wire.GroupID, GroupSequence: wire.GroupSequence, Priority: min(max(int(wire.Priority), 0), 9),
		NonPersistent: !wire.Persistent, Expires: fromMilliseconds(wire.Expiration),
		ID: wire.MessageID.String(), Destination: Destination{wire.Destination},
		Timestamp: fromMilliseconds(wire.Timestamp), Redelivered: d.RedeliveryCounter > 0, Attempt: firstAttempt(d),
		UserID: wire.UserID, OriginalDestination: Destination{wire.OriginalDestination}, hasPriority: true,
	}
	if len(wire.Properties) > 0 {
		properties, err := primitive.DecodeMap(wire.Properties)
		if err != nil {
			return m, fmt.Errorf("message %s has unreadable properties: %w", m.ID, err)
		}
		m.Properties = fromMap(properties)
		deliveredKey := takeKey(m.Properties, deliveredKeyProperty)
		m.DedupKey = cmp.Or(takeKey(m.Properties, dedupProperty), deliveredKey)
		m.receivedKey = m.DedupKey
		if _, isNote := m.Properties[redeliveryDelayProperty].(int64); isNote && m.Redelivered {
			delete(m.Properties, redeliveryDelayProperty)
		}
	}
	if err := decodeBody(m, wire, limitBytes); errors.Is(err, openwire.ErrBodyTooLarge) {
		return m, fmt.Errorf("%w: message %s inflates beyond wireFormat.maxFrameSize (%d bytes)", ErrTooLarge, m.ID, limitBytes)
	} else if err != nil {
		return m, fmt.Errorf("message %s has an unreadable body: %w", m.ID, err)
	}
	return m, nil
}

// takeKey removes a deduplication key from the properties, and returns it as the text that KeelMQ compares.
// A key that stayed there would drop any message that the properties are copied to.
func takeKey(properties map[string]any, name string) (key string) {
	switch value := properties[name].(type) {
	case string:
		key = value
	case []byte:
		key = string(value)
	case int8, int16, int32, int64:
		key = fmt.Sprint(value)
	default:
		return ""
	}
	delete(properties, name)
	return key
}

func decodeBody(m *Message, wire *openwire.Message, limitBytes int) error {
	switch body := wire.Body(); body.Type {
	case openwire.BodyText:
		text, err := body.Text(limitBytes)
		m.Kind, m.Body = KindText, []byte(text)
		return err
	case openwire.BodyBytes, openwire.BodyObject:
		data, err := body.Bytes(limitBytes)
		if !body.Compressed {
			data = bytes.Clone(data)
		}
		if m.Kind, m.Body = KindBytes, data; body.Type == openwire.BodyObject {
			m.Kind = KindObject
		}
		return err
	case openwire.BodyMap:
		entries, err := body.Map(limitBytes)
		m.Kind, m.Map = KindMap, fromMap(entries)
		return err
	case openwire.BodyStream:
		values, err := body.Stream(limitBytes)
		m.Kind, m.Stream = KindStream, fromList(values)
		return err
	case openwire.BodyBlob:
		return errors.New("blob messages are not supported")
	}
	return nil
}

func firstAttempt(d *openwire.MessageDispatch) int { return int(max(d.RedeliveryCounter, 0)) + 1 }

func fromMilliseconds(ms int64) time.Time {
	if ms == 0 {
		return time.Time{}
	}
	return time.UnixMilli(ms)
}

func fromMap(entries primitive.Map) map[string]any {
	out := make(map[string]any, len(entries))
	for key, v := range entries {
		out[key] = fromValue(v)
	}
	return out
}

func fromList(values []primitive.Value) []any {
	out := make([]any, len(values))
	for i, v := range values {
		out[i] = fromValue(v)
	}
	return out
}

func fromValue(v primitive.Value) any {
	switch v.Kind() {
	case primitive.KindBool:
		return v.Bool()
	case primitive.KindByte:
		return int8(v.Int64())
	case primitive.KindChar:
		return Char(v.Int64())
	case primitive.KindShort:
		return int16(v.Int64())
	case primitive.KindInt:
		return int32(v.Int64())
	case primitive.KindLong:
		return v.Int64()
	case primitive.KindFloat:
		return float32(v.Float64())
	case primitive.KindDouble:
		return v.Float64()
	case primitive.KindString:
		return v.Text()
	case primitive.KindBytes:
		return append([]byte{}, v.Bytes()...)
	case primitive.KindMap:
		return fromMap(v.Map())
	case primitive.KindList:
		return fromList(v.List())
	}
	return nil
}
