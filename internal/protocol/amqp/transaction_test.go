package amqp_test

import (
	"testing"

	wire "github.com/keelmq/keelmq/internal/codec/amqp"
	"github.com/keelmq/keelmq/internal/testkit/amqptest"
)

func TestRollbackLeavesAnUnsettledMessageWithItsReceiver(t *testing.T) {
	r := newRig(t)
	r.send("q", "kept", "forgotten")
	p, _ := r.subscribe("q", 10)
	kept, forgotten := r.gets(p, "kept", 0), r.gets(p, "forgotten", 0)
	acceptIn := func(tx string, first, last uint32) {
		r.ok(p.Write(&wire.Disposition{Role: wire.Receiver, First: first, Last: last, State: wire.State{Outcome: wire.Accepted, TxID: tx}}))
	}
	first := must(p.Declare())
	acceptIn(first, kept.ID, forgotten.ID)
	r.ok(p.Settle(forgotten.ID, wire.State{}))
	r.ok(p.Discharge(first, false))
	r.gets(p, "forgotten", 1)

	second := must(p.Declare())
	acceptIn(second, kept.ID, kept.ID)
	r.ok(p.Discharge(second, true))
	must(amqptest.Await(p, func(d *wire.Disposition) bool { return d.Role == wire.Sender && d.First == kept.ID && d.Settled }))
	r.ok(p.Close())
	r.holds("q", "forgotten")
}

func TestRefusedSendFailsItsTransactionEvenIfTheClientDoesNotWait(t *testing.T) {
	r := newRig(t)
	p := r.dial()
	relay := must(p.Sender(""))
	relay.TxID = must(p.Declare())
	must(relay.Post(amqptest.Message{Text: "fine", Properties: wire.Properties{To: "q"}}.Encode(), false))
	lost := must(relay.Post(amqptest.Text("no address"), false))
	r.refused(p.Discharge(relay.TxID, true), wire.TransactionRollback, "has no address")
	if state, _ := p.Outcome(lost); state.Outcome != wire.Rejected || state.TxID != relay.TxID {
		t.Errorf("the refused send has the state %+v", state)
	}
	r.refused(relay.Send(amqptest.Message{Properties: wire.Properties{To: "q"}}.Encode()), wire.TransactionUnknownID, "has ended")
	r.holds("q")
}

func TestLosingTheCoordinatorRollsBack(t *testing.T) {
	r := newRig(t)
	r.send("in", "work")
	p, _ := r.subscribe("in", 10)
	sender := must(p.Sender("out"))
	sender.TxID = must(p.Declare())
	r.ok(p.Settle(r.gets(p, "work", 0).ID, wire.State{Outcome: wire.Accepted, TxID: sender.TxID}))
	r.ok(sender.Send(amqptest.Text("result")))
	r.ok(must(p.Coordinator()).Detach(true))
	// An acceptance in the transaction that has gone must not consume the message.
	r.ok(p.Settle(r.gets(p, "work", 1).ID, wire.State{Outcome: wire.Accepted, TxID: sender.TxID}))
	r.gets(p, "work", 2)
	r.holds("out")
}

func TestRejectionInATransactionWaitsForTheCommit(t *testing.T) {
	r := newRig(t)
	r.send("q", "poison")
	p, _ := r.subscribe("q", 10)
	tx := must(p.Declare())
	r.ok(p.Settle(r.gets(p, "poison", 0).ID, wire.State{Outcome: wire.Rejected, TxID: tx}))
	r.ok(p.Sync())
	r.holds("ActiveMQ.DLQ")
	r.ok(p.Discharge(tx, true))
	if d := r.take("ActiveMQ.DLQ"); d.Text() != "poison" {
		t.Errorf("the dead letter is %q", d.Text())
	}
}

func TestCoordinatorRefusesWhatItCannotDo(t *testing.T) {
	r := newRig(t)
	coordinator := must(r.dial().Coordinator())
	global := wire.BeginFields(wire.AppendDescriptor(nil, wire.ValueSection), wire.Declare)
	global.AddBinary("xid")
	r.refused(coordinator.Send(global.EndFields()), wire.NotImplemented, "distributed transactions")
	r.refused(coordinator.Send(amqptest.Text("hello")), wire.DecodeError, "a declare or a discharge")
}
