package transport_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/Azure/go-amqp"

	protocol "github.com/keelmq/keelmq/internal/protocol/amqp"
)

// amqpPeer is an AMQP connection to one member.
type amqpPeer struct {
	*member
	ctx     context.Context
	conn    *amqp.Conn
	session *amqp.Session
}

// dialAMQP makes the node lead, and connects to it.
func (m *member) dialAMQP(container string) *amqpPeer {
	ctx, cancel := context.WithTimeout(m.t.Context(), time.Minute)
	m.t.Cleanup(cancel)
	p := &amqpPeer{member: m, ctx: ctx}
	m.await("it serves", func() bool {
		m.lead()
		var err error
		if p.conn, err = amqp.Dial(ctx, "amqp://"+m.address, &amqp.ConnOptions{ContainerID: container}); err == nil {
			p.session, err = p.conn.NewSession(ctx, nil)
		}
		return err == nil // another election may have come between
	})
	m.t.Cleanup(func() { p.conn.Close() })
	return p
}

func (p *amqpPeer) sender(address string) *amqp.Sender {
	p.t.Helper()
	link, err := p.session.NewSender(p.ctx, address, nil)
	p.check(err)
	return link
}

func (p *amqpPeer) receiver(address string, options amqp.ReceiverOptions) *amqp.Receiver {
	p.t.Helper()
	link, err := p.session.NewReceiver(p.ctx, address, &options)
	p.check(err)
	return link
}

func durableText(text string) *amqp.Message {
	return &amqp.Message{Header: &amqp.MessageHeader{Durable: true, Priority: 4}, Value: text}
}

// receive returns the next message's text, with a star if the message has been delivered before. It settles nothing.
func (p *amqpPeer) receive(link *amqp.Receiver) (string, *amqp.Message) {
	p.t.Helper()
	m, err := link.Receive(p.ctx, nil)
	p.check(err)
	return fmt.Sprint(m.Value, strings.Repeat("*", min(int(m.Header.DeliveryCount), 1))), m
}

func TestAMQPAcceptsADurableMessageOnlyOnceAMajorityHasIt(t *testing.T) {
	leader := startMembersFor(t, nil, protocol.Handle)
	p := leader.dialAMQP("shop")
	orders, news := p.sender("queue://orders"), p.sender("topic://news")
	followers := leader.others()

	followers[0].stalled.Store(new("journal"))
	leader.check(orders.Send(p.ctx, durableText("on two nodes"), nil))

	// The leader gives up its term, and with it the connection. A successor may know of a subscription to the topic.
	followers[1].stalled.Store(new("journal"))
	var receipts []amqp.SendReceipt
	for _, link := range []*amqp.Sender{orders, news} {
		if receipt, err := link.SendWithReceipt(p.ctx, durableText("on one node"), nil); err == nil {
			receipts = append(receipts, receipt)
		}
	}
	for _, receipt := range receipts {
		// A rejection would be wrong too, since the message may yet be stored.
		if state, err := receipt.Wait(p.ctx); !errors.As(err, new(*amqp.ConnError)) {
			t.Errorf("without a majority, a message has the outcome %#v and the error %v", state, err)
		}
	}

	leader.node.Fail(errors.New("crashed"))
	for _, m := range followers {
		m.stalled.Store(nil)
	}
	p = leader.leaderOf(followers).dialAMQP("shop")
	if got, _ := p.receive(p.receiver("queue://orders", amqp.ReceiverOptions{})); got != "on two nodes" {
		t.Errorf("the next leader delivers %q", got)
	}
}

func TestAMQPSubscriptionsOutliveTheirLeader(t *testing.T) {
	leader := startMembersFor(t, nil, protocol.Handle)
	// The outcome is in the log once the broker has settled it.
	own := amqp.ReceiverOptions{Name: "s", SourceDurability: amqp.DurabilityUnsettledState, SettlementMode: new(amqp.ReceiverSettleModeSecond), Credit: -1}
	shared := own
	shared.SourceCapabilities = []string{"shared", "global"}
	volatile := shared
	volatile.SourceDurability = amqp.DurabilityNone
	take := func(p *amqpPeer, link *amqp.Receiver, accept bool) string {
		p.check(link.IssueCredit(1))
		text, m := p.receive(link)
		if accept {
			p.check(link.AcceptMessage(p.ctx, m))
		}
		return text
	}
	want := func(what string, got []string, texts ...string) {
		t.Helper()
		// Any message under the dispatch mark may be flagged, but one that was delivered must be.
		if !slices.EqualFunc(got, texts, func(got, text string) bool { return got == text || got == text+"*" }) {
			t.Errorf("%s delivers %q, want %q", what, got, texts)
		}
	}

	one, two, three := leader.dialAMQP("one"), leader.dialAMQP("two"), leader.dialAMQP("three")
	alone, first, second := one.receiver("topic://news", own), two.receiver("topic://news", shared), three.receiver("topic://news", shared)
	leader.dialAMQP("four").receiver("topic://news", volatile)
	news := one.sender("topic://news")
	for _, text := range []string{"a", "b", "c"} {
		leader.check(news.Send(one.ctx, durableText(text), nil))
	}
	want("the durable subscription", []string{take(one, alone, true), take(one, alone, false)}, "a", "b")
	want("the shared subscription", []string{take(two, first, false), take(three, second, true)}, "a", "b")

	leader.node.Fail(errors.New("crashed"))
	next := leader.leaderOf(leader.others())
	one, two, three = next.dialAMQP("one"), next.dialAMQP("two"), next.dialAMQP("another")
	passing := three.receiver("topic://news", volatile)
	next.check(one.sender("topic://news").Send(one.ctx, durableText("d"), nil))
	alone, second = one.receiver("topic://news", own), two.receiver("topic://news", shared)
	shared.Name = "s|2"
	first = one.receiver("topic://news", shared)
	want("the durable subscription", []string{take(one, alone, true), take(one, alone, true), take(one, alone, true)}, "b*", "c", "d")
	want("the shared subscription", []string{take(two, second, true), take(one, first, true), take(two, second, true)}, "a*", "c", "d")
	want("the volatile subscription", []string{take(three, passing, true)}, "d")
}

func TestAMQPSendsAreRejectedWhileAFollowersDiskIsFull(t *testing.T) {
	leader, follower, disk := shrinkFollower(startMembersFor(t, nil, protocol.Handle))
	p := leader.dialAMQP("shop")
	orders, prices := p.sender("queue://orders"), p.sender("topic://prices")
	live := p.receiver("topic://prices", amqp.ReceiverOptions{Credit: 10})
	disk.Leave(smallDiskBytes / 8)
	accepted := 0
	leader.await("a send is rejected", func() bool {
		err := orders.Send(p.ctx, durableText(fmt.Sprint(accepted)), nil)
		if err == nil {
			accepted++
			return false
		}
		if refusal, ok := errors.AsType[*amqp.Error](err); !ok || refusal.Condition != amqp.ErrCondResourceLimitExceeded || !follower.isNamedIn(errors.New(refusal.Description)) {
			t.Fatalf("the send fails with %v", err)
		}
		return true
	})

	// The links live on. Receivers can drain the disk, and what needs no disk still flows.
	leader.check(prices.Send(p.ctx, &amqp.Message{Value: "gold"}, nil))
	if m, err := live.Receive(p.ctx, nil); err != nil || m.Value != "gold" {
		t.Errorf("a subscriber gets %v and %v", m, err)
	}
	work := p.receiver("queue://orders", amqp.ReceiverOptions{Credit: 100})
	for i := range accepted {
		text, m := p.receive(work)
		if leader.check(work.AcceptMessage(p.ctx, m)); text != fmt.Sprint(i) {
			t.Fatalf("message %d is %q", i, text)
		}
	}
	disk.Leave(smallDiskBytes)
	leader.await("sends are accepted again", func() bool { return orders.Send(p.ctx, durableText("last"), nil) == nil })
	if text, _ := p.receive(work); text != "last" {
		t.Errorf("a rejected message was stored: %q", text)
	}
}
