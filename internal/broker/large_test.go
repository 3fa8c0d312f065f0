package broker_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/keelmq/keelmq/internal/broker"
	"github.com/keelmq/keelmq/internal/broker/inspect"
	"github.com/keelmq/keelmq/internal/broker/operator"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/session"
)

// newLargeBroker has a large message in "orders", and room for two such in memory.
func newLargeBroker(t *testing.T) *rig {
	b := newScaleBroker(t)
	b.connect("app").sendMany(1, "orders", nil, func(_ int, m *model.Message) { m.Content = content(0, 3<<20) })
	b.Settle()
	return b
}

func (b *rig) purgeAndRequireEmpty(queue string) {
	b.t.Helper()
	b.Call(func(c *broker.Broker) { c.Disconnect(nil) })
	b.connect("cleaner").consumeAll(model.ConsumerSpec{Destination: destination(queue)}, func(model.Delivery) {})
	b.requireEmpty()
}

func TestBrowsersTakeTurnsAtLargeMessages(t *testing.T) {
	b, got := newLargeBroker(t), 0
	var conns []*session.Session
	b.Call(func(c *broker.Broker) {
		for i := range 7 {
			id := fmt.Sprint("browser", i)
			conn, err := session.Open(c, model.ConnInfo{ID: id, ClientID: id}, output(func(d model.Delivery) (room bool) {
				if d.Message != nil {
					got++
				}
				return false
			}))
			b.must(err)
			_, err = conn.OpenReceiver(model.ConsumerSpec{Handle: model.Handle{Connection: id}, Destination: destination("orders"), Prefetch: 10, Browser: true})
			b.must(err)
			conns = append(conns, conn)
		}
	})
	want := func(n int, when string) {
		t.Helper()
		if b.Settle(); got != n {
			t.Fatalf("%s, %d browsers have been given the message, want %d", when, got, n)
		}
	}
	want(2, "at first")
	b.Call(func(*broker.Broker) { conns[0].Drained() })
	want(3, "once a socket has taken it")
	b.Wait(11 * time.Second)
	want(4, "once patience has run out")
	b.purgeAndRequireEmpty("orders")
}

func TestOperatorsTakeTurnsAtLargeMessages(t *testing.T) {
	b, got := newLargeBroker(t), 0
	var ends []context.CancelFunc
	b.Call(func(c *broker.Broker) {
		for range 5 {
			ctx, end := context.WithCancel(t.Context())
			ends = append(ends, end)
			operator.New(ctx, c, model.Principal{}).Browse("orders", model.Filter{}, inspect.Bookmark{}, 10, func(page inspect.MessagePage, err error) {
				b.must(err)
				got += len(page.Messages)
			})
		}
	})
	if b.Settle(); got != 2 {
		t.Fatalf("%d requests hold the message, want 2", got)
	}
	ends[0]()
	ends[2]() // gives up its place in the line
	if b.Wait(3 * time.Second); got != 3 {
		t.Fatalf("after one request ended %d have had the message, want 3", got)
	}
	for _, end := range ends {
		end()
	}
	b.Wait(3 * time.Second)
	b.purgeAndRequireEmpty("orders")
}
