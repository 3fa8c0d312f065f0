package broker_test

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/keelmq/keelmq/internal/broker"
	"github.com/keelmq/keelmq/internal/codec/primitive"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/session"
	"github.com/keelmq/keelmq/internal/storage/record"
	"github.com/keelmq/keelmq/internal/testkit/sim"
)

var (
	seeds     = flag.Uint64("seeds", 40, "how many random workloads to run against the model")
	firstSeed = flag.Uint64("first-seed", 1, "the seed of the first")
)

func TestRandomWorkloadsAgreeWithTheModel(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			w := newWorkload(t, seed)
			for range 500 {
				w.act()
				w.Stir(w.random, w.random.IntN(w.pace))
			}
			w.drain()
		})
	}
}

// workload is clients that act at random, and tell the model what they did.
type workload struct {
	*rig
	oracle
	random *rand.Rand
	// pace is the most steps that the node takes between two actions.
	pace    int
	actions []func()
	targets []string
	clients []*modelClient
	// pending is the transactions that are no longer open and not yet over.
	pending []*modelTx
	keyed   []*note
	serial  int64
	trace   []string
}

type modelClient struct {
	name, id string
	conn     *session.Session
	// Transactions have a producer of their own, since a rollback leaves gaps in its numbers.
	producers [2]*session.Sender
	sequences [2]int64
	tx        *modelTx
	// unconfirmed is the sends that a failover client would repeat, and last is the latest send, which it may repeat even if confirmed.
	unconfirmed []*note
	last        *note
}

func pick[T any](w *workload, from ...T) T { return from[w.random.IntN(len(from))] }

func (w *workload) oneIn(n int) bool { return w.random.IntN(n) == 0 }

func (w *workload) log(format string, args ...any) {
	w.trace = append(w.trace, fmt.Sprintf(format, args...))
}

func (w *workload) next() int64 {
	w.serial++
	return w.serial
}

func newWorkload(t *testing.T, seed uint64) *workload {
	w := &workload{rig: newBroker(t), random: rand.New(rand.NewPCG(seed, 0))}
	w.now = func() int64 { return w.Now().UnixMilli() }
	w.fail = func(format string, args ...any) {
		t.Fatalf("%s\n%s", strings.Join(w.trace, "\n"), fmt.Sprintf(format, args...))
	}
	w.pace = pick(w, 2, 8, 30, 100)
	w.cfg.HoldBytes = pick(w, 0, 4<<10, 4<<20)
	w.cfg.Broker.Limits.CacheBytes = pick(w, 1, 2<<10, 16<<10, 64<<20)
	w.queues = []*modelQueue{
		{name: "q.a"}, {name: "q.b"}, {name: "q.priority", byPriority: true}, {name: "q.retry", retries: 1}, {name: deadLetters, retries: math.MaxInt},
		{name: "Consumer.A.VirtualTopic.t", topic: "VirtualTopic.t"}, {name: "Consumer.B.VirtualTopic.t", topic: "VirtualTopic.t"},
	}
	w.cfg.Broker.Policy = func(d model.Destination) model.Policy {
		p := model.DefaultPolicy()
		p.PriorityOrder = d.Name == "q.priority"
		if d.Name == "q.retry" {
			p.Redelivery.Max = 1
		}
		return p
	}
	// Each seed dwells on a few destinations and leaves out some actions, so that rare combinations become common.
	for range 1 + w.random.IntN(4) {
		w.targets = append(w.targets, pick(w, "q.a", "q.a,q.b", "q.priority", "q.retry", "topic://VirtualTopic.t", "q.b,topic://VirtualTopic.t"))
	}
	w.chooseActions()
	for _, name := range []string{"x", "y", "z"} {
		w.clients = append(w.clients, &modelClient{name: name, id: name})
	}
	w.start(0)
	w.Call(func(c *broker.Broker) {
		w.connectAll(c)
		for _, q := range w.queues {
			w.must(w.clients[0].conn.AddDestination(destination(q.name)))
		}
	})
	w.Wait(10 * time.Millisecond)
	return w
}

func (w *workload) chooseActions() {
	for _, a := range []struct {
		weight   int
		optional bool
		do       func()
	}{
		{25, false, w.send}, {20, false, w.acknowledge}, {6, false, w.subscribe}, {3, false, w.rest}, {3, false, w.passTime},
		{4, true, w.closeConsumer}, {4, true, w.begin}, {5, false, w.finishOpen}, {3, false, w.finishPrepared},
		{2, true, w.resend}, {2, true, w.repeatKey}, {2, true, w.reconnect}, {2, true, w.restartBroker},
		{2, true, w.subscribeToTopic}, {1, true, w.unsubscribe}, {1, true, func() { w.Flush() }}, {4, false, w.drained},
	} {
		if !a.optional || !w.oneIn(4) {
			w.actions = append(w.actions, slices.Repeat([]func(){a.do}, a.weight)...)
		}
	}
}

func (w *workload) act() { pick(w, w.actions...)() }

func (w *workload) connectAll(c *broker.Broker) {
	for _, client := range w.clients {
		w.connect(c, client)
	}
}

func (w *workload) connect(c *broker.Broker, client *modelClient) {
	var err error
	client.conn, err = session.Open(c, model.ConnInfo{ID: client.id, ClientID: client.name}, output(func(d model.Delivery) bool {
		w.log("  %s <- %s at %d, count %d", d.Consumer, d.Message.CorrelationID, d.Position, d.Redeliveries)
		i := slices.IndexFunc(w.consumers, func(c *modelConsumer) bool { return c.handle == d.Consumer })
		if i < 0 {
			w.fail("consumer %s is closed", d.Consumer)
		}
		w.deliver(w.consumers[i], d)
		return !w.oneIn(20)
	}))
	w.must(err)
	for i := range client.producers {
		client.producers[i], err = client.conn.OpenSender(model.Handle{Connection: client.id, Value: int64(i)}, model.Destination{})
		w.must(err)
	}
}

func (w *workload) drained() {
	w.Call(func(*broker.Broker) { pick(w, w.clients...).conn.Drained() })
}

// rest lets the broker do all that it can without the clock.
func (w *workload) rest() {
	for dispatched := ^uint64(0); dispatched != w.totals().Dispatched; w.Settle() {
		dispatched = w.totals().Dispatched
		for _, client := range w.clients {
			w.Call(func(*broker.Broker) { client.conn.Drained() })
		}
	}
	w.log("at rest")
	w.checkNothingStranded()
}

func (w *workload) passTime() {
	d := pick(w, 5*time.Millisecond, 300*time.Millisecond, 1100*time.Millisecond)
	w.log("%s pass", d)
	w.Jump(d)
}

func (w *workload) compose(client *modelClient, producer int, to string, properties primitive.Map) *note {
	client.sequences[producer]++
	serial := w.next()
	n := &note{colour: pick(w, "red", "blue"), stream: client.id, message: &model.Message{Header: model.Header{
		ID:          model.MessageID{Producer: model.Handle{Connection: client.id, Value: int64(producer)}, Sequence: client.sequences[producer]},
		Destination: destination(to), CorrelationID: "m" + strconv.FormatInt(serial, 10), Persistent: true, Priority: pick[uint8](w, 1, 4, 9),
	}}}
	size := pick(w, 0, 10, 200, 700)
	if w.oneIn(150) {
		size = record.PartBytes + w.random.IntN(2*record.PartBytes)
	}
	n.message.Content = content(serial, size)
	properties["colour"] = primitive.String(n.colour)
	n.message.Properties = w.properties(properties)
	return n
}

func (w *workload) send() {
	client, to, properties := pick(w, w.clients...), pick(w, w.targets...), primitive.Map{}
	tx, producer := client.tx, 1
	if tx == nil || w.oneIn(4) {
		tx, producer = nil, 0
	}
	var delay int64
	kind := pick(w, "", "", "", "transient", "transient", "grouped", "grouped", "expiring", "scheduled", "keyed")
	switch {
	case kind == "keyed":
		properties["_AMQ_DUPL_ID"] = primitive.Long(w.next())
	case kind == "scheduled" && !strings.Contains(to, "topic"):
		delay = 1 + w.random.Int64N(2000)
		properties["AMQ_SCHEDULED_DELAY"] = primitive.Long(delay)
	}
	n := w.compose(client, producer, to, properties)
	m := n.message
	switch {
	case delay != 0:
		n.notBefore = w.now() + delay
	case kind == "transient":
		m.Persistent = false
	case kind == "grouped":
		m.GroupID = n.colour + pick(w, "1", "2")
	case kind == "expiring":
		m.Expiration, m.Persistent = w.now()+w.random.Int64N(1500), !w.oneIn(4)
	case kind == "keyed" && tx == nil:
		w.keyed = append(w.keyed, n)
	}
	w.log("%s sends %s to %s: %s %s, %d bytes, priority %d, in transaction: %t", client.id, n.name(), to, n.colour, kind, len(m.Content), m.Priority, tx != nil)
	if tx != nil {
		n.stream, tx.sends = tx.id.String(), append(tx.sends, n)
		w.Call(func(*broker.Broker) { client.producers[1].Send(new(*m), &tx.id, session.Awaited, w.must) })
		return
	}
	if w.route(n); m.Persistent {
		client.unconfirmed, client.last = append(client.unconfirmed, n), n
	}
	w.Call(func(*broker.Broker) { w.transmit(client, n) })
}

func (w *workload) transmit(client *modelClient, n *note) {
	client.producers[0].Send(new(*n.message), nil, session.Awaited, func(err error) {
		if w.must(err); n.confirmed == 0 {
			n.confirmed = w.tick()
		}
		client.unconfirmed = slices.DeleteFunc(client.unconfirmed, func(other *note) bool { return other == n })
	})
}

func (w *workload) resend() {
	if client := pick(w, w.clients...); client.last != nil {
		w.log("%s resends %s", client.id, client.last.name())
		w.Call(func(*broker.Broker) { w.transmit(client, client.last) })
	}
}

// repeatKey sends a message that the model does not hear of, since its key has been used.
func (w *workload) repeatKey() {
	if len(w.keyed) == 0 {
		return
	}
	client, original := pick(w, w.clients...), pick(w, w.keyed...)
	m := w.compose(client, 0, "q.a", primitive.Map{}).message
	m.Destination, m.Properties = original.message.Destination, original.message.Properties
	w.log("%s repeats the key of %s in %s", client.id, original.name(), m.CorrelationID)
	w.Call(func(*broker.Broker) { client.producers[0].Send(m, nil, session.Awaited, w.must) })
}

func (w *workload) colourSelector(colour string) string {
	if colour == "" {
		return ""
	}
	return "colour = '" + colour + "'"
}

func (w *workload) addConsumer(client *modelClient, spec model.ConsumerSpec, colour string, queues ...*modelQueue) {
	spec.Handle, spec.Selector = model.Handle{Connection: client.id, Value: w.next()}, w.selector(w.colourSelector(colour))
	if spec.Prefetch == 0 {
		spec.Prefetch = pick(w, 1, 2, 5, 100)
	}
	c := &modelConsumer{handle: spec.Handle, queues: queues, colour: colour, prefetch: spec.Prefetch}
	w.log("%s subscribes to %s %s %s, prefetch %d", c, spec.Destination, spec.Subscription, colour, spec.Prefetch)
	w.consumers = append(w.consumers, c)
	w.Call(func(*broker.Broker) {
		var err error
		c.Receiver, err = client.conn.OpenReceiver(spec)
		w.must(err)
	})
}

func (w *workload) subscribe() {
	if len(w.consumers) >= 8 {
		return
	}
	q := pick(w, w.queues...)
	for range 5 {
		if len(q.entries) == 0 {
			q = pick(w, w.queues...)
		}
	}
	spec := model.ConsumerSpec{Destination: destination(q.name), Priority: pick(w, 0, 0, 0, 1)}
	switch {
	case q.durable || q.nonDurable:
		w.resume(q, 0)
	case w.oneIn(8):
		spec.Destination.Name = "q.*"
		w.addConsumer(pick(w, w.clients...), spec, pick(w, "", "red"), w.queues[:4]...)
	default:
		w.addConsumer(pick(w, w.clients...), spec, pick(w, "", "", "red", "blue"), q)
	}
}

func (w *workload) active(q *modelQueue) bool {
	return slices.ContainsFunc(w.consumers, func(c *modelConsumer) bool { return c.queues[0] == q })
}

// resume opens a subscription that is not in use.
func (w *workload) resume(q *modelQueue, prefetch int) {
	if q.retired || w.active(q) {
		return
	}
	owner, name, _ := strings.Cut(q.name, ":")
	spec := model.ConsumerSpec{Destination: destination("topic://" + q.topic), Prefetch: prefetch}
	if q.durable {
		spec.Subscription = name
	}
	w.addConsumer(w.clients[owner[0]-'x'], spec, q.colour, q)
}

// Subscriptions come and go only at rest, so that the model knows what they collect.
func (w *workload) subscribeToTopic() {
	if len(w.queues) >= 14 {
		return
	}
	w.Settle()
	q := &modelQueue{name: fmt.Sprint(pick(w, w.clients...).name, ":s", w.next()), topic: "VirtualTopic.t", colour: pick(w, "", "red"), nonDurable: w.oneIn(3)}
	q.durable, w.queues = !q.nonDurable, append(w.queues, q)
	w.resume(q, 0)
	w.Wait(10 * time.Millisecond)
}

func (w *workload) unsubscribe() {
	q := pick(w, w.queues...)
	if !q.durable || q.retired || w.active(q) {
		return
	}
	w.Settle()
	w.log("unsubscribe %s", q.name)
	q.retired = true
	for _, e := range q.entries {
		e.mayBeGone = true
	}
	owner, name, _ := strings.Cut(q.name, ":")
	confirmed := false
	w.Call(func(*broker.Broker) {
		w.clients[0].conn.Unsubscribe(owner, name, w.must)
		w.clients[0].conn.Confirm(func() { confirmed = true })
	})
	for !confirmed {
		w.Stir(w.random, 1)
	}
}

func (w *workload) clientOf(c *modelConsumer) *modelClient {
	return w.clients[c.handle.Connection[0]-'x']
}

func (w *workload) acknowledge() {
	busy := slices.DeleteFunc(slices.Clone(w.consumers), func(c *modelConsumer) bool { return len(c.outsideTransactions()) == 0 })
	if len(busy) == 0 {
		return
	}
	c := pick(w, busy...)
	held := c.outsideTransactions()
	last := w.random.IntN(len(held))
	kind, tx := pick(w, acceptRange, acceptRange, acceptOne, reject), w.clientOf(c).tx
	if kind == reject || held[0].queue.nonDurable || w.oneIn(4) {
		tx = nil
	}
	if kind == acceptRange {
		w.settle(c, held[:last+1], kind, tx)
	} else {
		w.settle(c, held[last:last+1], kind, tx)
	}
}

func (w *workload) settle(c *modelConsumer, entries []*entry, kind ackKind, tx *modelTx) {
	last := entries[len(entries)-1]
	run := model.Range{First: entries[0].ref, Last: last.ref, Count: len(entries)}
	var id *model.TxID
	w.log("%s acks %d up to %s, kind %d, in transaction: %t", c, len(entries), last.name, kind, tx != nil)
	var confirm []*entry
	for _, e := range entries {
		e.handled, e.had = true, true
		if tx != nil {
			e.tx, tx.acks, id = tx, append(tx.acks, e), &tx.id
			continue
		}
		e.release()
		if kind == reject && e.queue.retries > 0 {
			// A kill may undo a poison ack, so only the first is sure to be followed by a retry.
			e.poisons++
			e.unordered, e.countUnknown, e.mayBeDead = true, true, e.poisons > e.queue.retries
			// The schedule keeps even what is not persistent, until it is due.
			e.persistent, e.mayBeGone = true, !e.message.Persistent
			continue
		}
		e.leaving, e.poisoned = true, kind == reject && e.persistent
		e.mayBeDead, confirm = e.poisoned, append(confirm, e)
	}
	client := w.clientOf(c)
	w.Call(func(*broker.Broker) {
		switch kind {
		case acceptRange:
			w.must(c.AcceptRange(run, id))
		case acceptOne:
			w.must(c.Accept(run.Last, id))
		case reject:
			w.must(c.Reject(run, id, model.Rejection{}))
		}
		if w.oneIn(2) {
			return
		}
		client.conn.Confirm(func() {
			for _, e := range confirm {
				if e.poisoned && e.queue.find(e.name) != nil && !e.queue.retired {
					w.moveToDeadLetters(e)
				} else if !e.poisoned {
					e.remove()
				}
			}
		})
	})
}

func (w *workload) closeConsumer() {
	if len(w.consumers) == 0 {
		return
	}
	c := pick(w, w.consumers...)
	seen, count := model.Seen{All: true}, len(c.held)
	if held := c.outsideTransactions(); w.oneIn(3) {
		seen, count = model.Seen{}, 0
	} else if len(held) > 0 && w.oneIn(2) {
		e := pick(w, held...)
		seen, count = model.Seen{Last: e.ref.Position}, slices.Index(c.held, e)+1
	}
	w.log("%s closes, having seen %d", c, count)
	w.close(c, count)
	w.Call(func(*broker.Broker) { c.Close(seen) })
}

func (w *workload) begin() {
	client := pick(w, w.clients...)
	if client.tx != nil {
		return
	}
	tx := &modelTx{id: model.TxID{Local: w.next()}}
	if w.oneIn(2) {
		tx.id = model.TxID{XA: true, XID: model.XID{Global: fmt.Sprint(tx.id.Local)}}
	}
	client.tx = tx
	w.log("%s begins %s", client.id, tx.id)
	w.Call(func(*broker.Broker) {
		w.must(client.conn.Begin(tx.id))
		m := w.compose(client, 1, "markers", primitive.Map{}).message
		tx.marker, m.Content = m.CorrelationID, nil
		client.producers[1].Send(m, &tx.id, session.Awaited, w.must)
	})
}

func (w *workload) forget(tx *modelTx) {
	w.pending = slices.DeleteFunc(w.pending, func(other *modelTx) bool { return other == tx })
}

func (w *workload) finishOpen() {
	client := pick(w, w.clients...)
	tx := client.tx
	if tx == nil {
		return
	}
	client.tx, w.pending = nil, append(w.pending, tx)
	if !tx.id.XA || w.oneIn(4) {
		w.decide(client, tx)
		return
	}
	w.log("%s prepares %s", client.id, tx.id)
	tx.phase = preparing
	w.Call(func(*broker.Broker) {
		client.conn.Prepare(tx.id, func(_ bool, err error) {
			w.must(err)
			tx.phase, tx.wasPrepared = prepared, true
		})
	})
}

func (w *workload) finishPrepared() {
	if i := slices.IndexFunc(w.pending, func(tx *modelTx) bool { return tx.phase == prepared }); i >= 0 {
		w.decide(pick(w, w.clients...), w.pending[i])
	}
}

func (w *workload) decide(client *modelClient, tx *modelTx) {
	if w.oneIn(3) {
		w.log("%s rolls back %s", client.id, tx.id)
		tx.phase = rollingBack
		tx.rollBack()
		w.Call(func(*broker.Broker) { client.conn.Rollback(tx.id, func(err error) { w.must(err); w.forget(tx) }) })
		return
	}
	w.log("%s commits %s", client.id, tx.id)
	w.commit(tx)
	w.Call(func(*broker.Broker) {
		client.conn.Commit(tx.id, tx.wasPrepared, func(err error) {
			w.must(err)
			w.committed(tx)
			w.forget(tx)
		})
	})
}

// reconnect loses the socket, takes the connection over, or closes it and opens another.
func (w *workload) reconnect() {
	client, how := pick(w, w.clients...), pick(w, "drop", "take over", "close")
	if how == "close" && len(client.unconfirmed) > 0 {
		return
	}
	w.log("%s reconnects: %s", client.id, how)
	if client.tx != nil {
		client.tx.rollBack()
		client.tx = nil
	}
	for _, c := range slices.Clone(w.consumers) {
		if w.clientOf(c) == client {
			w.close(c, len(c.held))
		}
	}
	w.Call(func(c *broker.Broker) {
		switch how {
		case "drop":
			client.conn.Drop()
		case "close":
			client.conn.Close(model.Seen{All: true}, func() {})
			client.id, client.last = fmt.Sprint(client.name, w.next()), nil
		}
		w.connect(c, client)
		w.resendUnconfirmed(client)
	})
}

func (w *workload) resendUnconfirmed(client *modelClient) {
	for _, n := range slices.Clone(client.unconfirmed) {
		w.transmit(client, n)
	}
}

func (w *workload) restartBroker() {
	if w.oneIn(3) {
		w.log("stop")
		w.Stop()
	}
	w.log("start")
	w.restart()
	w.start(pick(w, 0, time.Second))
	if w.oneIn(4) {
		w.log("kill during recovery")
		w.Stir(w.random, 30)
		w.start(0)
	}
	var inDoubt []model.XID
	w.Call(func(c *broker.Broker) {
		w.connectAll(c)
		inDoubt = w.clients[0].conn.InDoubt()
		for _, client := range w.clients {
			w.resendUnconfirmed(client)
		}
	})
	for _, client := range w.clients {
		if client.tx != nil {
			w.pending, client.tx = append(w.pending, client.tx), nil
		}
	}
	if len(w.pending) > 0 {
		w.resolve(inDoubt, w.takeMarkers(false))
	} else if len(inDoubt) > 0 {
		w.fail("%v are in doubt, and were decided", inDoubt)
	}
}

// resolve learns what became of the transactions that a restart interrupted.
func (w *workload) resolve(inDoubt []model.XID, markers []string) {
	pending := w.pending
	w.pending = nil
	for _, tx := range pending {
		tx.sends = slices.DeleteFunc(tx.sends, func(n *note) bool { return !n.message.Persistent })
		listed, committed := tx.id.XA && slices.Contains(inDoubt, tx.id.XID), slices.Contains(markers, tx.marker)
		w.log("%s was in phase %d; in doubt: %t, committed: %t", tx.id, tx.phase, listed, committed)
		switch {
		case committed && (listed || tx.phase != committing), listed && tx.phase == open:
			w.fail("%s went further than it was told", tx.id)
		case committed:
			w.committed(tx)
		case listed:
			w.uncommit(tx)
			tx.phase, tx.wasPrepared, w.pending = prepared, true, append(w.pending, tx)
			for _, e := range tx.acks {
				e.tx = tx
			}
		case tx.wasPrepared && tx.phase != rollingBack:
			w.fail("%s was prepared, and is gone", tx.id)
		default:
			w.uncommit(tx)
			for _, e := range tx.acks {
				if e.tx == tx {
					e.tx = nil
				}
			}
		}
	}
	if len(w.pending) != len(inDoubt) {
		w.fail("%v are in doubt, and only %d should be", inDoubt, len(w.pending))
	}
}

// takeMarkers lists the markers of the committed transactions, and may consume them.
func (w *workload) takeMarkers(consume bool) (markers []string) {
	w.Settle()
	var conn *session.Session
	var consumer *session.Receiver
	var last model.MessageRef
	w.Call(func(c *broker.Broker) {
		var err error
		conn, err = session.Open(c, model.ConnInfo{ID: "auditor", ClientID: "auditor"}, output(func(d model.Delivery) bool {
			if d.Message != nil {
				markers, last = append(markers, d.Message.CorrelationID), d.Ref()
			}
			return true
		}))
		w.must(err)
		consumer, err = conn.OpenReceiver(model.ConsumerSpec{Destination: destination("markers"), Prefetch: 1000, Browser: !consume})
		w.must(err)
	})
	w.Settle()
	w.Call(func(*broker.Broker) {
		if len(markers) > 0 {
			w.must(consumer.AcceptRange(model.Range{Last: last}, nil))
		}
		conn.Drop()
	})
	return markers
}

// drain ends every transaction and consumes every message.
func (w *workload) drain() {
	for len(w.pending) > 0 || slices.ContainsFunc(w.clients, func(c *modelClient) bool { return c.tx != nil }) {
		w.finishOpen()
		w.finishPrepared()
		w.Settle()
	}
	for len(w.consumers) > 0 {
		w.closeConsumer()
	}
	w.Wait(pick(w, 0, 4*time.Second))
	for _, q := range w.queues {
		if q.durable {
			w.resume(q, 1000)
		} else if !q.nonDurable {
			w.addConsumer(w.clients[0], model.ConsumerSpec{Destination: destination(q.name), Prefetch: 1000}, "", q)
		}
	}
	w.Wait(20 * time.Second) // a dead-letter queue waits longer after each rejection
	w.rest()
	for _, c := range w.consumers {
		if len(c.held) > 0 {
			w.settle(c, slices.Clone(c.held), acceptRange, nil)
		}
	}
	w.takeMarkers(true)
	w.Wait(10 * time.Millisecond)
	for _, q := range w.queues {
		q.entries = slices.DeleteFunc(q.entries, func(e *entry) bool { return e.leaving && !e.poisoned })
	}
	w.checkNothingLost()
	w.requireEmpty()
	if w.start(0); w.Census() != (sim.Census{}) {
		w.fail("after a restart the store holds %+v", w.Census())
	}
}

type ackKind uint8

const (
	acceptRange ackKind = iota
	acceptOne
	reject
)
