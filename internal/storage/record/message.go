package record

// BodyKind says how a message's content is to be read.
type BodyKind uint8

// The kinds of body. Content is laid out as in OpenWire, and the broker never reads it.
const (
	NoBody BodyKind = iota
	BytesBody
	MapBody
	ObjectBody
	StreamBody
	TextBody
	ExternalBody // an ActiveMQ BlobMessage: the data is at Header.External.URL
)

// Message is the envelope. Once it is given to the broker, it is shared and never modified.
type Message struct {
	Header
	Content []byte
}

// Header is all of a message but its content. Times are Unix milliseconds.
type Header struct {
	ID                  MessageID
	Destination         Destination
	OriginalDestination Destination
	ReplyTo             Destination
	CorrelationID       string
	Type                string
	UserID              string
	GroupID             string
	Timestamp           int64
	Expiration          int64 // zero for never
	Arrival             int64
	// Target, if set, is the only queue that the message goes to. It is set for a redelivery in the schedule, and
	// for a migrated message in a transaction.
	Target QueueID
	// Properties is an encoded primitive map.
	Properties []byte
	// Skipped holds the tagged fields that only a later release knows. They are stored again as they were read.
	Skipped       []byte
	External      *External
	Advisory      *Advisory
	GroupSequence int32
	// Redeliveries is the part of the redelivery count that survives a restart.
	Redeliveries int32
	Priority     uint8
	// Blank has a bit for each text header, as OpenWire numbers them. The bit is set if the header is the empty
	// string and not null.
	Blank      uint8
	Body       BodyKind
	Persistent bool
	Compressed bool
}

// External locates the data of an ExternalBody.
type External struct {
	URL, MIMEType   string
	DeletedByBroker bool
}

// AdvisoryKind says what an advisory announces.
type AdvisoryKind uint8

// The kinds of advisory.
const (
	DestinationAdded AdvisoryKind = iota + 1
	DestinationRemoved
	ConnectionAdded
	ConnectionRemoved
	ConsumerAdded
	ConsumerRemoved
	ProducerAdded
	ProducerRemoved
	SubscriptionRemoved
	MessageAdvised
)

// Advisory is the payload of a message that the broker wrote about itself.
// Each kind uses the fields that apply to it.
type Advisory struct {
	Kind         AdvisoryKind
	Subject      Handle
	Destination  Destination
	ClientID     string
	User         string
	Address      string
	Selector     string
	Subscription string
	Prefetch     int32
	Browser      bool
	Message      *Header
}

// Expired reports whether the message's time to live is over at now.
func (h *Header) Expired(now int64) bool { return h.Expiration > 0 && now > h.Expiration }

// Bytes estimates the memory that the message takes.
func (m *Message) Bytes() int { return 400 + m.variableBytes() + len(m.Content) }

func (h *Header) variableBytes() int {
	n := len(h.ID.Producer.Connection) + len(h.ID.Text) + len(h.Destination.Name) + len(h.OriginalDestination.Name) +
		len(h.ReplyTo.Name) + len(h.CorrelationID) + len(h.Type) + len(h.UserID) + len(h.GroupID) + len(h.Properties) + len(h.Skipped)
	if h.External != nil {
		n += len(h.External.URL) + len(h.External.MIMEType)
	}
	return n
}

// The versions of the envelope. Only the second has tagged fields, and it is written only when there are some.
const (
	plainEnvelope uint8 = iota + 1
	taggedEnvelope
)

// Encode returns the header as it is stored.
func (h *Header) Encode() []byte {
	c := coder{buf: append(make([]byte, 0, 56+h.variableBytes()), plainEnvelope)}
	if c.header(h, true); len(h.Skipped) > 0 {
		c.buf[0] = taggedEnvelope
	}
	return append(c.buf, h.Skipped...)
}

// Decode reverses Encode. Properties aliases b.
func (h *Header) Decode(b []byte) error {
	if len(b) == 0 {
		return ErrMalformed
	} else if b[0] != plainEnvelope && b[0] != taggedEnvelope {
		return unknown("envelope version", uint64(b[0]))
	}
	c := reader(b[1:])
	if c.header(h, true); b[0] == taggedEnvelope {
		h.Skipped = c.tagged()
	}
	return c.finish()
}

// envelope codes a header within a row, where it has no tagged fields.
func (c *coder) envelope(h *Header) {
	version := plainEnvelope
	if unsigned(c, &version); version != plainEnvelope {
		c.newer = unknown("envelope version", uint64(version))
		c.fail()
	}
	c.header(h, true)
}

func (c *coder) header(h *Header, outermost bool) {
	external, advisory := h.External != nil, h.Advisory != nil && outermost
	c.flags(&h.Persistent, &h.Compressed, &external, &advisory)
	unsigned(c, &h.Body)
	unsigned(c, &h.Priority)
	unsigned(c, &h.Blank)
	c.handle(&h.ID.Producer)
	signed(c, &h.ID.Sequence)
	c.text(&h.ID.Text)
	c.destination(&h.Destination)
	c.destination(&h.OriginalDestination)
	c.destination(&h.ReplyTo)
	c.text(&h.CorrelationID)
	c.text(&h.Type)
	c.text(&h.UserID)
	c.text(&h.GroupID)
	signed(c, &h.GroupSequence)
	signed(c, &h.Timestamp)
	signed(c, &h.Expiration)
	signed(c, &h.Arrival)
	signed(c, &h.Redeliveries)
	unsigned(c, &h.Target)
	c.bytes(&h.Properties)
	if external {
		if c.reading {
			h.External = new(External)
		}
		c.text(&h.External.URL)
		c.text(&h.External.MIMEType)
		c.flags(&h.External.DeletedByBroker)
	}
	if advisory && outermost {
		if c.reading {
			h.Advisory = new(Advisory)
		}
		c.advisory(h.Advisory)
	}
}

func (c *coder) advisory(a *Advisory) {
	message := a.Message != nil
	c.flags(&a.Browser, &message)
	unsigned(c, &a.Kind)
	c.handle(&a.Subject)
	c.destination(&a.Destination)
	c.text(&a.ClientID)
	c.text(&a.User)
	c.text(&a.Address)
	c.text(&a.Selector)
	c.text(&a.Subscription)
	signed(c, &a.Prefetch)
	if message {
		if c.reading {
			a.Message = new(Header)
		}
		c.header(a.Message, false)
	}
}
