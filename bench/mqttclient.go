package main

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"slices"
	"time"
)

// An mqttClient is the least of an MQTT 5 client. Paho's clients take more CPU for each message than either
// broker, and several goroutines for each connection, so with them the benchmarks would measure the client.
type mqttClient struct {
	net.Conn
	in *bufio.Reader
	// body is that of the last packet read.
	body []byte
}

// The first bytes of packets, without their flags.
const (
	mqttConnect   = 0x10
	mqttConnAck   = 0x20
	mqttPublish   = 0x30
	mqttPubAck    = 0x40
	mqttSubscribe = 0x80
	mqttSubAck    = 0x90
	mqttPingReq   = 0xc0
)

const mqttKeepAlive = time.Minute

type mqttLogin struct {
	clientID, user, password string
	// persistent asks for a session that outlives its connection by an hour.
	persistent bool
}

func appendPacket(dst []byte, first byte, parts ...[]byte) []byte {
	length := 0
	for _, part := range parts {
		length += len(part)
	}
	dst = binary.AppendUvarint(append(dst, first), uint64(length))
	for _, part := range parts {
		dst = append(dst, part...)
	}
	return dst
}

func mqttString(text string) []byte {
	return append(binary.BigEndian.AppendUint16(nil, uint16(len(text))), text...)
}

// logInToMQTT allows the broker 1,000 deliveries in flight. It reports whether the broker had a session for the client.
func logInToMQTT(socket net.Conn, login mqttLogin, bufferBytes int) (c *mqttClient, sessionPresent bool, err error) {
	c = &mqttClient{Conn: socket, in: bufio.NewReaderSize(socket, bufferBytes)}
	flags, properties, payload := byte(0x02), []byte{0x21, 1000 >> 8, 1000 & 0xff}, mqttString(login.clientID)
	if login.persistent {
		flags, properties = 0, binary.BigEndian.AppendUint32(append(properties, 0x11), 3600)
	}
	if login.user != "" {
		flags, payload = flags|0xc0, slices.Concat(payload, mqttString(login.user), mqttString(login.password))
	}
	header := append(mqttString("MQTT"), 5, flags, 0, byte(mqttKeepAlive/time.Second), byte(len(properties)))
	if err := c.call(appendPacket(nil, mqttConnect, header, properties, payload), mqttConnAck); err != nil {
		return nil, false, err
	}
	if c.body[1] != 0 {
		return nil, false, fmt.Errorf("the login was refused with %#x: %q", c.body[1], c.body[2:])
	}
	return c, c.body[0]&1 != 0, nil
}

func (c *mqttClient) subscribe(filter string, qos byte) error {
	if err := c.call(appendPacket(nil, mqttSubscribe|2, []byte{0, 1, 0}, mqttString(filter), []byte{qos}), mqttSubAck); err != nil {
		return err
	}
	if granted := c.body[len(c.body)-1]; granted != qos {
		return fmt.Errorf("the subscription was answered with %#x: %q", granted, c.body)
	}
	return nil
}

// appendPublish gives a message of QoS 1 the packet id 1.
func appendPublish(dst []byte, topic string, qos byte, payload []byte) []byte {
	return appendPacket(dst, mqttPublish|qos<<1, mqttString(topic), []byte{0, 1}[:2*qos], []byte{0}, payload)
}

// publish sends a PUBLISH of QoS 1, and waits for its confirmation.
func (c *mqttClient) publish(packet []byte) error {
	if _, err := c.Write(packet); err != nil {
		return err
	}
	return c.awaitConfirmation()
}

func (c *mqttClient) awaitConfirmation() error {
	err := c.await(mqttPubAck)
	if err == nil && len(c.body) > 2 && c.body[2] >= 0x80 {
		return fmt.Errorf("a publish was refused with %#x: %q", c.body[2], c.body[3:])
	}
	return err
}

func (c *mqttClient) call(packet []byte, answer byte) error {
	if _, err := c.Write(packet); err != nil {
		return err
	}
	return c.await(answer)
}

func (c *mqttClient) await(answer byte) error {
	first, err := c.next()
	if err == nil && (first != answer || len(c.body) < 2) {
		return fmt.Errorf("the broker sent the packet %#x with %.200q, in place of %#x", first, c.body, answer)
	}
	return err
}

// next reads a packet into body.
func (c *mqttClient) next() (first byte, err error) {
	if first, err = c.in.ReadByte(); err != nil {
		return 0, err
	}
	length, err := binary.ReadUvarint(c.in)
	if err != nil {
		return 0, err
	}
	c.body = slices.Grow(c.body[:0], int(length))[:length]
	_, err = io.ReadFull(c.in, c.body)
	return first, err
}

// appendAck appends what answers the PUBLISH that was read last, which is nothing for QoS 0.
func (c *mqttClient) appendAck(dst []byte, first byte) []byte {
	if first&6 == 0 {
		return dst
	}
	return appendPacket(dst, mqttPubAck, c.body[2+binary.BigEndian.Uint16(c.body):][:2])
}
