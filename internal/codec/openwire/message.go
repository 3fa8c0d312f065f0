package openwire

// Message is a message of any body type: the wire types 23 to 29.
// Times are Unix milliseconds.
type Message struct {
	Header
	BodyType BodyType

	ProducerID            ProducerID
	Destination           Destination
	TransactionID         TransactionID
	OriginalDestination   Destination
	MessageID             MessageID
	OriginalTransactionID TransactionID
	GroupID               string
	CorrelationID         string
	JMSType               string
	UserID                string
	Expiration            int64 // 0 for never
	Timestamp             int64
	ReplyTo               Destination

	// Content is the body as sent (see Body), and Properties an encoded primitive.Map.
	// Neither depends on the Format. After decoding they may share one allocation,
	// which is never reused.
	Content    []byte
	Properties []byte

	DataStructure    Object // the payload of an advisory
	TargetConsumerID ConsumerID
	BrokerPath       []BrokerID
	Cluster          []BrokerID
	Arrival          int64
	BrokerInTime     int64
	BrokerOutTime    int64

	GroupSequence         int32
	RedeliveryCounter     int32
	Priority              int8
	Persistent            bool
	Compressed            bool
	ReceivedByDFBridge    bool
	Droppable             bool
	GroupFirstForConsumer bool

	// Empty tells "" from null in the string fields. A Java application sees the difference.
	Empty EmptyStrings

	// For BodyBlob only.
	DeletedByBroker bool
	RemoteBlobURL   string
	MimeType        string
}

// The bits of Message.Empty.
const (
	EmptyGroupID EmptyStrings = 1 << iota
	EmptyCorrelationID
	EmptyJMSType
	EmptyUserID
	EmptyRemoteBlobURL
	EmptyMimeType
)

func (m *Message) Type() Type {
	if m.BodyType > BodyBlob {
		return typeInvalid
	}
	return TypeMessage + Type(m.BodyType)
}

// WindowBytes is what the message takes from its producer's window, and so the Size of its ProducerAck. If that
// Size is smaller, Java's producer eventually blocks for ever.
func (m *Message) WindowBytes() int { return 1024 + len(m.Content) + len(m.Properties) }

// fields is the reference for readMessage and writeMessage, which are used in its place.
func (m *Message) fields(c *codec) {
	c.header(&m.Header)
	c.producerID(&m.ProducerID, cached)
	c.destination(&m.Destination, cached)
	c.transactionID(&m.TransactionID, cached)
	c.destination(&m.OriginalDestination, cached)
	c.messageID(&m.MessageID)
	c.transactionID(&m.OriginalTransactionID, cached)
	c.nullable(&m.GroupID, &m.Empty, EmptyGroupID)
	c.int32(&m.GroupSequence)
	c.nullable(&m.CorrelationID, &m.Empty, EmptyCorrelationID)
	c.flag(&m.Persistent)
	c.int64(&m.Expiration)
	oneByte(c, &m.Priority)
	c.destination(&m.ReplyTo, nested)
	c.int64(&m.Timestamp)
	c.nullable(&m.JMSType, &m.Empty, EmptyJMSType)
	c.payload(&m.Content, &m.Properties)
	c.object(&m.DataStructure)
	c.consumerID(&m.TargetConsumerID, cached)
	c.flag(&m.Compressed)
	c.int32(&m.RedeliveryCounter)
	c.brokerPath(&m.BrokerPath)
	c.int64(&m.Arrival)
	c.nullable(&m.UserID, &m.Empty, EmptyUserID)
	c.flag(&m.ReceivedByDFBridge)
	if c.Version >= 2 {
		c.flag(&m.Droppable)
	}
	if c.Version >= 3 {
		c.brokerPath(&m.Cluster)
		c.int64(&m.BrokerInTime)
		c.int64(&m.BrokerOutTime)
	}
	if c.Version >= 10 {
		c.flag(&m.GroupFirstForConsumer)
	}
	if m.BodyType == BodyBlob {
		m.blobFields(c)
	}
}

func (m *Message) blobFields(c *codec) {
	c.nullable(&m.RemoteBlobURL, &m.Empty, EmptyRemoteBlobURL)
	c.nullable(&m.MimeType, &m.Empty, EmptyMimeType)
	c.flag(&m.DeletedByBroker)
}

// payload visits a message's content and properties.
func (c *codec) payload(content, properties *[]byte) {
	if c.decoding {
		*content, *properties = c.readPayload()
		return
	}
	if c.writeSize(*content); c.gap.Content == nil && len(*content) > 0 {
		c.gap = Gap{At: len(c.out), Content: *content}
	} else {
		c.out = append(c.out, *content...)
	}
	c.bytes(properties)
}

// readPayload reads a message's content and properties. If the frame has its own memory and they fill nearly all
// of it, the results alias the frame. Otherwise readPayload copies both into one allocation. Either way, a message
// keeps little more memory alive than its lengths show.
func (c *codec) readPayload() (content, properties []byte) {
	content, properties = c.readSized(), c.readSized()
	size := len(content) + len(properties)
	if c.NoSizePrefix || (c.ownsFrame && size >= c.frameBytes-c.frameBytes/8) {
		return content, properties
	}
	both := make([]byte, size)
	copy(both, content)
	if properties != nil {
		copy(both[len(content):], properties)
		properties = both[len(content):]
	}
	if content != nil {
		content = both[:len(content):len(content)]
	}
	return content, properties
}
