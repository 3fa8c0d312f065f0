package mqtt

import "errors"

// Connect is a CONNECT.
type Connect struct {
	Version          Version
	CleanStart       bool
	KeepAliveSeconds uint16
	Properties       Properties
	ClientID         []byte
	// Will is nil if the client has none.
	Will           *Publish
	User, Password []byte
}

// The flags of a CONNECT. The will's QoS has the bits 3 and 4.
const (
	reservedFlag   = 1 << 0
	cleanStartFlag = 1 << 1
	willFlag       = 1 << 2
	willRetainFlag = 1 << 5
	passwordFlag   = 1 << 6
	userFlag       = 1 << 7
)

// ErrNotMQTT means that a CONNECT has another protocol's name. No CONNACK may answer it.
var ErrNotMQTT = errors.New("the CONNECT does not start with the protocol name MQTT or MQIsdp")

// ParseConnect reads a CONNECT. After any error but ErrNotMQTT, the result's Version is the one in which to answer.
// The start of a body is enough to learn that.
func ParseConnect(body []byte) (c Connect, err error) {
	f := fields{packet: CONNECT, rest: body}
	name := f.binary("protocol name")
	c.Version = Version(f.number(1, "protocol level"))
	legacy := string(name) == "MQIsdp"
	switch level := c.Version; {
	case f.err != nil, !legacy && string(name) != "MQTT":
		return Connect{}, ErrNotMQTT
	case level < V31, level > V5, legacy != (level == V31):
		return Connect{Version: V311}, Errorf(UnsupportedVersion, "the client asks for level %d of %s, and the broker speaks MQTT 3.1, 3.1.1 and 5", level, name)
	}
	flags := f.number(1, "flags")
	willQoS, willRetain := uint8(flags>>3&3), flags&willRetainFlag != 0
	switch {
	case flags&reservedFlag != 0 && !legacy:
		f.fail(Malformed, "its reserved flag is set")
	case willQoS == 3:
		f.fail(Malformed, "its will has QoS 3")
	case flags&willFlag == 0 && (willQoS != 0 || willRetain) && !legacy:
		f.fail(Malformed, "it has no will, but sets the will's QoS or retain flag")
	case flags&(userFlag|passwordFlag) == passwordFlag && c.Version == V311:
		f.fail(Malformed, "it has a password without a user name")
	}
	c.CleanStart, c.KeepAliveSeconds = flags&cleanStartFlag != 0, uint16(f.number(2, "keep-alive"))
	c.Properties, c.ClientID = f.properties(c.Version, inConnect), f.text("client identifier")
	if flags&willFlag != 0 {
		c.Will = &Publish{QoS: willQoS, Retain: willRetain}
		c.Will.Properties, c.Will.Topic, c.Will.Payload = f.properties(c.Version, inWill), f.text("will topic"), f.binary("will payload")
	}
	// MQTT 3.1 lets a packet end before the credentials that its flags announce.
	if flags&userFlag != 0 && (!legacy || len(f.rest) > 0) {
		c.User = f.text("user name")
	}
	if flags&passwordFlag != 0 && (!legacy || len(f.rest) > 0) {
		c.Password = f.binary("password")
	}
	_, hasMethod := c.Properties.Number(AuthMethod)
	if _, hasData := c.Properties.Number(AuthData); hasData && !hasMethod {
		f.fail(ProtocolError, "it has authentication data without a method")
	}
	return c, f.finish()
}

// AppendConnack appends a CONNACK. Before MQTT 5, some reasons have no return code, and it then appends nothing.
func AppendConnack(dst []byte, v Version, sessionPresent bool, reason Reason, ps Properties) []byte {
	code, flags := byte(reason), byte(0)
	if v != V5 {
		var known bool
		if code, known = returnCodes[reason]; !known {
			return dst
		}
	}
	if sessionPresent && v != V31 {
		flags = 1
	}
	return ps.appendTo(append(appendHeader(dst, CONNACK, 0, 2+ps.encodedBytes(v)), flags, code), v)
}

var returnCodes = map[Reason]byte{
	Success: 0, UnsupportedVersion: 1, ClientIDInvalid: 2, BadLogin: 4, NotAuthorized: 5, TopicInvalid: 5,
	ServerUnavailable: 3, ServerBusy: 3, QuotaExceeded: 3, ImplementationError: 3, Unspecified: 3,
}

// Disconnect is a DISCONNECT.
type Disconnect struct {
	Reason     Reason
	Properties Properties
}

// ParseDisconnect reads a DISCONNECT.
func ParseDisconnect(v Version, body []byte) (d Disconnect, err error) {
	f := fields{packet: DISCONNECT, rest: body}
	d.Reason, d.Properties = f.outcome(v, inDisconnect)
	return d, f.finish()
}

// AppendDisconnect appends a DISCONNECT, which a server sends only in MQTT 5.
func AppendDisconnect(dst []byte, reason Reason, ps Properties) []byte {
	return ps.appendTo(append(appendHeader(dst, DISCONNECT, 0, 1+ps.encodedBytes(V5)), byte(reason)), V5)
}

// AppendPingresp appends a PINGRESP.
func AppendPingresp(dst []byte) []byte { return appendHeader(dst, PINGRESP, 0, 0) }
