package broker_test

import (
	"fmt"
	"runtime"
	"testing"
	"time"
	"weak"

	"github.com/keelmq/keelmq/internal/broker"
	"github.com/keelmq/keelmq/internal/broker/activemq"
	"github.com/keelmq/keelmq/internal/broker/memory"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/session"
)

// socket is a consumer's connection that counts its memory as the transport does.
type socket struct {
	rig      *rig
	session  *session.Session
	receiver *session.Receiver
	unread   []model.Delivery
	read     int
	evicted  error
	// roomBytes is how much may be unread before the socket is full. With zero, it takes one message at a time.
	roomBytes int
}

const outputTestMemory = 64 << 20

func newOutputBroker(t *testing.T) *rig {
	b := newBroker(t)
	b.cfg.SegmentBytes, b.cfg.Broker = 1<<20, activemq.DefaultConfig(outputTestMemory)
	b.cfg.Broker.BrokerID, b.cfg.Broker.Memory = "ID:broker", memory.NewProcess(outputTestMemory)
	b.start(0)
	return b
}

func (b *rig) openSockets(n int, from string) (sockets []*socket) {
	for i := range n {
		s, id := &socket{rig: b}, fmt.Sprint(from, n, "-", i)
		b.Call(func(c *broker.Broker) {
			var err error
			s.session, err = session.Open(c, model.ConnInfo{ID: id, ClientID: id}, s)
			b.must(err)
			s.receiver, err = s.session.OpenReceiver(model.ConsumerSpec{Destination: destination(from), Prefetch: 100})
			b.must(err)
		})
		sockets = append(sockets, s)
	}
	return sockets
}

func (s *socket) charge(d model.Delivery, sign int) {
	if bytes := d.Message.Bytes(); !memory.IsLarge(bytes) {
		s.rig.cfg.Broker.Memory.AddOutput(sign * bytes)
	}
}

func (s *socket) Deliver(d model.Delivery) bool {
	s.charge(d, 1)
	s.unread = append(s.unread, d)
	return unreadBytes([]*socket{s}) < s.roomBytes
}

func (s *socket) WatchDrain() bool { return len(s.unread) > 0 }

func (s *socket) Resume() {}

func (s *socket) Evict(reason error) {
	for _, d := range s.unread {
		s.charge(d, -1)
	}
	s.unread, s.evicted = nil, reason
}

// readAll reads and acknowledges what is waiting.
func (s *socket) readAll() {
	unread := s.unread
	s.unread, s.read = nil, s.read+len(unread)
	for _, d := range unread {
		s.charge(d, -1)
		s.rig.Call(func(*broker.Broker) {
			s.rig.must(s.receiver.Accept(d.Ref(), nil))
			s.session.Drained()
		})
	}
}

func unreadBytes(sockets []*socket) (bytes int) {
	for _, s := range sockets {
		for _, d := range s.unread {
			bytes += d.Message.Bytes()
		}
	}
	return bytes
}

func ofSize(bytes int) func(int, *model.Message) {
	return func(i int, m *model.Message) { m.Content = content(int64(i), bytes) }
}

func TestSlowConsumersTakeTurnsWithinTheMemory(t *testing.T) {
	for _, from := range []string{"orders", "topic://prices"} {
		t.Run(from, func(t *testing.T) {
			const consumers = 60
			b, messages := newOutputBroker(t), 2*consumers
			if from != "orders" {
				messages = 2
			}
			sockets := b.openSockets(consumers, from)
			b.connect("app").sendMany(messages, from, nil, ofSize(500<<10))
			for round, read := 0, 0; read < 2*consumers; round++ {
				if b.Wait(time.Second); unreadBytes(sockets) > outputTestMemory/8 || round > 2*consumers {
					t.Fatalf("in round %d, %d messages are read and %d MiB are unread", round, read, unreadBytes(sockets)>>20)
				}
				read = 0
				for _, s := range sockets {
					s.readAll()
					read += s.read
				}
			}
			for i, s := range sockets {
				if s.read == 0 || s.evicted != nil {
					t.Errorf("consumer %d read %d messages, and ended with %v", i, s.read, s.evicted)
				}
			}
			b.requireEmpty()
		})
	}
}

func TestStuckConsumersAreClosedOnlyWhenOthersNeedTheirMemory(t *testing.T) {
	for _, c := range []struct{ consumers, messageBytes int }{{20, 500 << 10}, {8, 3 << 20}} {
		t.Run(fmt.Sprint(c.messageBytes), func(t *testing.T) {
			b := newOutputBroker(t)
			a, small := b.connect("app"), b.openSockets(1, "small")[0]
			a.sendMany(1, "small", nil, ofSize(100))
			small.readAll()

			lone := b.openSockets(1, "lone")[0]
			a.sendMany(2, "lone", nil, ofSize(100<<10))
			if b.Wait(2 * time.Minute); lone.evicted != nil {
				t.Fatalf("a stuck consumer that held up no other was closed: %v", lone.evicted)
			}

			stuck := b.openSockets(c.consumers, "orders")
			a.sendMany(c.consumers, "orders", nil, ofSize(c.messageBytes))
			healthy := b.openSockets(1, "orders")[0]
			b.Wait(time.Second)
			if a.sendMany(1, "small", nil, ofSize(100)); len(small.unread) != 1 {
				t.Error("a small message waits behind the stuck consumers")
			}
			small.readAll()
			for second := 0; healthy.read == 0; second++ {
				if b.Wait(time.Second); unreadBytes(stuck) > outputTestMemory/4 || second > 300 {
					t.Fatalf("after %d s the healthy consumer has read nothing, and %d MiB are unread", second, unreadBytes(stuck)>>20)
				}
				healthy.readAll()
			}
			var closed uint64
			for _, s := range stuck {
				if s.evicted != nil {
					closed++
				}
			}
			if counted := b.totals().StuckClosed; closed == 0 || counted != closed || lone.evicted != nil || healthy.evicted != nil {
				t.Errorf("%d were closed and %d counted; the lone consumer ended with %v, the healthy one with %v", closed, counted, lone.evicted, healthy.evicted)
			}
			b.Call(func(*broker.Broker) {
				for _, s := range stuck {
					s.Evict(nil)
					s.session.Drop()
				}
			})
			for range c.consumers {
				b.Wait(time.Second)
				healthy.readAll()
			}
			if healthy.read != c.consumers {
				t.Errorf("%d of %d messages arrived", healthy.read, c.consumers)
			}
		})
	}
}

func TestStuckConsumersAreClosedEvenIfNoneOfTheirSocketsIsFull(t *testing.T) {
	b := newOutputBroker(t)
	a, stuck := b.connect("app"), b.openSockets(400, "topic://prices")
	for _, s := range stuck {
		s.roomBytes = memory.SmallOutputBytes
	}
	a.sendMany(1, "topic://prices", nil, ofSize(12<<10))
	b.Settle()
	idle, healthy := b.openSockets(1, "idle")[0], b.openSockets(1, "orders")[0]
	a.sendMany(1, "orders", nil, nil)
	if b.Settle(); len(healthy.unread) > 0 {
		t.Fatal("the stuck consumers have not used up the memory")
	}
	if b.Wait(70 * time.Second); len(healthy.unread) == 0 || idle.evicted != nil {
		t.Errorf("the healthy consumer has %d messages, and the idle one ended with %v", len(healthy.unread), idle.evicted)
	}
}

func TestSlowReadersOfSmallMessagesDoNotKeepOthersWaitingForEver(t *testing.T) {
	const rounds = 6
	b := newOutputBroker(t)
	a, slow := b.connect("app"), b.openSockets(280, "topic://prices")
	a.sendMany(1, "topic://prices", nil, ofSize(100))
	b.Settle()
	for _, s := range slow {
		s.readAll()
	}
	a.sendMany(2*rounds, "topic://prices", nil, ofSize(15<<10))
	b.Settle()
	newcomer := b.openSockets(1, "orders")[0]
	a.sendMany(1, "orders", nil, nil)
	if b.Settle(); len(newcomer.unread) > 0 {
		t.Fatal("the slow consumers have not used up the memory")
	}
	for range rounds {
		b.Wait(10 * time.Second)
		for _, s := range slow {
			s.readAll()
			b.Settle()
		}
	}
	if closed := b.totals().StuckClosed; len(newcomer.unread) == 0 || closed > 0 {
		t.Errorf("the newcomer has %d messages, and %d consumers were closed", len(newcomer.unread), closed)
	}
}

func TestConnectionThatEndsWhileItWaitsForOutputIsForgotten(t *testing.T) {
	b := newOutputBroker(t)
	b.openSockets(20, "orders")
	b.connect("app").sendMany(20, "orders", nil, ofSize(500<<10))
	b.Wait(time.Second)
	visit := func() weak.Pointer[socket] {
		s := b.openSockets(1, "orders")[0]
		b.Call(func(c *broker.Broker) {
			if !c.Conn("orders1-0").AwaitsMemory() {
				t.Error("the stuck consumers have not used up the memory")
			}
			s.session.Drop()
		})
		return weak.Make(s)
	}
	visitor := visit()
	b.Wait(2 * time.Second)
	if runtime.GC(); visitor.Value() != nil {
		t.Error("the broker still holds the connection")
	}
	runtime.KeepAlive(b)
}

func TestStuckConsumersOfOneDestinationDoNotHoldUpAnother(t *testing.T) {
	b := newOutputBroker(t)
	a := b.connect("app")
	b.openSockets(100, "topic://prices")
	a.sendMany(1, "topic://prices", nil, ofSize(200<<10))
	b.Wait(time.Second)
	healthy := b.openSockets(1, "orders")[0]
	for range 10 {
		a.sendMany(1, "orders", nil, ofSize(200<<10))
		b.Settle()
		healthy.readAll()
	}
	if healthy.read != 10 {
		t.Errorf("the other queue's consumer got %d of 10 messages", healthy.read)
	}
}

func TestConsumerThatAcknowledgesPassesStuckConsumersOfItsDestination(t *testing.T) {
	for _, comes := range []string{"first", "last"} {
		t.Run(comes, func(t *testing.T) {
			const stuck, messages = 200, 30
			b := newOutputBroker(t)
			a := b.connect("app")
			var healthy *socket
			if comes == "first" {
				healthy = b.openSockets(1, "topic://prices")[0]
				a.sendMany(1, "topic://prices", nil, ofSize(100<<10))
				healthy.readAll()
				healthy.read = 0
			}
			b.openSockets(stuck, "topic://prices")
			a.sendMany(1, "topic://prices", nil, ofSize(100<<10))
			if b.Wait(time.Second); comes == "last" {
				healthy = b.openSockets(1, "topic://prices")[0]
			}
			a.sendMany(messages, "topic://prices", nil, ofSize(100<<10))
			// A newcomer may have to wait until the broker closes some other newcomers.
			patience := map[string]int{"first": 1, "last": 32}[comes] * 100
			for tick := 0; healthy.read < messages; tick++ {
				if b.Wait(10 * time.Millisecond); tick > patience {
					t.Fatalf("after %d s the healthy consumer has read %d messages", tick/100, healthy.read)
				}
				healthy.readAll()
			}
		})
	}
}

func TestConsumerWithoutMessagesGetsNoStuckConsumerClosed(t *testing.T) {
	b := newOutputBroker(t)
	a := b.connect("app")
	for _, s := range b.openSockets(400, "topic://prices") {
		s.roomBytes = memory.SmallOutputBytes
	}
	idle := b.openSockets(1, "orders")[0]
	a.sendMany(1, "topic://prices", nil, ofSize(4<<10))
	b.Settle()
	b.cfg.Broker.Memory.AddOutput(outputTestMemory) // as if the sockets had taken the rest of the room too
	a.sendMany(1, "orders", nil, nil)
	b.Settle()
	idle.readAll()
	b.Call(func(c *broker.Broker) {
		if !c.Conn("orders1-0").AwaitsMemory() {
			t.Fatal("the idle consumer is not in the line")
		}
	})
	if b.Wait(2 * time.Minute); b.totals().StuckClosed > 0 {
		t.Fatalf("%d connections were closed for a consumer that has no message", b.totals().StuckClosed)
	}
	a.sendMany(1, "orders", nil, nil)
	if b.Wait(40 * time.Second); b.totals().StuckClosed == 0 || idle.evicted != nil {
		t.Errorf("none was closed once the consumer had a message, and it ended with %v", idle.evicted)
	}
}
