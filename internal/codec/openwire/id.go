package openwire

import (
	"strconv"
	"strings"
)

// ConnectionID names a connection, uniquely among all clients. The zero value is null.
type ConnectionID string

// BrokerID names a broker. The zero value is null.
type BrokerID string

// SessionID names a session. The zero value is null.
type SessionID struct {
	ConnectionID ConnectionID
	Value        int64
}

// ProducerID names a producer. The zero value is null.
type ProducerID struct {
	ConnectionID ConnectionID
	SessionID    int64
	Value        int64
}

// ConsumerID names a consumer. The zero value is null.
type ConsumerID struct {
	ConnectionID ConnectionID
	SessionID    int64
	Value        int64
}

// MessageID names a message. The zero value is null.
// Only ProducerID and ProducerSequenceID make its identity.
type MessageID struct {
	TextView           string // if set, what applications see. Not sent before version 10
	ProducerID         ProducerID
	ProducerSequenceID int64
	BrokerSequenceID   int64
}

func (id SessionID) IsZero() bool  { return id == SessionID{} }
func (id ProducerID) IsZero() bool { return id == ProducerID{} }
func (id ConsumerID) IsZero() bool { return id == ConsumerID{} }
func (id MessageID) IsZero() bool  { return id == MessageID{} }

// Session returns the session that the producer belongs to.
func (id ProducerID) Session() SessionID { return SessionID{id.ConnectionID, id.SessionID} }

// Session returns the session that the consumer belongs to.
func (id ConsumerID) Session() SessionID { return SessionID{id.ConnectionID, id.SessionID} }

func (id SessionID) String() string  { return joinID(id.ConnectionID, id.Value) }
func (id ProducerID) String() string { return joinID(id.ConnectionID, id.SessionID, id.Value) }
func (id ConsumerID) String() string { return joinID(id.ConnectionID, id.SessionID, id.Value) }

// String returns the JMSMessageID.
func (id MessageID) String() string {
	switch p := id.ProducerID; {
	case id.TextView == "":
		return joinID(p.ConnectionID, p.SessionID, p.Value, id.ProducerSequenceID)
	case strings.HasPrefix(id.TextView, "ID:"):
		return id.TextView
	default:
		return "ID:" + id.TextView
	}
}

func joinID(connection ConnectionID, numbers ...int64) string {
	text := append(make([]byte, 0, 128), connection...)
	for _, n := range numbers {
		text = strconv.AppendInt(append(text, ':'), n, 10)
	}
	return string(text)
}

func (ConnectionID) Type() Type { return TypeConnectionID }
func (BrokerID) Type() Type     { return TypeBrokerID }
func (SessionID) Type() Type    { return TypeSessionID }
func (ProducerID) Type() Type   { return TypeProducerID }
func (ConsumerID) Type() Type   { return TypeConsumerID }
func (MessageID) Type() Type    { return TypeMessageID }

func (ConnectionID) object() {}
func (BrokerID) object()     {}
func (SessionID) object()    {}
func (ProducerID) object()   {}
func (ConsumerID) object()   {}
func (MessageID) object()    {}

func (id ConnectionID) flat() flatID { return flatten(TypeConnectionID, string(id), 0, 0) }
func (id BrokerID) flat() flatID     { return flatten(TypeBrokerID, string(id), 0, 0) }

func (id SessionID) flat() flatID {
	return flatten(TypeSessionID, string(id.ConnectionID), 0, id.Value)
}

func (id ProducerID) flat() flatID {
	return flatten(TypeProducerID, string(id.ConnectionID), id.SessionID, id.Value)
}

func (id ConsumerID) flat() flatID {
	return flatten(TypeConsumerID, string(id.ConnectionID), id.SessionID, id.Value)
}

func (f *flatID) producerID() ProducerID { return ProducerID{ConnectionID(f.name), f.session, f.value} }
func (f *flatID) consumerID() ConsumerID { return ConsumerID{ConnectionID(f.name), f.session, f.value} }

func (c *codec) connectionID(id *ConnectionID, how placement) {
	if f := id.flat(); c.id(&f, how, only(TypeConnectionID)) {
		*id = ConnectionID(f.name)
	}
}

func (c *codec) brokerID(id *BrokerID, how placement) {
	if f := id.flat(); c.id(&f, how, only(TypeBrokerID)) {
		*id = BrokerID(f.name)
	}
}

func (c *codec) brokerPath(path *[]BrokerID) {
	array(c, path, func(c *codec, id *BrokerID) { c.brokerID(id, nested) })
}

func (c *codec) sessionID(id *SessionID, how placement) {
	if f := id.flat(); c.id(&f, how, only(TypeSessionID)) {
		*id = SessionID{ConnectionID(f.name), f.value}
	}
}

func (c *codec) producerID(id *ProducerID, how placement) {
	if f := id.flat(); c.id(&f, how, only(TypeProducerID)) {
		*id = f.producerID()
	}
}

func (c *codec) consumerID(id *ConsumerID, how placement) {
	if f := id.flat(); c.id(&f, how, only(TypeConsumerID)) {
		*id = f.consumerID()
	}
}

func (c *codec) messageID(id *MessageID) {
	t := TypeMessageID
	if id.IsZero() {
		t = TypeNull
	}
	if c.open(t, only(TypeMessageID)) != TypeNull {
		id.fields(c)
	}
}

func (id *MessageID) fields(c *codec) {
	if c.Version >= 10 {
		c.optional(&id.TextView)
	}
	c.producerID(&id.ProducerID, cached)
	c.int64(&id.ProducerSequenceID)
	c.int64(&id.BrokerSequenceID)
}
