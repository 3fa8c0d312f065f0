package broker_test

import (
	"fmt"
	"testing"

	"github.com/keelmq/keelmq/internal/broker"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/session"
	"github.com/keelmq/keelmq/internal/testkit/sim"
)

// hoard is more deliveries than two locked calls may handle, and mostPerCall is how many one call may.
const hoard, mostPerCall = 24_000, 9000

// hoarder is a consumer that holds all of the queue "in".
type hoarder struct {
	*app
	receiver *session.Receiver
	refs     []model.MessageRef
}

func (b *rig) hoarder() *hoarder {
	h := &hoarder{app: b.connect("hoarder")}
	h.sendMany(hoard, "in", nil, nil)
	h.receiver = h.subscribe(model.ConsumerSpec{Destination: destination("in"), Prefetch: hoard}, func(d model.Delivery) { h.refs = append(h.refs, d.Ref()) })
	b.Settle()
	return h
}

func (h *hoarder) acceptAll(tx *model.TxID) {
	h.must(h.receiver.AcceptRange(model.Range{Last: h.refs[hoard-1], Count: hoard}, tx))
}

// settleInSteps makes one locked call and then settles the node. It fails if a figure changes by more than most in any one call.
func (b *rig) settleInSteps(figure func(*broker.Broker) int, most int, first func()) {
	b.t.Helper()
	before := figure(b.Broker())
	check := func() {
		b.t.Helper()
		now := figure(b.Broker())
		if change := max(now-before, before-now); change > most {
			b.t.Fatalf("one locked call did %d things", change)
		}
		before = now
	}
	b.Call(func(*broker.Broker) { first() })
	check()
	for moved := true; moved; {
		moved = false
		for s := sim.Propose; s <= sim.Slice; s++ {
			if b.Step(s) {
				moved = true
				check()
			}
		}
	}
}

func unsettled(c *broker.Broker) int { return c.Memory.Unsettled.Used() }

func TestManyDeliveriesReturnInSlicesAndInOrder(t *testing.T) {
	tx := model.TxID{XA: true, XID: model.XID{Global: "large"}}
	inTransaction := func(h *hoarder) {
		h.Call(func(*broker.Broker) {
			h.must(h.conn.Begin(tx))
			h.acceptAll(&tx)
		})
		h.Settle()
	}
	for name, c := range map[string]struct {
		prepare, end func(*hoarder)
		flagged      int
	}{
		"a close":            {nil, func(h *hoarder) { h.receiver.Close(model.Seen{Last: h.refs[hoard-11].Position}) }, hoard - 10},
		"a lost connection":  {nil, func(h *hoarder) { h.conn.Drop() }, hoard},
		"a lost transaction": {inTransaction, func(h *hoarder) { h.conn.Drop() }, hoard},
		"a connection lost during its acknowledgement in a transaction": {nil, func(h *hoarder) {
			h.must(h.conn.Begin(tx))
			h.acceptAll(&tx)
			h.conn.Drop()
		}, hoard},
		"the rollback of a prepared branch": {func(h *hoarder) {
			inTransaction(h)
			h.Call(func(*broker.Broker) {
				h.conn.Prepare(tx, func(_ bool, err error) { h.must(err) })
				h.receiver.Close(model.Seen{})
			})
			h.Settle()
		}, func(h *hoarder) { h.conn.Rollback(tx, h.must) }, hoard},
	} {
		t.Run(name, func(t *testing.T) {
			b := newScaleBroker(t)
			h, heir := b.hoarder(), b.connect("heir")
			if c.prepare != nil {
				c.prepare(h)
			}
			// The heir asks for a message at the moment of the end, and must not get this later one.
			heir.sendMany(1, "in", nil, func(_ int, m *model.Message) { m.Type = "later" })
			var first model.Delivery
			puller := heir.subscribe(model.ConsumerSpec{Destination: destination("in")}, func(d model.Delivery) { first = d })
			b.settleInSteps(unsettled, mostPerCall, func() {
				c.end(h)
				puller.Pull(0)
			})
			if first.Message == nil || first.Position != h.refs[0].Position || h.conn.Paused() {
				t.Fatalf("the heir's first delivery is %+v, and the hoarder's pause is %v", first, h.conn.Paused())
			}
			b.Call(func(*broker.Broker) { puller.Close(model.Seen{}) })
			flagged, last := 0, model.Position(0)
			got := heir.consumeAll(model.ConsumerSpec{Destination: destination("in")}, func(d model.Delivery) {
				if flagged += int(d.Redeliveries); d.Position < last {
					t.Fatalf("position %d came after %d", d.Position, last)
				}
				last = d.Position
			})
			if got != hoard+1 || flagged != c.flagged {
				t.Errorf("%d messages came back, and %d were flagged", got, flagged)
			}
			b.requireEmpty()
		})
	}
}

func TestTransactionOfManyDeliveriesIsSettledInSlices(t *testing.T) {
	b, tx := newScaleBroker(t), model.TxID{Local: 1}
	h := b.hoarder()
	held := func(c *broker.Broker) (n int) {
		for _, open := range c.Conn(h.id).Transactions.Open() {
			n += open.Acks().Len()
		}
		return n
	}
	acknowledge := func() {
		b.settleInSteps(held, mostPerCall, func() {
			b.must(h.conn.Begin(tx))
			if h.acceptAll(&tx); !h.conn.Paused() {
				t.Error("the session is not paused during its acknowledgement")
			}
		})
	}
	acknowledge()
	b.Call(func(*broker.Broker) {
		if h.conn.Rollback(tx, b.must); !h.conn.Paused() {
			t.Error("the session is not paused during its rollback")
		}
	})
	b.Settle()
	acknowledge()
	committed := false
	b.settleInSteps(unsettled, mostPerCall, func() { h.conn.Commit(tx, false, func(err error) { committed = err == nil }) })
	if !committed || h.conn.Paused() {
		t.Errorf("committed: %v, paused: %v", committed, h.conn.Paused())
	}
	b.requireEmpty()
}

func TestAcknowledgementOfManyOutlivesItsConnection(t *testing.T) {
	for _, end := range []string{"is lost", "is stopped"} {
		t.Run(end, func(t *testing.T) {
			b := newScaleBroker(t)
			h := b.hoarder()
			b.Call(func(*broker.Broker) {
				h.acceptAll(nil)
				h.conn.Drop()
			})
			if end == "is stopped" {
				b.Stop()
				b.start(0)
			}
			b.requireEmpty()
		})
	}
}

func TestCleanStopFlagsOnlyTheManyDeliveriesThatWereSeen(t *testing.T) {
	b := newScaleBroker(t)
	h := b.hoarder()
	b.Call(func(*broker.Broker) { h.receiver.Close(model.Seen{Last: h.refs[hoard-11].Position}) })
	b.Stop()
	b.start(0)
	flagged := 0
	b.connect("heir").consumeAll(model.ConsumerSpec{Destination: destination("in")}, func(d model.Delivery) { flagged += int(d.Redeliveries) })
	if flagged != hoard-10 {
		t.Errorf("%d messages were flagged", flagged)
	}
}

func TestLostConnectionEndsItsTransactionsAndConsumersInSlices(t *testing.T) {
	b := newScaleBroker(t)
	a := b.connect("app")
	b.Call(func(*broker.Broker) {
		for i := range int64(many) {
			b.must(a.conn.Begin(model.TxID{Local: i + 1}))
			_, err := a.conn.OpenReceiver(model.ConsumerSpec{Handle: model.Handle{Value: i}, Destination: destination(fmt.Sprint("q", i%10))})
			b.must(err)
		}
	})
	b.settleInSteps(func(c *broker.Broker) int { return c.Transactions.Len() + c.Consumers.Len() }, 1000, func() {
		a.conn.Drop()
		// A commit that was waiting for one of its sends runs as late as this.
		a.conn.Commit(model.TxID{Local: many / 2}, false, func(err error) {
			if model.CodeOf(err) != model.RolledBack {
				t.Errorf("a commit after the connection's end gave %v", err)
			}
		})
	})
	b.requireEmpty()
}

func TestManyReceiversOfASessionCloseInSlices(t *testing.T) {
	b := newScaleBroker(t)
	a, deliveries := b.connect("app"), 0
	a.sendMany(1, "in", nil, nil)
	var receivers []*session.Receiver
	for range many {
		receivers = append(receivers, a.subscribe(model.ConsumerSpec{Destination: destination("in"), Prefetch: 1}, func(model.Delivery) { deliveries++ }))
	}
	b.Settle()
	b.settleInSteps(func(c *broker.Broker) int { return c.Consumers.Len() }, 1000, func() {
		if a.conn.CloseAll(receivers, model.Seen{}, []*session.Sender{a.producer}); !a.conn.Paused() {
			t.Error("the session is not paused")
		}
	})
	if left := b.totals(); deliveries != 1 || left.Consumers+left.Producers > 0 || a.conn.Paused() {
		t.Errorf("the message was delivered %d times, and %+v is left", deliveries, left)
	}
}
