package broker_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/keelmq/keelmq/internal/broker"
	"github.com/keelmq/keelmq/internal/broker/bulk"
	"github.com/keelmq/keelmq/internal/broker/inspect"
	"github.com/keelmq/keelmq/internal/broker/operator"
	"github.com/keelmq/keelmq/internal/codec/primitive"
	"github.com/keelmq/keelmq/internal/model"
)

func TestCostlySelectorsReportProgressWhereTheyRun(t *testing.T) {
	const terms = 20
	b, locked, reads := newBroker(t), 0, 0
	b.cfg.Broker.LockedProgress, b.cfg.Broker.ReadProgress = func() { locked++ }, func() { reads++ }
	b.start(0)
	a, costly := b.connect("app"), b.selector(strings.Repeat("a LIKE '%x_y%' OR ", terms)+"FALSE")
	long := func(_ int, m *model.Message) {
		m.Properties = b.properties(primitive.Map{"a": primitive.String(strings.Repeat("x", 32<<10))})
	}
	want := func(what string, wantLocked, wantReads int) {
		t.Helper()
		if b.Settle(); locked < wantLocked || reads < wantReads || wantLocked == 0 && locked > 0 || wantReads == 0 && reads > 0 {
			t.Errorf("%s: %d reports from locked calls and %d from reads, want %d and %d", what, locked, reads, wantLocked, wantReads)
		}
		locked, reads = 0, 0
	}
	subscribe := func(to string, browser bool) {
		a.subscribe(model.ConsumerSpec{Destination: destination(to), Selector: costly, Prefetch: 1, Browser: browser}, func(model.Delivery) {})
	}
	a.sendMany(1, "orders", nil, long)
	want("no selector", 0, 0)
	subscribe("orders", true)
	want("a browser", 0, terms)
	b.Call(func(c *broker.Broker) {
		operator.New(t.Context(), c, model.Principal{}).Browse("orders", model.Filter{Selector: costly}, inspect.Bookmark{}, 1, func(_ inspect.MessagePage, err error) { b.must(err) })
	})
	want("an operator's search", 0, terms)
	b.Call(func(c *broker.Broker) {
		order := bulk.Order{Verb: bulk.Delete, Queue: "orders", Filter: model.Filter{Selector: costly}}
		operator.New(t.Context(), c, model.Principal{}).Start(order, func(_ bulk.Status, err error) { b.must(err) })
	})
	want("an operator's order", 0, terms)
	subscribe("orders", false)
	want("a consumer that is behind", 0, terms)
	a.sendMany(1, "orders", nil, long)
	want("a consumer that has caught up", 0, terms)

	for i := range 10 {
		subscribe(fmt.Sprintf("topic://prices,topic://%d", i), false)
	}
	a.sendMany(1, "topic://prices", nil, long)
	want("subscribers", 10*terms, 0)
	a.sendMany(100, "topic://prices", nil, nil)
	want("many short evaluations", 10, 0)
}
