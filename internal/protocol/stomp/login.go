package stomp

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/keelmq/keelmq/internal/broker"
	wire "github.com/keelmq/keelmq/internal/codec/stomp"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/node"
	"github.com/keelmq/keelmq/internal/session"
	"github.com/keelmq/keelmq/internal/transport"
)

var errNoVersion = errors.New("accept-version names none of the versions 1.0, 1.1 and 1.2")

// logIn quotes no part of the frame in its errors, since any line of a mistyped frame may hold the password.
func (c *connection) logIn(f *wire.Frame) error {
	if f.Command != "CONNECT" && f.Command != "STOMP" {
		return errors.New("not connected: the first frame must be CONNECT")
	}
	var common bool
	if c.version, common = wire.Negotiate(cmp.Or(f.Get("accept-version"), "1.0")); !common {
		return errNoVersion
	}
	sends, wants, err := parseHeartBeat(cmp.Or(f.Get("heart-beat"), "0,0"))
	if err != nil {
		return err
	}
	ctx, cancel := context.WithDeadline(c.ctx, c.reader.Deadline)
	defer cancel()
	if c.term, err = c.shared.Engine.Lead(ctx); err != nil {
		return fmt.Errorf("this node is not serving clients: %w", err)
	}
	user, err := c.authenticate(f)
	if err == nil {
		err = c.socket.SetWriteDeadline(time.Time{})
	}
	if err != nil {
		return err
	}
	c.id = "ID:stomp-" + rand.Text()
	info := model.ConnInfo{
		ID: c.id, ClientID: cmp.Or(f.Get("client-id"), c.id), User: user,
		Address: c.carrier.scheme() + "://" + c.socket.RemoteAddr().String(), Protocol: "stomp",
	}
	if !c.term.Turn(func(b *broker.Broker) { err = c.connect(b, info) }) {
		return node.ErrStopped
	}
	if err != nil {
		return err
	}

	c.reader.Deadline, c.beatPeriod = time.Time{}, wants/2
	if sends > 0 {
		c.reader.Silence = 2*sends + beatGrace
	}
	c.decoder.Version, c.decoder.MaxFrameBytes, c.decoder.Budget = c.version, int(c.shared.MaxFrameBytes), c.budget()
	connected := &wire.Frame{Command: "CONNECTED"}
	connected.Add("version", c.version.String())
	connected.Add("server", "KeelMQ/"+c.shared.Version)
	connected.Add("heart-beat", fmt.Sprintf("%d,%d", wants.Milliseconds(), sends.Milliseconds()))
	connected.Add("session", info.ClientID)
	if id := cmp.Or(f.Get("request-id"), f.Get("receipt")); id != "" {
		connected.Add("response-id", id)
		connected.Add("receipt-id", id)
	}
	c.answer(connected)
	return nil
}

// authenticate accepts the credentials as they are written, as the specification says, and also
// unescaped and trimmed, as ActiveMQ reads them.
func (c *connection) authenticate(f *wire.Frame) (user string, err error) {
	written := wire.Frame{Headers: f.Credentials}
	user, err = c.shared.LogIn(c.ctx, c.socket, transport.Login{
		User: f.Get("login"), Password: f.Get("passcode"), LiteralUser: written.Get("login"), LiteralPassword: written.Get("passcode"),
	})
	if model.CodeOf(err) == model.Denied && f.Get("login") != "" {
		err = model.Refuse(model.Denied, "the user name in login, or its password in passcode, is wrong")
	}
	return user, err
}

func (c *connection) connect(b *broker.Broker, info model.ConnInfo) (err error) {
	if c.session, err = session.Open(b, info, c); err != nil {
		return err
	}
	// STOMP never resends. Under a handle that no message id has, the producer
	// takes no room among those whose numbers core remembers.
	if c.producer, err = c.session.OpenSender(c.handleOf(0), model.Destination{}); err != nil {
		c.session.Drop()
		return err
	}
	c.subscriptions, c.byID = map[int64]*subscription{}, map[string][]*subscription{}
	c.unacked, c.transactions = map[string][]*unacked{}, map[string]*transaction{}
	return nil
}

const (
	minBeat = 100 * time.Millisecond
	// beatGrace is how long a client may be silent after it has missed a whole heart-beat.
	beatGrace = time.Second
)

// parseHeartBeat returns how often the client will send, and how often it wants to hear.
func parseHeartBeat(text string) (sends, wants time.Duration, err error) {
	var periods [2]time.Duration
	first, second, _ := strings.Cut(text, ",")
	for i, part := range []string{first, second} {
		millis, err := strconv.ParseUint(strings.TrimSpace(part), 10, 32)
		if err != nil {
			return 0, 0, errors.New("heart-beat is not two numbers of milliseconds, such as 10000,10000")
		}
		if millis > 0 {
			periods[i] = max(time.Duration(millis)*time.Millisecond, minBeat)
		}
	}
	return periods[0], periods[1], nil
}
