package openwire

import (
	"strings"

	wire "github.com/keelmq/keelmq/internal/codec/openwire"
	"github.com/keelmq/keelmq/internal/codec/primitive"
	"github.com/keelmq/keelmq/internal/model"
)

// The kinds of destination and of body have the same numbers in OpenWire and in the broker.

func destinationOf(d wire.Destination) model.Destination {
	return model.Destination{Kind: model.DestinationKind(d.Kind), Name: strings.TrimSpace(d.Name)}
}

func wireDestination(d model.Destination) wire.Destination {
	return wire.Destination{Kind: wire.DestinationKind(d.Kind), Name: d.Name}
}

func producerHandle(id wire.ProducerID) model.Handle {
	return model.Handle{Connection: string(id.ConnectionID), Session: id.SessionID, Value: id.Value}
}

func producerID(h model.Handle) wire.ProducerID {
	return wire.ProducerID{ConnectionID: wire.ConnectionID(h.Connection), SessionID: h.Session, Value: h.Value}
}

func consumerID(h model.Handle) wire.ConsumerID {
	return wire.ConsumerID{ConnectionID: wire.ConnectionID(h.Connection), SessionID: h.Session, Value: h.Value}
}

// envelope converts a client's message, and keeps all that an application can see. It drops what only a
// broker may set, such as an advisory's payload.
func envelope(m *wire.Message) *model.Message {
	id := m.MessageID
	out := &model.Message{Content: m.Content, Header: model.Header{
		ID:                  model.MessageID{Producer: producerHandle(id.ProducerID), Sequence: id.ProducerSequenceID, Text: id.TextView},
		Destination:         destinationOf(m.Destination),
		OriginalDestination: destinationOf(m.OriginalDestination),
		ReplyTo:             destinationOf(m.ReplyTo),
		CorrelationID:       m.CorrelationID,
		Type:                m.JMSType,
		UserID:              m.UserID,
		GroupID:             m.GroupID,
		GroupSequence:       m.GroupSequence,
		Timestamp:           m.Timestamp,
		Expiration:          max(m.Expiration, 0),
		Properties:          m.Properties,
		Priority:            uint8(min(max(m.Priority, 0), 9)),
		Blank:               uint8(m.Empty),
		Body:                model.BodyKind(m.BodyType),
		Persistent:          m.Persistent,
		Compressed:          m.Compressed,
	}}
	if m.TransactionID.FormatID == model.MigrationFormat && m.RedeliveryCounter > 0 {
		out.Redeliveries = 1
	}
	if m.BodyType == wire.BodyBlob {
		out.External = &model.External{URL: m.RemoteBlobURL, MIMEType: m.MimeType, DeletedByBroker: m.DeletedByBroker}
	}
	return out
}

// fillMessage sets every field of out.
func fillMessage(out *wire.Message, h *model.Header, content []byte) {
	producer := producerID(h.ID.Producer)
	*out = wire.Message{
		BodyType:            wire.BodyType(h.Body),
		ProducerID:          producer,
		MessageID:           wire.MessageID{TextView: h.ID.Text, ProducerID: producer, ProducerSequenceID: h.ID.Sequence},
		Destination:         wireDestination(h.Destination),
		OriginalDestination: wireDestination(h.OriginalDestination),
		ReplyTo:             wireDestination(h.ReplyTo),
		CorrelationID:       h.CorrelationID,
		JMSType:             h.Type,
		UserID:              h.UserID,
		GroupID:             h.GroupID,
		GroupSequence:       h.GroupSequence,
		Timestamp:           h.Timestamp,
		Expiration:          h.Expiration,
		BrokerInTime:        h.Arrival,
		Content:             content,
		Properties:          h.Properties,
		Priority:            int8(h.Priority),
		Empty:               wire.EmptyStrings(h.Blank),
		Persistent:          h.Persistent,
		Compressed:          h.Compressed,
	}
	if e := h.External; e != nil {
		out.RemoteBlobURL, out.MimeType, out.DeletedByBroker = e.URL, e.MIMEType, e.DeletedByBroker
	}
	if tx := h.Transaction; tx != nil {
		out.TransactionID = wire.TransactionID{
			ConnectionID: wire.ConnectionID(tx.Connection), Value: tx.Local,
			XA: tx.XA, FormatID: tx.XID.Format, GlobalTransactionID: tx.XID.Global, BranchQualifier: tx.XID.Branch,
		}
	}
	if h.Advisory != nil {
		out.DataStructure = advisoryPayload(h.Advisory)
	}
}

func fillDispatch(out *wire.MessageDispatch, message *wire.Message, d *model.Delivery, now int64) {
	*out = wire.MessageDispatch{ConsumerID: consumerID(d.Consumer)}
	if d.Message == nil {
		return
	}
	fillMessage(message, &d.Message.Header, d.Message.Content)
	if to := wireDestination(d.Destination); to != message.Destination {
		message.Destination, message.OriginalDestination = to, message.Destination
	}
	if d.PerhapsUnseen {
		// Java dead-letters a message whose count is over its limit without showing it, unless it has this property.
		// The message's own properties were validated on arrival.
		message.Properties, _ = primitive.With(message.Properties, primitive.Map{model.RedeliveryDelayProperty: primitive.Long(0)})
	}
	message.MessageID.BrokerSequenceID = int64(d.Position)
	message.RedeliveryCounter, message.GroupFirstForConsumer, message.BrokerOutTime = d.Redeliveries, d.FirstInGroup, now
	out.Destination, out.Message, out.RedeliveryCounter = message.Destination, message, d.Redeliveries
}

func advisoryPayload(a *model.Advisory) wire.Object {
	connection, destination := wire.ConnectionID(a.Subject.Connection), wireDestination(a.Destination)
	switch a.Kind {
	case model.DestinationAdded:
		return &wire.DestinationInfo{Destination: destination, Operation: wire.DestinationAdd}
	case model.DestinationRemoved:
		return &wire.DestinationInfo{Destination: destination, Operation: wire.DestinationRemove}
	case model.ConnectionAdded:
		return &wire.ConnectionInfo{ConnectionID: connection, ClientID: a.ClientID, UserName: a.User, ClientIP: a.Address}
	case model.ConnectionRemoved:
		return &wire.RemoveInfo{ObjectID: connection}
	case model.ConsumerAdded:
		info := &wire.ConsumerInfo{
			ConsumerID: consumerID(a.Subject), Destination: destination, ClientID: a.ClientID,
			SubscriptionName: a.Subscription, PrefetchSize: a.Prefetch, Browser: a.Browser,
		}
		if len(a.Selector) <= model.MaxHeaderBytes {
			info.Selector = a.Selector
		}
		return info
	case model.ConsumerRemoved:
		return &wire.RemoveInfo{ObjectID: consumerID(a.Subject)}
	case model.ProducerAdded:
		return &wire.ProducerInfo{ProducerID: producerID(a.Subject), Destination: destination}
	case model.ProducerRemoved:
		return &wire.RemoveInfo{ObjectID: producerID(a.Subject)}
	case model.SubscriptionRemoved:
		return &wire.RemoveSubscriptionInfo{ClientID: a.ClientID, SubscriptionName: a.Subscription}
	case model.MessageAdvised:
		m := new(wire.Message)
		fillMessage(m, a.Message, nil)
		return m
	}
	return nil
}
