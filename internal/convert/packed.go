package convert

import (
	"math"

	"github.com/keelmq/keelmq/internal/codec/amqp"
	"github.com/keelmq/keelmq/internal/codec/primitive"
	"github.com/keelmq/keelmq/internal/model"
)

// "keelmq migrate" speaks OpenWire, so an AMQP message travels packed: as a bytes message that holds all of it, which
// is also how ActiveMQ stores one by default. It keeps the header and the properties that JMS sees.
const (
	// formatProperty must be beside nativeProperty, or ActiveMQ cannot deliver the message with AMQP.
	formatProperty = "JMS_AMQP_MESSAGE_FORMAT"
	// packedProperty marks a packed message, and holds its model.Header.Annotations.
	packedProperty = "JMS_AMQP_KEELMQ_ANNOTATIONS"
)

// Pack takes a message in AMQP's encoding, or one with MQTT 5 properties. The result shares its content.
func Pack(m *model.Message) *model.Message {
	if m.Encoding != model.AMQPEncoding {
		return packMQTT(m)
	}
	packed := &model.Message{Header: m.Header, Content: m.Content}
	packed.Encoding, packed.Body, packed.Annotations = model.JMSEncoding, model.BytesBody, nil
	return model.WithProperties(packed, primitive.Map{
		nativeProperty: primitive.Bool(true), formatProperty: primitive.Long(0), packedProperty: primitive.Bytes(m.Annotations),
	})
}

// Unpack reverses Pack, and returns any other message as it is. maxFrameBytes is the broker's limit.
func Unpack(m *model.Message, maxFrameBytes int) *model.Message {
	if out := unpackAMQP(m, maxFrameBytes); out != m || !hasPackedMQTT(m.Properties) {
		return out
	}
	return unpackMQTT(m)
}

func unpackAMQP(m *model.Message, maxFrameBytes int) *model.Message {
	if m.Body != model.BytesBody || m.Compressed || primitive.Check(m.Properties) != nil {
		return m
	}
	annotations := model.Property(&m.Header, packedProperty)
	if annotations.Kind() != primitive.KindBytes || primitive.Check(annotations.Bytes()) != nil {
		return m
	}
	sent, err := FromAMQP(m.Content, 0, maxFrameBytes-SlackBytes)
	if err != nil {
		return m
	}
	out := model.WithProperties(m, nil, nativeProperty, formatProperty, packedProperty)
	if out.Encoding, out.Body = model.AMQPEncoding, sent.Body; len(annotations.Bytes()) > 0 {
		out.Annotations = annotations.Bytes()
	}
	return out
}

// UnpackForActiveMQ returns a packed message as a JMS message, which all of ActiveMQ's clients can read. If JMS cannot hold all
// of the message, it stays in AMQP's encoding and native is set. Any other message is returned as it is.
func UnpackForActiveMQ(m *model.Message) (out *model.Message, native bool) {
	switch sent := unpackAMQP(m, math.MaxInt32); {
	case sent == m:
		return m, false
	case fitsJMS(sent):
		return ToJMS(sent), false
	}
	return model.WithProperties(m, nil, packedProperty), true
}

// fitsJMS reports whether JMS has a place for each value of an AMQP message.
func fitsJMS(m *model.Message) bool {
	sections, _ := amqp.SplitMessage(m.Content) // checked on arrival
	for _, section := range [...]amqp.Value{sections.Annotations, sections.ApplicationProperties, sections.Footer} {
		for entries := section.Elements(); entries.Len() > 0; {
			if _, named := keyText(entries.Next()); !named || !isSimple(entries.Next()) {
				return false
			}
		}
	}
	first := sections.FirstBody()
	return m.Body != model.BytesBody || first.IsNull() || first.Kind() == amqp.KindBinary
}
