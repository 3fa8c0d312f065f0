package model

import (
	"bytes"
	"slices"
	"strings"

	"github.com/keelmq/keelmq/internal/codec/primitive"
)

// QoS is MQTT's quality of service.
type QoS uint8

// The qualities of service. Their numbers are MQTT's, and are stored.
const (
	AtMostOnce QoS = iota
	AtLeastOnce
	ExactlyOnce
)

// A message keeps MQTT's flags in ActiveMQ's properties, so that every protocol can read and set them.
const (
	QoSProperty = "ActiveMQ.MQTT.QoS"
	// RetainProperty asks the broker to keep the message for its topic's later subscribers.
	RetainProperty = "ActiveMQ.Retain"
	// RetainedProperty marks the copy that such a subscriber gets.
	RetainedProperty = "ActiveMQ.Retained"
)

var publishProperties = func() (encoded [ExactlyOnce + 1][]byte) {
	for qos := range encoded {
		encoded[qos], _ = primitive.AppendMap(nil, primitive.Map{QoSProperty: primitive.Int(int32(qos))}) // a number always encodes
	}
	return encoded
}()

// PublishProperties returns the encoded properties of an MQTT message that has only its QoS. All such messages share them.
func PublishProperties(qos QoS) []byte { return slices.Clip(publishProperties[qos]) }

// QoSOf returns the highest QoS at which a message is delivered. If the sender chose none, a persistent message gets
// all that the subscription allows, and any other gets QoS 1, as in ActiveMQ.
func QoSOf(h *Header) QoS {
	for qos := range publishProperties {
		if bytes.Equal(h.Properties, publishProperties[qos]) {
			return QoS(qos)
		}
	}
	if text := strings.TrimSpace(TextProperty(h, QoSProperty)); len(text) == 1 && QoS(text[0]-'0') <= ExactlyOnce {
		return QoS(text[0] - '0')
	}
	if h.Persistent {
		return ExactlyOnce
	}
	return AtLeastOnce
}

// AsksToRetain reports whether the sender set MQTT's retain flag. STOMP sends the flag as text.
func AsksToRetain(h *Header) bool {
	if !bytes.Contains(h.Properties, []byte(RetainProperty)) {
		return false
	}
	text, _ := Property(h, RetainProperty).JavaText()
	return strings.EqualFold(text, "true")
}

// EmptyBodyProperty marks an AMQP message that asks to be retained and has an empty body. The broker cannot read such a message's content.
const EmptyBodyProperty = "JMS_AMQP_EmptyBody"

// HasEmptyPayload reports whether a message's body has no bytes, or no text.
func HasEmptyPayload(m *Message) bool {
	if m.Encoding == AMQPEncoding {
		return Property(&m.Header, EmptyBodyProperty).Bool()
	}
	const textLengthBytes = 4
	return len(m.Content) == 0 || m.Body == TextBody && !m.Compressed && len(m.Content) <= textLengthBytes
}
