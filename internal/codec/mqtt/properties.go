package mqtt

import (
	"bytes"
	"encoding/binary"
	"iter"
)

// Properties is a valid list of MQTT 5 properties, encoded and without its length.
type Properties []byte

// Property is one entry of Properties.
type Property struct {
	ID PropertyID
	// Number is the value of a numeric property, and Value that of any other. Only a user property has a Name.
	Number      uint32
	Name, Value []byte
	// Encoded is the whole entry.
	Encoded Properties
}

// PropertyID identifies a property.
type PropertyID uint8

// The properties that a client may send, and those that a server announces.
const (
	PayloadFormat       PropertyID = 0x01
	MessageExpiry       PropertyID = 0x02
	ContentType         PropertyID = 0x03
	ResponseTopic       PropertyID = 0x08
	CorrelationData     PropertyID = 0x09
	SubscriptionID      PropertyID = 0x0B
	SessionExpiry       PropertyID = 0x11
	AssignedClientID    PropertyID = 0x12
	AuthMethod          PropertyID = 0x15
	AuthData            PropertyID = 0x16
	RequestProblemInfo  PropertyID = 0x17
	WillDelay           PropertyID = 0x18
	RequestResponseInfo PropertyID = 0x19
	ServerReference     PropertyID = 0x1C
	ReasonString        PropertyID = 0x1F
	ReceiveMaximum      PropertyID = 0x21
	TopicAliasMaximum   PropertyID = 0x22
	TopicAlias          PropertyID = 0x23
	RetainAvailable     PropertyID = 0x25
	UserProperty        PropertyID = 0x26
	MaximumPacketSize   PropertyID = 0x27
)

// form is how a property's value is encoded. For an integer of fixed width, the form is that width.
type form uint8

const (
	formFlag   form = 1
	formUint16 form = 2
	formUint32 form = 4
	formVarint form = iota + 2
	formText
	formBinary
	formPair
)

// places is a set of the lists in which a client may put a property. Each type of packet has the bit of its number.
type places uint16

const (
	inWill       places = 1 << 0
	inConnect    places = 1 << CONNECT
	inPublish    places = 1 << PUBLISH
	inAck        places = 1<<PUBACK | 1<<PUBREC | 1<<PUBREL | 1<<PUBCOMP
	inSubscribe  places = 1 << SUBSCRIBE
	inDisconnect places = 1 << DISCONNECT
	inMessage           = inPublish | inWill
	anywhere            = ^places(0)
)

var propertyTable = [256]struct {
	name    string
	form    form
	allowed places
	// ifZero, if set, is the reason for refusing the value 0.
	ifZero Reason
}{
	PayloadFormat:       {"payload format", formFlag, inMessage, 0},
	MessageExpiry:       {"message expiry", formUint32, inMessage, 0},
	ContentType:         {"content type", formText, inMessage, 0},
	ResponseTopic:       {"response topic", formText, inMessage, 0},
	CorrelationData:     {"correlation data", formBinary, inMessage, 0},
	SubscriptionID:      {"subscription identifier", formVarint, inSubscribe, ProtocolError},
	SessionExpiry:       {"session expiry", formUint32, inConnect | inDisconnect, 0},
	AssignedClientID:    {"assigned client identifier", formText, 0, 0},
	AuthMethod:          {"authentication method", formText, inConnect, 0},
	AuthData:            {"authentication data", formBinary, inConnect, 0},
	RequestProblemInfo:  {"request for problem information", formFlag, inConnect, 0},
	WillDelay:           {"will delay", formUint32, inWill, 0},
	RequestResponseInfo: {"request for response information", formFlag, inConnect, 0},
	ServerReference:     {"server reference", formText, inDisconnect, 0},
	ReasonString:        {"reason string", formText, inAck | inDisconnect, 0},
	ReceiveMaximum:      {"receive maximum", formUint16, inConnect, ProtocolError},
	TopicAliasMaximum:   {"topic alias maximum", formUint16, inConnect, 0},
	TopicAlias:          {"topic alias", formUint16, inPublish, TopicAliasInvalid},
	RetainAvailable:     {"retain available", formFlag, 0, 0},
	UserProperty:        {"user property", formPair, anywhere, 0},
	MaximumPacketSize:   {"maximum packet size", formUint32, inConnect, ProtocolError},
}

// properties reads and checks a list with its length. Only MQTT 5 has one.
func (f *fields) properties(v Version, place places) Properties {
	if v != V5 {
		return nil
	}
	encoded := f.take(int(f.varint("length of properties")), "properties")
	list := fields{packet: f.packet, rest: encoded}
	var seen uint64
	for len(list.rest) > 0 {
		p := list.property()
		switch known := &propertyTable[p.ID]; {
		case list.err != nil:
		case p.ID == SubscriptionID && place == inPublish:
			list.fail(ProtocolError, "only a server may put a subscription identifier there")
		case known.allowed&place == 0:
			list.fail(Malformed, "the property %q does not belong there", known.name)
		case seen&(1<<p.ID) != 0 && p.ID != UserProperty:
			list.fail(ProtocolError, "it has two of the property %q", known.name)
		case known.form == formFlag && p.Number > 1:
			list.fail(ProtocolError, "its %s must be 0 or 1", known.name)
		case known.ifZero != 0 && p.Number == 0:
			list.fail(known.ifZero, "its %s must not be 0", known.name)
		case p.ID == ResponseTopic && (len(p.Value) == 0 || bytes.ContainsAny(p.Value, "+#")):
			list.fail(ProtocolError, "its response topic is empty or has a wildcard")
		}
		seen |= 1 << p.ID
	}
	if list.err != nil {
		f.rest, f.err = nil, list.err
		return nil
	}
	return encoded
}

func (f *fields) property() Property {
	start := f.rest
	p := Property{ID: PropertyID(f.number(1, "properties"))}
	switch known := &propertyTable[p.ID]; known.form {
	case formFlag, formUint16, formUint32:
		p.Number = f.number(int(known.form), known.name)
	case formVarint:
		p.Number = f.varint(known.name)
	case formText:
		p.Value = f.text(known.name)
	case formBinary:
		p.Value = f.binary(known.name)
	case formPair:
		p.Name, p.Value = f.text(known.name), f.text(known.name)
	default:
		f.fail(Malformed, "a client may not send the property 0x%02X", uint8(p.ID))
	}
	p.Encoded = start[:len(start)-len(f.rest)]
	return p
}

// All yields the properties in their order.
func (ps Properties) All() iter.Seq[Property] {
	return func(yield func(Property) bool) {
		for list := (fields{rest: ps}); len(list.rest) > 0; {
			if p := list.property(); list.err != nil || !yield(p) {
				return
			}
		}
	}
}

// Number returns the value of a numeric property, if the list has it.
func (ps Properties) Number(id PropertyID) (n uint32, found bool) {
	for p := range ps.All() {
		if p.ID == id {
			return p.Number, true
		}
	}
	return 0, false
}

// WithNumber appends a numeric property.
func (ps Properties) WithNumber(id PropertyID, n uint32) Properties {
	switch ps = append(ps, byte(id)); propertyTable[id].form {
	case formFlag:
		return append(ps, byte(n))
	case formUint16:
		return binary.BigEndian.AppendUint16(ps, uint16(n))
	case formUint32:
		return binary.BigEndian.AppendUint32(ps, n)
	default:
		return appendVarint(ps, int(n))
	}
}

// WithText appends a string or binary property. The caller checks the value's length and encoding.
func (ps Properties) WithText(id PropertyID, value string) Properties {
	return appendText(append(ps, byte(id)), value)
}

// WithUser appends a user property. The caller checks the length and the encoding of both texts.
func (ps Properties) WithUser(name, value string) Properties {
	return appendText(ps.WithText(UserProperty, name), value)
}

// encodedBytes is the size of the list with its length.
func (ps Properties) encodedBytes(v Version) int {
	if v != V5 {
		return 0
	}
	return varintBytes(len(ps)) + len(ps)
}

func (ps Properties) appendTo(dst []byte, v Version) []byte {
	if v != V5 {
		return dst
	}
	return append(appendVarint(dst, len(ps)), ps...)
}

// CheckForPublish refuses a list that a client could not put in a PUBLISH.
func (ps Properties) CheckForPublish() error {
	f := fields{packet: PUBLISH, rest: ps.appendTo(nil, V5)}
	if f.properties(V5, inPublish); f.err != nil {
		return f.err
	}
	return nil
}
