package amqp_test

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/keelmq/keelmq/internal/admin/api"
	wire "github.com/keelmq/keelmq/internal/codec/amqp"
	"github.com/keelmq/keelmq/internal/testkit/amqptest"
)

func source(address string, capabilities ...string) *wire.Terminus {
	return &wire.Terminus{Kind: wire.Source, Address: address, Capabilities: capabilities}
}

func TestOneDispositionSettlesARangeOverSeveralLinks(t *testing.T) {
	r := newRig(t)
	r.send("a", "a1", "a2", "a3")
	r.send("b", "b1", "b2")
	p, a := r.subscribe("a", 1)
	r.gets(p, "a1", 0)
	r.ok(must(p.Receiver("b")).Grant(2))
	r.gets(p, "b1", 0)
	r.gets(p, "b2", 0)
	r.ok(a.Grant(2))
	r.gets(p, "a2", 0)
	r.gets(p, "a3", 0)
	r.ok(p.Write(&wire.Disposition{Role: wire.Receiver, First: 1, Last: 3, Settled: true, State: accepted}))
	// Ids that were never sent, or are settled already, are ignored.
	r.ok(p.Write(&wire.Disposition{Role: wire.Receiver, First: 5, Last: 1 << 30, Settled: true, State: accepted}))
	r.ok(p.Settle(2, rejected))
	r.ok(p.Close())
	r.holds("a", "a1", "a3")
	r.holds("b")
	r.holds("ActiveMQ.DLQ")
}

func TestSettlingWithoutAnOutcomeFollowsTheSourcesDefault(t *testing.T) {
	r := newRig(t)
	r.send("q", "x")
	p, plain := r.subscribe("q", 2)
	r.ok(p.Settle(r.gets(p, "x", 0).ID, wire.State{}))
	r.gets(p, "x", 1)
	r.ok(plain.Detach(true))

	s := source("q")
	s.DefaultOutcome = accepted
	r.ok(must(p.Attach(wire.Attach{Role: wire.Receiver, Source: s})).Grant(1))
	r.ok(p.Settle(r.gets(p, "x", 1).ID, wire.State{}))
	r.ok(p.Close())
	r.holds("q")
}

func TestUndeliverableAndRejectedMessagesAreDeadLettersWithTheirCause(t *testing.T) {
	r := newRig(t)
	r.send("q", "rejected", "undeliverable")
	p, _ := r.subscribe("q", 2)
	r.ok(p.Confirm(r.gets(p, "rejected", 0).ID, rejected))
	r.ok(p.Confirm(r.gets(p, "undeliverable", 0).ID, wire.State{Outcome: wire.Modified, DeliveryFailed: true, UndeliverableHere: true}))
	for _, want := range []string{"app:unusable: no such customer", "undeliverable"} {
		annotations := r.take("ActiveMQ.DLQ").Annotations
		cause, origin := annotations.Lookup("x-opt-dlqDeliveryFailureCause").Bytes(), annotations.Lookup("x-opt-originalDestination").Bytes()
		if !strings.Contains(string(cause), want) || string(origin) != "queue://q" {
			t.Errorf("the dead letter from %q has the cause %q, want %q", origin, cause, want)
		}
	}
}

func TestClosedWindowHoldsBackOnlyItsOwnDeliveries(t *testing.T) {
	r := newRig(t)
	long := strings.Repeat("long ", 300) // four frames
	r.send("q", "a", long, "c")
	p := r.dialWith(amqptest.Options{Window: 2, MaxFrameBytes: wire.MinFrameBytes})
	l := must(p.Receiver("q"))
	r.ok(l.Grant(10))
	r.gets(p, "a", 0)

	// The client's sends are answered although the window is closed.
	r.ok(must(p.Sender("other")).Send(amqptest.Text("sent")))
	if n := transfersIn(p); n != 1 {
		t.Fatalf("a window of 2 frames let %d through", 1+n)
	}
	// A link behind a closed window takes no more messages, whatever its credit.
	r.eventually("the link has no credit in the broker", func() bool {
		r.send("q", "for another")
		other, link := r.subscribe("q", 0)
		r.ok(link.Drain(1))
		defer other.HangUp()
		return transfersIn(other) == 1 && other.Confirm(must(other.Receive()).ID, accepted) == nil
	})
	p.Window = 1000
	r.ok(p.Write(p.Flow()))
	r.gets(p, long, 0)
	r.gets(p, "c", 0)
	r.ok(l.Drain(0))
}

func TestDetachBehindAClosedWindowLeavesNoGapAndLosesNothing(t *testing.T) {
	r := newRig(t)
	r.send("q", "a", "b", "c")
	p := r.dialWith(amqptest.Options{Window: 1})
	presettled := must(p.Attach(wire.Attach{Role: wire.Receiver, SenderMode: wire.SendSettled, Source: source("q")}))
	r.ok(presettled.Grant(10))
	if d := r.gets(p, "a", 0); !d.Settled {
		t.Error("the transfer is not settled")
	}
	p.Window = 0
	r.ok(presettled.Detach(true))
	p.Window = 10
	r.ok(must(p.Receiver("q")).Grant(10))
	if d := r.gets(p, "b", 0); d.ID != 1 {
		t.Errorf("the second delivery has the id %d", d.ID)
	}
	r.gets(p, "c", 0)
}

func TestLargeMessageCrossesASmallWindow(t *testing.T) {
	r := newRig(t)
	large := strings.Repeat("0123456789", 300_000)
	r.send("q", large, "next")
	p := r.dialWith(amqptest.Options{Window: 4})
	r.ok(must(p.Receiver("q")).Grant(2))
	for ends := 0; ends < 2; {
		f := must(p.Read())
		if transfer, ok := f.Body.(*wire.Transfer); ok {
			if p.Backlog = append(p.Backlog, f); !transfer.More {
				ends++
			}
			r.ok(p.Write(p.Flow()))
		}
	}
	r.gets(p, large, 0)
	r.gets(p, "next", 0)
}

func TestFullQueueStopsCreditAndTheConnectionCanStillDrainIt(t *testing.T) {
	r := newRig(t, "policies: [{queue: full, max-messages: 1, full-timeout: 1h}]")
	r.send("full", "fills it")
	p := r.dial()
	sender := must(p.Sender("full"))
	isCredit := func(f *wire.Flow) bool { return f.Credit.Set && f.Handle.N == sender.Handle }
	credit := int(must(amqptest.Await(p, isCredit)).Credit.N)
	text := func(i int) string { return strings.Repeat("x", 1024) + strconv.Itoa(i) }
	for i := range credit {
		must(sender.Post(amqptest.Text(text(i)), false))
	}
	r.ok(p.Sync())
	if slices.ContainsFunc(p.Backlog, func(f amqptest.Frame) bool { flow, ok := f.Body.(*wire.Flow); return ok && isCredit(flow) }) {
		t.Fatal("a link whose messages wait for room got more credit")
	}
	r.ok(must(p.Receiver("full")).Grant(uint32(credit) + 1))
	r.ok(p.Settle(r.gets(p, "fills it", 0).ID, accepted))
	for i := range credit {
		r.ok(p.Settle(r.gets(p, text(i), 0).ID, accepted))
	}
	if more := must(amqptest.Await(p, isCredit)); more.Credit.N == 0 {
		t.Error("the link got no credit again")
	}
}

func TestSendingWithoutCreditEndsTheLink(t *testing.T) {
	r := newRig(t, "policies: [{queue: full, max-messages: 1, full-timeout: 1h}]")
	r.send("full", "fills it")
	p := r.dial()
	sender := must(p.Sender("full"))
	for range must(amqptest.Await[*wire.Flow](p, nil)).Credit.N + 1 {
		must(sender.Post(amqptest.Text("x"), false))
	}
	r.ended(p.Sync(), wire.DetachFrame, wire.TransferLimitExceeded)
}

func TestAbortedTransferIsNotStored(t *testing.T) {
	r := newRig(t)
	p := r.dial()
	sender := must(p.Sender("q"))
	_, frames := sender.Frames(amqptest.Text(strings.Repeat("x", 200_000)), false)
	r.ok(p.WriteBytes(slices.Concat(frames[:2]...)))
	r.ok(p.Write(&wire.Transfer{Handle: sender.Handle, Aborted: true}))
	r.ok(sender.Send(amqptest.Text("whole")))
	r.holds("q", "whole")
}

func TestMessageOverALimitEndsItsLinkAndIsNotLost(t *testing.T) {
	r := newRig(t, "max-frame-size: 1MiB")
	p := r.dial()
	r.ended(must(p.Sender("q")).Send(amqptest.Text(strings.Repeat("x", 3<<20))), wire.DetachFrame, wire.MessageSizeExceeded)
	long := strings.Repeat("x", 2000)
	r.ok(must(p.Sender("q")).Send(amqptest.Text(long)))

	r.ok(must(p.Attach(wire.Attach{Role: wire.Receiver, Source: source("q"), MaxMessageBytes: 1000})).Grant(1))
	_, err := p.Receive()
	r.ended(err, wire.DetachFrame, wire.MessageSizeExceeded)
	r.holds("q", long)
}

func TestMemoryOfUnfinishedMessagesIsChargedAndGivenBack(t *testing.T) {
	r := newRig(t)
	held := func() float64 { return r.metric(`keelmq_memory_share_used_bytes{share="frames"}`) }
	p := r.dial()
	_, frames := must(p.Sender("q")).Frames(amqptest.Text(strings.Repeat("x", 1800<<10)), false)
	r.ok(p.WriteBytes(slices.Concat(frames[:len(frames)-1]...)))
	r.eventually("the message has its share", func() bool { return held() >= 1800<<10 })
	p.HangUp()
	r.eventually("the share is free", func() bool { return held() == 0 })
	r.holds("q")
}

func TestAddressOptionsApply(t *testing.T) {
	r := newRig(t)
	first, _ := r.subscribe("q?consumer.exclusive=true", 10)
	r.ok(first.Sync())
	second, link := r.subscribe("q", 10)
	r.send("q?ignored=1", "a", "b")
	r.gets(first, "a", 0)
	r.gets(first, "b", 0)
	if r.ok(link.Drain(0)); transfersIn(second) > 0 {
		t.Error("the second receiver got a message")
	}
	_, err := second.Receiver("q?consumer.exclusiv=true")
	r.refused(err, wire.InvalidField, "consumer.exclusiv: the options are exclusive")
}

func TestOnlyAClosingDetachWithoutAnErrorDeletesASubscription(t *testing.T) {
	r := newRig(t)
	p := r.dial()
	attach := func() *amqptest.Link {
		s := source("news", "topic")
		s.Durable = 1
		return must(p.Attach(wire.Attach{Name: "d", Role: wire.Receiver, Source: s}))
	}
	subscriptions := func() int { return len(ask[api.List[api.Subscription]](r, "/subscriptions").Items) }
	l := attach()
	r.send("topic://news", "kept")
	r.ok(p.Write(&wire.Detach{Handle: l.Handle, Closed: true, Error: rejected.Error}))
	l = attach()
	r.ok(l.Grant(1))
	r.gets(p, "kept", 0)
	if r.ok(l.Detach(false)); subscriptions() != 1 {
		t.Fatal("a detach deleted the subscription")
	}
	if r.ok(attach().Detach(true)); subscriptions() != 0 {
		t.Error("a closing detach left the subscription")
	}
}

func TestSharedSubscriptionOutlastsAMemberAndIsFoundByItsName(t *testing.T) {
	r := newRig(t)
	member := func(name string) *amqptest.Link {
		s := source("news", "topic", "shared", "global")
		s.Durable = 2
		return must(r.dial().Attach(wire.Attach{Name: name, Role: wire.Receiver, Source: s}))
	}
	lookUp := func() (*amqptest.Link, error) {
		return r.dial().Attach(wire.Attach{Name: "jobs|global", Role: wire.Receiver, Desired: []string{"shared", "global"}})
	}
	first, second := member("jobs|global"), member("jobs|global2")
	r.ok(first.Detach(true))
	found := must(lookUp())
	if s := found.Attached.Source; s.Address != "topic://news" || !slices.Equal(s.Capabilities, []string{"topic", "shared", "global"}) {
		t.Errorf("the source is %+v", s)
	}
	r.refused(found.Detach(true), wire.ResourceLocked, "jobs")
	r.ok(second.Detach(false))
	r.ok(must(lookUp()).Detach(true))
	_, err := lookUp()
	r.refused(err, wire.NotFound, "jobs")
}

func TestEndingASessionReturnsItsMessagesAndFreesItsChannel(t *testing.T) {
	r := newRig(t)
	r.send("q", "a")
	p, _ := r.subscribe("q", 1)
	r.gets(p, "a", 0)
	for range 200 {
		must(p.Receiver("q"))
	}
	r.ok(p.Write(&wire.End{}, &wire.Begin{IncomingWindow: 10, HandleMax: 1000}))
	must(amqptest.Await[*wire.End](p, nil))
	must(amqptest.Await[*wire.Begin](p, nil))
	if n := ask[api.Destination](r, "/queues/q").Consumers; n != 0 {
		t.Errorf("%d consumers are left", n)
	}
	if d := r.take("q"); d.Header.DeliveryCount != 0 {
		t.Errorf("the message has the count %d", d.Header.DeliveryCount)
	}
}

func TestEndingASessionOrAConnectionWithAnErrorCountsItsDeliveries(t *testing.T) {
	r := newRig(t)
	r.send("q", "poison")
	p, _ := r.subscribe("q", 1)
	r.gets(p, "poison", 0)
	r.ok(p.Write(&wire.End{Error: rejected.Error}))
	p, _ = r.subscribe("q", 1)
	r.gets(p, "poison", 1)
	r.ok(p.Write(&wire.Close{Error: rejected.Error}))
	p, _ = r.subscribe("q", 1)
	r.gets(p, "poison", 2)
}
