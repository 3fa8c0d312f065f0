package openwire

// No client sends the types in this file. They are decoded so that a peer that does
// send one gets an answer naming it, and not a closed socket.

// ControlCommand is obsolete.
type ControlCommand struct {
	Header
	Command string
}

func (*ControlCommand) Type() Type { return TypeControlCommand }

func (m *ControlCommand) fields(c *codec) {
	c.header(&m.Header)
	c.nullable(&m.Command, &m.empty, 1<<0)
}

// FlushCommand is obsolete.
type FlushCommand struct{ Header }

func (*FlushCommand) Type() Type { return TypeFlushCommand }

func (m *FlushCommand) fields(c *codec) { c.header(&m.Header) }

// DiscoveryEvent announces a broker.
// Its Header is not sent.
type DiscoveryEvent struct {
	Header
	ServiceName string
	BrokerName  string
}

func (*DiscoveryEvent) Type() Type { return TypeDiscoveryEvent }

func (m *DiscoveryEvent) fields(c *codec) {
	c.nullable(&m.ServiceName, &m.empty, 1<<0)
	c.nullable(&m.BrokerName, &m.empty, 1<<1)
}

// JournalTopicAck is a record of ActiveMQ's store.
// Its Header is not sent.
type JournalTopicAck struct {
	Header
	Destination       Destination
	MessageID         MessageID
	MessageSequenceID int64
	SubscriptionName  string
	ClientID          string
	TransactionID     TransactionID
}

func (*JournalTopicAck) Type() Type { return TypeJournalTopicAck }

func (m *JournalTopicAck) fields(c *codec) {
	c.destination(&m.Destination, nested)
	c.messageID(&m.MessageID)
	c.int64(&m.MessageSequenceID)
	c.nullable(&m.SubscriptionName, &m.empty, 1<<0)
	c.nullable(&m.ClientID, &m.empty, 1<<1)
	c.transactionID(&m.TransactionID, nested)
}

// JournalQueueAck is a record of ActiveMQ's store.
// Its Header is not sent.
type JournalQueueAck struct {
	Header
	Destination Destination
	MessageAck  *MessageAck
}

func (*JournalQueueAck) Type() Type { return TypeJournalQueueAck }

func (m *JournalQueueAck) fields(c *codec) {
	c.destination(&m.Destination, nested)
	child(c, &m.MessageAck, TypeMessageAck)
}

// JournalTrace is a record of ActiveMQ's store.
// Its Header is not sent.
type JournalTrace struct {
	Header
	Message string
}

func (*JournalTrace) Type() Type { return TypeJournalTrace }

func (m *JournalTrace) fields(c *codec) {
	c.nullable(&m.Message, &m.empty, 1<<0)
}

// JournalTransaction is a record of ActiveMQ's store.
// Its Header is not sent.
type JournalTransaction struct {
	Header
	TransactionID TransactionID
	Operation     uint8
	WasPrepared   bool
}

func (*JournalTransaction) Type() Type { return TypeJournalTransaction }

func (m *JournalTransaction) fields(c *codec) {
	c.transactionID(&m.TransactionID, nested)
	oneByte(c, &m.Operation)
	c.flag(&m.WasPrepared)
}

// SubscriptionInfo is a durable subscription in ActiveMQ's store.
// Its Header is not sent.
type SubscriptionInfo struct {
	Header
	ClientID              string
	Destination           Destination
	Selector              string
	SubscriptionName      string
	SubscribedDestination Destination
	NoLocal               bool
}

func (*SubscriptionInfo) Type() Type { return TypeSubscriptionInfo }

func (m *SubscriptionInfo) fields(c *codec) {
	c.nullable(&m.ClientID, &m.empty, 1<<0)
	c.destination(&m.Destination, cached)
	c.nullable(&m.Selector, &m.empty, 1<<1)
	c.nullable(&m.SubscriptionName, &m.empty, 1<<2)
	if c.Version >= 3 {
		c.destination(&m.SubscribedDestination, nested)
	}
	if c.Version >= 11 {
		c.flag(&m.NoLocal)
	}
}

// PartialCommand is a fragment of a command sent over UDP.
// Of its Header only CommandID is sent.
type PartialCommand struct {
	Header
	Data []byte
}

func (*PartialCommand) Type() Type { return TypePartialCommand }

func (m *PartialCommand) fields(c *codec) {
	c.int32(&m.CommandID)
	c.bytes(&m.Data)
}

// LastPartialCommand is the final PartialCommand.
type LastPartialCommand struct {
	Header
	Data []byte
}

func (*LastPartialCommand) Type() Type { return TypeLastPartialCommand }

func (m *LastPartialCommand) fields(c *codec) {
	c.int32(&m.CommandID)
	c.bytes(&m.Data)
}

// ReplayCommand asks for lost UDP datagrams.
type ReplayCommand struct {
	Header
	FirstNakNumber int32
	LastNakNumber  int32
}

func (*ReplayCommand) Type() Type { return TypeReplayCommand }

func (m *ReplayCommand) fields(c *codec) {
	c.header(&m.Header)
	c.int32(&m.FirstNakNumber)
	c.int32(&m.LastNakNumber)
}

// MessageDispatchNotification tells a standby broker of a dispatch.
type MessageDispatchNotification struct {
	Header
	ConsumerID         ConsumerID
	Destination        Destination
	DeliverySequenceID int64
	MessageID          MessageID
}

func (*MessageDispatchNotification) Type() Type { return TypeMessageDispatchNotification }

func (m *MessageDispatchNotification) fields(c *codec) {
	c.header(&m.Header)
	c.consumerID(&m.ConsumerID, cached)
	c.destination(&m.Destination, cached)
	c.int64(&m.DeliverySequenceID)
	c.messageID(&m.MessageID)
}

// NetworkBridgeFilter limits how far a message travels in a network of brokers.
// Its Header is not sent.
type NetworkBridgeFilter struct {
	Header
	NetworkTTL      int32
	NetworkBrokerID BrokerID
	MessageTTL      int32
	ConsumerTTL     int32
}

func (*NetworkBridgeFilter) Type() Type { return TypeNetworkBridgeFilter }

func (m *NetworkBridgeFilter) fields(c *codec) {
	if c.Version < 10 {
		c.int32(&m.NetworkTTL)
	}
	c.brokerID(&m.NetworkBrokerID, cached)
	if c.Version >= 10 {
		c.int32(&m.MessageTTL)
		c.int32(&m.ConsumerTTL)
	}
}

// BrokerSubscriptionInfo lists durable subscriptions for a network bridge.
type BrokerSubscriptionInfo struct {
	Header
	BrokerID          BrokerID
	BrokerName        string
	SubscriptionInfos []*ConsumerInfo
}

func (*BrokerSubscriptionInfo) Type() Type { return TypeBrokerSubscriptionInfo }

func (m *BrokerSubscriptionInfo) fields(c *codec) {
	c.header(&m.Header)
	c.brokerID(&m.BrokerID, nested)
	c.nullable(&m.BrokerName, &m.empty, 1<<0)
	array(c, &m.SubscriptionInfos, func(c *codec, info **ConsumerInfo) { child(c, info, TypeConsumerInfo) })
}
