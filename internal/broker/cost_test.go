package broker_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/keelmq/keelmq/internal/broker"
	"github.com/keelmq/keelmq/internal/broker/activemq"
	"github.com/keelmq/keelmq/internal/broker/memory"
	"github.com/keelmq/keelmq/internal/codec/primitive"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/session"
	"github.com/keelmq/keelmq/internal/testkit/sim"
	"github.com/keelmq/keelmq/internal/testkit/testheap"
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

func TestKeyedSelectorsShareAPassOverTheQueue(t *testing.T) {
	const selectors, messages = 200, 10_000
	for _, arrival := range []string{"together", "one in each round"} {
		t.Run(arrival, func(t *testing.T) {
			b := newScaleBroker(t)
			a := b.connect("app")
			a.sendMany(messages, "replies", nil, func(i int, m *model.Message) { m.CorrelationID = fmt.Sprint("v", i%selectors) })
			b.Settle()
			got := 0
			for i := range selectors {
				spec := model.ConsumerSpec{Destination: destination("replies"), Selector: b.selector(fmt.Sprintf("JMSCorrelationID = 'v%d'", i)), Prefetch: messages}
				a.subscribe(spec, func(model.Delivery) { got++ })
				if arrival != "together" && b.Step(sim.HandOff) && i%20 == 0 {
					b.Round()
				}
			}
			if b.Settle(); got != messages || b.Counts.EntriesFiltered > 5*messages {
				t.Errorf("%d of %d messages came, and the store looked at %d", got, messages, b.Counts.EntriesFiltered)
			}
		})
	}
}

func TestReturnedMessageIsReadOnlyForTheSelectorsThatMayWantIt(t *testing.T) {
	const selectors = 100
	b := newScaleBroker(t)
	a := b.connect("app")
	var consumers []*session.Receiver
	got := 0
	for i := range selectors {
		spec := model.ConsumerSpec{Destination: destination("replies"), Selector: b.selector(fmt.Sprintf("JMSType IN ('v%d', 'v%d')", i, i+1)), Prefetch: 1}
		consumers = append(consumers, a.subscribe(spec, func(model.Delivery) { got++ }))
	}
	a.sendMany(1, "replies", nil, func(_ int, m *model.Message) { m.Type = "v1" })
	b.Settle()
	before := b.Counts.Reads
	b.Call(func(*broker.Broker) { consumers[0].Close(model.Seen{}) })
	if b.Settle(); got != 2 || b.Counts.Reads-before != 1 {
		t.Errorf("the message was delivered %d times, after %d reads", got, b.Counts.Reads-before)
	}
}

// holdAndClose has a consumer take so many messages of a queue, and close without acknowledging any.
func (a *app) holdAndClose(queue string, n int) {
	holder := a.subscribe(model.ConsumerSpec{Destination: destination(queue), Prefetch: n}, func(model.Delivery) {})
	a.Settle()
	a.Call(func(*broker.Broker) { holder.Close(model.Seen{All: true}) })
}

func TestNewConsumerCostsTheSameAfterManyMessagesCameBack(t *testing.T) {
	const messages = 30_000
	b := newBroker(t)
	b.cfg.SegmentBytes = 1 << 20
	b.start(0)
	a := b.connect("app")
	a.sendMany(messages, "orders", nil, nil)
	a.holdAndClose("orders", messages)
	b.Call(func(c *broker.Broker) {
		if held := c.Routes.Lookup(destination("orders")).Queue.Unsettled(); held < messages/2 {
			t.Errorf("two locked calls gave back %d messages", messages-held)
		}
	})
	b.Settle()
	allocated := testheap.Allocated(func() {
		a.subscribe(model.ConsumerSpec{Destination: destination("orders"), Prefetch: 0}, func(model.Delivery) {})
	})
	if allocated > messages*4 {
		t.Errorf("a new consumer allocates %d bytes", allocated)
	}
	next := int64(1)
	got := a.consumeAll(model.ConsumerSpec{Destination: destination("orders")}, func(d model.Delivery) {
		if next++; d.Message.ID.Sequence != next-1 || d.Redeliveries != 1 {
			t.Fatalf("got message %d with count %d, want %d", d.Message.ID.Sequence, d.Redeliveries, next-1)
		}
	})
	if got != messages {
		t.Errorf("%d of %d came back", got, messages)
	}
	b.requireEmpty()
}

func TestReturnedMessagesAreUnderALimit(t *testing.T) {
	const queues, messages = 5, 6000
	b := newScaleBroker(t)
	b.cfg.Broker = activemq.DefaultConfig(16 << 20)
	b.cfg.Broker.BrokerID = "ID:broker"
	b.start(0)
	a := b.connect("app")
	for i := range queues {
		name := fmt.Sprint("q", i)
		a.sendMany(messages+2, name, nil, nil)
		var first model.MessageRef
		consumer := a.subscribe(model.ConsumerSpec{Destination: destination(name), Prefetch: 1}, func(d model.Delivery) { first = d.Ref() })
		b.Settle()
		a.holdAndClose(name, messages-1)
		b.Call(func(*broker.Broker) {
			b.must(consumer.Accept(first, nil))
			consumer.Close(model.Seen{})
		})
		b.Wait(time.Second)
	}
	remembered := 0
	b.Call(func(c *broker.Broker) {
		for _, q := range c.Queues.All() {
			remembered += q.Residue().Positions
		}
	})
	if remembered > 10_000 {
		t.Errorf("the queues remember %d returned messages", remembered)
	}
	for i := range queues {
		flagged := 0
		got := a.consumeAll(model.ConsumerSpec{Destination: destination(fmt.Sprint("q", i))}, func(d model.Delivery) { flagged += int(d.Redeliveries) })
		if got != messages+1 || flagged != messages-1 {
			t.Errorf("queue %d had %d messages, and %d were flagged", i, got, flagged)
		}
	}
	b.requireEmpty()
}

func TestExpiryReadsOnlyThePartOfAQueueThatIsDue(t *testing.T) {
	const messages = 20_000
	b := newScaleBroker(t)
	a := b.connect("app")
	send := func(n int, ttl time.Duration) {
		a.sendMany(n, "orders", nil, func(_ int, m *model.Message) { m.Expiration = b.Now().Add(ttl).UnixMilli() })
	}
	want := func(expired uint64, maxLookedAt int) {
		t.Helper()
		before := b.Counts.EntriesFiltered
		b.Wait(5 * time.Second)
		if got, lookedAt := b.totals().Expired, b.Counts.EntriesFiltered-before; got != expired || lookedAt > maxLookedAt {
			t.Errorf("%d messages have expired, want %d; the store looked at %d", got, expired, lookedAt)
		}
	}
	send(messages/2, time.Hour)
	send(1, 2*time.Second)
	send(1, 7*time.Second)
	send(1, 12*time.Second)
	send(messages/2, time.Hour)
	want(1, 1100)
	// A new leader knows only the earliest expiration that the queue has had. Its first sweep learns the rest.
	b.start(0)
	want(1, messages+2200)
	want(2, 2200)
}

func TestWildcardConsumerWakesAFewQueuesAtATime(t *testing.T) {
	const queues = 400
	b := newScaleBroker(t)
	a := b.connect("app")
	for i := range queues {
		a.sendMany(2, fmt.Sprint("q.", i), nil, func(_ int, m *model.Message) { m.Content = content(1, 40<<10) })
	}
	b.Settle()
	var last model.Delivery
	got := map[string]int{}
	consumer := a.subscribe(model.ConsumerSpec{Destination: destination("q.>"), Prefetch: 1}, func(d model.Delivery) { last = d })
	for i := range 2 * queues {
		if b.Settle(); b.Counts.Reads > min(2*i, 2*queues)+24 {
			t.Fatalf("%d messages took %d reads", i+1, b.Counts.Reads)
		}
		if got[last.Destination.Name]++; i == queues-1 && len(got) < queues-16 {
			t.Fatalf("the first %d messages came from %d queues", queues, len(got))
		}
		b.Call(func(*broker.Broker) { b.must(consumer.Accept(last.Ref(), nil)) })
		if b.Peak.CacheBytes > 3*scaleCacheBytes {
			t.Fatalf("the cache has held %d bytes", b.Peak.CacheBytes)
		}
	}
	b.requireEmpty()
}

func TestSenderToManySubscriptionsWaitsForTheStore(t *testing.T) {
	const subscriptions = 3000
	for _, kind := range []string{"durable", "plain"} {
		t.Run(kind, func(t *testing.T) {
			b := newScaleBroker(t)
			subscriber, a, other := b.connect("subscriber"), b.connect("app"), b.connect("other")
			for i := range subscriptions {
				spec := model.ConsumerSpec{Destination: destination("topic://news")}
				if kind == "durable" {
					spec.Subscription = fmt.Sprint(i)
				}
				subscriber.subscribe(spec, nil)
			}
			b.Settle()
			b.Held[sim.Read] = true
			sent := 0
			for ; !a.conn.Paused() && sent < 10; sent++ {
				a.sendMany(1, "topic://news", nil, nil)
			}
			if sent != 3 || other.conn.Paused() {
				t.Errorf("the sender got %d messages ahead of the store", sent)
			}
			clear(b.Held)
			if b.Settle(); a.conn.Paused() {
				t.Error("the sender is still paused")
			}
		})
	}
}

func TestLockedCallDispatchesToABoundedNumberOfSubscriptions(t *testing.T) {
	const subscriptions = 5000
	b := newScaleBroker(t)
	a, got := b.connect("app"), 0
	for i := range subscriptions {
		a.subscribe(model.ConsumerSpec{Destination: destination("topic://news"), Subscription: fmt.Sprint(i), Prefetch: 1}, func(model.Delivery) { got++ })
	}
	b.Settle()
	b.settleInSteps(dispatched, subscriptions/2, func() { a.post("topic://news", "", true, b.must) })
	if b.Settle(); got != subscriptions {
		t.Errorf("%d of %d subscriptions got the message", got, subscriptions)
	}
}

func TestCostlySelectorOfASubscriberHoldsUpOnlyTheSender(t *testing.T) {
	const terms = 200
	for _, sender := range []string{"stays", "hangs up", "is in a transaction", "names two topics"} {
		t.Run(sender, func(t *testing.T) {
			b, reports, most := newScaleBroker(t), 0, 0
			b.cfg.Broker.LockedProgress = func() { reports++ }
			b.start(0)
			by, subscriber, a, got := b.bystander("side", ""), b.connect("subscriber"), b.connect("app"), ""
			for _, spec := range []struct{ last, subscription string }{{"TRUE", ""}, {"FALSE", ""}, {"a LIKE '%x%'", "s"}} {
				costly := b.selector(strings.Repeat("a LIKE '%x_y%' OR ", terms) + spec.last)
				subscriber.subscribe(model.ConsumerSpec{Destination: destination("topic://news"), Selector: costly, Subscription: spec.subscription, Prefetch: 10},
					func(model.Delivery) { got += spec.last[:1] })
			}
			to, tx := "topic://news", (*model.TxID)(nil)
			switch sender {
			case "is in a transaction":
				tx = &model.TxID{Local: 1}
				b.Call(func(*broker.Broker) { b.must(a.conn.Begin(*tx)) })
			case "names two topics":
				to += ",topic://other"
			}
			a.sendMany(1, to, tx, func(_ int, m *model.Message) {
				m.Properties = b.properties(primitive.Map{"a": primitive.String(strings.Repeat("x", 128<<10))})
			})
			if !a.conn.Paused() {
				t.Error("the sender is not paused")
			}
			if sender == "hangs up" {
				b.Call(func(*broker.Broker) { a.conn.Drop() })
			}
			by.until("side", func() bool {
				if tx != nil && !a.conn.Paused() {
					b.Call(func(*broker.Broker) { a.conn.Commit(*tx, false, b.must) })
					tx = nil
				}
				most, reports = max(most, reports), 0
				return len(got) == 2
			})
			// There is one report for each term, and a round has several locked calls.
			if b.Settle(); len(got) != 2 || strings.Contains(got, "F") || most > terms/2 || a.conn.Paused() {
				t.Errorf("the message went to %q, and one round evaluated %d terms", got, most)
			}
		})
	}
}

func TestSearchReadsNoLargeBody(t *testing.T) {
	b := newScaleBroker(t)
	b.connect("app").sendMany(10, "orders", nil, func(_ int, m *model.Message) { m.Content = content(1, 16<<10) })
	if b.Settle(); b.Census().Parts != 10 {
		t.Errorf("the bodies are stored with their headers: %+v", b.Census())
	}
}

func TestOneAcknowledgementOfManyMessagesTakesSeveralCalls(t *testing.T) {
	t.Run("persistent", func(t *testing.T) { acknowledgeManyAtOnce(t, nil) })
	t.Run("not persistent", func(t *testing.T) { acknowledgeManyAtOnce(t, transient) })
}

func acknowledgeManyAtOnce(t *testing.T, edit func(int, *model.Message)) {
	const messages = 30_000
	b := newScaleBroker(t)
	a, last := b.connect("app"), model.MessageRef{}
	a.sendMany(messages, "orders", nil, edit)
	r := a.subscribe(model.ConsumerSpec{Destination: destination("orders"), Prefetch: messages}, func(d model.Delivery) { last = d.Ref() })
	b.Settle()
	confirmed := false
	b.Call(func(c *broker.Broker) {
		b.must(r.AcceptRange(model.Range{Last: last}, nil))
		if removed := c.Totals().Dequeued; removed > messages/2 || !a.conn.Paused() {
			t.Errorf("one call removed %d messages, and the session's pause is %v", removed, a.conn.Paused())
		}
		a.conn.ConfirmAcks(func() { confirmed = true })
	})
	for round := 0; !confirmed; round++ {
		if b.Round(); round > 100 {
			t.Fatal("the acknowledgement was not confirmed")
		}
	}
	if a.conn.Paused() {
		t.Error("the session is still paused")
	}
	b.start(0)
	b.requireEmpty()
}

func TestCostlySelectorHoldsUpNobodyWhenTheBrokerRoutesByItself(t *testing.T) {
	const terms = 200
	for _, way := range []string{"scheduled", "prepared", "retained"} {
		t.Run(way, func(t *testing.T) {
			b, reports, most := newScaleBroker(t), 0, 0
			b.cfg.Broker.LockedProgress = func() { reports++ }
			b.cfg.Broker.Policy = func(model.Destination) model.Policy {
				p := model.DefaultPolicy()
				p.RetainLast, p.AlwaysRetroactive = way == "retained", true
				return p
			}
			b.start(0)
			b.Call(func(c *broker.Broker) { c.SwitchFormat(func() {}) })
			by, subscriber, a, got := b.bystander("side", ""), b.connect("subscriber"), b.connect("app"), ""
			properties, tx := primitive.Map{"a": primitive.String(strings.Repeat("x", 128<<10))}, (*model.TxID)(nil)
			switch way {
			case "scheduled":
				properties["AMQ_SCHEDULED_DELAY"] = primitive.Long(1)
			case "prepared":
				tx = &model.TxID{XA: true, XID: model.XID{Global: "g"}}
				b.Call(func(*broker.Broker) { b.must(a.conn.Begin(*tx)) })
			}
			a.sendMany(1, "topic://news", tx, func(_ int, m *model.Message) { m.Properties = b.properties(properties) })
			for _, last := range []string{"TRUE", "FALSE"} {
				costly := b.selector(strings.Repeat("a LIKE '%x_y%' OR ", terms) + last)
				subscriber.subscribe(model.ConsumerSpec{Destination: destination("topic://news"), Selector: costly, Prefetch: 10},
					func(model.Delivery) { got += last[:1] })
			}
			if tx != nil {
				b.Call(func(*broker.Broker) { a.conn.Prepare(*tx, func(_ bool, err error) { b.must(err) }) })
				b.Settle()
				b.Call(func(*broker.Broker) { a.conn.Commit(*tx, true, b.must) })
			}
			by.until("side", func() bool {
				most, reports = max(most, reports), 0
				b.Jump(time.Millisecond)
				return got != ""
			})
			// There is one report for each term, and a round has several locked calls.
			if b.Settle(); got != "T" || most > terms/2 {
				t.Errorf("the message went to %q, and one round evaluated %d terms", got, most)
			}
		})
	}
}

func TestIdleGroupsOfManyQueuesKeepToTheirPartOfThePool(t *testing.T) {
	const queues, groupsEach = 10, 10_000
	b := newOutputBroker(t)
	a, most := b.connect("app"), 0
	for q := range queues {
		name, last := fmt.Sprint("orders.", q), model.MessageRef{}
		r := a.subscribe(model.ConsumerSpec{Destination: destination(name), Prefetch: 1000}, func(d model.Delivery) { last = d.Ref() })
		for batch := range groupsEach / 1000 {
			a.sendMany(1000, name, nil, func(i int, m *model.Message) { m.Persistent, m.GroupID = false, fmt.Sprint(batch, "-", i) })
			b.Settle()
			b.Call(func(c *broker.Broker) {
				b.must(r.AcceptRange(model.Range{Last: last}, nil))
				most = max(most, c.Memory.Pool.Holdings().ByKind[memory.Consumers])
			})
		}
	}
	if all := queues * groupsEach * memory.GroupBytes; most < all/10 || most > all/2 {
		t.Errorf("the groups took up to %d bytes, and all of them would take %d", most, all)
	}
	b.requireEmpty()
}

func TestCostlySelectorsAreJudgedOnTheCopyThatSendRulesHaveChanged(t *testing.T) {
	const terms = 200
	b, reports, most := newScaleBroker(t), 0, 0
	b.cfg.Broker.LockedProgress = func() { reports++ }
	b.cfg.Broker.Policy = func(d model.Destination) model.Policy {
		p := model.DefaultPolicy()
		if d == destination("topic://news") {
			p.Send.DefaultTTL = time.Hour
		}
		return p
	}
	b.start(0)
	by, subscriber, a, got := b.bystander("side", ""), b.connect("subscriber"), b.connect("app"), ""
	costly := strings.Repeat("a LIKE '%x_y%' OR ", terms)
	for i, text := range []string{costly + "TRUE", costly + "FALSE", costly + "JMSExpiration > 0", costly + "JMSExpiration = 0"} {
		subscriber.subscribe(model.ConsumerSpec{Destination: destination("topic://news"), Selector: b.selector(text), Subscription: fmt.Sprint(i), Prefetch: 10},
			func(model.Delivery) { got += fmt.Sprint(i) })
	}
	a.sendMany(1, "topic://news,other", nil, func(_ int, m *model.Message) {
		m.Properties = b.properties(primitive.Map{"a": primitive.String(strings.Repeat("x", 128<<10))})
	})
	by.until("side", func() bool {
		most, reports = max(most, reports), 0
		return got != ""
	})
	if b.Settle(); got != "02" && got != "20" || most > terms/2 {
		t.Errorf("the message went to %q, and one round evaluated %d terms", got, most)
	}
}
