package broker_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/keelmq/keelmq/internal/broker"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/testkit/testheap"
)

func TestReaderLooksPastABusyGroupOnceTheCacheHasRoom(t *testing.T) {
	b := newScaleBroker(t)
	a := b.connect("app")
	a.sendMany(11, "orders", nil, func(i int, m *model.Message) { m.GroupID = fmt.Sprint("group", i/10) })
	b.Settle()
	b.Call(func(c *broker.Broker) { c.Memory.Cache.Add(scaleCacheBytes) }) // as if other queues had filled the cache
	got := 0
	for range 2 {
		a.subscribe(model.ConsumerSpec{Destination: destination("orders"), Prefetch: 1}, func(model.Delivery) { got++ })
	}
	b.Wait(3 * time.Second)
	b.Call(func(c *broker.Broker) { c.Memory.Cache.Add(-scaleCacheBytes) })
	if b.Wait(3 * time.Second); got != 2 {
		t.Errorf("%d of the 2 groups have reached a consumer", got)
	}
}

func TestSearchCopiesNoWholePageForEachSelectorThatWantsIt(t *testing.T) {
	const selectors, messages = 500, 3000
	b := newBroker(t)
	b.cfg.SegmentBytes = 1 << 20
	b.start(0)
	a := b.connect("app")
	a.sendMany(messages, "jobs", nil, func(_ int, m *model.Message) { m.Type = "job" })
	b.Settle()
	got := 0
	for i := range selectors {
		text := fmt.Sprintf("JMSType = 'job' AND (worker IS NULL OR worker = %d)", i)
		a.subscribe(model.ConsumerSpec{Destination: destination("jobs"), Selector: b.selector(text), Prefetch: 1}, func(d model.Delivery) {
			if d.Message.ID.Sequence > selectors {
				t.Errorf("message %d came before an earlier one", d.Message.ID.Sequence)
			}
			got++
		})
	}
	most := 0
	for moved := true; moved; {
		most = max(most, testheap.Allocated(func() { moved = b.Round() }))
	}
	if got != selectors || most > 32<<20 {
		t.Errorf("%d of %d consumers got a message, and one round allocated %d MiB", got, selectors, most>>20)
	}
}
