package keelmq

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"time"
	"unicode/utf8"

	"github.com/keelmq/keelmq/internal/client/brokerurl"
	"github.com/keelmq/keelmq/internal/client/conn"
	"github.com/keelmq/keelmq/internal/client/consume"
	"github.com/keelmq/keelmq/internal/client/values"
	"github.com/keelmq/keelmq/internal/client/wait"
	"github.com/keelmq/keelmq/internal/codec/openwire"
	"github.com/keelmq/keelmq/internal/codec/primitive"
)

// This file converts between a Message and its form in OpenWire.

const (
	dedupProperty = "_AMQ_DUPL_ID"
	// deliveredKeyProperty holds the key of a received message that is sent on. Brokers do not deduplicate by it.
	deliveredKeyProperty = "_AMQ_DELIVERED_DUPL_ID"
	// A broker adds redeliveryDelayProperty to a redelivery, so that Java's client does not dead-letter the
	// message before the application has seen it.
	redeliveryDelayProperty = "redeliveryDelay"
	delayProperty           = "AMQ_SCHEDULED_DELAY"
	// ActiveMQ's scheduler adds scheduledProperty to what it delivers, and never delays a message that has it.
	scheduledProperty = "scheduledJobId"
)

// encode fills in all of wire but its ids. The result shares no memory with m. Its content may use scratch as its buffer.
func encode(config *brokerurl.Config, wire *openwire.Message, to Destination, m *Message, scratch []byte) error {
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
	if err == nil && config.Compress {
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
	if !config.NoTimestamps {
		wire.Timestamp = now.UnixMilli()
	}
	if m.TTL > 0 {
		wire.Expiration = now.UnixMilli() + wait.Milliseconds(m.TTL)
	} else if !m.Expires.IsZero() {
		wire.Expiration = max(m.Expires.UnixMilli(), 1)
	}
	return nil
}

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
		content, err := values.EncodeMap[Char](m.Map)
		if err != nil {
			err = fmt.Errorf("map body: %w", err)
		}
		return openwire.Body{Type: openwire.BodyMap, Content: content}, err
	case KindStream:
		return values.EncodeStream[Char](m.Stream)
	}
	return openwire.Body{}, fmt.Errorf("%v is not a kind of body", m.Kind)
}

func encodeProperties(m *Message) ([]byte, error) {
	if _, ok := m.Properties[""]; ok {
		return nil, errors.New("a name is empty")
	}
	if m.DedupKey == "" && m.Delay == 0 {
		return values.EncodeMap[Char](m.Properties)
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
		properties[delayProperty] = wait.Milliseconds(m.Delay)
		delete(properties, scheduledProperty)
	}
	return values.EncodeMap[Char](properties)
}

// decode returns a message that shares no memory with d, so a handler that changes the message does not change
// what a retry gets. On an error, it still returns the headers.
func decode(d *openwire.MessageDispatch, limitBytes int) (*Message, error) {
	wire := d.Message
	m := &Message{
		CorrelationID: wire.CorrelationID, Type: wire.JMSType, ReplyTo: Destination{wire.ReplyTo},
		Group: wire.GroupID, GroupSequence: wire.GroupSequence, Priority: min(max(int(wire.Priority), 0), 9),
		NonPersistent: !wire.Persistent, Expires: fromMilliseconds(wire.Expiration),
		ID: wire.MessageID.String(), Destination: Destination{wire.Destination},
		Timestamp: fromMilliseconds(wire.Timestamp), Redelivered: d.RedeliveryCounter > 0, Attempt: consume.FirstAttempt(d),
		UserID: wire.UserID, OriginalDestination: Destination{wire.OriginalDestination}, hasPriority: true,
	}
	if len(wire.Properties) > 0 {
		properties, err := primitive.DecodeMap(wire.Properties)
		if err != nil {
			return m, fmt.Errorf("message %s has unreadable properties: %w", m.ID, err)
		}
		m.Properties = values.FromMap[Char](properties)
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
// If the key stayed there and a handler copied the properties to a new message, the broker would drop that message.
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
		m.Kind, m.Map = KindMap, values.FromMap[Char](entries)
		return err
	case openwire.BodyStream:
		list, err := body.Stream(limitBytes)
		m.Kind, m.Stream = KindStream, values.FromList[Char](list)
		return err
	case openwire.BodyBlob:
		return errors.New("blob messages are not supported")
	}
	return nil
}

func fromMilliseconds(ms int64) time.Time {
	if ms == 0 {
		return time.Time{}
	}
	return time.UnixMilli(ms)
}

// decodeInto returns a reader that sets *m, unless the message is unreadable.
func decodeInto(m **Message) consume.Reader {
	return func(_ context.Context, c *conn.Conn, d *openwire.MessageDispatch) error {
		decoded, err := decode(d, c.Endpoint.MaxFrameBytes)
		if err == nil {
			*m = decoded
		}
		return err
	}
}
