package broker_test

import (
	"fmt"
	"testing"

	"github.com/keelmq/keelmq/internal/broker"
	"github.com/keelmq/keelmq/internal/model"
)

// These tests hold the cost of some work to the size of that work. They count reads, selectors and memory, and time nothing.

func transient(_ int, m *model.Message) { m.Persistent = false }

func TestTopicsThatNobodyReadsGiveWay(t *testing.T) {
	const limit = 50
	b := newScaleBroker(t)
	b.cfg.Broker.Limits.Destinations = limit
	b.start(0)
	a, got := b.connect("app"), 0
	a.subscribe(model.ConsumerSpec{Destination: destination("topic://read"), Prefetch: 10}, func(model.Delivery) { got++ })
	a.subscribe(model.ConsumerSpec{Destination: destination("topic://device.7.>"), Prefetch: 10}, func(model.Delivery) { got++ })
	for range 2 {
		for i := range 10 * limit {
			a.sendMany(1, fmt.Sprintf("topic://device.%d.state", i), nil, transient)
			a.sendMany(1, "topic://busy", nil, transient)
		}
	}
	a.sendMany(1, "topic://read", nil, transient)
	if got != 3 {
		t.Errorf("the subscribers got %d messages, want 3", got)
	}
	b.Call(func(c *broker.Broker) {
		if busy := c.Routes.Lookup(destination("topic://busy")); busy.Enqueued() != 20*limit {
			t.Errorf("the busy topic counts %d messages", busy.Enqueued())
		}
		for i := range limit - 1 {
			b.must(a.conn.AddDestination(destination(fmt.Sprint("temp-queue://app:", i))))
		}
		if err := a.conn.AddDestination(destination("one.more")); model.CodeOf(err) != model.LimitReached {
			t.Errorf("past the limit, got %v", err)
		}
	})
}

func TestSubscriberWithOverlappingPatternsGetsAMessageOnce(t *testing.T) {
	b := newScaleBroker(t)
	a := b.connect("app")
	for i, subscription := range []string{"", "durable"} {
		got := 0
		spec := model.ConsumerSpec{Destination: destination("topic://a.*,topic://a.b,topic://>,topic://*.b"), Subscription: subscription, Prefetch: 10}
		a.subscribe(spec, func(d model.Delivery) {
			if d.Message.Advisory == nil {
				got++
			}
		})
		for _, topic := range []string{"a.b", "a.c", "c.b", "c"} {
			a.sendMany(1, "topic://"+topic, nil, nil)
		}
		if b.Settle(); got != 4 {
			t.Errorf("subscriber %d got %d messages, want 4", i, got)
		}
	}
}

func TestTopicTriesOnlyTheSelectorsForAMessagesValue(t *testing.T) {
	const subscribers = 1000
	b, reports := newScaleBroker(t), 0
	b.cfg.Broker.LockedProgress = func() { reports++ }
	b.start(0)
	a, got := b.connect("app"), make([]int, subscribers)
	for i := range subscribers {
		spec := model.ConsumerSpec{Destination: destination([]string{"topic://a.b", "topic://a.>"}[i%2]), Selector: b.selector(fmt.Sprintf("JMSType = 'v%d'", i)), Prefetch: 10}
		if i%4 < 2 {
			spec.Subscription = fmt.Sprint(i)
		}
		a.subscribe(spec, func(model.Delivery) { got[i]++ })
	}
	a.sendMany(subscribers, "topic://a.b", nil, func(i int, m *model.Message) { m.Type = fmt.Sprint("v", i) })
	b.Settle()
	for i, n := range got {
		if n != 1 {
			t.Fatalf("subscriber %d got %d messages", i, n)
		}
	}
	// The broker reports after each 16 KiB of selectors.
	if reports > 2 {
		t.Errorf("the broker evaluated %d KiB of selectors", reports*16)
	}
}
