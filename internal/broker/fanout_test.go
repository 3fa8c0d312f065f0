package broker_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/keelmq/keelmq/internal/broker"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/session"
	"github.com/keelmq/keelmq/internal/testkit/sim"
)

// throng is more subscribers than one locked call may serve, and mostCopies is how many one call may.
const throng, mostCopies = 9000, 4200

// subscribeThrong opens many consumers that all have one function for their deliveries.
func (a *app) subscribeThrong(spec model.ConsumerSpec, receive func(model.Delivery)) (receivers []*session.Receiver) {
	a.Call(func(*broker.Broker) {
		for range throng {
			spec.Handle, a.receive = model.Handle{Connection: a.id, Value: int64(len(a.receive))}, append(a.receive, receive)
			r, err := a.conn.OpenReceiver(spec)
			a.must(err)
			receivers = append(receivers, r)
		}
	})
	a.Settle()
	return receivers
}

// post sends a message within a locked call. Its type is its name.
func (a *app) post(to, name string, persistent bool, done func(error)) {
	a.sequence++
	a.producer.Send(&model.Message{Header: model.Header{
		ID: model.MessageID{Producer: model.Handle{Connection: a.id}, Sequence: a.sequence}, Destination: destination(to), Type: name, Persistent: persistent,
	}}, nil, session.Awaited, done)
}

func dispatched(c *broker.Broker) int { return int(c.Consumers.Dispatched()) }

func TestMessageReachesManySubscribersInSlicesAndInOrder(t *testing.T) {
	b := newScaleBroker(t)
	subscribers, a, rival, other := b.connect("subscribers"), b.connect("app"), b.connect("rival"), b.connect("other")
	got := make([]string, throng+2)
	note := func(d model.Delivery) { got[d.Consumer.Value] += d.Message.Type }
	receivers := subscribers.subscribeThrong(model.ConsumerSpec{Destination: destination("topic://news.all"), Prefetch: 10}, note)
	subscribers.subscribe(model.ConsumerSpec{Destination: destination("topic://news.>"), Prefetch: 10}, note)
	b.Settle()
	confirmed := ""
	confirm := func(name string) func(error) {
		return func(err error) {
			if confirmed += name; err != nil || !strings.Contains(got[throng], name) {
				t.Errorf("%s is confirmed with %v before its last subscriber has it", name, err)
			}
		}
	}
	b.settleInSteps(dispatched, mostCopies, func() {
		a.post("topic://news.all", "a", false, confirm("a"))
		a.post("topic://news.few", "b", false, confirm("b"))
		rival.post("topic://news.all", "c", false, confirm("c"))
		if other.post("topic://news.other", "x", false, confirm("x")); confirmed != "x" || !a.conn.Paused() {
			t.Errorf("the confirmations so far are %q, and the sender's pause is %v", confirmed, a.conn.Paused())
		}
		receivers[throng-1].Close(model.Seen{})
		subscribers.receive = append(subscribers.receive, note)
		_, err := subscribers.conn.OpenReceiver(model.ConsumerSpec{Handle: model.Handle{Value: throng + 1}, Destination: destination("topic://news.all"), Prefetch: 10})
		b.must(err)
	})
	for i, messages := range got[:throng-1] {
		if messages != "ac" {
			t.Fatalf("subscriber %d got %q", i, messages)
		}
	}
	if closed, wildcard, late := got[throng-1], got[throng], got[throng+1]; closed != "" || late != "" || wildcard != "xabc" && wildcard != "xacb" {
		t.Errorf("the closed subscriber got %q, the one with a wildcard %q, and the late one %q", closed, wildcard, late)
	}
	if confirmed != "xabc" || a.conn.Paused() {
		t.Errorf("the confirmations are %q, and the sender's pause is %v", confirmed, a.conn.Paused())
	}
	b.requireEmpty()
}

func TestSlicesOfAFanOutShareOneBody(t *testing.T) {
	const size = 64 << 10
	b := newScaleBroker(t)
	whole := 0
	receivers := b.connect("subscribers").subscribeThrong(model.ConsumerSpec{Destination: destination("topic://news")}, func(d model.Delivery) {
		if len(d.Message.Content) == size {
			whole++
		}
	})
	b.connect("app").sendMany(1, "topic://news", nil, ofSize(size))
	if b.Settle(); b.Census().Parts != 1 || b.Census().Entries != throng {
		t.Errorf("the store holds %+v", b.Census())
	}
	b.Call(func(*broker.Broker) {
		receivers[0].Pull(0)
		receivers[throng-1].Pull(0)
	})
	if b.Settle(); whole != 2 {
		t.Errorf("%d subscribers got the body", whole)
	}
	b.requireEmpty()
}

func TestManySubscribersHearOfATemporaryDestinationBeforeItIsUsed(t *testing.T) {
	b := newScaleBroker(t)
	subscribers, a, heard := b.connect("subscribers"), b.connect("app"), 0
	subscribers.subscribeThrong(model.ConsumerSpec{Destination: model.AdvisoryTopic("TempQueue"), Prefetch: 10}, func(model.Delivery) { heard++ })
	var heardAt []int
	subscribers.subscribe(model.ConsumerSpec{Destination: destination("requests"), Prefetch: 1}, func(model.Delivery) { heardAt = append(heardAt, heard) })
	b.Settle()
	b.settleInSteps(dispatched, mostCopies, func() {
		b.must(a.conn.AddDestination(destination("temp-queue://app:1")))
		a.conn.Confirm(func() { heardAt = append(heardAt, heard) })
		a.post("requests", "request", false, b.must)
	})
	if fmt.Sprint(heardAt) != fmt.Sprint([]int{throng, throng}) {
		t.Errorf("at the answer and at the request, %v subscribers had heard", heardAt)
	}
}

func TestRoomInASocketResumesAFewOfItsManyConsumers(t *testing.T) {
	b := newScaleBroker(t)
	var s *session.Session
	got := 0
	b.Call(func(c *broker.Broker) {
		var err error
		s, err = session.Open(c, model.ConnInfo{ID: "many", ClientID: "many"}, output(func(model.Delivery) bool {
			got++
			return got%100 != 0
		}))
		b.must(err)
		for i := range int64(2000) {
			_, err = s.OpenReceiver(model.ConsumerSpec{Handle: model.Handle{Value: i}, Destination: destination("topic://news"), Prefetch: 10})
			b.must(err)
		}
	})
	b.connect("app").sendMany(1, "topic://news", nil, nil)
	for b.Settle(); got < 2000; b.Settle() {
		before := got
		b.Held[sim.Slice] = true
		b.Call(func(c *broker.Broker) {
			if s.Drained(); c.Queues.Awake() > 300 {
				t.Fatalf("room for 100 messages woke %d queues", c.Queues.Awake())
			}
		})
		clear(b.Held)
		if b.Settle(); got != before+100 {
			t.Fatalf("after %d messages, room for 100 brought %d", before, got-before)
		}
	}
}

func TestManyDurableSubscriptionsSeeAMessageInSlicesAndInOrder(t *testing.T) {
	b := newScaleBroker(t)
	subscribers, a, other := b.connect("subscribers"), b.connect("app"), b.connect("other")
	got, total := make([]string, throng), 0
	b.Call(func(*broker.Broker) {
		for i := range throng {
			spec := model.ConsumerSpec{Handle: model.Handle{Value: int64(i)}, Destination: destination("topic://news"), Subscription: fmt.Sprint(i), Prefetch: 10}
			if i == throng-1 {
				spec.Destination = destination("topic://news,topic://few")
			}
			subscribers.receive = append(subscribers.receive, func(d model.Delivery) {
				got[i] += d.Message.Type
				total++
			})
			_, err := subscribers.conn.OpenReceiver(spec)
			b.must(err)
		}
	})
	totalAtPing := -1
	other.subscribe(model.ConsumerSpec{Destination: destination("side"), Prefetch: 1}, func(model.Delivery) { totalAtPing = total })
	b.Settle()
	visible := func(c *broker.Broker) (n int) {
		for _, q := range c.Queues.All() {
			n += int(q.Waiting()) + q.Unsettled()
		}
		return n
	}
	confirmed := ""
	b.settleInSteps(visible, mostCopies, func() {
		a.post("topic://news", "a", true, func(err error) {
			if confirmed += "a"; err != nil || visible(b.Broker()) < throng {
				t.Errorf("the send is confirmed with %v when %d copies are visible", err, visible(b.Broker()))
			}
			// Most of the subscriptions have yet to dispatch the message, and must not hold this one up.
			other.post("side", "ping", false, b.must)
		})
		a.post("topic://few", "b", false, func(error) { confirmed += "b" })
		a.post("topic://news", "c", false, func(error) { confirmed += "c" })
	})
	for i, messages := range got {
		if messages != "ac" && i < throng-1 || messages != "abc" && i == throng-1 {
			t.Fatalf("subscription %d got %q", i, messages)
		}
	}
	if confirmed != "abc" || totalAtPing < 0 || totalAtPing > throng/2 {
		t.Errorf("the confirmations are %q, and the other queue's message came after %d deliveries", confirmed, totalAtPing)
	}
}

func TestFanOutDoesNotPauseTheSenderToAnotherTopic(t *testing.T) {
	b := newScaleBroker(t)
	subscribers, a, other := b.connect("subscribers"), b.connect("app"), b.connect("other")
	subscribers.subscribeThrong(model.ConsumerSpec{Destination: destination("topic://news"), Prefetch: 1}, func(model.Delivery) {})
	for range 10 {
		subscribers.subscribe(model.ConsumerSpec{Destination: destination("topic://few"), Prefetch: 1000}, func(model.Delivery) {})
	}
	b.Settle()
	b.Call(func(*broker.Broker) {
		a.post("topic://news", "", false, b.must)
		for !other.conn.Paused() {
			other.post("topic://few", "", false, b.must)
		}
	})
	// The other sender must be waiting only for the store. These steps make no locked call, so the fan-out stands still.
	before := b.Counts.Reads
	for _, step := range []sim.Step{sim.HandOff, sim.Read} {
		for b.Step(step) {
		}
	}
	if reads := b.Counts.Reads - before; reads < 2 {
		t.Errorf("the other sender's pause waits for the fan-out: it has asked the store %d times", reads)
	}
	if b.Settle(); other.conn.Paused() || a.conn.Paused() {
		t.Error("a sender is still paused")
	}
}
