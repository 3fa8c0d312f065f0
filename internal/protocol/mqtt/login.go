package mqtt

import (
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	wire "github.com/keelmq/keelmq/internal/codec/mqtt"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/transport"
)

// What a CONNACK announces, besides the largest packet.
const (
	receiveMaximum = 1024
	maxAliases     = 64
)

const idPrefix = "ID:"

// Open implements transport.Protocol.
func (c *connection) Open() error {
	c.decoder = wire.Decoder{Source: &c.Reader, MaxPacketBytes: transport.LoginBytes + c.Shared.TokenBytes()}
	connect, err := c.readConnect()
	if c.version = connect.Version; err == nil {
		err = c.logIn(&connect)
	}
	if err == nil {
		c.decoder.Budget, c.decoder.MaxPacketBytes = c.Conn, c.maxInputBytes()
		c.Reader.Silence = c.keepAlive * 3 / 2
		return c.EndHandshake(0, outgoing{})
	}
	if c.version != 0 {
		reason := connackReason(err)
		c.Answer(outgoing{last: true, encoded: c.withReasonString(err, func(ps wire.Properties) []byte {
			return wire.AppendConnack(nil, c.version, false, reason, ps)
		})})
	}
	return err
}

// maxInputBytes stays below the largest possible packet, since Paho refuses a CONNACK that announces more.
func (c *connection) maxInputBytes() int { return int(min(c.Shared.MaxFrameBytes, wire.MaxBodyBytes)) }

// readConnect returns a version of 0 if the peer must get no CONNACK.
func (c *connection) readConnect() (wire.Connect, error) {
	// A peer of another protocol is refused at its first byte. The rest of what looks like a packet may never come.
	if first, err := c.decoder.PeekType(); err != nil {
		return wire.Connect{}, err
	} else if first != wire.CONNECT {
		return wire.Connect{}, fmt.Errorf("the first packet must be a CONNECT, not a %v", first)
	}
	var p wire.Packet
	err := c.decoder.Next(&p)
	if _, isFault := errors.AsType[*wire.Error](err); err != nil && !isFault {
		return wire.Connect{}, err
	}
	connect, parseErr := wire.ParseConnect(p.Body)
	if err == nil {
		err = p.CheckFromClient(connect.Version)
	}
	if err == nil {
		err = parseErr
	}
	return connect, err
}

func seconds(n uint32) time.Duration { return time.Duration(n) * time.Second }

func (c *connection) logIn(connect *wire.Connect) error {
	c.id = idPrefix + "mqtt-" + rand.Text()
	spec, err := c.deviceSpec(connect)
	if err != nil {
		return err
	}
	announced := wire.Properties(nil).WithNumber(wire.ReceiveMaximum, receiveMaximum).WithNumber(wire.TopicAliasMaximum, maxAliases).
		WithNumber(wire.MaximumPacketSize, uint32(c.maxInputBytes()))
	info := model.ConnInfo{ID: c.id, ClientID: string(connect.ClientID), Protocol: "mqtt", Device: true, PassingTopics: true}
	if info.ClientID == "" {
		if c.version != wire.V5 && !connect.CleanStart {
			return wire.Errorf(wire.ClientIDInvalid, "a client without an id must ask for a clean session")
		}
		info.ClientID = c.id[len(idPrefix):]
		announced = announced.WithText(wire.AssignedClientID, info.ClientID)
	}
	connack := func(present bool) []byte { return wire.AppendConnack(nil, c.version, present, wire.Success, announced) }
	if bytes := len(connack(false)); bytes > c.maxPacketBytes {
		return wire.Errorf(wire.ImplementationError, "the CONNACK takes %d bytes, and the client's maximum packet size is %d", bytes, c.maxPacketBytes)
	}
	if err := c.AwaitLeader(); err != nil {
		return wire.Errorf(wire.ServerUnavailable, "this node is not serving clients: %v", err)
	}
	login := transport.Login{User: string(connect.User), Password: string(connect.Password)}
	err = c.OpenDeviceSession(login, info, spec, func() (err error) {
		c.Session.Memory().Add(connectionBytes)
		c.unanswered++
		c.device, err = c.Session.OpenDevice(spec, c, func(present bool) {
			c.accepted = true
			c.Answer(outgoing{encoded: connack(present)})
			c.answered()
		})
		return err
	})
	if _, failed := errors.AsType[transport.LoginError](err); failed && login.User != "" {
		return wire.Errorf(wire.BadLogin, "%v", err)
	}
	return err
}

// deviceSpec also takes over the client's limits.
func (c *connection) deviceSpec(connect *wire.Connect) (spec model.DeviceSpec, err error) {
	c.keepAlive, c.wantsProblems = seconds(uint32(connect.KeepAliveSeconds)), true
	spec = model.DeviceSpec{CleanStart: connect.CleanStart, KeepAlive: c.keepAlive, ResendsRefused: c.version != wire.V5}
	if c.version != wire.V5 && !connect.CleanStart {
		spec.Expiry = model.DefaultSessionExpiry
	}
	for p := range connect.Properties.All() {
		switch p.ID {
		case wire.SessionExpiry:
			spec.Expiry = seconds(p.Number)
		case wire.ReceiveMaximum:
			spec.ReceiveMaximum = int(p.Number)
		case wire.MaximumPacketSize:
			c.maxPacketBytes = int(min(p.Number, wire.MaxPacketBytes))
		case wire.RequestProblemInfo:
			c.wantsProblems = p.Number == 1
		case wire.AuthMethod:
			err = wire.Errorf(wire.BadAuthMethod, "the broker has no authentication method %.100q: log in with a password or a certificate", p.Value)
		default:
		}
	}
	if will := connect.Will; will != nil && err == nil {
		delay, _ := will.Properties.Number(wire.WillDelay)
		spec.WillDelay = seconds(delay)
		var to model.Destination
		if to, err = model.MQTTTopic(string(will.Topic)); err == nil {
			spec.Will, err = c.envelope(will, to, false, time.Now().UnixMilli())
		}
	}
	return spec, err
}
