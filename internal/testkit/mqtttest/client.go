// Package mqtttest is a bare MQTT client for tests. It sends nothing unasked, so a test can stop in the middle of an exchange.
// Paho encodes and decodes its packets, so that a fault in our codec cannot hide itself.
package mqtttest

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"syscall"
	"time"

	"github.com/eclipse/paho.golang/packets"
)

// Client is one connection. It takes and returns the packets of MQTT 5 in every version.
type Client struct {
	net.Conn
	// Connack is nil unless the broker has answered the CONNECT.
	Connack *packets.Connack

	five   bool
	in     *bufio.Reader
	lastID uint16
	// early has the packets that came while another kind was awaited.
	early []packets.Packet
}

// patience bounds the wait for each packet.
const patience = 30 * time.Second

// Refusal is a reason code of failure, or a DISCONNECT.
type Refusal struct {
	Code byte
	Text string
}

func (r Refusal) Error() string { return fmt.Sprintf("refused with %#02x: %s", r.Code, r.Text) }

func refusal(code byte, ps *packets.Properties) error {
	return Refusal{code, cmp.Or(ps, new(packets.Properties)).ReasonString}
}

func failure(code byte, ps *packets.Properties) error {
	if code < 0x80 {
		return nil
	}
	return refusal(code, ps)
}

// Dial is Connect on a new socket. It returns a client, to be closed, unless the dial itself fails.
func Dial(address string, connect *packets.Connect) (*Client, error) {
	socket, err := net.Dial("tcp", address)
	if err != nil {
		return nil, err
	}
	return Connect(socket, connect)
}

// Connect sends a CONNECT and waits for its answer. It fills in the protocol's name and the flags that follow from other fields.
func Connect(socket net.Conn, connect *packets.Connect) (c *Client, err error) {
	c = &Client{Conn: socket, five: connect.ProtocolVersion == 5, in: bufio.NewReader(socket)}
	p := *connect
	p.ProtocolName, p.UsernameFlag, p.PasswordFlag, p.WillFlag = "MQTT", p.Username != "", len(p.Password) > 0, p.WillTopic != ""
	if p.ProtocolVersion == 3 {
		p.ProtocolName = "MQIsdp"
	}
	if err := c.Post(&p); err != nil {
		return c, err
	}
	if c.Connack, err = Await[*packets.Connack](c); err == nil && c.Connack.ReasonCode != 0 {
		err = refusal(c.Connack.ReasonCode, c.Connack.Properties)
	}
	return c, err
}

// Post writes packets at once. It is the only method that may run beside another.
func (c *Client) Post(ps ...packets.Packet) error {
	encoded, err := c.Encode(ps...)
	if err == nil {
		_, err = c.Write(encoded)
	}
	return err
}

// Next returns the next packet of any kind.
func (c *Client) Next() (p packets.Packet, err error) {
	if len(c.early) > 0 {
		p, c.early = c.early[0], c.early[1:]
		return p, nil
	}
	return c.read()
}

// Await returns the next packet of one kind, and keeps the others for later. A DISCONNECT is returned as a Refusal.
func Await[P packets.Packet](c *Client) (found P, err error) {
	for i := 0; ; i++ {
		if i == len(c.early) {
			p, err := c.read()
			if err != nil {
				return found, err
			}
			c.early = append(c.early, p)
		}
		if p, ok := c.early[i].(P); ok {
			c.early = slices.Delete(c.early, i, i+1)
			return p, nil
		}
		if p, ok := c.early[i].(*packets.Disconnect); ok {
			return found, refusal(p.ReasonCode, p.Properties)
		}
	}
}

// NextID returns a new packet identifier.
func (c *Client) NextID() uint16 {
	c.lastID = c.lastID%0xFFFF + 1
	return c.lastID
}

// Publish sends a message, and completes its exchange.
func (c *Client) Publish(p *packets.Publish) error {
	if p.QoS > 0 {
		p.PacketID = c.NextID()
	}
	if err := c.Post(p); err != nil || p.QoS == 0 {
		return err
	}
	if p.QoS == 1 {
		ack, err := Await[*packets.Puback](c)
		if err != nil {
			return err
		}
		return cmp.Or(sameID(ack.PacketID, p.PacketID), failure(ack.ReasonCode, ack.Properties))
	}
	received, err := Await[*packets.Pubrec](c)
	if err != nil {
		return err
	}
	if err := cmp.Or(sameID(received.PacketID, p.PacketID), failure(received.ReasonCode, received.Properties)); err != nil {
		return err
	}
	if err := c.Post(&packets.Pubrel{PacketID: p.PacketID}); err != nil {
		return err
	}
	complete, err := Await[*packets.Pubcomp](c)
	if err != nil {
		return err
	}
	return cmp.Or(sameID(complete.PacketID, p.PacketID), failure(complete.ReasonCode, complete.Properties))
}

func sameID(got, want uint16) error {
	if got != want {
		return fmt.Errorf("the answer has the packet identifier %d, not %d", got, want)
	}
	return nil
}

// Subscribe adds one filter without options.
func (c *Client) Subscribe(filter string, qos byte) error {
	if err := c.Post(&packets.Subscribe{PacketID: c.NextID(), Subscriptions: []packets.SubOptions{{Topic: filter, QoS: qos}}}); err != nil {
		return err
	}
	ack, err := Await[*packets.Suback](c)
	if err == nil && ack.Reasons[0] != qos {
		return refusal(ack.Reasons[0], ack.Properties)
	}
	return err
}

// Receive waits for a message, and completes its exchange.
func (c *Client) Receive() (*packets.Publish, error) {
	p, err := Await[*packets.Publish](c)
	if err != nil || p.QoS == 0 {
		return p, err
	}
	if p.QoS == 1 {
		return p, c.Post(&packets.Puback{PacketID: p.PacketID})
	}
	if err := c.Post(&packets.Pubrec{PacketID: p.PacketID}); err != nil {
		return p, err
	}
	if _, err := Await[*packets.Pubrel](c); err != nil {
		return p, err
	}
	return p, c.Post(&packets.Pubcomp{PacketID: p.PacketID})
}

// Ping returns once the broker has handled all earlier packets.
func (c *Client) Ping() error {
	if err := c.Post(&packets.Pingreq{}); err != nil {
		return err
	}
	_, err := Await[*packets.Pingresp](c)
	return err
}

// End waits for the broker to hang up, and returns the packets that were not read before.
func (c *Client) End() (rest []packets.Packet, err error) {
	for {
		p, err := c.Next()
		if errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) {
			return rest, c.Close()
		} else if err != nil {
			return rest, err
		}
		rest = append(rest, p)
	}
}

// Disconnect says goodbye, and waits for the broker to hang up.
func (c *Client) Disconnect() error {
	if err := c.Post(&packets.Disconnect{}); err != nil {
		return err
	}
	_, err := c.End()
	return err
}
