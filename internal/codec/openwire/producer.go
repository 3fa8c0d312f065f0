package openwire

// ProducerInfo opens a producer.
type ProducerInfo struct {
	Header
	ProducerID    ProducerID
	Destination   Destination // null for a producer that names one with each message
	BrokerPath    []BrokerID
	DispatchAsync bool
	WindowSize    int32
}

func (*ProducerInfo) Type() Type { return TypeProducerInfo }

func (m *ProducerInfo) fields(c *codec) {
	c.header(&m.Header)
	c.producerID(&m.ProducerID, cached)
	c.destination(&m.Destination, cached)
	c.brokerPath(&m.BrokerPath)
	if c.Version >= 2 {
		c.flag(&m.DispatchAsync)
	}
	if c.Version >= 3 {
		c.int32(&m.WindowSize)
	}
}

// ProducerAck gives room back to a producer's window. It exists from version 3.
type ProducerAck struct {
	Header
	ProducerID ProducerID
	Size       int32 // see Message.WindowBytes
}

func (*ProducerAck) Type() Type { return TypeProducerAck }

func (m *ProducerAck) fields(c *codec) {
	c.header(&m.Header)
	c.producerID(&m.ProducerID, nested)
	c.int32(&m.Size)
}
