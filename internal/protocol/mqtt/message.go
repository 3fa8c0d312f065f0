package mqtt

import (
	"bytes"
	"fmt"
	"unicode/utf8"

	wire "github.com/keelmq/keelmq/internal/codec/mqtt"
	"github.com/keelmq/keelmq/internal/codec/openwire"
	"github.com/keelmq/keelmq/internal/codec/primitive"
	"github.com/keelmq/keelmq/internal/model"
)

const (
	// contentTypeProperty has the name of STOMP's header.
	contentTypeProperty = "content-type"
	// binaryIDPrefix starts a correlation id that stands for bytes, which follow in hexadecimal. AMQP's clients for JMS use the same.
	binaryIDPrefix = "AMQP_BINARY:"
)

// isFlag reports whether a property stands for part of a PUBLISH's fixed header. No user property has such a name in JMS, or the other way round.
func isFlag(name string) bool {
	return name == model.QoSProperty || name == model.RetainProperty || name == model.RetainedProperty
}

// envelope turns a PUBLISH or a will into a message. If owned, the message may keep the payload's memory.
func (c *connection) envelope(p *wire.Publish, to model.Destination, owned bool, now int64) (*model.Message, error) {
	c.published++
	qos := model.QoS(p.QoS)
	m := new(model.Message)
	m.ID = model.MessageID{Producer: model.Handle{Connection: c.id, Session: -1, Value: 1}, Sequence: c.published}
	m.Destination, m.Timestamp, m.Priority, m.Persistent = to, now, model.DefaultPriority, qos > model.AtMostOnce
	m.Body, m.Properties = model.BytesBody, model.PublishProperties(qos)
	if p.Retain {
		m.Retention = model.Retain
	}
	if len(p.Properties) > 0 {
		if err := addProperties(m, p); err != nil {
			return nil, err
		}
	}
	switch {
	case m.Body == model.TextBody:
		body, err := openwire.TextBody(string(p.Payload))
		if m.Content = body.Content; err != nil {
			return nil, err
		}
	case owned:
		m.Content = p.Payload
	case len(p.Payload) > 0:
		m.Content = bytes.Clone(p.Payload)
	}
	return m, nil
}

// addProperties keeps the properties as they came for MQTT 5 subscribers, and fills in what other protocols see of them.
func addProperties(m *model.Message, p *wire.Publish) (err error) {
	if len(p.Properties) > model.MaxPropertiesBytes {
		return model.Refuse(model.MessageInvalid, "the message's properties take %d bytes, and the limit is %d: move the data to the payload", len(p.Properties), model.MaxPropertiesBytes)
	}
	var passedOn wire.Properties
	view := primitive.Map{}
	for property := range p.Properties.All() {
		name, value := string(property.Name), string(property.Value)
		if property.ID != wire.CorrelationData && (!model.IsMQTTText(name) || !model.IsMQTTText(value)) {
			return model.Refuse(model.MessageInvalid, "a property has a control character or a non-character, at which a subscriber may hang up: move the data to the payload")
		}
		switch property.ID {
		case wire.MessageExpiry:
			m.Expiration = m.Timestamp + seconds(property.Number).Milliseconds()
			continue
		case wire.TopicAlias, wire.WillDelay:
			continue
		case wire.PayloadFormat:
			if property.Number == 1 && utf8.Valid(p.Payload) {
				m.Body = model.TextBody
			}
		case wire.ContentType:
			view[contentTypeProperty] = primitive.String(value)
		case wire.ResponseTopic:
			if m.ReplyTo, err = model.MQTTResponseTopic(value); err != nil {
				return fmt.Errorf("the response topic is refused: %w", err)
			}
		case wire.CorrelationData:
			m.CorrelationID = correlationID(value)
		default:
			if _, repeated := view[name]; !repeated && name != "" && !isFlag(name) {
				view[name] = primitive.String(value)
			}
		}
		passedOn = append(passedOn, property.Encoded...)
	}
	if m.MQTTProperties = string(passedOn); len(view) > 0 {
		view[model.QoSProperty] = primitive.Int(int32(p.QoS))
		if m.Properties, err = primitive.AppendMapForJava(nil, view); err != nil {
			return model.Refuse(model.MessageInvalid, "the user properties cannot be stored: %v", err)
		}
	}
	return nil
}

// correlationID returns a text from which correlationData gets the same bytes again, or "" if a header cannot be so long.
func correlationID(data string) string {
	if !utf8.ValidString(data) || string(correlationData(data)) != data {
		data = fmt.Sprintf("%s%X", binaryIDPrefix, data)
	}
	if len(data) > model.MaxHeaderBytes {
		return ""
	}
	return data
}
