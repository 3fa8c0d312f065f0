package openwire

import (
	"strconv"
	"unsafe"
)

// Type is the byte that says what a frame or a nested value is.
type Type uint8

// The types of all versions.
const (
	TypeNull                        Type = 0
	TypeWireFormatInfo              Type = 1
	TypeBrokerInfo                  Type = 2
	TypeConnectionInfo              Type = 3
	TypeSessionInfo                 Type = 4
	TypeConsumerInfo                Type = 5
	TypeProducerInfo                Type = 6
	TypeTransactionInfo             Type = 7
	TypeDestinationInfo             Type = 8
	TypeRemoveSubscriptionInfo      Type = 9
	TypeKeepAliveInfo               Type = 10
	TypeShutdownInfo                Type = 11
	TypeRemoveInfo                  Type = 12
	TypeControlCommand              Type = 14
	TypeFlushCommand                Type = 15
	TypeConnectionError             Type = 16
	TypeConsumerControl             Type = 17
	TypeConnectionControl           Type = 18
	TypeProducerAck                 Type = 19
	TypeMessagePull                 Type = 20
	TypeMessageDispatch             Type = 21
	TypeMessageAck                  Type = 22
	TypeMessage                     Type = 23
	TypeBytesMessage                Type = 24
	TypeMapMessage                  Type = 25
	TypeObjectMessage               Type = 26
	TypeStreamMessage               Type = 27
	TypeTextMessage                 Type = 28
	TypeBlobMessage                 Type = 29
	TypeResponse                    Type = 30
	TypeExceptionResponse           Type = 31
	TypeDataResponse                Type = 32
	TypeDataArrayResponse           Type = 33
	TypeIntegerResponse             Type = 34
	TypeDiscoveryEvent              Type = 40
	TypeJournalTopicAck             Type = 50
	TypeJournalQueueAck             Type = 52
	TypeJournalTrace                Type = 53
	TypeJournalTransaction          Type = 54
	TypeSubscriptionInfo            Type = 55
	TypePartialCommand              Type = 60
	TypeLastPartialCommand          Type = 61
	TypeReplayCommand               Type = 65
	TypeMessageDispatchNotification Type = 90
	TypeNetworkBridgeFilter         Type = 91
	TypeBrokerSubscriptionInfo      Type = 92
	TypeQueue                       Type = 100
	TypeTopic                       Type = 101
	TypeTempQueue                   Type = 102
	TypeTempTopic                   Type = 103
	TypeMessageID                   Type = 110
	TypeLocalTransactionID          Type = 111
	TypeXATransactionID             Type = 112
	TypeConnectionID                Type = 120
	TypeSessionID                   Type = 121
	TypeConsumerID                  Type = 122
	TypeProducerID                  Type = 123
	TypeBrokerID                    Type = 124

	// typeInvalid is the type of a value whose kind is out of range. No version has it.
	typeInvalid Type = 255
)

// typeInfo describes one Type. An unknown type has the zero typeInfo.
type typeInfo struct {
	name        string         // Java's
	since       int32          // the first version that has it
	create      func() Command // nil for ids and destinations
	structBytes int
}

// describe returns the typeInfo of the command *T.
func describe[T any, P interface {
	*T
	Command
}](name string, since int32) typeInfo {
	var zero T
	return typeInfo{name, since, func() Command { return P(new(T)) }, int(unsafe.Sizeof(zero))}
}

var types = [256]typeInfo{
	TypeNull:                        describe[NullFrame]("null", 1),
	TypeWireFormatInfo:              describe[WireFormatInfo]("WireFormatInfo", 1),
	TypeBrokerInfo:                  describe[BrokerInfo]("BrokerInfo", 1),
	TypeConnectionInfo:              describe[ConnectionInfo]("ConnectionInfo", 1),
	TypeSessionInfo:                 describe[SessionInfo]("SessionInfo", 1),
	TypeConsumerInfo:                describe[ConsumerInfo]("ConsumerInfo", 1),
	TypeProducerInfo:                describe[ProducerInfo]("ProducerInfo", 1),
	TypeTransactionInfo:             describe[TransactionInfo]("TransactionInfo", 1),
	TypeDestinationInfo:             describe[DestinationInfo]("DestinationInfo", 1),
	TypeRemoveSubscriptionInfo:      describe[RemoveSubscriptionInfo]("RemoveSubscriptionInfo", 1),
	TypeKeepAliveInfo:               describe[KeepAliveInfo]("KeepAliveInfo", 1),
	TypeShutdownInfo:                describe[ShutdownInfo]("ShutdownInfo", 1),
	TypeRemoveInfo:                  describe[RemoveInfo]("RemoveInfo", 1),
	TypeControlCommand:              describe[ControlCommand]("ControlCommand", 1),
	TypeFlushCommand:                describe[FlushCommand]("FlushCommand", 1),
	TypeConnectionError:             describe[ConnectionError]("ConnectionError", 1),
	TypeConsumerControl:             describe[ConsumerControl]("ConsumerControl", 1),
	TypeConnectionControl:           describe[ConnectionControl]("ConnectionControl", 1),
	TypeProducerAck:                 describe[ProducerAck]("ProducerAck", 3),
	TypeMessagePull:                 describe[MessagePull]("MessagePull", 2),
	TypeMessageDispatch:             describe[MessageDispatch]("MessageDispatch", 1),
	TypeMessageAck:                  describe[MessageAck]("MessageAck", 1),
	TypeMessage:                     describe[Message]("ActiveMQMessage", 1),
	TypeBytesMessage:                describe[Message]("ActiveMQBytesMessage", 1),
	TypeMapMessage:                  describe[Message]("ActiveMQMapMessage", 1),
	TypeObjectMessage:               describe[Message]("ActiveMQObjectMessage", 1),
	TypeStreamMessage:               describe[Message]("ActiveMQStreamMessage", 1),
	TypeTextMessage:                 describe[Message]("ActiveMQTextMessage", 1),
	TypeBlobMessage:                 describe[Message]("ActiveMQBlobMessage", 3),
	TypeResponse:                    describe[Response]("Response", 1),
	TypeExceptionResponse:           describe[ExceptionResponse]("ExceptionResponse", 1),
	TypeDataResponse:                describe[DataResponse]("DataResponse", 1),
	TypeDataArrayResponse:           describe[DataArrayResponse]("DataArrayResponse", 1),
	TypeIntegerResponse:             describe[IntegerResponse]("IntegerResponse", 1),
	TypeDiscoveryEvent:              describe[DiscoveryEvent]("DiscoveryEvent", 1),
	TypeJournalTopicAck:             describe[JournalTopicAck]("JournalTopicAck", 1),
	TypeJournalQueueAck:             describe[JournalQueueAck]("JournalQueueAck", 1),
	TypeJournalTrace:                describe[JournalTrace]("JournalTrace", 1),
	TypeJournalTransaction:          describe[JournalTransaction]("JournalTransaction", 1),
	TypeSubscriptionInfo:            describe[SubscriptionInfo]("SubscriptionInfo", 1),
	TypePartialCommand:              describe[PartialCommand]("PartialCommand", 1),
	TypeLastPartialCommand:          describe[LastPartialCommand]("LastPartialCommand", 1),
	TypeReplayCommand:               describe[ReplayCommand]("ReplayCommand", 1),
	TypeMessageDispatchNotification: describe[MessageDispatchNotification]("MessageDispatchNotification", 1),
	TypeNetworkBridgeFilter:         describe[NetworkBridgeFilter]("NetworkBridgeFilter", 1),
	TypeBrokerSubscriptionInfo:      describe[BrokerSubscriptionInfo]("BrokerSubscriptionInfo", 12),
	TypeQueue:                       {name: "ActiveMQQueue", since: 1},
	TypeTopic:                       {name: "ActiveMQTopic", since: 1},
	TypeTempQueue:                   {name: "ActiveMQTempQueue", since: 1},
	TypeTempTopic:                   {name: "ActiveMQTempTopic", since: 1},
	TypeMessageID:                   {name: "MessageId", since: 1},
	TypeLocalTransactionID:          {name: "LocalTransactionId", since: 1},
	TypeXATransactionID:             {name: "XATransactionId", since: 1},
	TypeConnectionID:                {name: "ConnectionId", since: 1},
	TypeSessionID:                   {name: "SessionId", since: 1},
	TypeConsumerID:                  {name: "ConsumerId", since: 1},
	TypeProducerID:                  {name: "ProducerId", since: 1},
	TypeBrokerID:                    {name: "BrokerId", since: 1},
}

// String returns Java's name for the type.
func (t Type) String() string {
	if name := types[t].name; name != "" {
		return name
	}
	return "type " + strconv.Itoa(int(t))
}

func (t Type) isMessage() bool { return t >= TypeMessage && t <= TypeBlobMessage }

// isFlat reports whether values of the type are held as a flatID.
func (t Type) isFlat() bool { return t >= TypeQueue && t != TypeMessageID }

// typeRange is the run of types that a field may hold.
type typeRange struct{ first, last Type }

func (r typeRange) has(t Type) bool { return t >= r.first && t <= r.last }

func only(t Type) typeRange { return typeRange{t, t} }

var (
	anyType        = typeRange{TypeWireFormatInfo, TypeBrokerID}
	anyMessage     = typeRange{TypeMessage, TypeBlobMessage}
	anyDestination = typeRange{TypeQueue, TypeTempTopic}
	anyTransaction = typeRange{TypeLocalTransactionID, TypeXATransactionID}
	anyID          = typeRange{TypeQueue, TypeBrokerID}
)

// Object is anything that a field of no fixed type can hold: a Command, or an id
// or Destination by value. Null is a nil Object.
type Object interface {
	Type() Type
	object()
}

// Command is the content of one frame: a pointer to a struct that embeds Header.
type Command interface {
	Object
	// Head gives access to the command's id and whether it wants an answer.
	Head() *Header
	// fields visits every field in wire order, to read or to write it.
	fields(c *codec)
}

// Header starts every Command. It is not sent for NullFrame, WireFormatInfo and
// the few obsolete types that say so.
type Header struct {
	CommandID        int32
	ResponseRequired bool

	empty EmptyStrings
}

// Head returns h.
func (h *Header) Head() *Header { return h }

func (*Header) object() {}

// EmptyStrings has a bit for each string field of a command. A field that holds ""
// is the empty string if its bit is set, and otherwise null.
type EmptyStrings uint8
