package openwire

import "strings"

// Destination is a queue or a topic. The zero value is null.
type Destination struct {
	Kind DestinationKind
	Name string // as on the wire: without a scheme, and with commas if composite
}

// DestinationKind says what sort of thing a Destination names.
type DestinationKind uint8

// The kinds of destination.
const (
	Queue DestinationKind = iota + 1
	Topic
	TempQueue
	TempTopic
)

// String returns the scheme of the kind, such as "temp-queue".
func (k DestinationKind) String() string {
	switch k {
	case Queue:
		return "queue"
	case Topic:
		return "topic"
	case TempQueue:
		return "temp-queue"
	case TempTopic:
		return "temp-topic"
	default:
		return "null"
	}
}

// IsZero reports whether d is null.
func (d Destination) IsZero() bool { return d.Kind == 0 }

// IsTopic reports whether d is a topic, temporary or not.
func (d Destination) IsTopic() bool { return d.Kind == Topic || d.Kind == TempTopic }

// IsTemporary reports whether d is a temporary queue or topic.
func (d Destination) IsTemporary() bool { return d.Kind == TempQueue || d.Kind == TempTopic }

// String returns a form such as "queue://orders", or "" for null. It does not repeat the scheme of a composite
// whose first member has it already.
func (d Destination) String() string {
	if d.IsZero() {
		return ""
	}
	scheme := d.Kind.String() + "://"
	if strings.HasPrefix(d.Name, scheme) && strings.Contains(d.Name, ",") {
		return d.Name
	}
	return scheme + d.Name
}

func (d Destination) Type() Type {
	switch {
	case d.IsZero():
		return TypeNull
	case d.Kind > TempTopic:
		return typeInvalid
	default:
		return TypeQueue + Type(d.Kind-Queue)
	}
}

func (Destination) object() {}

func (d Destination) flat() flatID {
	if d.IsZero() {
		return flatID{}
	}
	return flatID{typ: d.Type(), name: d.Name}
}

func (f *flatID) destination() Destination {
	if f.typ == TypeNull {
		return Destination{}
	}
	return Destination{Kind: Queue + DestinationKind(f.typ-TypeQueue), Name: f.name}
}

func (c *codec) destination(d *Destination, how placement) {
	if f := d.flat(); c.id(&f, how, anyDestination) {
		*d = f.destination()
	}
}

// DestinationInfo creates or deletes a destination. It is also the payload of the
// advisory that says so.
type DestinationInfo struct {
	Header
	ConnectionID ConnectionID
	Destination  Destination
	Operation    DestinationOp
	Timeout      int64
	BrokerPath   []BrokerID
}

func (*DestinationInfo) Type() Type { return TypeDestinationInfo }

func (m *DestinationInfo) fields(c *codec) {
	c.header(&m.Header)
	c.connectionID(&m.ConnectionID, cached)
	c.destination(&m.Destination, cached)
	oneByte(c, &m.Operation)
	c.int64(&m.Timeout)
	c.brokerPath(&m.BrokerPath)
}

// DestinationOp says what a DestinationInfo asks for.
type DestinationOp uint8

// The destination operations.
const (
	DestinationAdd DestinationOp = iota
	DestinationRemove
)
