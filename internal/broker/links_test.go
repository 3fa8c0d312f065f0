package broker_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/keelmq/keelmq/internal/broker"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/session"
	"github.com/keelmq/keelmq/internal/testkit/sim"
)

// TestCreditedReceiversKeepTheirPromises has connections with one client id grant, drain, settle, commit and close at random, on a
// queue and on shared subscriptions. The log and the store move in a random order, and the broker crashes now and then.
func TestCreditedReceiversKeepTheirPromises(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			w := newLinkWorld(t, seed)
			for w.now = 1; w.now < 1500; w.now++ {
				w.act()
			}
			w.finish()
		})
	}
}

type linkWorld struct {
	*rig
	random *rand.Rand
	// now counts the actions, and sent the messages.
	now, sent, ids int
	pools          []*pool
	parties        []*party
}

// pool is the model of a queue or a shared subscription.
type pool struct {
	spec   model.ConsumerSpec
	links  int
	copies map[int]*pooled
}

// pooled is a message in a pool.
type pooled struct {
	serial int
	holder *modelLink
	ref    model.MessageRef
	// outcome is set while a transaction has the message.
	outcome *session.Settlement
	// since is when the message was surely waiting. It is notSure if the message may or may not be delivered.
	since int
	// count is the redelivery count. After a crash it is only a lower bound, until the next delivery.
	count                             int32
	countIsBound, delivered, consumed bool
	transient, confirmed              bool
}

const notSure = math.MaxInt

// party is a connection.
type party struct {
	w       *linkWorld
	session *session.Session
	sender  *session.Sender
	links   []*modelLink
	tx      *model.TxID
	inTx    []*pooled
	// unconfirmed is the messages that it has consumed since it last asked for a confirmation.
	unconfirmed         []*pooled
	stalled, committing bool
}

type modelLink struct {
	*session.Receiver
	party              *party
	pool               *pool
	id                 int64
	credit             int
	presettled, closed bool
	held               []*pooled
}

func newLinkWorld(t *testing.T, seed uint64) *linkWorld {
	w := &linkWorld{rig: newBroker(t), random: rand.New(rand.NewPCG(seed, 17))}
	w.cfg.Broker.Limits.CacheBytes = []int{1, 4 << 10, 64 << 20}[w.random.IntN(3)]
	w.start(0)
	w.Call(func(b *broker.Broker) { b.SwitchFormat(func() {}) })
	topic := destination("topic://prices")
	for _, spec := range []model.ConsumerSpec{
		{Destination: destination("orders")},
		{Destination: topic, Subscription: "s", Sharing: model.SharedDurable},
		{Destination: topic, Subscription: "s", Sharing: model.SharedVolatile, Global: true},
	} {
		w.pools = append(w.pools, &pool{spec: spec, copies: map[int]*pooled{}})
	}
	w.parties = make([]*party, 3)
	w.Call(func(b *broker.Broker) {
		p := w.party(b, 0)
		p.open(w.pools[1], false)
		p.session.Confirm(func() {})
	})
	w.Settle()
	return w
}

func (w *linkWorld) oneIn(n int) bool { return w.random.IntN(n) == 0 }

func (w *linkWorld) party(b *broker.Broker, i int) *party {
	if w.parties[i] == nil {
		w.ids++
		p, id := &party{w: w}, fmt.Sprint("connection", w.ids)
		var err error
		p.session, err = session.Open(b, model.ConnInfo{ID: id, ClientID: "box", SharesClientID: true}, p)
		w.must(err)
		p.sender, err = p.session.OpenSender(model.Handle{Connection: id}, model.Destination{})
		w.must(err)
		w.parties[i] = p
	}
	return w.parties[i]
}

func (w *linkWorld) act() {
	switch {
	case w.oneIn(400):
		w.crash()
	case w.oneIn(30):
		w.Wait(10 * time.Millisecond)
	case !w.oneIn(3):
		for range 3 {
			w.Step(sim.Step(w.random.IntN(int(sim.Slice) + 1)))
		}
	default:
		w.Call(func(b *broker.Broker) {
			for range 1 + w.random.IntN(4) {
				if i := w.random.IntN(len(w.parties)); !w.party(b, i).session.Paused() {
					w.request(i)
				}
			}
		})
	}
}

func (w *linkWorld) request(i int) {
	p, choice := w.parties[i], w.random.IntN(100)
	switch {
	case choice < 22:
		p.send()
	case choice < 28 && len(p.links) < 3:
		p.open(w.pools[w.random.IntN(len(w.pools))], w.oneIn(6))
	case choice < 36:
		p.transact()
	case choice < 39:
		if p.stalled = !p.stalled && w.oneIn(2); !p.stalled {
			p.session.Drained()
		}
	case choice < 42:
		p.session.ConfirmAcks(p.confirming())
	case choice < 43:
		p.undoTx()
		for len(p.links) > 0 {
			p.links[0].forget(true)
		}
		p.session.Drop()
		w.parties[i] = nil
	case len(p.links) > 0:
		p.links[w.random.IntN(len(p.links))].request()
	}
}

func (p *party) send() {
	w := p.w
	w.sent++
	serial, to := w.sent, w.pools[w.random.IntN(2)].spec.Destination
	m := &model.Message{Content: content(0, 1+w.random.IntN(2000)), Header: model.Header{
		ID:          model.MessageID{Producer: model.Handle{Connection: p.session.Info().ID}, Sequence: int64(serial)},
		Destination: to, Type: strconv.Itoa(serial), Persistent: !w.oneIn(5),
	}}
	for _, pool := range w.pools[:2] {
		if pool.spec.Destination == to {
			pool.copies[serial] = &pooled{serial: serial, since: notSure, transient: !m.Persistent}
		}
	}
	p.sender.Send(m, nil, session.Awaited, func(err error) {
		w.must(err)
		if volatile := w.pools[2]; volatile.links > 0 && volatile.spec.Destination == to {
			volatile.copies[serial] = &pooled{serial: serial, transient: true}
		}
		for _, pool := range w.pools {
			if c := pool.copies[serial]; c != nil {
				c.since = w.now
			}
		}
	})
}

func (p *party) open(from *pool, presettled bool) *modelLink {
	p.w.ids++
	l, spec := &modelLink{party: p, pool: from, id: int64(p.w.ids), presettled: presettled}, from.spec
	spec.Handle.Value, spec.Credited, spec.Presettled = l.id, true, presettled
	p.links = append(p.links, l)
	from.links++
	var err error
	l.Receiver, err = p.session.OpenReceiver(spec)
	p.w.must(err)
	return l
}

func (*party) Resume()     {}
func (*party) Evict(error) {}

func (p *party) Deliver(d model.Delivery) bool {
	t, l := p.w.t, p.links[slices.IndexFunc(p.links, func(l *modelLink) bool { return l.id == d.Consumer.Value })]
	serial, _ := strconv.Atoi(d.Message.Type)
	c := l.pool.copies[serial]
	switch l.credit--; {
	case l.credit < 0:
		t.Fatalf("message %d is delivered without credit", serial)
	case c == nil || c.consumed || c.holder != nil:
		t.Fatalf("message %d is delivered from %+v, and is %+v", serial, l.pool.spec, c)
	case d.Redeliveries < c.count || d.Redeliveries > c.count && !c.countIsBound:
		t.Fatalf("message %d is delivered with the count %d, and is %+v", serial, d.Redeliveries, c)
	}
	if c.count, c.countIsBound, c.delivered, c.since = d.Redeliveries, false, true, p.w.now; l.presettled {
		p.consume(c)
	} else {
		c.holder, c.ref, l.held = l, d.Ref(), append(l.held, c)
	}
	return !p.stalled
}

func (p *party) consume(c *pooled) { c.consumed, p.unconfirmed = true, append(p.unconfirmed, c) }

// confirming returns the answer to a request that confirms what the party has consumed so far.
func (p *party) confirming() func() {
	consumed := p.unconfirmed
	p.unconfirmed = nil
	return func() {
		for _, c := range consumed {
			c.confirmed = true
		}
	}
}

// apply takes a message from its link.
func (p *party) apply(c *pooled, outcome session.Outcome) {
	l := c.holder
	l.held = slices.DeleteFunc(l.held, func(other *pooled) bool { return other == c })
	switch c.holder, c.outcome, c.since = nil, nil, p.w.now; outcome {
	case session.Accepted, session.Rejected:
		p.consume(c)
	case session.Retried:
		c.count++
	case session.Released:
	}
}

func (l *modelLink) request() {
	w := l.party.w
	switch choice := w.random.IntN(20); {
	case choice < 4:
		l.credit = w.random.IntN(8)
		l.SetCredit(l.credit)
	case choice < 8:
		l.drain(w.random.IntN(30), func() {})
	case choice < 9:
		counted := w.oneIn(2)
		l.forget(counted)
		l.Close(model.Seen{All: counted})
	case !l.party.committing:
		how := session.Settlement{Outcome: session.Outcome(w.random.IntN(7) % 4)}
		if !w.oneIn(3) {
			how.Tx, how.Unsettled = l.party.tx, l.party.tx != nil && w.oneIn(3)
		}
		some := slices.DeleteFunc(slices.Clone(l.held), func(c *pooled) bool { return w.oneIn(2) || c.outcome != nil && how.Tx == nil })
		w.random.Shuffle(len(some), func(i, j int) { some[i], some[j] = some[j], some[i] })
		l.settle(some, how)
	}
}

func (l *modelLink) settle(some []*pooled, how session.Settlement) {
	p := l.party
	var refs []model.MessageRef
	for _, c := range some {
		switch refs = append(refs, c.ref); {
		case how.Tx == nil:
			p.apply(c, how.Outcome)
		case c.outcome == nil:
			c.outcome, p.inTx = new(how), append(p.inTx, c)
		default:
			c.outcome.Unsettled = c.outcome.Unsettled && how.Unsettled
		}
	}
	p.w.must(l.Settle(refs, how))
}

func (l *modelLink) drain(credit int, done func()) {
	w, began := l.party.w, l.party.w.now
	l.credit = credit
	l.SetCredit(credit)
	l.Drain(func(unused int) {
		if unused != l.credit || l.closed {
			w.t.Fatalf("a drain leaves %d credits of %d, on a link that is closed: %t", unused, l.credit, l.closed)
		}
		for _, c := range l.pool.copies {
			if unused > 0 && !c.consumed && c.holder == nil && c.since <= began && c.since < w.now {
				w.t.Fatalf("a drain of %+v from action %d to %d has missed %+v", l.pool.spec, began, w.now, c)
			}
		}
		l.credit = 0
		done()
	})
}

// forget is the model's side of closing a link.
func (l *modelLink) forget(counted bool) {
	p, outcome := l.party, session.Released
	if counted {
		outcome = session.Retried
	}
	for _, c := range slices.Clone(l.held) {
		if c.outcome == nil {
			p.apply(c, outcome)
		}
	}
	l.closed, p.links = true, slices.DeleteFunc(p.links, func(other *modelLink) bool { return other == l })
	if l.pool.links--; l.pool.links == 0 && l.pool.spec.Sharing == model.SharedVolatile {
		clear(l.pool.copies)
	}
}

func (p *party) transact() {
	w, tx := p.w, p.tx
	switch {
	case p.committing:
	case tx == nil:
		w.ids++
		p.tx = &model.TxID{Local: int64(w.ids)}
		w.must(p.session.Begin(*p.tx))
	case w.oneIn(3):
		p.undoTx()
		p.session.Rollback(*tx, w.must)
	default:
		all := p.inTx
		for _, c := range all {
			p.apply(c, c.outcome.Outcome)
			c.since = notSure
		}
		confirm := p.confirming()
		p.tx, p.inTx, p.committing = nil, nil, true
		p.session.Commit(*tx, false, func(err error) {
			w.must(err)
			confirm()
			p.committing = false
			for _, c := range all {
				c.since = min(c.since, w.now)
			}
		})
	}
}

func (p *party) undoTx() {
	for _, c := range p.inTx {
		if c.outcome.Unsettled && !c.holder.closed {
			c.outcome, c.countIsBound = nil, true // a later close counts the delivery, since the application has had it
		} else {
			p.apply(c, session.Retried)
		}
	}
	p.tx, p.inTx = nil, nil
}

func (w *linkWorld) crash() {
	clear(w.parties)
	for _, pool := range w.pools {
		pool.links = 0
		for serial, c := range pool.copies {
			switch {
			case c.transient || c.confirmed:
				delete(pool.copies, serial)
			case c.consumed:
				c.since = notSure
			}
			c.holder, c.outcome, c.consumed, c.count, c.countIsBound = nil, nil, false, 0, true
			if c.delivered {
				c.count = 1
			}
		}
	}
	w.start(0)
}

// finish drains every pool, which fails if a message is missing, and then requires that nothing is left.
func (w *linkWorld) finish() {
	w.Settle()
	w.Call(func(*broker.Broker) {
		for _, p := range w.parties {
			if p != nil {
				p.undoTx()
				for len(p.links) > 0 {
					p.links[0].forget(true)
				}
				p.session.Drop()
			}
		}
	})
	clear(w.parties)
	w.now++
	drained := 0
	w.Call(func(b *broker.Broker) {
		for _, pool := range w.pools {
			w.party(b, 0).open(pool, true).drain(math.MaxInt32, func() { drained++ })
		}
	})
	w.now++
	if w.Settle(); drained != len(w.pools) {
		w.t.Errorf("%d drains have ended", drained)
	}
	w.openLink("undertaker", model.ConsumerSpec{Destination: destination("ActiveMQ.DLQ"), Presettled: true}, math.MaxInt32)
	w.requireEmpty()
}
