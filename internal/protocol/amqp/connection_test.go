package amqp_test

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/bcrypt"

	"github.com/keelmq/keelmq/internal/admin/api"
	wire "github.com/keelmq/keelmq/internal/codec/amqp"
	"github.com/keelmq/keelmq/internal/testkit/amqptest"
)

func frame(channel uint16, p wire.Performative, payload ...byte) []byte {
	return wire.AppendFrame(nil, wire.AMQPType, channel, p, payload)
}

func TestMalformedInputEndsOnlyWhatItMust(t *testing.T) {
	r := newRig(t)
	bystander, _ := r.subscribe("bystander", 1)
	const sending, receiving = 0, 1
	transfer := func(handle uint32, id wire.Optional) *wire.Transfer {
		return &wire.Transfer{Handle: handle, DeliveryID: id, Settled: true}
	}
	attach := func(handle uint32) *wire.Attach {
		return &wire.Attach{Name: "x", Handle: handle, Role: wire.Receiver, Source: source("q")}
	}
	for name, c := range map[string]struct {
		input     []byte
		ends      wire.Descriptor
		condition wire.Condition
	}{
		"an oversized frame":          {[]byte("\x7f\xff\xff\xff\x02\x00\x00\x00"), wire.CloseFrame, wire.FramingError},
		"a body within the header":    {[]byte("\x00\x00\x00\x0c\x01\x00\x00\x00\x00\x53\x17\x45"), wire.CloseFrame, wire.FramingError},
		"a late SASL frame":           {wire.AppendFrame(nil, wire.SASLType, 0, &wire.SASLInit{Mechanism: "PLAIN"}, nil), wire.CloseFrame, wire.FramingError},
		"an unknown performative":     {[]byte("\x00\x00\x00\x0c\x02\x00\x00\x00\x00\x53\x7f\x45"), wire.CloseFrame, wire.DecodeError},
		"a missing field":             {[]byte("\x00\x00\x00\x0c\x02\x00\x00\x00\x00\x53\x12\x45"), wire.CloseFrame, wire.DecodeError},
		"a second open":               {frame(0, &wire.Open{}), wire.CloseFrame, wire.IllegalState},
		"a second begin":              {frame(0, &wire.Begin{}), wire.CloseFrame, wire.IllegalState},
		"a channel without a session": {frame(9, attach(5)), wire.CloseFrame, wire.IllegalState},
		"a channel over the limit":    {frame(256, &wire.Begin{}), wire.CloseFrame, wire.FramingError},
		"a handle over the limit":     {frame(0, attach(1<<20)), wire.CloseFrame, wire.FramingError},
		"a transfer without an id":    {frame(0, transfer(sending, wire.Optional{})), wire.CloseFrame, wire.InvalidField},
		"a handle in use":             {frame(0, attach(sending)), wire.EndFrame, wire.HandleInUse},
		"a transfer on no link":       {frame(0, transfer(7, wire.Some(0))), wire.EndFrame, wire.UnattachedHandle},
		"a flow on no link":           {frame(0, &wire.Flow{Handle: wire.Some(7)}), wire.EndFrame, wire.UnattachedHandle},
		"a detach of no link":         {frame(0, &wire.Detach{Handle: 7}), wire.EndFrame, wire.UnattachedHandle},
		"a range that runs backwards": {frame(0, &wire.Disposition{Role: wire.Receiver, First: 5, Last: 4}), wire.EndFrame, wire.InvalidField},
		"a transfer to a source":      {frame(0, transfer(receiving, wire.Some(0))), wire.DetachFrame, wire.NotAllowed},
		"a presettled bad message":    {frame(0, transfer(sending, wire.Some(0)), 0xff), wire.DetachFrame, wire.DecodeError},
	} {
		t.Log(name)
		p := r.dial()
		must(p.Sender("q"))
		must(p.Receiver("q"))
		r.ok(p.WriteBytes(c.input))
		_, err := p.Receive()
		if r.ended(err, c.ends, c.condition); c.ends != wire.CloseFrame {
			r.ok(p.Sync())
		}
		p.HangUp()
	}
	r.send("bystander", "fine")
	r.gets(bystander, "fine", 0)
}

func TestMalformedMessageIsRejectedAndItsLinkLivesOn(t *testing.T) {
	r := newRig(t)
	sender := must(r.dial().Sender("q"))
	const value = "\x00\x53\x77"
	for encoded, text := range map[string]string{
		"plain text":                                       "not a section",
		value + "\xa1\x09short":                            "longer than",
		value + "\x40\x00\x53\x70\x45":                     "out of order",
		value + "\xc0\x02\x01\x33":                         "not a format code",
		"\x00\x53\x70\xc0\x03\x01\xa1\x00":                 "the field durable",
		value + "\xf0\x00\x00\x00\x05\xff\xff\xff\xff\x40": "more than the bytes allow",
		value + strings.Repeat("\x00\x44", 200) + "\x40":   "deeper than",
	} {
		r.refused(sender.Send([]byte(encoded)), wire.DecodeError, text)
	}
	r.ok(sender.Send(amqptest.Text("fine")))
	r.holds("q", "fine")
}

func TestClientThatNeverAnswersRefusalsIsDropped(t *testing.T) {
	r := newRig(t)
	p := r.dial()
	var frames []byte
	for handle := range uint32(1100) {
		frames = append(frames, frame(0, &wire.Attach{Name: "x", Handle: handle, Role: wire.Sender})...)
	}
	r.ok(p.WriteBytes(frames))
	for {
		if last, ok := must(p.Read()).Body.(*wire.Close); ok {
			r.refused(last.Error, wire.ResourceLimitExceeded, "has not answered")
			return
		}
	}
}

func TestOtherProtocolHeadersGetOursAndALineInTheLog(t *testing.T) {
	r := newRig(t)
	socket := must(net.Dial("tcp", r.AMQPAddr()))
	defer socket.Close()
	r.ok(socket.SetDeadline(time.Now().Add(patience)))
	must(socket.Write([]byte("AMQP\x00\x00\x09\x01")))
	if answer := must(io.ReadAll(socket)); string(answer) != wire.SASLProtocolHeader {
		t.Errorf("the answer is %q", answer)
	}
	socket.Close()
	r.eventually("the log names the protocol", func() bool { return r.logged("0-9-1") })
}

var users = fmt.Sprintf(`
users: [{name: shop, password-hash: %q, groups: [shops]}]
groups: [{name: shops, read: [orders], write: [orders]}]`, must(bcrypt.GenerateFromPassword([]byte("secret"), bcrypt.MinCost)))

func TestUsersNeedAPasswordAndRights(t *testing.T) {
	r := newRig(t, users)
	dial := func(o amqptest.Options) error {
		p, err := amqptest.Dial(r.AMQPAddr(), o)
		p.HangUp()
		return err
	}
	for _, o := range []amqptest.Options{{}, {Mechanism: "EXTERNAL"}, {Mechanism: "GSSAPI", User: "shop", Password: "secret"}} {
		if err := dial(o); !errors.Is(err, amqptest.ErrLogin) {
			t.Errorf("%+v gave %v", o, err)
		}
	}
	r.refused(dial(amqptest.Options{Mechanism: "none"}), wire.UnauthorizedAccess, "needs a user name")

	p := r.dialWith(amqptest.Options{User: "shop", Password: "secret"})
	if !slices.Equal(p.Mechanisms, []string{"PLAIN", "ANONYMOUS"}) {
		t.Errorf("the mechanisms are %q", p.Mechanisms)
	}
	_, err := p.Sender("salaries")
	r.refused(err, wire.UnauthorizedAccess, "may not write")
	_, err = p.Receiver("salaries")
	r.refused(err, wire.UnauthorizedAccess, "may not read")
	// Any user may have a temporary queue, and it ends with its link.
	inbox := must(p.Attach(wire.Attach{Role: wire.Receiver, Source: &wire.Terminus{Kind: wire.Source, Dynamic: true}}))
	r.ok(must(p.Sender(inbox.Attached.Source.Address)).Send(amqptest.Text("reply")))
	r.ok(inbox.Detach(true))
	_, err = p.Sender(inbox.Attached.Source.Address)
	r.refused(err, wire.NotFound, "no longer exists")
	if r.logged("secret") {
		t.Error("the password is in the log")
	}
}

func TestConnectionOverTheLimitIsToldWhy(t *testing.T) {
	r := newRig(t, "limits: {connections: 1}")
	r.dial()
	p, err := amqptest.Dial(r.AMQPAddr(), amqptest.Options{})
	p.HangUp()
	r.refused(err, wire.ResourceLimitExceeded, "limits.connections")
}

func TestIdleClientGetsEmptyFrames(t *testing.T) {
	p := newRig(t).dialWith(amqptest.Options{IdleMillis: 100})
	for range 2 {
		if f := must(p.Read()); f.Body != nil {
			t.Fatalf("got %+v", f.Body)
		}
	}
}

func TestOperatorSeesAMQPClients(t *testing.T) {
	r := newRig(t)
	p := r.dialWith(amqptest.Options{ContainerID: "till-7"})
	r.ok(must(p.Sender("q")).Send(amqptest.Text("waits")))
	must(p.Receiver("q"))
	if c := ask[api.List[api.Connection]](r, "/connections").Items[0]; c.Protocol != "amqp" || c.ClientID != "till-7" || c.Producers != 1 || c.Consumers != 1 {
		t.Errorf("the connection is %+v", c)
	}
	if n := r.metric(`keelmq_protocol_connections{protocol="amqp"}`); n != 1 {
		t.Errorf("the metrics count %v AMQP connections", n)
	}
	if explanation := fmt.Sprint(ask[api.Explanation](r, "/queues/q/explanation")); !strings.Contains(explanation, "credit") {
		t.Errorf("the explanation does not name the lack of credit: %s", explanation)
	}
}

// FuzzAMQPConnection sends frames after a sound start. The broker must answer a close, or end the connection itself.
func FuzzAMQPConnection(f *testing.F) {
	r := newRig(f)
	message := amqptest.Message{Text: "x", Properties: wire.Properties{To: "q"}}.Encode()
	f.Add(frame(0, &wire.Transfer{DeliveryID: wire.Some(0)}, message...))
	f.Add(slices.Concat(frame(0, &wire.Transfer{DeliveryID: wire.Some(0), More: true}, message[:9]...), frame(0, &wire.Transfer{}, message[9:]...)))
	f.Add(slices.Concat(
		frame(0, &wire.Flow{IncomingWindow: 1, Handle: wire.Some(1), Credit: wire.Some(5), Drain: true}),
		frame(0, &wire.Transfer{Handle: 2, DeliveryID: wire.Some(0)}, wire.Control{Kind: wire.Declare}.Append(nil)...),
		frame(0, &wire.Disposition{Role: wire.Receiver, Last: 3, State: wire.State{Outcome: wire.Accepted, TxID: "\x00\x00\x00\x00\x00\x00\x00\x04"}}),
		frame(0, &wire.Transfer{Handle: 2, DeliveryID: wire.Some(1)}, wire.Control{Kind: wire.Discharge, TxID: "\x00\x00\x00\x00\x00\x00\x00\x04"}.Append(nil)...),
		frame(0, &wire.Detach{Handle: 1, Closed: true}), frame(0, &wire.End{})))
	f.Add(frame(0, &wire.Attach{Name: "s|2", Handle: 3, Role: wire.Receiver, Source: &wire.Terminus{Kind: wire.Source, Address: "t", Durable: 1, Capabilities: []string{"topic", "shared"}}}))
	f.Fuzz(func(t *testing.T, input []byte) {
		p := must(amqptest.Dial(r.AMQPAddr(), amqptest.Options{Mechanism: "none"}))
		defer p.HangUp()
		must(p.Sender(""))
		must(p.Receiver("q"))
		must(p.Coordinator())
		if p.WriteBytes(slices.Concat(input, frame(0, &wire.Close{}))) != nil || p.Socket.(*net.TCPConn).CloseWrite() != nil {
			return
		}
		for {
			if _, err := p.Read(); errors.Is(err, wire.ErrMalformed) || errors.Is(err, os.ErrDeadlineExceeded) {
				t.Fatal(err)
			} else if err != nil {
				return
			}
		}
	})
}
