package mqtttest

import (
	"bytes"
	"fmt"
	"time"

	"github.com/eclipse/paho.golang/packets"
	paho3 "github.com/eclipse/paho.mqtt.golang/packets"
)

// Encode returns packets in the client's version.
func (c *Client) Encode(ps ...packets.Packet) ([]byte, error) {
	var out bytes.Buffer
	for _, p := range ps {
		var err error
		if c.five {
			_, err = p.WriteTo(&out)
		} else {
			err = toVersion3(p).Write(&out)
		}
		if err != nil {
			return nil, err
		}
	}
	return out.Bytes(), nil
}

func (c *Client) read() (packets.Packet, error) {
	if err := c.SetReadDeadline(time.Now().Add(patience)); err != nil {
		return nil, err
	}
	if c.five {
		p, err := packets.ReadPacket(c.in)
		if err != nil {
			return nil, err
		}
		return p.Content, nil
	}
	p, err := paho3.ReadPacket(c.in)
	if err != nil {
		return nil, err
	}
	return fromVersion3(p)
}

func toVersion3(packet packets.Packet) paho3.ControlPacket {
	header := func(kind, qos byte) paho3.FixedHeader { return paho3.FixedHeader{MessageType: kind, Qos: qos} }
	switch p := packet.(type) {
	case *packets.Connect:
		return &paho3.ConnectPacket{
			FixedHeader: header(paho3.Connect, 0), ProtocolName: p.ProtocolName, ProtocolVersion: p.ProtocolVersion,
			CleanSession: p.CleanStart, Keepalive: p.KeepAlive, ClientIdentifier: p.ClientID,
			WillFlag: p.WillFlag, WillQos: p.WillQOS, WillRetain: p.WillRetain, WillTopic: p.WillTopic, WillMessage: p.WillMessage,
			UsernameFlag: p.UsernameFlag, Username: p.Username, PasswordFlag: p.PasswordFlag, Password: p.Password,
		}
	case *packets.Publish:
		h := paho3.FixedHeader{MessageType: paho3.Publish, Qos: p.QoS, Retain: p.Retain, Dup: p.Duplicate}
		return &paho3.PublishPacket{FixedHeader: h, TopicName: p.Topic, MessageID: p.PacketID, Payload: p.Payload}
	case *packets.Puback:
		return &paho3.PubackPacket{FixedHeader: header(paho3.Puback, 0), MessageID: p.PacketID}
	case *packets.Pubrec:
		return &paho3.PubrecPacket{FixedHeader: header(paho3.Pubrec, 0), MessageID: p.PacketID}
	case *packets.Pubrel:
		return &paho3.PubrelPacket{FixedHeader: header(paho3.Pubrel, 1), MessageID: p.PacketID}
	case *packets.Pubcomp:
		return &paho3.PubcompPacket{FixedHeader: header(paho3.Pubcomp, 0), MessageID: p.PacketID}
	case *packets.Subscribe:
		out := &paho3.SubscribePacket{FixedHeader: header(paho3.Subscribe, 1), MessageID: p.PacketID}
		for _, s := range p.Subscriptions {
			out.Topics, out.Qoss = append(out.Topics, s.Topic), append(out.Qoss, s.QoS)
		}
		return out
	case *packets.Unsubscribe:
		return &paho3.UnsubscribePacket{FixedHeader: header(paho3.Unsubscribe, 1), MessageID: p.PacketID, Topics: p.Topics}
	case *packets.Pingreq:
		return paho3.NewControlPacket(paho3.Pingreq)
	case *packets.Disconnect:
		return paho3.NewControlPacket(paho3.Disconnect)
	default:
		panic(fmt.Sprintf("a client of MQTT 3 cannot send a %T", p))
	}
}

func fromVersion3(packet paho3.ControlPacket) (packets.Packet, error) {
	switch p := packet.(type) {
	case *paho3.ConnackPacket:
		return &packets.Connack{SessionPresent: p.SessionPresent, ReasonCode: p.ReturnCode}, nil
	case *paho3.PublishPacket:
		return &packets.Publish{Topic: p.TopicName, Payload: p.Payload, PacketID: p.MessageID, QoS: p.Qos, Retain: p.Retain, Duplicate: p.Dup}, nil
	case *paho3.PubackPacket:
		return &packets.Puback{PacketID: p.MessageID}, nil
	case *paho3.PubrecPacket:
		return &packets.Pubrec{PacketID: p.MessageID}, nil
	case *paho3.PubrelPacket:
		return &packets.Pubrel{PacketID: p.MessageID}, nil
	case *paho3.PubcompPacket:
		return &packets.Pubcomp{PacketID: p.MessageID}, nil
	case *paho3.SubackPacket:
		return &packets.Suback{PacketID: p.MessageID, Reasons: p.ReturnCodes}, nil
	case *paho3.UnsubackPacket:
		return &packets.Unsuback{PacketID: p.MessageID}, nil
	case *paho3.PingrespPacket:
		return &packets.Pingresp{}, nil
	default:
		return nil, fmt.Errorf("a server of MQTT 3 may not send %v", p)
	}
}
