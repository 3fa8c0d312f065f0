package openwire

import "encoding/binary"

// This file and straightwrite.go read and write the three commands that come with every message: the message, its
// dispatch and its acknowledgement. They list the same fields as those commands' fields methods, but for one
// direction, which saves several calls for each field.
//
// They handle a field themselves if it is null, a number, or an id that is already in the cache. For any other
// value, and for input that is wrong, they call the general code for that one field. So they accept every frame,
// and fail with the same errors. TestStraightCodeAgreesWithGeneral holds the lists together.

// readStraight reports false if cmd is not one of the three commands.
func (c *codec) readStraight(cmd Command) bool {
	switch cmd := cmd.(type) {
	case *Message:
		c.readMessage(cmd)
	case *MessageDispatch:
		c.readDispatch(cmd)
	case *MessageAck:
		c.readAck(cmd)
	default:
		return false
	}
	return true
}

func (c *codec) readMessage(m *Message) {
	var spare flatID
	m.CommandID, m.ResponseRequired = c.readInt(), c.readFlag()
	m.ProducerID = c.readID(&spare, only(TypeProducerID)).producerID()
	m.Destination = c.readID(&spare, anyDestination).destination()
	if f := c.readID(&spare, anyTransaction); f.typ != TypeNull {
		m.TransactionID = f.transactionID()
	}
	if f := c.readID(&spare, anyDestination); f.typ != TypeNull {
		m.OriginalDestination = f.destination()
	}
	c.readMessageID(&m.MessageID)
	if f := c.readID(&spare, anyTransaction); f.typ != TypeNull {
		m.OriginalTransactionID = f.transactionID()
	}
	if !c.skipClearFlag() {
		c.nullable(&m.GroupID, &m.Empty, EmptyGroupID)
	}
	m.GroupSequence = c.readInt()
	if !c.skipClearFlag() {
		c.nullable(&m.CorrelationID, &m.Empty, EmptyCorrelationID)
	}
	m.Persistent, m.Expiration, m.Priority = c.readFlag(), c.readLong(), int8(c.read8())
	if !c.skipClearFlag() {
		c.destination(&m.ReplyTo, nested)
	}
	m.Timestamp = c.readLong()
	if !c.skipClearFlag() {
		c.nullable(&m.JMSType, &m.Empty, EmptyJMSType)
	}
	m.Content, m.Properties = c.readPayload()
	if !c.skipClearFlag() {
		c.object(&m.DataStructure)
	}
	if f := c.readID(&spare, only(TypeConsumerID)); f.typ != TypeNull {
		m.TargetConsumerID = f.consumerID()
	}
	m.Compressed, m.RedeliveryCounter = c.readFlag(), c.readInt()
	if !c.skipClearFlag() {
		c.brokerPath(&m.BrokerPath)
	}
	m.Arrival = c.readLong()
	if !c.skipClearFlag() {
		c.nullable(&m.UserID, &m.Empty, EmptyUserID)
	}
	m.ReceivedByDFBridge = c.readFlag()
	if c.Version >= 2 {
		m.Droppable = c.readFlag()
	}
	if c.Version >= 3 {
		if !c.skipClearFlag() {
			c.brokerPath(&m.Cluster)
		}
		m.BrokerInTime, m.BrokerOutTime = c.readLong(), c.readLong()
	}
	if c.Version >= 10 {
		m.GroupFirstForConsumer = c.readFlag()
	}
	if m.BodyType == BodyBlob {
		m.blobFields(c)
	}
}

func (c *codec) readDispatch(m *MessageDispatch) {
	var spare flatID
	m.CommandID, m.ResponseRequired = c.readInt(), c.readFlag()
	m.ConsumerID = c.readID(&spare, only(TypeConsumerID)).consumerID()
	m.Destination = c.readID(&spare, anyDestination).destination()
	c.message(&m.Message)
	m.RedeliveryCounter = c.readInt()
}

func (c *codec) readAck(m *MessageAck) {
	var spare flatID
	m.CommandID, m.ResponseRequired = c.readInt(), c.readFlag()
	m.Destination = c.readID(&spare, anyDestination).destination()
	if f := c.readID(&spare, anyTransaction); f.typ != TypeNull {
		m.TransactionID = f.transactionID()
	}
	m.ConsumerID = c.readID(&spare, only(TypeConsumerID)).consumerID()
	m.AckType = AckType(c.read8())
	c.readMessageID(&m.FirstMessageID)
	c.readMessageID(&m.LastMessageID)
	m.MessageCount = c.readInt()
	if c.Version >= 7 && !c.skipClearFlag() {
		c.throwable(&m.PoisonCause)
	}
}

func (c *codec) readMessageID(id *MessageID) {
	if c.skipClearFlag() {
		return
	}
	if next := c.afterFlag(); len(next) == 0 || Type(next[0]) != TypeMessageID {
		c.messageID(id)
		return
	}
	c.readFlag()
	c.read8()
	if c.Version >= 10 && !c.skipClearFlag() {
		c.optional(&id.TextView)
	}
	var spare flatID
	id.ProducerID = c.readID(&spare, only(TypeProducerID)).producerID()
	id.ProducerSequenceID, id.BrokerSequenceID = c.readLong(), c.readLong()
}

// readID reads a cached field. It returns the cache's own entry if there is one, and otherwise spare. The result
// lasts until the next field is read.
func (c *codec) readID(spare *flatID, allowed typeRange) *flatID {
	if c.CacheSize == 0 {
		if c.skipClearFlag() {
			return &nullID
		}
	} else if next := c.afterFlag(); len(next) >= 2 {
		if slot := int(int16(binary.BigEndian.Uint16(next))); slot >= 0 && slot < c.CacheSize {
			if f := c.seen.get(slot); (f.typ == TypeNull || allowed.has(f.typ)) && c.skipClearFlag() {
				c.in = c.in[2:]
				return f
			}
		}
	}
	*spare = flatID{}
	c.id(spare, cached, allowed)
	return spare
}

// skipClearFlag consumes the next flag only if there is one and it is clear. For an optional field, that means null.
func (c *codec) skipClearFlag() bool {
	if bit := uint(c.flagCount); bit/8 < uint(len(c.flags)) && c.flags[bit/8]>>(bit%8)&1 == 0 {
		c.flagCount++
		return true
	}
	if !c.Tight && len(c.in) > 0 && c.in[0] == 0 {
		c.in = c.in[1:]
		return true
	}
	return false
}

// afterFlag returns the bytes that follow the next flag, and consumes nothing.
func (c *codec) afterFlag() []byte {
	if c.Tight || len(c.in) == 0 {
		return c.in
	}
	return c.in[1:]
}

func (c *codec) readInt() int32 {
	if len(c.in) < 4 {
		return int32(c.read32())
	}
	v := binary.BigEndian.Uint32(c.in)
	c.in = c.in[4:]
	return int32(v)
}
