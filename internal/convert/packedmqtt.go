package convert

import (
	"bytes"

	"github.com/keelmq/keelmq/internal/codec/mqtt"
	"github.com/keelmq/keelmq/internal/codec/primitive"
	"github.com/keelmq/keelmq/internal/model"
)

// packedMQTTProperty holds model.Header.MQTTProperties while "keelmq migrate" moves the message.
const packedMQTTProperty = "KEELMQ_MQTT_PROPERTIES"

func packMQTT(m *model.Message) *model.Message {
	packed := model.WithProperties(m, primitive.Map{packedMQTTProperty: primitive.Bytes([]byte(m.MQTTProperties))})
	packed.MQTTProperties = ""
	return packed
}

func hasPackedMQTT(properties []byte) bool {
	return bytes.Contains(properties, []byte(packedMQTTProperty)) && primitive.Check(properties) == nil
}

// unpackMQTT reverses packMQTT. Any client can set the property, and subscribers get its bytes as they are. So the property
// stays an ordinary one unless a publisher could have sent those bytes.
func unpackMQTT(m *model.Message) *model.Message {
	value := model.Property(&m.Header, packedMQTTProperty)
	if value.Kind() != primitive.KindBytes || !canPassOn(value.Bytes()) {
		return m
	}
	out := model.WithProperties(m, nil, packedMQTTProperty)
	out.MQTTProperties = string(value.Bytes())
	return out
}

func canPassOn(properties mqtt.Properties) bool {
	if len(properties) > model.MaxPropertiesBytes || properties.CheckForPublish() != nil {
		return false
	}
	for p := range properties.All() {
		isText := p.ID == mqtt.CorrelationData || model.IsMQTTText(string(p.Name)) && model.IsMQTTText(string(p.Value))
		if !isText || p.ID == mqtt.MessageExpiry || p.ID == mqtt.TopicAlias {
			return false
		}
	}
	return true
}

// WithoutPackedMQTT takes MQTT 5's encoding out of a packed message's properties, for a broker that has no use for it.
func WithoutPackedMQTT(properties []byte) []byte {
	if hasPackedMQTT(properties) {
		properties, _ = primitive.Without(properties, packedMQTTProperty) // they have been checked
	}
	return properties
}
