package broker_test

import (
	"flag"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"
	"weak"

	"github.com/keelmq/keelmq/internal/broker"
	"github.com/keelmq/keelmq/internal/codec/primitive"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/session"
	"github.com/keelmq/keelmq/internal/testkit/sim"
)

// These tests count work and memory. They time nothing, so a busy machine cannot fail them.

var transactionSize = flag.Int("transaction-size", 40_000, "how many messages the large transactions have")

// app is a connection with one producer.
type app struct {
	*rig
	id       string
	conn     *session.Session
	producer *session.Sender
	sequence int64
	receive  []func(model.Delivery)
}

func newScaleBroker(t *testing.T) *rig {
	t.Parallel()
	b := newBroker(t)
	b.cfg.SegmentBytes, b.cfg.Broker.Limits.CacheBytes = 1<<20, scaleCacheBytes
	b.start(0)
	return b
}

const scaleCacheBytes = 4 << 20

func (b *rig) connect(id string) *app {
	a := &app{rig: b, id: id}
	b.Call(func(c *broker.Broker) {
		var err error
		a.conn, err = session.Open(c, model.ConnInfo{ID: id, ClientID: id}, output(func(d model.Delivery) bool {
			a.receive[d.Consumer.Value](d)
			return true
		}))
		b.must(err)
		a.producer, err = a.conn.OpenSender(model.Handle{Connection: id}, model.Destination{})
		b.must(err)
	})
	return a
}

// sendMany sends n messages, each of which edit may change. The node gets a round
// of steps after every thousand, since a real node would hold the sender back.
func (a *app) sendMany(n int, to string, tx *model.TxID, edit func(i int, m *model.Message)) {
	for i := 0; i < n; a.Round() {
		a.Call(func(*broker.Broker) {
			for end := min(i+1000, n); i < end; i++ {
				a.sequence++
				m := &model.Message{Content: content(a.sequence, 100), Header: model.Header{
					ID: model.MessageID{Producer: model.Handle{Connection: a.id}, Sequence: a.sequence}, Destination: destination(to), Persistent: true,
				}}
				if edit != nil {
					edit(i, m)
				}
				a.producer.Send(m, tx, session.Awaited, a.must)
			}
		})
	}
}

func (a *app) subscribe(spec model.ConsumerSpec, receive func(model.Delivery)) (consumer *session.Receiver) {
	spec.Handle, a.receive = model.Handle{Connection: a.id, Value: int64(len(a.receive))}, append(a.receive, receive)
	a.Call(func(*broker.Broker) {
		var err error
		consumer, err = a.conn.OpenReceiver(spec)
		a.must(err)
	})
	return consumer
}

// consumeAll acknowledges all that a queue or subscription has, and returns how many that was.
func (a *app) consumeAll(spec model.ConsumerSpec, each func(model.Delivery)) (n int) {
	var last model.MessageRef
	spec.Prefetch = 1000
	consumer := a.subscribe(spec, func(d model.Delivery) {
		each(d)
		n, last = n+1, d.Ref()
	})
	for acked := 0; ; {
		if a.Settle(); acked == n {
			return n
		}
		acked = n
		a.Call(func(*broker.Broker) { a.must(consumer.AcceptRange(model.Range{Last: last}, nil)) })
	}
}

// bystander is a client that keeps sending to itself, and must be served as if it were alone.
type bystander struct {
	*app
	consumer *session.Receiver
	got      *model.Delivery
}

func (b *rig) bystander(queue, selector string) *bystander {
	by := &bystander{app: b.connect("bystander")}
	by.consumer = by.subscribe(model.ConsumerSpec{Destination: destination(queue), Selector: b.selector(selector), Prefetch: 10}, func(d model.Delivery) { by.got = &d })
	b.Settle()
	return by
}

// until has the bystander send a message in each of the node's rounds, and get it back in that round.
func (by *bystander) until(queue string, done func() bool) (rounds int) {
	for ; !done(); rounds++ {
		if rounds == 100_000 {
			by.t.Fatal("the work never ends")
		}
		by.got = nil
		if by.sendMany(1, queue, nil, func(_ int, m *model.Message) { m.Type = "ping" }); by.got == nil {
			by.t.Fatalf("in round %d the bystander's message was held up", rounds)
		}
		by.Call(func(*broker.Broker) { by.must(by.consumer.AcceptRange(model.Range{Last: by.got.Ref()}, nil)) })
	}
	return rounds
}

func (b *rig) requireBounded() {
	b.t.Helper()
	b.t.Logf("%+v, %+v", b.Peak, b.Counts)
	if p := b.Peak; p.RecordBytes > 1200<<10 || p.UncommittedBytes > 2<<20 || p.CacheBytes > 2*scaleCacheBytes {
		b.t.Errorf("the peaks are %+v", p)
	}
}

func TestSelectorFindsAMatchBehindADeepQueue(t *testing.T) {
	const others = 50_000
	b := newScaleBroker(t)
	by, a := b.bystander("deep", "JMSType = 'ping'"), b.connect("app")
	a.sendMany(others+1, "deep", nil, func(i int, m *model.Message) {
		if i == others {
			m.Type = "wanted"
		}
	})
	before, found := b.Counts, false
	a.subscribe(model.ConsumerSpec{Destination: destination("deep"), Selector: b.selector("JMSType = 'wanted'"), Prefetch: 1}, func(d model.Delivery) {
		found = d.Message.ID.Sequence == others+1
	})
	rounds := by.until("deep", func() bool { return found })
	reads, entries := b.Counts.Reads-before.Reads, b.Counts.EntriesRead-before.EntriesRead
	if rounds < 10 || rounds > others/1000 || reads > others/1000 || entries != 1 {
		t.Errorf("the search took %d rounds and %d reads, and brought %d entries into the broker", rounds, reads, entries)
	}
	b.requireBounded()
}

func TestLargeTransactionOfSendsIsBounded(t *testing.T) {
	for _, end := range []string{"commit", "rollback", "crash during commit"} {
		t.Run(end, func(t *testing.T) {
			b, n, tx := newScaleBroker(t), *transactionSize, model.TxID{Local: 1}
			by, a := b.bystander("side", ""), b.connect("app")
			b.Call(func(*broker.Broker) { b.must(a.conn.Begin(tx)) })
			a.sendMany(n, "out", &tx, nil)
			if held := b.totals().TransactionBytes; held > 1<<20 {
				t.Errorf("the open transaction holds %d bytes", held)
			}
			done, before := false, b.totals().Enqueued
			b.Call(func(*broker.Broker) {
				if end == "rollback" {
					a.conn.Rollback(tx, b.must)
				} else {
					a.conn.Commit(tx, false, func(err error) { b.must(err); done = true })
				}
			})
			switch end {
			case "commit":
				by.until("side", func() bool { return done })
			case "rollback":
				rounds := 0
				by.until("side", func() bool { rounds++; return rounds > n/1000 })
				n = 0
			default:
				by.until("side", func() bool { return b.totals().Enqueued-before > uint64(n/2) })
				b.requireBounded()
				b.start(0)
			}
			next := int64(1)
			got := b.connect("reader").consumeAll(model.ConsumerSpec{Destination: destination("out")}, func(d model.Delivery) {
				if next++; d.Message.ID.Sequence != next-1 {
					t.Fatalf("got message %d, want %d", d.Message.ID.Sequence, next-1)
				}
			})
			if got != n {
				t.Errorf("got %d messages, want %d", got, n)
			}
			if end == "crash during commit" {
				b.connect("sweeper").consumeAll(model.ConsumerSpec{Destination: destination("side")}, func(model.Delivery) {})
			}
			b.requireBounded()
			b.requireEmpty()
		})
	}
}

func TestLargeTransactionOfAcksIsBounded(t *testing.T) {
	for _, end := range []string{"commit", "prepare and roll back"} {
		t.Run(end, func(t *testing.T) {
			b, n, tx := newScaleBroker(t), *transactionSize, model.TxID{XA: true, XID: model.XID{Global: "large"}}
			by, a := b.bystander("side", ""), b.connect("app")
			a.sendMany(n, "in", nil, nil)
			var fresh []model.MessageRef
			consumer := a.subscribe(model.ConsumerSpec{Destination: destination("in"), Prefetch: 1000}, func(d model.Delivery) { fresh = append(fresh, d.Ref()) })
			b.Call(func(*broker.Broker) { b.must(a.conn.Begin(tx)) })
			for b.Settle(); len(fresh) > 0; b.Settle() {
				b.Call(func(*broker.Broker) {
					for _, ref := range fresh {
						b.must(consumer.Accept(ref, &tx))
					}
					fresh = nil
				})
			}
			if held := b.totals().Unsettled; held != n {
				t.Fatalf("the transaction holds %d messages, want %d", held, n)
			}
			done, left := false, 0
			finish := func(err error) { b.must(err); done = true }
			b.Call(func(*broker.Broker) {
				if end == "commit" {
					a.conn.Commit(tx, false, finish)
					return
				}
				left = n
				a.conn.Prepare(tx, func(_ bool, err error) { b.must(err) })
				a.conn.Rollback(tx, finish)
				consumer.Close(model.Seen{})
			})
			by.until("side", func() bool { return done })
			got := b.connect("reader").consumeAll(model.ConsumerSpec{Destination: destination("in")}, func(d model.Delivery) {
				if d.Redeliveries != 1 {
					t.Fatalf("a message came back with count %d", d.Redeliveries)
				}
			})
			if got != left {
				t.Errorf("%d messages came back, want %d", got, left)
			}
			b.requireBounded()
			b.requireEmpty()
		})
	}
}

// Each of the node's rounds, and so each sync, takes 20 ms here.
func TestManySchedulesAreNeitherEarlyNorLate(t *testing.T) {
	const n, roundTime = 20_000, 20 * time.Millisecond
	for name, spacing := range map[string]int64{"spread over a minute": 3, "all at once": 0} {
		t.Run(name, func(t *testing.T) {
			b := newScaleBroker(t)
			a := b.connect("app")
			a.sendMany(n, "jobs", nil, func(i int, m *model.Message) {
				delay := 1000 + spacing*int64(i*7919%n)
				m.Timestamp, m.Properties = b.Now().UnixMilli()+delay, b.properties(primitive.Map{"AMQ_SCHEDULED_DELAY": primitive.Long(delay)})
			})
			b.start(0)
			if b.Settle(); b.Counts.EntriesRead != 0 {
				t.Errorf("the start read %d schedules", b.Counts.EntriesRead)
			}
			var latest int64
			var last model.MessageRef
			seen := map[int64]bool{}
			consumer := b.connect("reader").subscribe(model.ConsumerSpec{Destination: destination("jobs"), Prefetch: n}, func(d model.Delivery) {
				late := b.Now().UnixMilli() - d.Message.Timestamp
				if late < 0 || late > 1000 || seen[d.Message.ID.Sequence] {
					t.Fatalf("message %d came %d ms after its time; it came before: %t", d.Message.ID.Sequence, late, seen[d.Message.ID.Sequence])
				}
				latest, last, seen[d.Message.ID.Sequence] = max(latest, late), d.Ref(), true
			})
			for end := b.Now().Add(63 * time.Second); b.Now().Before(end); b.Round() {
				b.Jump(roundTime)
			}
			if t.Logf("the latest was %d ms late", latest); len(seen) != n {
				t.Fatalf("%d of %d came", len(seen), n)
			}
			b.Call(func(*broker.Broker) { b.must(consumer.AcceptRange(model.Range{Last: last}, nil)) })
			b.requireBounded()
			b.requireEmpty()
		})
	}
}

func TestBodyIsStoredOnceForManySubscriptions(t *testing.T) {
	const subscriptions, messages, size = 200, 10, 100 << 10
	b := newScaleBroker(t)
	spec := func(i int) model.ConsumerSpec {
		return model.ConsumerSpec{Destination: destination("topic://news"), Subscription: fmt.Sprint(i)}
	}
	a := b.connect("app")
	for i := range subscriptions {
		a.subscribe(spec(i), nil)
	}
	a.sendMany(messages, "topic://news", nil, func(i int, m *model.Message) { m.Content = content(int64(i), size) })
	b.Settle()
	c := b.Census()
	if limit := messages * size * 5 / 4; c.Entries != subscriptions*messages || c.ValueBytes > limit || b.Counts.LogBytes > limit {
		t.Errorf("%d bytes of messages took %d in the log, and the store holds %+v", messages*size, b.Counts.LogBytes, c)
	}
	b.start(0)
	a = b.connect("app")
	for i := range subscriptions {
		if i == subscriptions-1 && b.Census() == (sim.Census{}) {
			t.Fatal("the bodies went before their last subscriber came")
		}
		got := a.consumeAll(spec(i), func(d model.Delivery) {
			if string(d.Message.Content) != string(content(d.Message.ID.Sequence-1, size)) {
				t.Fatalf("subscription %d got other content", i)
			}
		})
		if got != messages {
			t.Fatalf("subscription %d got %d messages", i, got)
		}
	}
	b.requireEmpty()
}

func TestFanOutDoesNotMultiplyWhatALockedCallWrites(t *testing.T) {
	const subscriptions, messages = 300, 200
	for _, how := range []string{"transaction", "schedule"} {
		t.Run(how, func(t *testing.T) {
			b := newScaleBroker(t)
			a := b.connect("app")
			for i := range subscriptions {
				a.subscribe(model.ConsumerSpec{Destination: destination("topic://news"), Subscription: fmt.Sprint(i)}, nil)
			}
			if tx := (model.TxID{Local: 1}); how == "transaction" {
				b.Call(func(*broker.Broker) { b.must(a.conn.Begin(tx)) })
				a.sendMany(messages, "topic://news", &tx, nil)
				b.Call(func(*broker.Broker) { a.conn.Commit(tx, false, b.must) })
			} else {
				a.sendMany(messages, "topic://news", nil, func(_ int, m *model.Message) {
					m.Properties = b.properties(primitive.Map{"AMQ_SCHEDULED_DELAY": primitive.Int(100)})
				})
			}
			b.Wait(time.Second)
			if got := b.Census().Entries; got != subscriptions*messages {
				t.Errorf("the store holds %d entries, want %d", got, subscriptions*messages)
			}
			b.requireBounded()
		})
	}
}

// A record that the log will not take would stop the broker.
func TestSendWhoseCopiesWouldNotFitARecordIsRefused(t *testing.T) {
	b := newScaleBroker(t)
	a := b.connect("app")
	m := &model.Message{Header: model.Header{
		Destination: destination("0"), Persistent: true,
		Properties: b.properties(primitive.Map{"large": primitive.Bytes(content(0, model.MaxPropertiesBytes-100))}),
	}}
	for i := 1; i < model.MaxMembers; i++ {
		m.Destination.Name += fmt.Sprint(",", i)
	}
	var refusal error
	b.Call(func(*broker.Broker) { a.producer.Send(m, nil, session.Awaited, func(err error) { refusal = err }) })
	if b.Settle(); model.CodeOf(refusal) != model.MessageInvalid {
		t.Errorf("got %v", refusal)
	}
	b.requireEmpty()
}

// Spring's JmsTemplate makes a producer for each message, and the numbers of each are a row.
func TestTransactionOfManyProducersFitsItsRecords(t *testing.T) {
	const producers = 20_000
	b := newScaleBroker(t)
	a, tx := b.connect(strings.Repeat("x", 1000)), &model.TxID{Local: 1}
	b.Call(func(*broker.Broker) { b.must(a.conn.Begin(*tx)) })
	a.sendMany(producers, "topic://nobody", tx, func(i int, m *model.Message) {
		a.producer.Close()
		m.ID.Producer.Value, m.Content = int64(i), nil
		var err error
		a.producer, err = a.conn.OpenSender(m.ID.Producer, model.Destination{})
		b.must(err)
	})
	committed := false
	b.Call(func(*broker.Broker) { a.conn.Commit(*tx, false, func(err error) { committed = err == nil }) })
	if b.Settle(); !committed || b.Peak.RecordBytes > 2<<20 {
		t.Errorf("committed: %v, and the peaks are %+v", committed, b.Peak)
	}
}

// A connection has buffers, and a queue remembers thousands of groups.
func TestMessageGroupDoesNotKeepAClosedConnection(t *testing.T) {
	b := newScaleBroker(t)
	b.connect("sender").sendMany(1, "orders", nil, func(_ int, m *model.Message) { m.GroupID = "g" })
	a := b.connect("receiver")
	a.consumeAll(model.ConsumerSpec{Destination: destination("orders")}, func(model.Delivery) {})
	b.Call(func(*broker.Broker) { a.conn.Drop() })
	b.Wait(time.Second)
	conn := weak.Make(a.conn)
	a.conn, a.producer = nil, nil
	if runtime.GC(); conn.Value() != nil {
		t.Error("the connection is still in memory")
	}
}

func TestQueueGivesBackTheMemoryOfReturnedMessages(t *testing.T) {
	b := newScaleBroker(t)
	a := b.connect("app")
	a.sendMany(100, "orders", nil, nil)
	spec := model.ConsumerSpec{Destination: destination("orders"), Selector: b.selector("JMSPriority = 0"), Prefetch: 100}
	first := a.subscribe(spec, func(model.Delivery) {})
	b.Settle()
	b.Call(func(*broker.Broker) { first.Close(model.Seen{All: true}) })
	if n := a.consumeAll(spec, func(model.Delivery) {}); n != 100 {
		t.Fatalf("got %d messages", n)
	}
	b.Wait(2 * time.Second)
	b.Call(func(c *broker.Broker) {
		for _, q := range c.Queues.All() {
			if n := q.Residue().Maps; n > 0 {
				t.Errorf("%s keeps %d maps", q, n)
			}
		}
	})
}

func TestASearchKeepsItsProgressWhileConsumersComeAndGo(t *testing.T) {
	const depth = 20_000
	b := newScaleBroker(t)
	a := b.connect("app")
	a.sendMany(depth, "orders", nil, func(i int, m *model.Message) { m.Type = map[bool]string{true: "wanted"}[i == depth-1] })
	b.Settle()
	found := false
	a.subscribe(model.ConsumerSpec{Destination: destination("orders"), Selector: b.selector("JMSType = 'wanted'"), Prefetch: 1}, func(model.Delivery) { found = true })
	// Each visitor gives a message back while a page of the search is on its way.
	for visits := 0; !found; visits++ {
		if visits == 100 {
			t.Fatal("the search does not get to the end of the queue")
		}
		got := false
		visitor := a.subscribe(model.ConsumerSpec{Destination: destination("orders"), Prefetch: 1}, func(model.Delivery) { got = true })
		for !got {
			b.Round()
		}
		b.Call(func(*broker.Broker) { visitor.Close(model.Seen{}) })
	}
}
