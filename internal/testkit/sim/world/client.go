package world

import (
	"fmt"
	"slices"
	"time"

	"github.com/keelmq/keelmq/internal/model"
)

// client is an application on a failover connection, which acts at random.
type client struct {
	w *world
	// id changes after a clean close.
	name, id string
	socket   *socket // nil while it has none
	// ready is set while the broker has accepted the connection, and the client has not begun to close it.
	ready, closing bool
	// frozenSince is when it first found its broker silent.
	frozenSince time.Duration

	// Transactions have the second producer.
	sequences   [2]int64
	unconfirmed []*sending
	consumers   []*consumer
	// tx is open, or waits for the answer to a commit in one phase. branches are past that.
	tx       *transaction
	branches []*transaction
	// awaited counts the other answers that are due on this socket.
	awaited int
	swept   bool
}

var actions = []struct {
	weight   int
	optional bool
	do       func(*client)
}{
	{10, false, (*client).send},
	{2, true, (*client).sendBurst},
	{12, false, (*client).acknowledge},
	{3, false, (*client).subscribe},
	{2, true, (*client).poison},
	{1, true, (*client).closeConsumer},
	{2, true, (*client).subscribeDurably},
	{1, true, (*client).subscribePlainly},
	{1, true, (*client).unsubscribe},
	{1, true, (*client).repeatKey},
	{3, true, (*client).beginLocal},
	{3, true, (*client).beginBranch},
	{4, false, (*client).finish},
	{2, false, (*client).decideAny},
	{1, true, (*client).hangUp},
	{1, true, (*client).reopen},
}

const maxClients = 6

var cleanCloses = counter("client: closed in good order")

func (w *world) addClient() *client {
	name := string(rune('u' + len(w.clients)))
	c := &client{w: w, name: name, id: name}
	w.clients = append(w.clients, c)
	w.spawn(&w.life, c.run)
	return c
}

func (c *client) run() {
	w := c.w
	for {
		if w.oneIn(2) {
			w.sleep(w.upTo(w.plan.thinkTime))
		} else {
			w.sleep(w.upTo(w.plan.latency))
		}
		switch {
		case c.socket == nil && w.phase != leaving:
			c.connect()
		case c.socket == nil || c.givesUp() || !c.ready:
		case w.phase == working:
			pick(w.scheduler, w.plan.actions...)(c)
		case w.phase == draining:
			c.drain()
		default:
			c.reopen()
		}
	}
}

// givesUp leaves a broker that sends no keep-alives. A client never leaves one that is merely slow to answer.
func (c *client) givesUp() bool {
	switch now := c.w.now; {
	case c.socket.term.p.life.frozenUntil <= now:
		c.frozenSince = now
	case now-c.frozenSince > silence:
		c.hangUp()
	}
	return c.socket == nil
}

func (c *client) connect() {
	if p := c.w.anyLeader(); p != nil {
		c.connectTo(p)
	}
}

func (c *client) connectTo(p *process) {
	c.w.trace("%s: connects to %s as %s", c.name, p.machine.Name, c.id)
	s, id := p.term.accept(c), c.id
	c.socket, c.frozenSince = s, c.w.now
	s.ask(func() {
		if err := s.connect(id); model.CodeOf(err) == model.ClientIDInvalid {
			s.closeAtBroker() // the broker has not yet noticed that its former connection is gone
			return
		} else if err != nil {
			c.w.must(err)
		}
		s.checkInDoubt()
		s.answer(c.restore)
	})
}

// restore does what a failover client does once it is connected.
func (c *client) restore() {
	c.ready = true
	for _, s := range c.unconfirmed {
		c.transmit(s)
	}
	c.restoreTransactions()
}

// hangUp closes the socket without a word. What was sent before still arrives.
func (c *client) hangUp() {
	s := c.socket
	s.ask(s.drop)
	c.lose(s)
}

func (c *client) lose(s *socket) {
	if c.socket != s {
		return
	}
	c.w.trace("%s: is disconnected", c.name)
	c.socket, c.ready, c.consumers, c.awaited, c.swept = nil, false, nil, 0, false
	c.unconfirmed = slices.DeleteFunc(c.unconfirmed, func(s *sending) bool { return !s.message.Persistent })
	if c.loseTransactions(); c.closing {
		c.closing, c.id = false, fmt.Sprint(c.name, c.w.next())
	}
	if c.w.phase != leaving && c.w.oneIn(2) {
		c.connect()
	}
}

// reopen closes the connection in good order, after which the client comes back under a new id.
func (c *client) reopen() {
	if len(c.unconfirmed) > 0 || c.tx != nil {
		return
	}
	c.w.trace("%s: closes", c.name)
	s := c.socket
	c.ready, c.closing = false, true
	s.ask(func() {
		s.release()
		s.session.Close(model.Seen{All: true}, s.covering(func() {
			c.w.count(cleanCloses)
			s.closeAtBroker()
		}))
	})
}

// awaitConfirmation asks for an answer once the broker has synced what the connection has done.
func (c *client) awaitConfirmation(confirmed func()) {
	s := c.socket
	c.awaited++
	s.ask(func() {
		s.session.Confirm(s.covering(func() {
			confirmed()
			s.answer(func() { c.awaited-- })
		}))
	})
}

// drain ends the client's transactions and consumes all that it can.
func (c *client) drain() {
	c.finish()
	for _, tx := range c.branches {
		c.decide(tx)
	}
	if !c.swept {
		c.swept = true
		c.sweep()
	}
	for _, consumer := range c.consumers {
		for run := consumer.firstRun(); len(run) > 0; run = consumer.firstRun() {
			c.settle(consumer, run, acceptRange, nil)
			c.awaitConfirmation(func() {})
		}
	}
}

func (c *client) idle() bool {
	return c.ready && c.swept && c.awaited == 0 && c.tx == nil && len(c.branches)+len(c.unconfirmed) == 0 &&
		!slices.ContainsFunc(c.consumers, func(consumer *consumer) bool { return len(consumer.held) > 0 })
}
