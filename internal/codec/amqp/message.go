package amqp

import "math"

// Message is a message cut into its sections, which alias the input. A section that is absent is null.
type Message struct {
	Head
	// Properties is a list. ApplicationProperties and Footer are maps.
	Properties, ApplicationProperties, Footer Value
	// BodyKind is DataSection, SequenceSection or ValueSection, or NoDescriptor if there is no body.
	BodyKind Descriptor
	// Body is all of the body's sections, with their descriptors.
	Body []byte
}

// Head is the part of a message that a broker may change, and the rest that it may not.
type Head struct {
	// Header is a list, and Annotations is the map of message annotations. Delivery annotations are for one hop, and are left out.
	Header, Annotations Value
	// Rest is the bare message and the footer.
	Rest []byte
}

// SplitHead finds the start of the bare message, and looks no further.
func SplitHead(b []byte) (h Head, err error) {
	for last := NoDescriptor; len(b) > 0; {
		d, v, rest, err := cutSection(b, last)
		switch {
		case err != nil:
			return h, err
		case d == HeaderSection:
			h.Header = v
		case d == MessageAnnotationsSection:
			h.Annotations = v
		case d != DeliveryAnnotationsSection:
			h.Rest = b
			return h, nil
		}
		b, last = rest, d
	}
	return h, nil
}

// SplitMessage checks the order and the types of the sections. It does not look inside them: Check does.
func SplitMessage(b []byte) (m Message, err error) {
	if m.Head, err = SplitHead(b); err != nil {
		return m, err
	}
	var fromBody []byte
	for last, b := MessageAnnotationsSection, m.Rest; len(b) > 0; {
		d, v, rest, err := cutSection(b, last)
		switch {
		case err != nil:
			return m, err
		case d == PropertiesSection:
			m.Properties = v
		case d == ApplicationPropertiesSection:
			m.ApplicationProperties = v
		case d == FooterSection:
			m.Footer = v
		case m.BodyKind == NoDescriptor:
			m.BodyKind, fromBody = d, b
			fallthrough
		case m.BodyKind == d:
			m.Body = fromBody[:len(fromBody)-len(rest)]
		default:
			return m, malformed("the body has both %v and %v", m.BodyKind, d)
		}
		b, last = rest, d
	}
	return m, nil
}

// sectionKinds is the type of each section from HeaderSection on. A ValueSection may have any type.
var sectionKinds = [...]Kind{KindList, KindMap, KindMap, KindList, KindMap, KindBinary, KindList, kindInvalid, KindMap}

func cutSection(b []byte, last Descriptor) (d Descriptor, v Value, rest []byte, err error) {
	if v, rest, err = Split(b); err != nil {
		return 0, nil, nil, err
	}
	switch d, v = v.Described(); {
	case d < HeaderSection || d > FooterSection:
		err = malformed("%v is not a section of a message", d)
	case d < last || d == last && d != DataSection && d != SequenceSection:
		err = malformed("%v is out of order among the message's sections", d)
	case d != ValueSection && !v.IsNull() && v.Kind() != sectionKinds[d-HeaderSection]:
		err = malformed("%v is of type %v", d, v.Kind())
	}
	return d, v, rest, err
}

// NextBody cuts the first section off a Message.Body, and returns the section's value.
func NextBody(body []byte) (v Value, rest []byte) {
	section, rest, _ := Split(body) // an error leaves null and no rest
	_, v = section.Described()
	return v, rest
}

// FirstBody returns the value of the body's first section, or null if there is no body.
func (m *Message) FirstBody() Value {
	v, _ := NextBody(m.Body)
	return v
}

// ExpectedBytes returns the least size that a message can have, judging by the sections that its first bytes begin.
func ExpectedBytes(start []byte) (n int64) {
	for n < int64(len(start)) {
		size, err := extent(start[n:])
		if err != nil {
			return int64(len(start))
		}
		n += size
	}
	return n
}

// DefaultPriority is the priority of a message whose header gives none.
const DefaultPriority = 4

// Header is a message's header section.
type Header struct {
	Durable       bool
	Priority      uint8
	TTLMillis     Optional
	DeliveryCount uint32
}

// DecodeHeader takes null too.
func DecodeHeader(list Value) (h Header, err error) {
	f := list.Elements()
	h.Durable, h.Priority, h.TTLMillis = f.flag("durable"), uint8(f.upTo("priority", math.MaxUint8).Or(DefaultPriority)), f.optional("ttl")
	f.Next() // first-acquirer
	h.DeliveryCount = f.optional("delivery-count").N
	return h, f.err
}

// Append appends the section.
func (h Header) Append(dst []byte) []byte {
	f := BeginFields(dst, HeaderSection)
	f.Add(AppendBool(f.Buf, h.Durable))
	f.Add(AppendUbyte(f.Buf, h.Priority))
	f.AddOptional(h.TTLMillis)
	f.AddNull()
	f.AddOptional(Optional{h.DeliveryCount, h.DeliveryCount > 0})
	return f.EndFields()
}

// Properties is a message's properties section. What is absent is null, empty or zero. Times are Unix milliseconds.
type Properties struct {
	MessageID, CorrelationID                                                      Value
	UserID, To, Subject, ReplyTo, ContentType, ContentEncoding, Group, ReplyGroup string
	ExpiryTime, CreationTime                                                      int64
	GroupSequence                                                                 Optional
}

// DecodeProperties takes null too. The two ids alias the list.
func DecodeProperties(list Value) (p Properties, err error) {
	f := list.Elements()
	if f.Len() == 0 {
		return p, f.err
	}
	p.MessageID, p.UserID, p.To, p.Subject, p.ReplyTo = f.Next(), f.binary("user-id"), f.text("to"), f.text("subject"), f.text("reply-to")
	p.CorrelationID, p.ContentType, p.ContentEncoding = f.Next(), f.text("content-type"), f.text("content-encoding")
	p.ExpiryTime, p.CreationTime = f.typed("absolute-expiry-time", KindTimestamp).Int(), f.typed("creation-time", KindTimestamp).Int()
	p.Group, p.GroupSequence, p.ReplyGroup = f.text("group-id"), f.optional("group-sequence"), f.text("reply-to-group-id")
	return p, f.err
}

// Append appends the section.
func (p *Properties) Append(dst []byte) []byte {
	f := BeginFields(dst, PropertiesSection)
	f.AddValue(p.MessageID)
	f.AddBinary(p.UserID)
	f.AddString(p.To)
	f.AddString(p.Subject)
	f.AddString(p.ReplyTo)
	f.AddValue(p.CorrelationID)
	f.AddSymbol(p.ContentType)
	f.AddSymbol(p.ContentEncoding)
	for _, time := range [...]int64{p.ExpiryTime, p.CreationTime} {
		if time == 0 {
			f.AddNull()
		} else {
			f.Add(AppendTimestamp(f.Buf, time))
		}
	}
	f.AddString(p.Group)
	f.AddOptional(p.GroupSequence)
	f.AddString(p.ReplyGroup)
	return f.EndFields()
}
