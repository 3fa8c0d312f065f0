package mqtt

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"testing"

	paho5 "github.com/eclipse/paho.golang/packets"
	paho3 "github.com/eclipse/paho.mqtt.golang/packets"
)

// FuzzMQTTPacket wants a reason code for every fault. Paho must read each packet that is accepted, and find the same fields.
func FuzzMQTTPacket(f *testing.F) {
	for _, s := range samples {
		if len(s.input) < 1000 {
			f.Add(s.version == V5, []byte(s.input))
		}
	}
	f.Fuzz(func(t *testing.T, five bool, input []byte) {
		v := V311
		if five {
			v = V5
		}
		p, err := parse(v, input)
		if fault, ok := errors.AsType[*Error](err); ok && fault.Reason.Failed() || errors.Is(err, ErrNotMQTT) || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return
		} else if err != nil {
			t.Fatalf("the error has no reason code: %v", err)
		}
		if p.Type == CONNECT {
			v = p.connect.Version
		}
		if v == V31 || p.Type == AUTH || p.Type == PINGREQ || p.Type == DISCONNECT {
			return
		}
		inputs := [][]byte{input}
		if p.Type == PUBLISH {
			again := append(p.publish.AppendHead(nil, v), p.publish.Payload...)
			if inputs = append(inputs, again); len(again) != p.publish.Bytes(v) {
				t.Fatalf("%q is said to take %d bytes", again, p.publish.Bytes(v))
			}
		}
		for _, input := range inputs {
			read := readWithPaho3
			if v == V5 {
				read = readWithPaho5
			}
			if theirs, err := read(input); err != nil || theirs != p.summary() {
				t.Fatalf("%q is\n%s, and Paho reads\n%s (%v)", input, p.summary(), theirs, err)
			}
		}
	})
}

func summary(fields ...any) string { return fmt.Sprintf("%q", fmt.Sprintln(fields...)) }

func (p *parsed) summary() string {
	switch p.Type {
	case CONNECT:
		c, will := p.connect, new(Publish)
		if c.Will != nil {
			will = c.Will
		}
		return summary(string(c.ClientID), c.CleanStart, c.KeepAliveSeconds, string(c.User), c.Password, string(will.Topic), will.Payload, will.QoS, will.Retain)
	case PUBLISH:
		m := p.publish
		var user []string
		for property := range m.Properties.All() {
			if property.ID == UserProperty {
				user = append(user, string(property.Name), string(property.Value))
			}
		}
		return summary(string(m.Topic), m.ID, m.QoS, m.Retain, m.Dup, m.Payload, user)
	case SUBSCRIBE, UNSUBSCRIBE:
		var filters []string
		for _, f := range p.subscribe.Filters {
			filters = append(filters, summary(string(f.Text), f.QoS, f.NoLocal, f.RetainAsPublished, f.RetainHandling))
		}
		return summary(p.subscribe.ID, filters)
	default:
		return summary(p.id)
	}
}

func plainFilters(texts []string, qos []byte) (filters []string) {
	for i, text := range texts {
		filters = append(filters, summary(text, slices.Concat(qos, make([]byte, len(texts)))[i], false, false, 0))
	}
	return filters
}

func readWithPaho3(input []byte) (string, error) {
	read, err := paho3.ReadPacket(bytes.NewReader(input))
	if err != nil {
		return "", err
	}
	switch p := read.(type) {
	case *paho3.ConnectPacket:
		return summary(p.ClientIdentifier, p.CleanSession, p.Keepalive, p.Username, p.Password, p.WillTopic, p.WillMessage, p.WillQos, p.WillRetain), nil
	case *paho3.PublishPacket:
		return summary(p.TopicName, p.MessageID, p.Qos, p.Retain, p.Dup, p.Payload, []string{}), nil
	case *paho3.SubscribePacket:
		return summary(p.MessageID, plainFilters(p.Topics, p.Qoss)), nil
	case *paho3.UnsubscribePacket:
		return summary(p.MessageID, plainFilters(p.Topics, nil)), nil
	default:
		return summary(p.Details().MessageID), nil
	}
}

func readWithPaho5(input []byte) (string, error) {
	read, err := paho5.ReadPacket(bytes.NewReader(input))
	if err != nil {
		return "", err
	}
	switch p := read.Content.(type) {
	case *paho5.Connect:
		return summary(p.ClientID, p.CleanStart, p.KeepAlive, p.Username, p.Password, p.WillTopic, p.WillMessage, p.WillQOS, p.WillRetain), nil
	case *paho5.Publish:
		var user []string
		for _, u := range p.Properties.User {
			user = append(user, u.Key, u.Value)
		}
		return summary(p.Topic, p.PacketID, p.QoS, p.Retain, p.Duplicate, p.Payload, user), nil
	case *paho5.Subscribe:
		var filters []string
		for _, s := range p.Subscriptions {
			filters = append(filters, summary(s.Topic, s.QoS, s.NoLocal, s.RetainAsPublished, s.RetainHandling))
		}
		return summary(p.PacketID, filters), nil
	case *paho5.Unsubscribe:
		return summary(p.PacketID, plainFilters(p.Topics, nil)), nil
	default:
		return summary(read.PacketID()), nil
	}
}

// FuzzMQTTStream wants the same packets however a stream is cut into reads.
func FuzzMQTTStream(f *testing.F) {
	f.Add([]byte("\xc0\x00\x30\x03\x00\x01a\x30\x80\x00\xe0"), uint8(1))
	f.Add([]byte(packet(0x30, string(make([]byte, 3000)))+"\xc0\x00"), uint8(200))
	f.Fuzz(func(t *testing.T, input []byte, step uint8) {
		packets := func(step int) (all []string) {
			var pieces []io.Reader
			for piece := range slices.Chunk(input, step) {
				pieces = append(pieces, bytes.NewReader(piece))
			}
			d := Decoder{Source: io.MultiReader(pieces...), Budget: &ledger{lends: step%2 == 0}, MaxPacketBytes: 1 << 17}
			defer d.Release()
			for {
				var p Packet
				if err := d.Next(&p); err != nil {
					return append(all, err.Error())
				}
				all = append(all, string([]byte{byte(p.Type), p.Flags})+string(p.Body))
			}
		}
		if whole, cut := packets(len(input)+1), packets(int(step)+1); !slices.Equal(whole, cut) {
			t.Fatalf("in one read: %q; in several: %q", whole, cut)
		}
	})
}
