package mqtt

import "fmt"

// Reason is a reason code of MQTT 5. The Append functions translate it for the earlier versions.
type Reason uint8

// The reason codes that a server sends or acts on. A SUBACK's code for success is the granted QoS.
const (
	Success               Reason = 0x00
	DisconnectWithWill    Reason = 0x04
	NoSubscriptionExisted Reason = 0x11
	Unspecified           Reason = 0x80
	Malformed             Reason = 0x81
	ProtocolError         Reason = 0x82
	ImplementationError   Reason = 0x83
	UnsupportedVersion    Reason = 0x84
	ClientIDInvalid       Reason = 0x85
	BadLogin              Reason = 0x86
	NotAuthorized         Reason = 0x87
	ServerUnavailable     Reason = 0x88
	ServerBusy            Reason = 0x89
	ServerShuttingDown    Reason = 0x8B
	BadAuthMethod         Reason = 0x8C
	KeepAliveTimeout      Reason = 0x8D
	SessionTakenOver      Reason = 0x8E
	FilterInvalid         Reason = 0x8F
	TopicInvalid          Reason = 0x90
	PacketIDInUse         Reason = 0x91
	PacketIDNotFound      Reason = 0x92
	ReceiveMaximumPassed  Reason = 0x93
	TopicAliasInvalid     Reason = 0x94
	PacketTooLarge        Reason = 0x95
	QuotaExceeded         Reason = 0x97
	AdministrativeAction  Reason = 0x98
	PayloadFormatInvalid  Reason = 0x99
)

// Failed reports whether the code is one of failure.
func (r Reason) Failed() bool { return r >= Unspecified }

// Error is a fault of a client, with the reason code that names it.
type Error struct {
	Reason Reason
	Text   string
}

func (e *Error) Error() string { return e.Text }

// Errorf returns an *Error.
func Errorf(reason Reason, format string, args ...any) error {
	return &Error{reason, fmt.Sprintf(format, args...)}
}
