package migrate

import (
	"github.com/keelmq/keelmq/internal/codec/openwire"
	"github.com/keelmq/keelmq/internal/convert"
	"github.com/keelmq/keelmq/internal/model"
)

// unpackForActiveMQ changes a message that KeelMQ has packed. It says so once in a run for each of the two forms of an AMQP message.
func (m *migration) unpackForActiveMQ(message *openwire.Message) {
	message.Properties = convert.WithoutPackedMQTT(message.Properties)
	packed := &model.Message{
		Header:  model.Header{Body: model.BodyKind(message.BodyType), Compressed: message.Compressed, Properties: message.Properties},
		Content: message.Content,
	}
	out, native := convert.UnpackForActiveMQ(packed)
	switch {
	case out == packed:
		return
	case native && !m.movedNativeAMQP:
		m.movedNativeAMQP = true
		m.Logger.Warn("some AMQP messages have values that JMS cannot hold, and stay in AMQP's encoding: on ActiveMQ, receive those with AMQP",
			"first", message.MessageID.String(), "destination", message.Destination.String())
	case !native && !m.movedConvertedAMQP:
		m.movedConvertedAMQP = true
		m.Logger.Warn("AMQP messages are moved to ActiveMQ as JMS messages: their values are kept, but not their exact AMQP types",
			"first", message.MessageID.String(), "destination", message.Destination.String())
	}
	message.BodyType, message.Properties, message.Content = openwire.BodyType(out.Body), out.Properties, out.Content
}
