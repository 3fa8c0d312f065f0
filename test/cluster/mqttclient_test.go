//go:build interop && linux

package cluster

import (
	"bufio"
	"context"
	"errors"
	"net"
	"os"
	"testing"
	"time"

	"github.com/eclipse/paho.mqtt.golang/packets"
)

const mqttPort = "1883"

// mqttClient speaks MQTT 3.1.1 with Paho's codec, for one goroutine. Paho's own client hands a repeated
// PUBLISH of QoS 2 to the application again, and so could not show whether the broker delivers exactly once.
type mqttClient struct {
	t     testing.TB
	ctx   context.Context
	nodes []*node
	hello *packets.ConnectPacket

	conn net.Conn
	in   *bufio.Reader
	// next is the node to try next. known is set once the cluster has confirmed the session.
	next  int
	known bool
}

// mqttSilence is how long the client waits for a packet before it pings, and then before it gives up on the node.
const mqttSilence = time.Second

func newPacket[T packets.ControlPacket](kind byte) T { return packets.NewControlPacket(kind).(T) }

// newMQTTClient has a session that outlives its connections.
func (c *cluster) newMQTTClient(id string) *mqttClient {
	hello := newPacket[*packets.ConnectPacket](packets.Connect)
	hello.ProtocolName, hello.ProtocolVersion, hello.ClientIdentifier, hello.Keepalive = "MQTT", 4, id, 60
	return &mqttClient{t: c.t, ctx: c.t.Context(), nodes: c.nodes, hello: hello}
}

// connect tries each node in turn until one accepts, and fails only when the test has ended.
func (c *mqttClient) connect() error {
	for ; c.ctx.Err() == nil; c.next++ {
		c.hangUp()
		conn, err := net.DialTimeout("tcp", c.nodes[c.next%len(c.nodes)].ip+":"+mqttPort, mqttSilence)
		if err == nil {
			c.conn, c.in = conn, bufio.NewReader(conn)
			c.send(c.hello)
			packet, _ := c.readWithin(3 * mqttSilence)
			if ack, ok := packet.(*packets.ConnackPacket); ok && ack.ReturnCode == packets.Accepted {
				if c.known && !ack.SessionPresent {
					c.t.Errorf("the session of %s is lost", c.hello.ClientIdentifier)
				}
				c.known = !c.hello.CleanSession
				return nil
			}
		}
		time.Sleep(20 * time.Millisecond)
	}
	c.hangUp()
	return c.ctx.Err()
}

func (c *mqttClient) hangUp() {
	if c.conn != nil {
		c.conn.Close()
	}
}

// send leaves it to the next read to notice a failure.
func (c *mqttClient) send(p packets.ControlPacket) {
	if c.conn.SetWriteDeadline(time.Now().Add(mqttSilence)) != nil || p.Write(c.conn) != nil {
		c.hangUp()
	}
}

func (c *mqttClient) readWithin(limit time.Duration) (packets.ControlPacket, error) {
	if err := c.conn.SetReadDeadline(time.Now().Add(limit)); err != nil {
		return nil, err
	}
	return packets.ReadPacket(c.in)
}

// read waits for a packet other than PINGRESP, for as long as the node answers pings.
func (c *mqttClient) read() (packets.ControlPacket, error) {
	for c.ctx.Err() == nil {
		_ = c.conn.SetReadDeadline(time.Now().Add(mqttSilence)) // the read fails too
		if _, err := c.in.Peek(1); errors.Is(err, os.ErrDeadlineExceeded) {
			c.send(packets.NewControlPacket(packets.Pingreq))
		}
		packet, err := c.readWithin(mqttSilence)
		if _, pong := packet.(*packets.PingrespPacket); !pong {
			return packet, err
		}
	}
	return nil, c.ctx.Err()
}

// exchange sends a packet until it is answered, on as many connections as that takes. It calls beforeResend each time that it reconnects.
func exchange[Answer packets.ControlPacket](c *mqttClient, request packets.ControlPacket, beforeResend func()) (answer Answer, err error) {
	for {
		c.send(request)
		if packet, err := c.read(); err == nil {
			answer, ok := packet.(Answer)
			if !ok || answer.Details().MessageID != request.Details().MessageID {
				c.t.Errorf("%s got %v in answer to %v", c.hello.ClientIdentifier, packet, request)
				return answer, errors.New("the answer is wrong")
			}
			return answer, nil
		}
		if err := c.connect(); err != nil {
			return answer, err
		}
		beforeResend()
	}
}

func (c *mqttClient) subscribe(filter string, qos byte) {
	s := newPacket[*packets.SubscribePacket](packets.Subscribe)
	s.MessageID, s.Topics, s.Qoss = 1, []string{filter}, []byte{qos}
	ack, err := exchange[*packets.SubackPacket](c, s, func() {})
	if must(c.t, err); ack.ReturnCodes[0] != qos {
		c.t.Fatalf("the subscription to %s got %v", filter, ack)
	}
}

func newPublish(topic, body string, qos byte, id uint16) *packets.PublishPacket {
	m := newPacket[*packets.PublishPacket](packets.Publish)
	m.TopicName, m.Payload, m.Qos, m.MessageID = topic, []byte(body), qos, id
	return m
}

// publish completes a publish of QoS 1 or 2. It calls beforeResend each time that it has to send the PUBLISH again.
func (c *mqttClient) publish(m *packets.PublishPacket, beforeResend func()) (err error) {
	resend := func() {
		m.Dup = true
		beforeResend()
	}
	if m.Qos == 1 {
		_, err = exchange[*packets.PubackPacket](c, m, resend)
	} else if _, err = exchange[*packets.PubrecPacket](c, m, resend); err == nil {
		release := newPacket[*packets.PubrelPacket](packets.Pubrel)
		release.MessageID = m.MessageID
		_, err = exchange[*packets.PubcompPacket](c, release, func() {})
	}
	return err
}

// receive hands on each message until each returns false. Of QoS 2, it leaves out only
// what the specification lets a client know for a repeat: a PUBLISH whose id has had no PUBREL yet.
func (c *mqttClient) receive(each func(*packets.PublishPacket) (more bool)) error {
	for unreleased, more := map[uint16]bool{}, true; more || len(unreleased) > 0; {
		packet, err := c.read()
		if err != nil {
			if err := c.connect(); err != nil {
				return err
			}
			continue
		}
		id := packet.Details().MessageID
		switch p := packet.(type) {
		case *packets.PubrelPacket:
			delete(unreleased, id)
			c.send(&packets.PubcompPacket{FixedHeader: packets.FixedHeader{MessageType: packets.Pubcomp}, MessageID: id})
		case *packets.PublishPacket:
			if p.Qos < 2 || !unreleased[id] {
				more = each(p) && more
			}
			switch p.Qos {
			case 1:
				c.send(&packets.PubackPacket{FixedHeader: packets.FixedHeader{MessageType: packets.Puback}, MessageID: id})
			case 2:
				unreleased[id] = true
				c.send(&packets.PubrecPacket{FixedHeader: packets.FixedHeader{MessageType: packets.Pubrec}, MessageID: id})
			}
		}
	}
	return nil
}
