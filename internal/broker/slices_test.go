package broker_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/keelmq/keelmq/internal/broker"
	"github.com/keelmq/keelmq/internal/broker/inspect"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/session"
	"github.com/keelmq/keelmq/internal/testkit/sim"
)

// many is more things than one locked call may handle.
const many = 5000

func TestConnectionWithManySubscriptionsClosesInSlices(t *testing.T) {
	for _, next := range []string{"nothing", "a reconnect", "a stop"} {
		t.Run(next, func(t *testing.T) {
			b := newScaleBroker(t)
			a, other := b.connect("app"), b.connect("other")
			spec := func(i int) model.ConsumerSpec {
				return model.ConsumerSpec{Destination: destination("topic://news"), Subscription: fmt.Sprint(i), Prefetch: 10}
			}
			delivered := 0
			for i := range many {
				a.subscribe(spec(i), func(model.Delivery) { delivered++ })
			}
			b.Call(func(*broker.Broker) { b.must(a.conn.AddDestination(destination("temp-queue://app:1"))) })
			other.sendMany(1, "topic://news", nil, nil)
			b.Settle()
			closed := false
			b.Call(func(c *broker.Broker) {
				if a.conn.Close(model.Seen{All: true}, func() { closed = true }); c.Consumers.Len() < many/2 || closed {
					t.Errorf("one locked call left %d consumers", c.Consumers.Len())
				}
			})
			switch next {
			case "nothing":
				other.sendMany(1, "topic://news", nil, nil)
				if b.Settle(); !closed || delivered != many || b.totals().Consumers > 0 {
					t.Fatalf("closed: %v, after %d deliveries", closed, delivered)
				}
			case "a stop":
				b.Stop()
				b.start(0)
			}
			// The second subscription is the last to close.
			counts, back := "", b.connect("app")
			if paused := back.conn.Paused(); paused != (next == "a reconnect") {
				t.Errorf("the new connection's pause is %v", paused)
			}
			if b.Settle(); back.conn.Paused() {
				t.Fatal("the new connection is still paused")
			}
			back.consumeAll(spec(1), func(d model.Delivery) { counts += fmt.Sprint(d.Redeliveries) })
			if counts[0] != '1' || b.totals().Consumers != 1 {
				t.Errorf("the redelivery counts are %s, and there are %d consumers", counts, b.totals().Consumers)
			}
		})
	}
}

func TestConsumerOfManyQueuesComesAndGoesInSlices(t *testing.T) {
	b := newScaleBroker(t)
	a := b.connect("app")
	b.Call(func(*broker.Broker) {
		for i := range many {
			b.must(a.conn.AddDestination(destination(fmt.Sprint("q.", i))))
		}
	})
	last := fmt.Sprint("q.", many-1)
	a.sendMany(1, last, nil, nil)
	attached := func() (n int) {
		b.Call(func(c *broker.Broker) {
			for _, q := range c.Queues.All() {
				n += len(q.Attachments())
			}
		})
		return n
	}
	var got []model.Delivery
	consumer := a.subscribe(model.ConsumerSpec{Destination: destination("q.>")}, func(d model.Delivery) { got = append(got, d) })
	if n := attached(); n > many/2 {
		t.Errorf("one locked call attached %d queues", n)
	}
	b.Call(func(*broker.Broker) { consumer.Pull(-1) })
	if b.Settle(); len(got) != 1 || got[0].Message == nil {
		t.Fatalf("a poll got %+v", got)
	}
	b.Held[sim.Slice] = true
	b.Call(func(c *broker.Broker) {
		consumer.Close(model.Seen{})
		inspect.New(t.Context(), c, model.Principal{}).Explain(last, func(_ inspect.Explanation, err error) { b.must(err) })
	})
	if n := attached(); n < many/2 {
		t.Errorf("one locked call left %d queues attached", n)
	}
	clear(b.Held)
	if n := a.consumeAll(model.ConsumerSpec{Destination: destination(last)}, func(model.Delivery) {}); n != 1 || len(got) != 1 || attached() != 1 {
		t.Errorf("the next consumer got %d messages, and the closed one %d", n, len(got))
	}
	b.requireEmpty()
}

func TestNewConnectionHearsOfManyTemporaryDestinationsBeforeItsAnswer(t *testing.T) {
	b := newScaleBroker(t)
	owner, a := b.connect("owner"), b.connect("app")
	name := func(i int) model.Destination { return destination(fmt.Sprint("temp-queue://owner:", i)) }
	b.Call(func(*broker.Broker) {
		for i := range many {
			b.must(owner.conn.AddDestination(name(i)))
		}
	})
	known, atAnswer := map[model.Destination]bool{}, 0
	a.subscribe(model.ConsumerSpec{Destination: model.AdvisoryTopic("TempQueue"), Prefetch: 2 * many}, func(d model.Delivery) {
		if advisory := d.Message.Advisory; advisory.Kind == model.DestinationAdded {
			known[advisory.Destination] = true
		} else {
			delete(known, advisory.Destination)
		}
	})
	b.Call(func(*broker.Broker) {
		if len(known) > many/2 {
			t.Errorf("one locked call made %d advisories", len(known))
		}
		a.conn.Confirm(func() { atAnswer = len(known) })
		b.must(owner.conn.RemoveDestination(name(many - 1)))
	})
	if b.Settle(); atAnswer != many-1 {
		t.Errorf("at its answer the connection knew of %d destinations", atAnswer)
	}
}

func TestLongListOfStatisticsIsSentInSlices(t *testing.T) {
	const requests = 17
	b := newScaleBroker(t)
	a, replies, confirmedAt, refused := b.connect("app"), 0, 0, 0
	b.Call(func(*broker.Broker) {
		for i := range 200 {
			b.must(a.conn.AddDestination(destination(fmt.Sprint("q.", i))))
		}
	})
	a.subscribe(model.ConsumerSpec{Destination: destination("replies"), Prefetch: many}, func(model.Delivery) { replies++ })
	b.Call(func(*broker.Broker) {
		for i := range int64(requests) {
			a.producer.Send(&model.Message{Header: model.Header{
				ID:          model.MessageID{Producer: model.Handle{Connection: a.id}, Sequence: i + 1},
				Destination: destination(model.StatisticsPrefix + "Destination.q.*"), ReplyTo: destination("replies"),
			}}, nil, session.Awaited, func(err error) {
				if model.CodeOf(err) == model.LimitReached {
					refused++
				} else if b.must(err); confirmedAt == 0 {
					confirmedAt = replies
				}
			})
		}
	})
	if replies > 0 {
		t.Errorf("the requests' own locked call sent %d replies", replies)
	}
	if b.Settle(); replies != (requests-1)*200 || refused != 1 || confirmedAt < 200 {
		t.Errorf("%d replies came, %d before the first confirmation, and %d requests were refused", replies, confirmedAt, refused)
	}
}

func TestManyWaitingSendersTryAgainInSlices(t *testing.T) {
	const senders = 2000
	b := newScaleBroker(t)
	a, confirmed := b.connect("app"), 0
	b.Call(func(c *broker.Broker) {
		c.Disk.SetFull(errors.New("the disk is full"))
		for i := range int64(senders) {
			handle := model.Handle{Connection: a.id, Value: i + 1}
			p, err := a.conn.OpenSender(handle, destination("orders"))
			b.must(err)
			p.Send(&model.Message{Header: model.Header{ID: model.MessageID{Producer: handle, Sequence: 1}, Destination: destination("orders")}},
				nil, session.Awaited, func(err error) {
					b.must(err)
					confirmed++
				})
		}
	})
	b.settleInSteps(func(c *broker.Broker) int { return c.Waiters.Len() }, 600, func() { b.Broker().Disk.SetFull(nil) })
	if confirmed != senders {
		t.Errorf("%d sends were confirmed", confirmed)
	}
}

func TestManyTimersFireInSlices(t *testing.T) {
	b := newScaleBroker(t)
	a, ended := b.connect("app"), 0
	receivers := a.subscribeThrong(model.ConsumerSpec{Destination: destination("orders")}, func(model.Delivery) { ended++ })
	b.Call(func(*broker.Broker) {
		for _, r := range receivers {
			r.Pull(time.Millisecond)
		}
	})
	if b.Jump(time.Millisecond); ended > throng/2 {
		t.Errorf("one locked call ended %d pulls", ended)
	}
	if b.Wait(time.Millisecond); ended != throng {
		t.Errorf("%d pulls ended", ended)
	}
}

func TestFiguresOfATopicWithManySubscribersAreAddedInSlices(t *testing.T) {
	b := newScaleBroker(t)
	receivers := b.connect("app").subscribeThrong(model.ConsumerSpec{Destination: destination("topic://news")}, nil)
	consumers := -1
	b.Call(func(c *broker.Broker) {
		inspect.New(t.Context(), c, model.Principal{}).Destination(destination("topic://news"), func(s inspect.DestinationStatus, err error) {
			b.must(err)
			consumers = s.Consumers
		})
	})
	// A subscriber leaves before each slice, so one pass in a single call would count exactly those that are left.
	closed := 0
	for ; consumers < 0; closed++ {
		b.Call(func(*broker.Broker) { receivers[closed].Close(model.Seen{}) })
	}
	if left := throng - closed; consumers <= left || consumers > throng {
		t.Errorf("the topic has %d consumers after %d locked calls", consumers, closed)
	}
}
