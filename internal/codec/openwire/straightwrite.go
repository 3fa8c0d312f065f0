package openwire

// This file is the counterpart of straightread.go, which explains both.

// writeStraight reports false if cmd is not one of the three commands.
func (c *codec) writeStraight(cmd Command) bool {
	switch cmd := cmd.(type) {
	case *Message:
		c.writeMessage(cmd)
	case *MessageDispatch:
		c.writeDispatch(cmd)
	case *MessageAck:
		c.writeAck(cmd)
	default:
		return false
	}
	return true
}

func (c *codec) writeMessage(m *Message) {
	c.write32(uint32(m.CommandID))
	c.writeFlag(m.ResponseRequired)
	c.writeProducerID(&m.ProducerID)
	c.writeDestination(&m.Destination)
	if !m.TransactionID.IsZero() || !c.writeNullID() {
		c.transactionID(&m.TransactionID, cached)
	}
	if !m.OriginalDestination.IsZero() || !c.writeNullID() {
		c.destination(&m.OriginalDestination, cached)
	}
	c.writeMessageID(&m.MessageID)
	if !m.OriginalTransactionID.IsZero() || !c.writeNullID() {
		c.transactionID(&m.OriginalTransactionID, cached)
	}
	c.writeNullable(m.GroupID, m.Empty&EmptyGroupID)
	c.write32(uint32(m.GroupSequence))
	c.writeNullable(m.CorrelationID, m.Empty&EmptyCorrelationID)
	c.writeFlag(m.Persistent)
	c.writeLong(m.Expiration)
	c.write8(uint8(m.Priority))
	if !c.clearFlagIf(m.ReplyTo.IsZero()) {
		c.destination(&m.ReplyTo, nested)
	}
	c.writeLong(m.Timestamp)
	c.writeNullable(m.JMSType, m.Empty&EmptyJMSType)
	c.payload(&m.Content, &m.Properties)
	if !c.clearFlagIf(m.DataStructure == nil) {
		c.object(&m.DataStructure)
	}
	if !m.TargetConsumerID.IsZero() || !c.writeNullID() {
		c.consumerID(&m.TargetConsumerID, cached)
	}
	c.writeFlag(m.Compressed)
	c.write32(uint32(m.RedeliveryCounter))
	if !c.clearFlagIf(m.BrokerPath == nil) {
		c.brokerPath(&m.BrokerPath)
	}
	c.writeLong(m.Arrival)
	c.writeNullable(m.UserID, m.Empty&EmptyUserID)
	c.writeFlag(m.ReceivedByDFBridge)
	if c.Version >= 2 {
		c.writeFlag(m.Droppable)
	}
	if c.Version >= 3 {
		if !c.clearFlagIf(m.Cluster == nil) {
			c.brokerPath(&m.Cluster)
		}
		c.writeLong(m.BrokerInTime)
		c.writeLong(m.BrokerOutTime)
	}
	if c.Version >= 10 {
		c.writeFlag(m.GroupFirstForConsumer)
	}
	if m.BodyType == BodyBlob {
		m.blobFields(c)
	}
}

func (c *codec) writeDispatch(m *MessageDispatch) {
	c.write32(uint32(m.CommandID))
	c.writeFlag(m.ResponseRequired)
	c.writeConsumerID(&m.ConsumerID)
	c.writeDestination(&m.Destination)
	c.message(&m.Message)
	c.write32(uint32(m.RedeliveryCounter))
}

func (c *codec) writeAck(m *MessageAck) {
	c.write32(uint32(m.CommandID))
	c.writeFlag(m.ResponseRequired)
	c.writeDestination(&m.Destination)
	if !m.TransactionID.IsZero() || !c.writeNullID() {
		c.transactionID(&m.TransactionID, cached)
	}
	c.writeConsumerID(&m.ConsumerID)
	c.write8(uint8(m.AckType))
	c.writeMessageID(&m.FirstMessageID)
	c.writeMessageID(&m.LastMessageID)
	c.write32(uint32(m.MessageCount))
	if c.Version >= 7 && !c.clearFlagIf(m.PoisonCause == nil) {
		c.throwable(&m.PoisonCause)
	}
}

func (c *codec) writeMessageID(id *MessageID) {
	if c.clearFlagIf(id.ProducerSequenceID == 0 && id.IsZero()) {
		return
	}
	c.writeFlag(true)
	c.write8(uint8(TypeMessageID))
	if c.Version >= 10 {
		c.writeNullable(id.TextView, 0)
	}
	c.writeProducerID(&id.ProducerID)
	c.writeLong(id.ProducerSequenceID)
	c.writeLong(id.BrokerSequenceID)
}

func (c *codec) writeProducerID(id *ProducerID) {
	if !c.writeRecentID(TypeProducerID, string(id.ConnectionID), id.SessionID, id.Value) {
		c.producerID(id, cached)
	}
}

func (c *codec) writeConsumerID(id *ConsumerID) {
	if !c.writeRecentID(TypeConsumerID, string(id.ConnectionID), id.SessionID, id.Value) {
		c.consumerID(id, cached)
	}
}

func (c *codec) writeDestination(d *Destination) {
	if !c.writeRecentID(d.Type(), d.Name, 0, 0) {
		c.destination(d, cached)
	}
}

// writeRecentID writes a cached field if its value is the one of that type that was last found in the cache.
func (c *codec) writeRecentID(t Type, name string, session, value int64) bool {
	slot := *c.sent.hint(t) - 1
	if slot < 0 {
		return false
	}
	if f := &c.sent.ring[slot]; f.typ != t || f.session != session || f.value != value || f.name != name {
		return false
	}
	c.writeFlag(false)
	c.write16(uint16(slot))
	return true
}

// writeNullID writes null in a cached field, unless null must first be looked up in the cache or put there.
func (c *codec) writeNullID() bool {
	if slot := c.sent.hints[TypeNull] - 1; c.clearFlagIf(slot >= 0) {
		c.write16(uint16(slot))
		return true
	}
	return c.clearFlagIf(c.CacheSize == 0)
}

// writeNullable writes null if s is "" and its empty bit is 0.
func (c *codec) writeNullable(s string, empty EmptyStrings) {
	if !c.clearFlagIf(s == "" && empty == 0) {
		c.writeFlag(true)
		c.writeText(s)
	}
}

// clearFlagIf writes the clear flag of a field that is null, and returns isNull.
func (c *codec) clearFlagIf(isNull bool) bool {
	if isNull && c.Tight {
		c.flagCount++
	} else if isNull {
		c.write8(0)
	}
	return isNull
}
