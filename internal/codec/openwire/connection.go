package openwire

// BrokerInfo is the broker's greeting.
type BrokerInfo struct {
	Header
	BrokerID                   BrokerID
	BrokerURL                  string
	PeerBrokerInfos            []*BrokerInfo
	BrokerName                 string
	SlaveBroker                bool
	MasterBroker               bool
	FaultTolerantConfiguration bool
	DuplexConnection           bool
	NetworkConnection          bool
	ConnectionID               int64
	BrokerUploadURL            string
	NetworkProperties          string
}

func (*BrokerInfo) Type() Type { return TypeBrokerInfo }

func (m *BrokerInfo) fields(c *codec) {
	c.header(&m.Header)
	c.brokerID(&m.BrokerID, cached)
	c.nullable(&m.BrokerURL, &m.empty, 1<<0)
	array(c, &m.PeerBrokerInfos, func(c *codec, info **BrokerInfo) { child(c, info, TypeBrokerInfo) })
	c.nullable(&m.BrokerName, &m.empty, 1<<1)
	c.flag(&m.SlaveBroker)
	c.flag(&m.MasterBroker)
	c.flag(&m.FaultTolerantConfiguration)
	if c.Version >= 2 {
		c.flag(&m.DuplexConnection)
		c.flag(&m.NetworkConnection)
		c.int64(&m.ConnectionID)
	}
	if c.Version >= 3 {
		c.nullable(&m.BrokerUploadURL, &m.empty, 1<<2)
		c.nullable(&m.NetworkProperties, &m.empty, 1<<3)
	}
}

// ConnectionInfo logs a client in.
type ConnectionInfo struct {
	Header
	ConnectionID          ConnectionID
	ClientID              string
	Password              string
	UserName              string
	BrokerPath            []BrokerID
	BrokerMasterConnector bool
	Manageable            bool
	ClientMaster          bool
	FaultTolerant         bool
	FailoverReconnect     bool
	ClientIP              string
}

func (*ConnectionInfo) Type() Type { return TypeConnectionInfo }

func (m *ConnectionInfo) fields(c *codec) {
	c.header(&m.Header)
	c.connectionID(&m.ConnectionID, cached)
	c.nullable(&m.ClientID, &m.empty, 1<<0)
	c.nullable(&m.Password, &m.empty, 1<<1)
	c.nullable(&m.UserName, &m.empty, 1<<2)
	c.brokerPath(&m.BrokerPath)
	c.flag(&m.BrokerMasterConnector)
	c.flag(&m.Manageable)
	if c.Version >= 2 {
		c.flag(&m.ClientMaster)
	}
	if c.Version >= 6 {
		c.flag(&m.FaultTolerant)
		c.flag(&m.FailoverReconnect)
	}
	if c.Version >= 8 {
		c.nullable(&m.ClientIP, &m.empty, 1<<3)
	}
}

// ConnectionControl tells a client where the brokers are, or a broker that its client fails over.
type ConnectionControl struct {
	Header
	Close               bool
	Exit                bool
	FaultTolerant       bool
	Resume              bool
	Suspend             bool
	ConnectedBrokers    string
	ReconnectTo         string
	RebalanceConnection bool
	Token               []byte
}

func (*ConnectionControl) Type() Type { return TypeConnectionControl }

func (m *ConnectionControl) fields(c *codec) {
	c.header(&m.Header)
	c.flag(&m.Close)
	c.flag(&m.Exit)
	c.flag(&m.FaultTolerant)
	c.flag(&m.Resume)
	c.flag(&m.Suspend)
	if c.Version >= 6 {
		c.nullable(&m.ConnectedBrokers, &m.empty, 1<<0)
		c.nullable(&m.ReconnectTo, &m.empty, 1<<1)
		c.flag(&m.RebalanceConnection)
	}
	if c.Version >= 8 {
		c.bytes(&m.Token)
	}
}

// ConnectionError reports the failure of a command that wanted no answer.
type ConnectionError struct {
	Header
	Exception    *Throwable
	ConnectionID ConnectionID
}

func (*ConnectionError) Type() Type { return TypeConnectionError }

func (m *ConnectionError) fields(c *codec) {
	c.header(&m.Header)
	c.throwable(&m.Exception)
	c.connectionID(&m.ConnectionID, nested)
}

// SessionInfo opens a session.
type SessionInfo struct {
	Header
	SessionID SessionID
}

func (*SessionInfo) Type() Type { return TypeSessionInfo }

func (m *SessionInfo) fields(c *codec) {
	c.header(&m.Header)
	c.sessionID(&m.SessionID, cached)
}

// RemoveInfo closes a connection, session, producer or consumer.
type RemoveInfo struct {
	Header
	ObjectID                Object // an id, by value
	LastDeliveredSequenceID int64  // a broker sequence id or a LastDelivered constant. Not sent before version 5
}

func (*RemoveInfo) Type() Type { return TypeRemoveInfo }

func (m *RemoveInfo) fields(c *codec) {
	c.header(&m.Header)
	c.cachedObject(&m.ObjectID)
	if c.Version >= 5 {
		c.int64(&m.LastDeliveredSequenceID)
	}
}

// Special values of RemoveInfo.LastDeliveredSequenceID.
const (
	LastDeliveredNone    = -1
	LastDeliveredUnknown = -2
)

// KeepAliveInfo shows that a quiet peer is alive. One with ResponseRequired is
// answered by another KeepAliveInfo, not by a Response.
type KeepAliveInfo struct{ Header }

func (*KeepAliveInfo) Type() Type { return TypeKeepAliveInfo }

func (m *KeepAliveInfo) fields(c *codec) { c.header(&m.Header) }

// ShutdownInfo announces that the sender is about to close the socket.
type ShutdownInfo struct{ Header }

func (*ShutdownInfo) Type() Type { return TypeShutdownInfo }

func (m *ShutdownInfo) fields(c *codec) { c.header(&m.Header) }

// NullFrame is a frame of type 0, which carries nothing.
type NullFrame struct{ Header }

func (*NullFrame) Type() Type { return TypeNull }

func (*NullFrame) fields(*codec) {}
