package stomp

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/keelmq/keelmq/internal/codec/primitive"
	wire "github.com/keelmq/keelmq/internal/codec/stomp"
	"github.com/keelmq/keelmq/internal/model"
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
	if err := c.AwaitLeader(); err != nil {
		return fmt.Errorf("this node is not serving clients: %w", err)
	}
	c.id = "ID:stomp-" + rand.Text()
	// The client id is unescaped even in a CONNECT, as ActiveMQ does. Otherwise a client
	// that escapes it would not find the durable subscriptions that it made there.
	info := model.ConnInfo{ID: c.id, ClientID: cmp.Or(f.Get("client-id"), c.id), Protocol: "stomp"}
	if err := c.openSession(f, info); err != nil && f.LacksColon {
		return fmt.Errorf("%w (a header line has no colon)", err)
	} else if err != nil {
		return err
	}
	if sends > 0 {
		c.Reader.Silence = 2*sends + beatGrace
	}
	c.decoder.Version, c.decoder.MaxFrameBytes = c.version, int(c.Shared.MaxFrameBytes)
	c.decoder.Budget = &wire.Budget{
		FreeBytes: transport.LargeFrameBytes, Borrow: c.BorrowInput,
		UnsizedBytes: transport.UnsizedFrameBytes, Unsized: c.AdmitUnsizedFrame, Sized: c.AdmitFrame,
	}
	connected := &wire.Frame{Command: "CONNECTED"}
	connected.Add("version", c.version.String())
	// stomp-php uses ActiveMQ's headers only if this one contains "activemq".
	connected.Add("server", "KeelMQ/"+c.Shared.Version+" (ActiveMQ-compatible)")
	connected.Add("heart-beat", fmt.Sprintf("%d,%d", wants.Milliseconds(), sends.Milliseconds()))
	connected.Add("session", cmp.Or(c.echo(f, "client-id"), c.id))
	if id := cmp.Or(c.echo(f, "request-id"), c.echo(f, "receipt")); id != "" {
		connected.Add("response-id", id)
		connected.Add("receipt-id", id)
	}
	c.answer(connected)
	// A heart-beat comes two periods after the last one, which leaves a tenth of the agreed time for delays.
	c.SparseKeepAlives = true
	return c.EndHandshake(wants*45/100, outgoing{heartBeat: true})
}

func literalIn(f *wire.Frame, header string) string {
	return (&wire.Frame{Headers: f.Literal}).Get(header)
}

// echo returns a header of the first frame for the answer to repeat, with the value that the specification
// gives it: a CONNECT has no escapes, and a STOMP has those of the version that it agrees on.
func (c *connection) echo(f *wire.Frame, header string) string {
	switch f.Command {
	case "CONNECT":
		return primitive.KeepEveryByte(literalIn(f, header))
	case "STOMP":
		return primitive.KeepEveryByte(wire.Unescape(literalIn(f, header), c.version))
	}
	return f.Get(header)
}

// openSession accepts the credentials in two forms: exactly as they are written, which is what the
// specification says of a CONNECT, and unescaped. Unescaping also trims them, as ActiveMQ does, unless a STOMP frame has escaped them.
func (c *connection) openSession(f *wire.Frame, info model.ConnInfo) error {
	unescaped := func(header string) string {
		if f.Command == "STOMP" && strings.Contains(literalIn(f, header), `\`) {
			return c.echo(f, header)
		}
		return f.Get(header)
	}
	login := transport.Login{
		User: unescaped("login"), Password: unescaped("passcode"), LiteralUser: literalIn(f, "login"), LiteralPassword: literalIn(f, "passcode"),
	}
	err := c.OpenSession(login, info, func() (err error) {
		c.subscriptions, c.byID = map[int64]*subscription{}, map[string][]*subscription{}
		c.unacked, c.transactions = map[string][]*unacked{}, map[string]*transaction{}
		c.producer, err = c.Session.OpenSenderWithoutResends()
		return err
	})
	if model.CodeOf(err) == model.Denied && login.User != "" && !model.IsToken(login.Password) {
		return model.Refuse(model.Denied, "the user name in login, or its password in passcode, is wrong")
	}
	return err
}

const (
	minBeat = 100 * time.Millisecond
	// beatGrace is how long a client may be silent after it has missed a whole heart-beat.
	beatGrace = time.Second
)

// parseHeartBeat returns how often the client will send a heart-beat, and how often it wants one.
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
