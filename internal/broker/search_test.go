package broker_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/keelmq/keelmq/internal/broker"
	"github.com/keelmq/keelmq/internal/broker/clock"
	"github.com/keelmq/keelmq/internal/broker/inspect"
	"github.com/keelmq/keelmq/internal/codec/primitive"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/testkit/sim"
)

func (a *app) addQueues(format string, count int) {
	a.Call(func(*broker.Broker) {
		for i := range count {
			a.must(a.conn.AddDestination(destination(fmt.Sprintf(format, i))))
		}
	})
}

func TestConsumerOfManyQueuesGetsEachOnceWhileTheyComeAndGo(t *testing.T) {
	b := newScaleBroker(t)
	a := b.connect("app")
	a.addQueues("q.%d.in", many)
	b.Settle()
	a.subscribe(model.ConsumerSpec{Destination: destination("q.*.in,q.>")}, func(model.Delivery) {})
	// These split a leaf that the search has yet to visit, and one that it has visited.
	a.addQueues(fmt.Sprint("q.", many-1, ".%d"), 20)
	a.addQueues("q.0.%d", 20)
	b.Call(func(*broker.Broker) { b.must(a.conn.RemoveDestination(destination(fmt.Sprint("q.", many-2, ".in")))) })
	b.Settle()
	b.Call(func(c *broker.Broker) {
		for _, d := range c.Routes.All() {
			if strings.HasPrefix(d.Name.Name, "q.") && len(d.Queue.Attachments()) != 1 {
				t.Fatalf("%s has %d consumers", d.Name, len(d.Queue.Attachments()))
			}
		}
	})
}

func TestSearchThatMatchesLittleIsSlicedToo(t *testing.T) {
	for _, browser := range []bool{false, true} {
		t.Run(fmt.Sprint("browser=", browser), func(t *testing.T) {
			b := newScaleBroker(t)
			a, got := b.connect("app"), 0
			a.addQueues("q.%d.in", many)
			a.sendMany(1, "q.last.out", nil, nil)
			b.Settle()
			b.Held[sim.Slice] = true
			a.subscribe(model.ConsumerSpec{Destination: destination("q.*.out"), Browser: browser, Prefetch: 10}, func(d model.Delivery) {
				if d.Message != nil {
					got++
				}
			})
			if b.Round(); got > 0 {
				t.Error("one locked call searched all the queues")
			}
			clear(b.Held)
			if b.Settle(); got != 1 {
				t.Errorf("%d messages came", got)
			}
		})
	}
}

func TestExplainCountsAHoardInSlices(t *testing.T) {
	const hoard = 5 * clock.SliceWork
	b := newScaleBroker(t)
	a := b.connect("app")
	a.sendMany(hoard, "q.a", nil, nil)
	a.sendMany(1, "q.b", nil, nil)
	a.subscribe(model.ConsumerSpec{Destination: destination("q.>"), Prefetch: 2 * hoard}, func(model.Delivery) {})
	b.Settle()
	var findings []inspect.Finding
	b.Held[sim.Slice] = true
	b.Call(func(c *broker.Broker) {
		inspect.New(t.Context(), c, model.Principal{}).Explain("q.b", func(e inspect.Explanation, err error) {
			b.must(err)
			findings = e.Findings
		})
	})
	for range 5 {
		b.Round()
	}
	if findings != nil {
		t.Error("one locked call counted all the messages")
	}
	clear(b.Held)
	if b.Settle(); len(findings) != 1 || findings[0].Code != "not_acknowledging" {
		t.Errorf("the findings are %+v", findings)
	}
}

func TestScheduleIsBrowsedInSlices(t *testing.T) {
	const scheduled = 1000
	b := newScaleBroker(t)
	with := func(properties primitive.Map) func(int, *model.Message) {
		return func(_ int, m *model.Message) {
			m.ReplyTo = destination("replies")
			*m = *model.WithProperties(m, properties)
		}
	}
	a, replies, perCall := b.connect("app"), 0, map[uint64]int{}
	a.sendMany(scheduled, "later", nil, with(primitive.Map{"AMQ_SCHEDULED_DELAY": primitive.Long(1 << 30)}))
	var c *broker.Broker
	b.Call(func(current *broker.Broker) { c = current })
	a.subscribe(model.ConsumerSpec{Destination: destination("replies"), Prefetch: many}, func(model.Delivery) {
		replies++
		perCall[c.Log.ReadsAnswered()]++
	})
	a.sendMany(1, model.SchedulerManagement.String(), nil, with(primitive.Map{"AMQ_SCHEDULER_ACTION": primitive.String("BROWSE")}))
	if b.Settle(); replies != scheduled || len(perCall) < 4 {
		t.Errorf("%d replies came, after these reads: %v", replies, perCall)
	}
}
