package openwire_test

import (
	"encoding/binary"
	"net"
	"strings"
	"testing"
	"time"

	wire "github.com/keelmq/keelmq/internal/codec/openwire"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/node"
	"github.com/keelmq/keelmq/internal/testkit/wiretest"
	"github.com/keelmq/keelmq/internal/transport"
)

func sized(size uint32, rest ...byte) []byte {
	return append(binary.BigEndian.AppendUint32(nil, size), rest...)
}

func TestBadBytesCostOnlyTheirConnection(t *testing.T) {
	t.Parallel()
	b := start(t)
	bystander := b.dial()
	must(bystander.Subscribe(orders, 10))
	for name, bad := range map[string][]byte{
		"unknown type":    sized(2, 0xee, 0),
		"negative size":   sized(0xffffffff),
		"oversized":       sized(9 << 20),
		"fields cut off":  sized(2, byte(wire.TypeBytesMessage), 0),
		"another dialect": []byte("CONNECT\naccept-version:1.2\n\n\x00"),
	} {
		stages := map[string]net.Conn{
			"first":        must(net.Dial("tcp", b.addr)),
			"before login": must(wiretest.Negotiate(b.addr, 0)),
			"after login":  b.dial(),
		}
		for stage, conn := range stages {
			t.Run(name+" "+stage, func(t *testing.T) {
				defer conn.Close()
				must(conn.Write(bad))
				expectHangUp(t, conn)
			})
		}
	}
	send(b.dial(), orders, "unharmed")
	expect(t, bystander, "unharmed", 0)
}

func TestOversizedFrameIsToldTheLimit(t *testing.T) {
	t.Parallel()
	p := start(t).dial()
	must(p.Write(sized(9 << 20)))
	_, err := p.Receive()
	expectRefusal(t, err, wire.ClassIO, "8388608")
}

func TestLargeFrameIsRefusedBeforeLogin(t *testing.T) {
	t.Parallel()
	p := must(wiretest.Negotiate(start(t).addr, 0))
	defer p.Close()
	must(p.Write(sized(transport.LoginFrameBytes + 1)))
	expectHangUp(t, p)
}

func TestTruncatedFrameGivesBackItsBudgetAndItsMessages(t *testing.T) {
	t.Parallel()
	b := start(t)
	send(b.dial(), orders, "held")
	// Together these are more than the budget for large frames.
	for i := range int32(10) {
		p := b.dial()
		must(p.Subscribe(orders, 1))
		expect(t, p, "held", i)
		must(p.Write(sized(7<<20, byte(wire.TypeBytesMessage), 1, 2, 3)))
		p.Close()
	}
	send(b.dial(), orders, strings.Repeat("x", 7<<20))
}

func TestPeerThatSaysNothingIsDropped(t *testing.T) {
	t.Parallel()
	b := start(t)
	mute := must(net.Dial("tcp", b.addr))
	defer mute.Close()
	b.expectServing()
	expectHangUp(t, mute)
}

func TestSilenceBeyondTheNegotiatedLimitReturnsMessages(t *testing.T) {
	t.Parallel()
	b := start(t)
	send(b.dial(), orders, "a")
	p := must(wiretest.Negotiate(b.addr, time.Second))
	defer p.Close()
	check(p.LogIn())
	must(p.Subscribe(orders, 1))
	heir := b.dial()
	expect(t, p, "a", 0)
	must(heir.Subscribe(orders, 1))
	expect(t, heir, "a", 1)
	expectHangUp(t, p)
}

func TestReconnectingClientTakesOverAndItsResendIsDropped(t *testing.T) {
	t.Parallel()
	b := start(t)
	old := b.dial()
	producer := must(old.NewProducer())
	first := producer.Message(orders, []byte("once"))
	check(old.Call(first))

	reborn := must(wiretest.Negotiate(b.addr, 0))
	defer reborn.Close()
	reborn.ID = old.ID
	check(reborn.LogIn())
	expectHangUp(t, old)
	must(reborn.NewProducer())
	check(reborn.Call(first))
	check(reborn.Call(producer.Message(orders, []byte("next"))))
	must(reborn.Subscribe(orders, 10))
	expect(t, reborn, "once", 0)
	expect(t, reborn, "next", 0)
}

func TestAckFromBeforeAFailoverHarmsNothing(t *testing.T) {
	t.Parallel()
	b := start(t)
	p := b.dial()
	send(p, orders, "a", "b")
	must(p.Subscribe(orders, 1))
	consumed := expect(t, p, "a", 0)
	check(p.Call(wiretest.Ack(consumed, wire.AckStandard)))
	expect(t, p, "b", 0)

	for _, kind := range []wire.AckType{wire.AckStandard, wire.AckIndividual, wire.AckPoison, wire.AckExpired, wire.AckRedelivered} {
		check(p.Post(wiretest.Ack(consumed, kind)))
	}
	expectRefusal(t, p.Call(wiretest.Ack(consumed, wire.AckStandard)), wire.ClassJMSException, "Unmatched acknowledge")
	if p.Pending() > 0 {
		t.Errorf("the stale acks were answered with %T", must(p.Next()))
	}
	check(p.Call(&wire.RemoveInfo{ObjectID: consumed.ConsumerID, LastDeliveredSequenceID: wire.LastDeliveredNone}))
	must(p.Subscribe(orders, 1))
	expect(t, p, "b", 0)
}

func TestWhatIsNotUnderstoodGetsAnError(t *testing.T) {
	t.Parallel()
	b := start(t)
	p := b.dial()
	expectRefusal(t, p.Call(&wire.ControlCommand{Command: "shutdown"}), wire.ClassJMSException, "ControlCommand")
	expectRefusal(t, p.Call(&wire.BrokerInfo{}), wire.ClassJMSException, "networks of brokers")
	expectRefusal(t, p.Call(&wire.MessageAck{AckType: wire.AckUnmatched}), wire.ClassJMSException, "type 5")
	expectRefusal(t, p.Call(&wire.RemoveInfo{}), wire.ClassIllegalState, "has not been registered")
	stranger := &wiretest.Producer{ID: wire.ProducerID{ConnectionID: p.ID, SessionID: -1, Value: 99}}
	expectRefusal(t, p.Call(stranger.Message(orders, nil)), wire.ClassIllegalState, "has not been registered")

	check(p.Post(&wire.ReplayCommand{}))
	_, err := p.Receive()
	expectRefusal(t, err, wire.ClassJMSException, "ReplayCommand")
	send(p, orders, "the connection survives")

	early := must(wiretest.Negotiate(b.addr, 0))
	defer early.Close()
	expectRefusal(t, early.Call(&wire.SessionInfo{}), wire.ClassIllegalState, "before the connection was opened")
}

func TestOnlyTheBrokerSendsAdvisoryPayloads(t *testing.T) {
	t.Parallel()
	p := start(t).dial()
	forged := must(p.NewProducer()).Message(orders, []byte("a"))
	forged.DataStructure = &wire.ConnectionError{Exception: &wire.Throwable{Class: "some.Gadget", Message: "x"}}
	check(p.Call(forged))
	must(p.Subscribe(orders, 1))
	if payload := expect(t, p, "a", 0).Message.DataStructure; payload != nil {
		t.Errorf("a client's %T was relayed", payload)
	}
}

func TestEachLimitRefusesByName(t *testing.T) {
	t.Parallel()
	b := start(t, func(cfg *node.Config, shared *transport.Shared) {
		shared.MaxConnections = 2
		limits := &cfg.Broker.Limits
		limits.Destinations, limits.Consumers, limits.Producers, limits.Transactions = 1, 1, 1, 1
	})
	p := b.dial()
	producer := must(p.NewProducer())
	must(p.Subscribe(orders, 0))
	begin := func(n int64) error {
		return p.Call(&wire.TransactionInfo{TransactionID: wire.TransactionID{ConnectionID: p.ID, Value: n}})
	}
	check(begin(1))
	b.dial()

	_, err := wiretest.Dial(b.addr)
	expectRefusal(t, err, wire.ClassResourceAllocation, "limits.connections")
	_, err = p.NewProducer()
	expectRefusal(t, err, wire.ClassResourceAllocation, "limits.producers")
	_, err = p.Subscribe(orders, 0)
	expectRefusal(t, err, wire.ClassResourceAllocation, "limits.consumers")
	expectRefusal(t, begin(2), wire.ClassResourceAllocation, "limits.transactions")
	expectRefusal(t, p.Call(producer.Message(wiretest.Queue("other"), nil)), wire.ClassResourceAllocation, "limits.destinations")

	long := wiretest.Queue(strings.Repeat("n", model.MaxNameBytes+1))
	expectRefusal(t, p.Call(producer.Message(long, nil)), wire.ClassInvalidDestination, "the limit is 1024")
	for text, spoil := range map[string]func(*wire.Message){
		"a header":       func(m *wire.Message) { m.CorrelationID = strings.Repeat("c", model.MaxHeaderBytes+1) },
		"properties":     func(m *wire.Message) { m.Properties = make([]byte, model.MaxPropertiesBytes+1) },
		"cannot be read": func(m *wire.Message) { m.Properties = []byte{0, 0, 0, 9} },
		"max-frame-size": func(m *wire.Message) { m.Content = make([]byte, 8<<20-1000) },
	} {
		m := producer.Message(orders, nil)
		spoil(m)
		expectRefusal(t, p.Call(m), wire.ClassMessageFormat, text)
	}
	check(p.Call(producer.Message(orders, nil)))
}
