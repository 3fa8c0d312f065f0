// Package mqtt is the wire format of MQTT 3.1, 3.1.1 and 5, as a server needs it. A Decoder splits a stream into
// packets, the Parse functions read what clients send, and the Append functions write what servers send.
//
// What a Parse function returns aliases the packet's body.
package mqtt

import "strconv"

// Version is the protocol level of a CONNECT.
type Version uint8

// The versions.
const (
	V31  Version = 3
	V311 Version = 4
	V5   Version = 5
)

// Type is the kind of a packet.
type Type uint8

// The types, with their numbers on the wire.
const (
	CONNECT Type = iota + 1
	CONNACK
	PUBLISH
	PUBACK
	PUBREC
	PUBREL
	PUBCOMP
	SUBSCRIBE
	SUBACK
	UNSUBSCRIBE
	UNSUBACK
	PINGREQ
	PINGRESP
	DISCONNECT
	AUTH
)

var typeNames = [...]string{
	CONNECT: "CONNECT", CONNACK: "CONNACK", PUBLISH: "PUBLISH", PUBACK: "PUBACK", PUBREC: "PUBREC", PUBREL: "PUBREL", PUBCOMP: "PUBCOMP",
	SUBSCRIBE: "SUBSCRIBE", SUBACK: "SUBACK", UNSUBSCRIBE: "UNSUBSCRIBE", UNSUBACK: "UNSUBACK", PINGREQ: "PINGREQ", PINGRESP: "PINGRESP",
	DISCONNECT: "DISCONNECT", AUTH: "AUTH",
}

func (t Type) String() string {
	if t == 0 || t > AUTH {
		return "packet of type " + strconv.Itoa(int(t))
	}
	return typeNames[t]
}

// fixedFlags is the low bits of the first byte, for any type but PUBLISH.
func (t Type) fixedFlags() byte {
	if t == PUBREL || t == SUBSCRIBE || t == UNSUBSCRIBE {
		return 2
	}
	return 0
}

// The flags of a PUBLISH. The QoS lies between them.
const (
	retainFlag = 1 << 0
	dupFlag    = 1 << 3
)

const (
	// MaxBodyBytes is the most that the fixed header of a packet can state.
	MaxBodyBytes = 1<<28 - 1
	// MaxPacketBytes includes the longest fixed header.
	MaxPacketBytes = MaxBodyBytes + maxHeaderBytes
	// MaxTextBytes bounds a string or a binary field.
	MaxTextBytes = 1<<16 - 1

	maxHeaderBytes = 5
)

// Packet is a packet whose body has not been parsed.
type Packet struct {
	Type  Type
	Flags byte
	// Owned is set if Body has memory of its own. Otherwise Body is valid only until the decoder is used again.
	Owned bool
	Body  []byte
}

// CheckFromClient refuses a packet that only a server may send, and one with reserved flags.
func (p *Packet) CheckFromClient(v Version) error {
	flags := p.Flags
	if v == V31 {
		flags &^= dupFlag // MQTT 3.1 also marks a repeated PUBREL, SUBSCRIBE or UNSUBSCRIBE
	}
	switch {
	case p.Type == 0, p.Type == AUTH && v != V5:
		return Errorf(Malformed, "the packet's type, %d, is reserved", uint8(p.Type))
	case p.Type == CONNACK, p.Type == SUBACK, p.Type == UNSUBACK, p.Type == PINGRESP:
		return Errorf(ProtocolError, "only a server may send a %v", p.Type)
	case p.Type != PUBLISH && flags != p.Type.fixedFlags():
		return Errorf(Malformed, "a %v must have the flags %04b, not %04b", p.Type, p.Type.fixedFlags(), p.Flags)
	case p.Type == PINGREQ && len(p.Body) > 0:
		return Errorf(Malformed, "a PINGREQ must be empty")
	}
	return nil
}
