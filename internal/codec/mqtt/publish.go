package mqtt

import (
	"bytes"
	"encoding/binary"
)

// Publish is a PUBLISH, or the will of a CONNECT.
type Publish struct {
	// Topic may be empty in MQTT 5, if the properties have a topic alias.
	Topic       []byte
	Properties  Properties
	Payload     []byte
	ID          uint16
	QoS         uint8
	Retain, Dup bool
}

// Parse reads a client's PUBLISH into p.
func (p *Publish) Parse(v Version, flags byte, body []byte) error {
	f := fields{packet: PUBLISH, rest: body}
	*p = Publish{QoS: flags >> 1 & 3, Retain: flags&retainFlag != 0, Dup: flags&dupFlag != 0}
	if p.QoS == 3 {
		f.fail(Malformed, "it has QoS 3")
	} else if p.Dup && p.QoS == 0 && v != V31 {
		f.fail(ProtocolError, "it has the DUP flag at QoS 0")
	}
	if p.Topic = f.text("topic"); p.QoS > 0 {
		p.ID = f.packetID()
	}
	p.Properties = f.properties(v, inPublish)
	if bytes.IndexByte(p.Topic, '+') >= 0 || bytes.IndexByte(p.Topic, '#') >= 0 {
		f.fail(TopicInvalid, "its topic has a wildcard")
	} else if len(p.Topic) == 0 {
		if _, aliased := p.Properties.Number(TopicAlias); !aliased {
			f.fail(ProtocolError, "its topic is empty")
		}
	}
	p.Payload = f.rest
	return f.err
}

func (p *Publish) bodyBytes(v Version) int {
	n := 2 + len(p.Topic) + p.Properties.encodedBytes(v) + len(p.Payload)
	if p.QoS > 0 {
		n += 2
	}
	return n
}

// Bytes is the size of the whole packet. It may exceed MaxPacketBytes, and the packet then cannot be sent.
func (p *Publish) Bytes(v Version) int { return packetBytes(p.bodyBytes(v)) }

// AppendHead appends all of the packet but its payload, so that a large payload need not be copied.
func (p *Publish) AppendHead(dst []byte, v Version) []byte {
	flags := p.QoS << 1
	if p.Retain {
		flags |= retainFlag
	}
	if p.Dup {
		flags |= dupFlag
	}
	if dst = appendText(appendHeader(dst, PUBLISH, flags, p.bodyBytes(v)), p.Topic); p.QoS > 0 {
		dst = binary.BigEndian.AppendUint16(dst, p.ID)
	}
	return p.Properties.appendTo(dst, v)
}

// ParseAck reads a PUBACK, a PUBREC, a PUBREL or a PUBCOMP.
func ParseAck(v Version, t Type, body []byte) (id uint16, reason Reason, err error) {
	f := fields{packet: t, rest: body}
	id = f.packetID()
	reason, _ = f.outcome(v, inAck)
	return id, reason, f.finish()
}

// outcome reads the reason and the properties that may end a packet of MQTT 5.
func (f *fields) outcome(v Version, place places) (reason Reason, ps Properties) {
	if v == V5 && len(f.rest) > 0 {
		if reason = Reason(f.number(1, "reason code")); len(f.rest) > 0 {
			ps = f.properties(v, place)
		}
	}
	return reason, ps
}

// AppendAck appends a PUBACK, a PUBREC, a PUBREL or a PUBCOMP. Before MQTT 5 the packet has no reason, and means success.
func AppendAck(dst []byte, v Version, t Type, id uint16, reason Reason, ps Properties) []byte {
	if v != V5 || reason == Success && len(ps) == 0 {
		return binary.BigEndian.AppendUint16(appendHeader(dst, t, t.fixedFlags(), 2), id)
	}
	dst = binary.BigEndian.AppendUint16(appendHeader(dst, t, t.fixedFlags(), 3+ps.encodedBytes(v)), id)
	return ps.appendTo(append(dst, byte(reason)), v)
}
