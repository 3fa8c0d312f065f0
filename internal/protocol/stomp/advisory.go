package stomp

import (
	"encoding/base64"

	wire "github.com/keelmq/keelmq/internal/codec/stomp"
	"github.com/keelmq/keelmq/internal/model"
)

// isAdvisory is also true for an advisory that has no payload. It is false for NoConsumer, which has the body of the message that it copies.
func isAdvisory(m *model.Message) bool {
	if m.Advisory != nil {
		return m.Advisory.Kind != model.MessageUnwanted
	}
	return m.Body == model.NoBody && m.Type == "Advisory" && model.IsAdvisory(m.Destination)
}

// fillAdvisory makes the payload, which may be nil, the frame's body. Neither form can hold a NUL.
func fillAdvisory(f *wire.Frame, a *model.Advisory, wantsXML bool) {
	if payload := payloadOf(a); wantsXML {
		f.Add("transformation", "jms-advisory-xml")
		f.Body = payload.xml()
	} else {
		f.Add("transformation", "jms-advisory-json")
		f.Body = payload.json()
	}
}

// payloadOf has ActiveMQ's names in ActiveMQ's order, for the fields that an OpenWire client is told too.
func payloadOf(a *model.Advisory) element {
	if a == nil {
		return object("null")
	}
	destination, connection := destinationField("destination", a.Destination), textField("value", a.Subject.Connection)
	switch a.Kind {
	case model.DestinationAdded:
		return object("DestinationInfo", destination, bareField("operationType", 0))
	case model.DestinationRemoved:
		return object("DestinationInfo", destination, bareField("operationType", 1))
	case model.ConnectionAdded:
		return object("ConnectionInfo", object("connectionId", connection),
			textField("clientId", a.ClientID), textField("clientIp", a.Address), textField("userName", a.User))
	case model.ConnectionRemoved:
		return object("RemoveInfo", object("objectId", connection).of("ConnectionId"))
	case model.ConsumerAdded:
		return object("ConsumerInfo", handleField("consumerId", a.Subject), destination, bareField("prefetchSize", a.Prefetch),
			bareField("browser", a.Browser), textField("selector", a.Selector), textField("clientId", a.ClientID), textField("subscriptionName", a.Subscription))
	case model.ConsumerRemoved:
		return object("RemoveInfo", handleField("objectId", a.Subject).of("ConsumerId"))
	case model.ProducerAdded:
		return object("ProducerInfo", handleField("producerId", a.Subject), destination)
	case model.ProducerRemoved:
		return object("RemoveInfo", handleField("objectId", a.Subject).of("ProducerId"))
	case model.SubscriptionRemoved:
		return object("RemoveSubscriptionInfo", textField("clientId", a.ClientID), textField("subscriptionName", a.Subscription))
	case model.MessageAdvised:
		return messageObject(a.Message)
	}
	return object("null")
}

var destinationClasses = map[model.DestinationKind]string{
	model.Queue: "ActiveMQQueue", model.Topic: "ActiveMQTopic", model.TempQueue: "ActiveMQTempQueue", model.TempTopic: "ActiveMQTempTopic",
}

// destinationField has the two values by which Java serializes a destination: its name, and its options.
func destinationField(name string, d model.Destination) element {
	if d.IsZero() {
		return element{}
	}
	return object(name, textField("string", d.Name), object("null")).of(destinationClasses[d.Kind])
}

func handleField(name string, h model.Handle) element {
	return object(name, textField("connectionId", h.Connection), bareField("sessionId", h.Session), bareField("value", h.Value))
}

var bodyClasses = map[model.BodyKind]string{
	model.BytesBody: "Bytes", model.MapBody: "Map", model.ObjectBody: "Object", model.StreamBody: "Stream", model.TextBody: "Text", model.ExternalBody: "Blob",
}

func messageObject(h *model.Header) element {
	producer := handleField("producerId", h.ID.Producer)
	var properties element
	if len(h.Properties) > 0 {
		properties = object("marshalledProperties",
			textField("data", base64.StdEncoding.EncodeToString(h.Properties)), bareField("offset", 0), bareField("length", len(h.Properties)))
	}
	return object("ActiveMQ"+bodyClasses[h.Body]+"Message",
		object("messageId", textField("textView", h.ID.Text), producer, bareField("producerSequenceId", h.ID.Sequence)),
		destinationField("originalDestination", h.OriginalDestination), producer, destinationField("destination", h.Destination),
		bareField("expiration", h.Expiration), bareField("timestamp", h.Timestamp), bareField("brokerInTime", h.Arrival),
		textField("correlationId", h.CorrelationID), destinationField("replyTo", h.ReplyTo), bareField("persistent", h.Persistent),
		textField("type", h.Type), bareField("priority", h.Priority), textField("groupID", h.GroupID), bareField("groupSequence", h.GroupSequence),
		bareField("compressed", h.Compressed), textField("userID", h.UserID), properties)
}
