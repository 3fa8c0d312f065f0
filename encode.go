package keelmq

import (
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/keelmq/keelmq/internal/codec/openwire"
	"github.com/keelmq/keelmq/internal/codec/primitive"
)

const (
	dedupProperty = "_AMQ_DUPL_ID"
	// deliveredKeyProperty holds a key that came with a delivery. No broker drops a message because of it.
	deliveredKeyProperty = "_AMQ_DELIVERED_DUPL_ID"
	// redeliveryDelayProperty is a broker's note on a redelivery, which stops Java from dead-lettering it unseen.
	redeliveryDelayProperty = "redeliveryDelay"
	delayProperty           = "AMQ_SCHEDULED_DELAY"
	// ActiveMQ marks what its scheduler delivers, and does not delay a marked message again.
	scheduledProperty = "scheduledJobId"
)

// encode fills in everything of wire but its ids. The result shares nothing with m, and its content
// may use the room of scratch.
func (s *settings) encode(wire *openwire.Message, to Destination, m *Message, scratch []byte) error {
	switch err := to.check(); {
	case err != nil:
		return err
	case m == nil:
		return errors.New("the message is nil")
	case m.Priority < 0 || m.Priority > 9:
		return fmt.Errorf("the priority %d is not from 0 to 9", m.Priority)
	case m.TTL < 0 || m.Delay < 0:
		return errors.New("TTL and Delay cannot be negative")
	}
	body, err := encodeBody(m, scratch)
	if err == nil && s.compress {
		body, err = body.Compress()
	}
	if err != nil {
		return err
	}
	properties, err := encodeProperties(m)
	if err != nil {
		return fmt.Errorf("properties: %w", err)
	}
	now := time.Now()
	*wire = openwire.Message{
		Destination: to.wire, ReplyTo: m.ReplyTo.wire, Properties: properties,
		GroupID: m.Group, GroupSequence: m.GroupSequence, CorrelationID: m.CorrelationID, JMSType: m.Type,
		Priority: int8(m.priority()), Persistent: !m.NonPersistent,
	}
	wire.SetBody(body)
	if !s.noTimestamps {
		wire.Timestamp = now.UnixMilli()
	}
	if m.TTL > 0 {
		wire.Expiration = now.UnixMilli() + ceilMilliseconds(m.TTL)
	} else if !m.Expires.IsZero() {
		wire.Expiration = max(m.Expires.UnixMilli(), 1)
	}
	return nil
}

func ceilMilliseconds(d time.Duration) int64 { return (d - 1).Milliseconds() + 1 }

func encodeBody(m *Message, scratch []byte) (openwire.Body, error) {
	hasBytes := m.Kind == KindText || m.Kind == KindBytes || m.Kind == KindObject
	if len(m.Body) > 0 && !hasBytes || len(m.Map) > 0 && m.Kind != KindMap || len(m.Stream) > 0 && m.Kind != KindStream {
		return openwire.Body{}, fmt.Errorf("the message's Kind is %v, but another kind of body is set", m.Kind)
	}
	switch m.Kind {
	case KindEmpty:
		return openwire.Body{}, nil
	case KindText:
		body, err := openwire.TextBody(m.Text())
		if errors.Is(err, primitive.ErrInvalidText) {
			err = fmt.Errorf("%w: send it as Bytes", err)
		}
		return body, err
	case KindBytes, KindObject:
		body := openwire.Body{Type: openwire.BodyBytes}
		if m.Kind == KindObject {
			body.Type = openwire.BodyObject
		}
		if len(m.Body) > 0 {
			body.Content = scratch[:0]
			body.Content = append(body.Content, m.Body...)
		}
		return body, nil
	case KindMap:
		content, err := encodeMap(m.Map)
		if err != nil {
			err = fmt.Errorf("map body: %w", err)
		}
		return openwire.Body{Type: openwire.BodyMap, Content: content}, err
	case KindStream:
		list, err := toValue(m.Stream, 0)
		if err != nil {
			return openwire.Body{}, fmt.Errorf("stream body: %w", err)
		}
		return openwire.StreamBody(list.List()...)
	}
	return openwire.Body{}, fmt.Errorf("%v is not a kind of body", m.Kind)
}

func encodeProperties(m *Message) ([]byte, error) {
	if _, ok := m.Properties[""]; ok {
		return nil, errors.New("a name is empty")
	}
	if m.DedupKey == "" && m.Delay == 0 {
		return encodeMap(m.Properties)
	}
	properties := make(map[string]any, len(m.Properties)+2)
	maps.Copy(properties, m.Properties)
	if m.DedupKey != "" {
		name := dedupProperty
		if m.DedupKey == m.receivedKey {
			name = deliveredKeyProperty
		}
		if properties[name] = m.DedupKey; !utf8.ValidString(m.DedupKey) {
			properties[name] = []byte(m.DedupKey)
		}
	}
	if m.Delay > 0 {
		properties[delayProperty] = ceilMilliseconds(m.Delay)
		delete(properties, scheduledProperty)
	}
	return encodeMap(properties)
}

// encodeMap differs from primitive.AppendMap in one way. Java writes the strings of a map as modified
// UTF-8 but reads those at the top level as standard UTF-8, so only the standard form gets a NUL or a
// character beyond the BMP to a Java application.
func encodeMap(entries map[string]any) ([]byte, error) {
	if len(entries) == 0 {
		return nil, nil
	}
	out := binary.BigEndian.AppendUint32(make([]byte, 0, 32*len(entries)), uint32(len(entries)))
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		var err error
		if out, err = appendEntry(out, key, entries[key]); err != nil {
			return nil, fmt.Errorf("%.64q: %w", key, err)
		}
	}
	return out, primitive.Check(out)
}

func appendEntry(out []byte, key string, entry any) ([]byte, error) {
	start := len(out)
	out, err := primitive.AppendUTF(append(out, 0, 0), key)
	if err != nil {
		return nil, err
	}
	keyBytes := len(out) - start - 2
	if keyBytes > math.MaxUint16 {
		return nil, fmt.Errorf("the name is longer than %d bytes", math.MaxUint16)
	}
	binary.BigEndian.PutUint16(out[start:], uint16(keyBytes))

	if text, ok := entry.(string); ok && utf8.ValidString(text) {
		const tagShortString, tagLongString = 9, 13
		if len(text) <= math.MaxInt16 {
			out = binary.BigEndian.AppendUint16(append(out, tagShortString), uint16(len(text)))
		} else {
			out = binary.BigEndian.AppendUint32(append(out, tagLongString), uint32(len(text)))
		}
		return append(out, text...), nil
	}
	value, err := toValue(entry, 1)
	if err != nil {
		return nil, err
	}
	return primitive.AppendStream(out, value)
}

func toValue(v any, depth int) (primitive.Value, error) {
	if depth > primitive.MaxDepth {
		return primitive.Value{}, fmt.Errorf("maps and lists nest more than %d deep", primitive.MaxDepth)
	}
	switch v := v.(type) {
	case nil:
		return primitive.Value{}, nil
	case bool:
		return primitive.Bool(v), nil
	case int8:
		return primitive.Byte(v), nil
	case int16:
		return primitive.Short(v), nil
	case int32:
		return primitive.Int(v), nil
	case int64:
		return primitive.Long(v), nil
	case int:
		// Java reads an int as either, but throws if asked to read a long as an int.
		if int(int32(v)) == v {
			return primitive.Int(int32(v)), nil
		}
		return primitive.Long(int64(v)), nil
	case float32:
		return primitive.Float(v), nil
	case float64:
		return primitive.Double(v), nil
	case Char:
		return primitive.Char(uint16(v)), nil
	case string:
		return primitive.String(v), nil
	case []byte:
		return primitive.Bytes(v), nil
	case []any:
		list := make([]primitive.Value, len(v))
		for i, element := range v {
			var err error
			if list[i], err = toValue(element, depth+1); err != nil {
				return primitive.Value{}, err
			}
		}
		return primitive.ListOf(list...), nil
	case map[string]any:
		entries := make(primitive.Map, len(v))
		for key, entry := range v {
			var err error
			if entries[key], err = toValue(entry, depth+1); err != nil {
				return primitive.Value{}, err
			}
		}
		return primitive.MapOf(entries), nil
	}
	return primitive.Value{}, fmt.Errorf("JMS has no type for a %T", v)
}
