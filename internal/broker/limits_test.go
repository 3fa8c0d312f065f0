package broker_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/keelmq/keelmq/internal/broker"
	"github.com/keelmq/keelmq/internal/codec/primitive"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/session"
)

// These are the manual's limits that refuse nothing, and change what the broker does instead.

func TestPastTheLimitOfUnsettledMessagesEachConsumerIsHeldToAHundred(t *testing.T) {
	b := newBroker(t)
	b.cfg.Broker.Limits.Unsettled = 150
	b.start(0)
	a := b.connect("app")
	a.sendMany(500, "orders", nil, nil)
	for _, want := range []int{150, 100} {
		got := 0
		a.subscribe(model.ConsumerSpec{Destination: destination("orders"), Prefetch: 1000}, func(model.Delivery) { got++ })
		if b.Settle(); got != want {
			t.Errorf("a consumer holds %d messages, want %d", got, want)
		}
	}
}

func TestHeadersThatSubscribersCannotShareAreBounded(t *testing.T) {
	b := newScaleBroker(t)
	a := b.connect("app")
	for range 100 {
		a.subscribe(model.ConsumerSpec{Destination: destination("topic://prices")}, func(model.Delivery) {})
	}
	for bytes, refused := range map[int]bool{600 << 10: false, 700 << 10: true} {
		m := &model.Message{Header: model.Header{
			ID: model.MessageID{Producer: model.Handle{Connection: "relay"}}, Destination: destination("topic://prices"),
			Properties: b.properties(primitive.Map{"data": primitive.Bytes(content(0, bytes))}),
		}}
		var got error
		b.Call(func(*broker.Broker) { a.producer.Send(m, nil, session.Awaited, func(err error) { got = err }) })
		if b.Settle(); (got != nil) != refused || refused && !strings.Contains(got.Error(), "for its 100 subscribers together") {
			t.Errorf("properties of %d bytes give %v", bytes, got)
		}
	}
}

func TestIdleGroupsAreForgottenOnlyPastTheirLimit(t *testing.T) {
	const limit = 16_384
	b := newScaleBroker(t)
	a := b.connect("app")
	var last model.Delivery
	consumer := a.subscribe(model.ConsumerSpec{Destination: destination("orders"), Prefetch: limit}, func(d model.Delivery) { last = d })
	sendGroups := func(first, n int) (lastWasNew bool) {
		a.sendMany(n, "orders", nil, func(i int, m *model.Message) { m.GroupID = fmt.Sprint(first + i) })
		b.Settle()
		b.Call(func(*broker.Broker) { b.must(consumer.AcceptRange(model.Range{Last: last.Ref()}, nil)) })
		return last.FirstInGroup
	}
	if sendGroups(0, limit); sendGroups(0, 1) {
		t.Error("a group was forgotten at the limit")
	}
	if sendGroups(1, 1) {
		t.Error("a known group's message made the queue forget the others")
	}
	if sendGroups(limit, 1); !sendGroups(2, 1) {
		t.Error("an idle group is remembered past the limit")
	}
}

func TestDispatchLooksPastALimitedNumberOfMessagesOfBusyGroups(t *testing.T) {
	for waiting, want := range map[int]int{1023: 1, 1024: 0} {
		b := newBroker(t)
		b.start(0)
		a, got := b.connect("app"), 0
		spec := model.ConsumerSpec{Destination: destination("orders"), Prefetch: 1}
		a.subscribe(spec, func(model.Delivery) {})
		a.sendMany(1+waiting, "orders", nil, func(_ int, m *model.Message) { m.GroupID = "busy" })
		b.Settle()
		a.subscribe(spec, func(model.Delivery) { got++ })
		a.sendMany(1, "orders", nil, nil)
		if b.Settle(); got != want {
			t.Errorf("behind %d messages of a busy group, %d were dispatched, want %d", waiting, got, want)
		}
	}
}

func TestAConsumerThatWasHeldBackResumesWhenOthersHaveSettled(t *testing.T) {
	b := newBroker(t)
	b.cfg.Broker.Limits.Unsettled = 300
	b.start(0)
	a, got := b.connect("app"), 0
	a.sendMany(300, "other", nil, nil)
	a.sendMany(200, "orders", nil, nil)
	hoarder := a.subscribe(model.ConsumerSpec{Destination: destination("other"), Prefetch: 1000}, func(model.Delivery) {})
	b.Settle()
	a.subscribe(model.ConsumerSpec{Destination: destination("orders"), Prefetch: 1000}, func(model.Delivery) { got++ })
	if b.Settle(); got != 100 {
		t.Fatalf("at the limit, the consumer holds %d messages", got)
	}
	b.Call(func(*broker.Broker) { hoarder.Close(model.Seen{}) })
	if b.Wait(2 * time.Second); got != 200 {
		t.Errorf("after the shortage, the consumer holds %d messages, want 200", got)
	}
}
