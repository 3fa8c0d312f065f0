package amqp_test

import (
	"strings"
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

func TestCommitFailsIfItsAcceptanceCameAfterTheMessageWasTakenBack(t *testing.T) {
	r := newRig(t, "policies: [{queue: slow, slow-consumer: {ack-timeout: 500ms}}]")
	p := r.dial()
	sender := must(p.Sender("out"))
	commit := func(d amqptest.Delivery) error {
		sender.TxID = must(p.Declare())
		r.ok(sender.Send(amqptest.Text("result of " + d.Text())))
		r.ok(p.Settle(d.ID, wire.State{Outcome: wire.Accepted, TxID: sender.TxID}))
		return p.Discharge(sender.TxID, true)
	}
	receive := func(queue string) (*amqptest.Link, amqptest.Delivery) {
		r.send(queue, queue)
		l := must(p.Receiver(queue))
		r.ok(l.Grant(1))
		return l, r.gets(p, queue, 0)
	}
	_, kept := receive("kept")

	_, aborted := receive("slow")
	_, err := amqptest.Await[*wire.Detach](p, nil)
	r.ended(err, wire.DetachFrame, wire.DetachForced)
	r.refused(commit(aborted), wire.TransactionRollback, "after its link had ended")

	l, returned := receive("detached")
	r.ok(l.Detach(false))
	r.refused(commit(returned), wire.TransactionRollback, "after its link had ended")

	r.ok(commit(kept))
	r.holds("out", "result of kept")
}

func TestCommitFailsIfOneOfItsMessagesIsUnfinished(t *testing.T) {
	r := newRig(t)
	p := r.dial()
	sender := must(p.Sender("q"))
	long := strings.Repeat("x", 100_000)
	sender.TxID = must(p.Declare())
	r.ok(sender.Send(amqptest.Text(long)))
	r.ok(p.Discharge(sender.TxID, true))

	sender.TxID = must(p.Declare())
	r.ok(sender.Send(amqptest.Text("debit")))
	_, credit := sender.Frames(amqptest.Text(long), false)
	r.ok(p.WriteBytes(credit[0]))
	r.refused(p.Discharge(sender.TxID, true), wire.TransactionRollback, "last frame")
	r.holds("q", long)
}

func TestCommitFailsIfItsWorkCameOnASessionThatTheBrokerHadEnded(t *testing.T) {
	r := newRig(t)
	p := r.dial()
	tx := must(p.Declare())
	frames := wire.AppendFrame(nil, wire.AMQPType, 1, &wire.Begin{}, nil)
	unattached := &wire.Transfer{DeliveryID: wire.Some(0), State: wire.State{TxID: tx}}
	r.ok(p.WriteBytes(wire.AppendFrame(frames, wire.AMQPType, 1, unattached, amqptest.Text("lost"))))
	r.ended(p.Sync(), wire.EndFrame, wire.UnattachedHandle)
	r.refused(p.Discharge(tx, true), wire.TransactionRollback, "session")
}

// Qpid JMS declares the next transaction as it commits, and may then have nothing to do for days.
func TestTransactionAgesOnlyFromItsFirstWork(t *testing.T) {
	r := newRig(t)
	p := r.dial()
	sender := must(p.Sender("q"))
	sender.TxID = must(p.Declare())
	r.send("other", "time passes")
	if age := r.metric("keelmq_oldest_transaction_age_seconds"); age != 0 {
		t.Errorf("an unused transaction has the age %v", age)
	}
	r.ok(sender.Send(amqptest.Text("work")))
	r.eventually("the transaction ages", func() bool { return r.metric("keelmq_oldest_transaction_age_seconds") > 0 })
}
