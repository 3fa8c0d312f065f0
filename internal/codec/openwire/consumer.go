package openwire

// ConsumerInfo opens a consumer or a browser.
type ConsumerInfo struct {
	Header
	ConsumerID                 ConsumerID
	Browser                    bool
	Destination                Destination
	PrefetchSize               int32
	MaximumPendingMessageLimit int32
	DispatchAsync              bool
	Selector                   string
	ClientID                   string
	SubscriptionName           string
	NoLocal                    bool
	Exclusive                  bool
	Retroactive                bool
	Priority                   int8
	BrokerPath                 []BrokerID
	AdditionalPredicate        *NetworkBridgeFilter
	NetworkSubscription        bool
	OptimizedAcknowledge       bool
	NoRangeAcks                bool
	NetworkConsumerPath        []ConsumerID
}

func (*ConsumerInfo) Type() Type { return TypeConsumerInfo }

func (m *ConsumerInfo) fields(c *codec) {
	c.header(&m.Header)
	c.consumerID(&m.ConsumerID, cached)
	c.flag(&m.Browser)
	c.destination(&m.Destination, cached)
	c.int32(&m.PrefetchSize)
	c.int32(&m.MaximumPendingMessageLimit)
	c.flag(&m.DispatchAsync)
	c.nullable(&m.Selector, &m.empty, 1<<0)
	if c.Version >= 10 {
		c.nullable(&m.ClientID, &m.empty, 1<<1)
	}
	c.nullable(&m.SubscriptionName, &m.empty, 1<<2)
	c.flag(&m.NoLocal)
	c.flag(&m.Exclusive)
	c.flag(&m.Retroactive)
	oneByte(c, &m.Priority)
	c.brokerPath(&m.BrokerPath)
	child(c, &m.AdditionalPredicate, TypeNetworkBridgeFilter)
	c.flag(&m.NetworkSubscription)
	c.flag(&m.OptimizedAcknowledge)
	c.flag(&m.NoRangeAcks)
	if c.Version >= 4 {
		array(c, &m.NetworkConsumerPath, func(c *codec, id *ConsumerID) { c.consumerID(id, nested) })
	}
}

// ConsumerControl closes a consumer or changes its prefetch.
type ConsumerControl struct {
	Header
	Destination Destination
	Close       bool
	ConsumerID  ConsumerID
	Prefetch    int32
	Flush       bool
	Start       bool
	Stop        bool
}

func (*ConsumerControl) Type() Type { return TypeConsumerControl }

func (m *ConsumerControl) fields(c *codec) {
	c.header(&m.Header)
	if c.Version >= 6 {
		c.destination(&m.Destination, nested)
	}
	c.flag(&m.Close)
	c.consumerID(&m.ConsumerID, nested)
	c.int32(&m.Prefetch)
	if c.Version >= 2 {
		c.flag(&m.Flush)
		c.flag(&m.Start)
		c.flag(&m.Stop)
	}
}

// RemoveSubscriptionInfo deletes a durable subscription.
type RemoveSubscriptionInfo struct {
	Header
	ConnectionID     ConnectionID
	SubscriptionName string
	ClientID         string
}

func (*RemoveSubscriptionInfo) Type() Type { return TypeRemoveSubscriptionInfo }

func (m *RemoveSubscriptionInfo) fields(c *codec) {
	c.header(&m.Header)
	c.connectionID(&m.ConnectionID, cached)
	c.nullable(&m.SubscriptionName, &m.empty, 1<<0)
	c.nullable(&m.ClientID, &m.empty, 1<<1)
}

// MessagePull asks for one message for a consumer whose prefetch is 0.
type MessagePull struct {
	Header
	ConsumerID    ConsumerID
	Destination   Destination
	Timeout       int64 // in ms. 0 waits for ever, -1 not at all
	CorrelationID string
	MessageID     MessageID
}

func (*MessagePull) Type() Type { return TypeMessagePull }

func (m *MessagePull) fields(c *codec) {
	c.header(&m.Header)
	c.consumerID(&m.ConsumerID, cached)
	c.destination(&m.Destination, cached)
	c.int64(&m.Timeout)
	if c.Version >= 3 {
		c.nullable(&m.CorrelationID, &m.empty, 1<<0)
		c.messageID(&m.MessageID)
	}
}

// MessageDispatch delivers a message to a consumer.
type MessageDispatch struct {
	Header
	ConsumerID        ConsumerID
	Destination       Destination
	Message           *Message // nil ends a browse or an empty pull
	RedeliveryCounter int32
}

func (*MessageDispatch) Type() Type { return TypeMessageDispatch }

// fields is the reference for readDispatch and writeDispatch, which are used in its place.
func (m *MessageDispatch) fields(c *codec) {
	c.header(&m.Header)
	c.consumerID(&m.ConsumerID, cached)
	c.destination(&m.Destination, cached)
	c.message(&m.Message)
	c.int32(&m.RedeliveryCounter)
}

// MessageAck reports on a range of dispatched messages.
type MessageAck struct {
	Header
	Destination    Destination
	TransactionID  TransactionID
	ConsumerID     ConsumerID
	AckType        AckType
	FirstMessageID MessageID
	LastMessageID  MessageID
	MessageCount   int32
	PoisonCause    *Throwable
}

func (*MessageAck) Type() Type { return TypeMessageAck }

// fields is the reference for readAck and writeAck, which are used in its place.
func (m *MessageAck) fields(c *codec) {
	c.header(&m.Header)
	c.destination(&m.Destination, cached)
	c.transactionID(&m.TransactionID, cached)
	c.consumerID(&m.ConsumerID, cached)
	oneByte(c, &m.AckType)
	c.messageID(&m.FirstMessageID)
	c.messageID(&m.LastMessageID)
	c.int32(&m.MessageCount)
	if c.Version >= 7 {
		c.throwable(&m.PoisonCause)
	}
}

// AckType says what a MessageAck reports.
type AckType uint8

// The ack types.
const (
	AckDelivered   AckType = iota // the application has them, so the window may move
	AckPoison                     // dead-letter them
	AckStandard                   // consume the range
	AckRedelivered                // the client replayed them
	AckIndividual                 // consume the last message only
	AckUnmatched                  // between brokers only
	AckExpired                    // they expired in the client
)
