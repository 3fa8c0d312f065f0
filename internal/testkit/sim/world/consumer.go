package world

import (
	"fmt"
	"slices"
	"strings"

	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/model/selector"
	"github.com/keelmq/keelmq/internal/session"
)

// consumer belongs to one socket.
type consumer struct {
	handle model.Handle
	box    *mailbox // nil for a plain subscriber
	colour string
	// held is what the client has received and not settled, in the order of delivery.
	held []*held

	// The rest is the broker's.
	receiver   *session.Receiver
	gone       bool
	broadcasts map[parcelKey]bool
}

func (c *consumer) String() string { return "consumer " + c.handle.String() }

type held struct {
	parcel *messageCopy // nil for a plain subscriber
	ref    model.MessageRef
	stamp  stamp
	// had is set once the application has had it, and tx while a transaction has acknowledged it.
	had bool
	tx  *transaction
}

// acknowledgement names the fate of one outside a transaction.
type acknowledgement struct{ *messageCopy }

func (a acknowledgement) String() string { return "the acknowledgement of " + a.messageCopy.String() }

const (
	maxConsumers     = 4
	maxSubscriptions = 4
)

var (
	acksConfirmed        = counter("consumer: acknowledgement confirmed")
	subscriptionsDeleted = counter("consumer: durable subscription deleted")
)

func (c *client) open(b *mailbox, colour string, spec model.ConsumerSpec) {
	w, s := c.w, c.socket
	consumer := &consumer{handle: model.Handle{Connection: c.id, Value: w.next()}, box: b, colour: colour, broadcasts: map[parcelKey]bool{}}
	switch {
	case b == nil:
	case b.owner != nil:
		_, spec.Subscription, _ = strings.Cut(b.name, ":")
		spec.Destination = model.Destination{Kind: model.Topic, Name: b.topic}
	default:
		spec.Destination = model.Destination{Kind: model.Queue, Name: b.name}
	}
	if spec.Handle = consumer.handle; colour != "" {
		var err error
		spec.Selector, err = selector.Parse("colour = '" + colour + "'")
		w.must(err)
	}
	w.trace("%s: opens %s on %s %s %s, prefetch %d", c.name, consumer, spec.Destination, spec.Subscription, colour, spec.Prefetch)
	c.consumers = append(c.consumers, consumer)
	s.ask(func() {
		var err error
		s.consumers = append(s.consumers, consumer)
		consumer.receiver, err = s.session.OpenReceiver(spec)
		w.must(err)
	})
	if b != nil && !b.confirmed {
		c.awaitConfirmation(func() {
			w.trace("%s: confirms %s", s.term.p.machine.Name, b.name)
			b.confirmed = true
		})
	}
}

func (c *client) anySpec() model.ConsumerSpec {
	return model.ConsumerSpec{Prefetch: pick(c.w.scheduler, 1, 3, 10, 100)}
}

func (c *client) anyColour() string { return pick(c.w.scheduler, "", "", "", "red", "blue") }

func (c *client) boxes(keep func(*mailbox) bool) []*mailbox {
	return slices.DeleteFunc(slices.Clone(c.w.ledger.boxes), func(b *mailbox) bool { return !keep(b) })
}

func (c *client) consumes(b *mailbox) bool {
	return slices.ContainsFunc(c.consumers, func(consumer *consumer) bool { return consumer.box == b })
}

func (c *client) subscribe() {
	if len(c.consumers) < maxConsumers {
		c.open(pick(c.w.scheduler, c.boxes(func(b *mailbox) bool { return b.owner == nil })...), c.anyColour(), c.anySpec())
	}
}

func (c *client) subscribePlainly() {
	if len(c.consumers) < maxConsumers && len(c.w.topics) > 0 {
		spec := c.anySpec()
		spec.Destination = model.Destination{Kind: model.Topic, Name: strings.Replace(pick(c.w.scheduler, c.w.topics...), newsTopic, c.w.edition, 1)}
		c.open(nil, c.anyColour(), spec)
	}
}

func (c *client) subscribeDurably() {
	own := c.boxes(func(b *mailbox) bool { return b.owner == c && !b.retired })
	if len(c.w.topics) > 0 && len(own) < maxSubscriptions && c.w.oneIn(2) {
		c.subscribeAnew(pick(c.w.scheduler, c.w.topics...), c.anyColour())
	} else if own = slices.DeleteFunc(own, c.consumes); len(own) > 0 {
		b := pick(c.w.scheduler, own...)
		c.open(b, b.colour, c.anySpec())
	}
}

func (c *client) subscribeAnew(topic, colour string) {
	w := c.w
	b := &mailbox{name: fmt.Sprint(c.name, ":s", w.next()), topic: topic, colour: colour, owner: c}
	w.ledger.boxes = append(w.ledger.boxes, b)
	// A topic's first subscription is the one that a replaced leader cannot allow for.
	if b.topic == newsTopic {
		w.edition = fmt.Sprint(newsTopic, ".", w.next())
		b.topic = w.edition
	}
	c.open(b, b.colour, c.anySpec())
}

func (c *client) unsubscribe() {
	if own := c.boxes(func(b *mailbox) bool { return b.owner == c && !b.retired && !c.consumes(b) }); len(own) > 0 {
		c.delete(pick(c.w.scheduler, own...))
	}
}

func (c *client) delete(b *mailbox) {
	w, s := c.w, c.socket
	w.trace("%s: deletes %s", c.name, b.name)
	b.retired = true
	s.ask(func() {
		s.session.Unsubscribe("", strings.TrimPrefix(b.name, c.name+":"), func(err error) {
			if err == nil {
				w.count(subscriptionsDeleted)
			} else if model.CodeOf(err) != model.DestinationInvalid {
				w.must(err)
			}
		})
	})
	c.awaitConfirmation(func() {})
}

// sweep leaves no box without a consumer that takes everything. The first client sees to the queues.
func (c *client) sweep() {
	for _, b := range c.w.ledger.boxes {
		switch {
		case b.owner == c && b.retired:
			c.delete(b)
		case b.owner == c && !c.consumes(b), b.owner == nil && c == c.w.clients[0]:
			c.open(b, b.colour, model.ConsumerSpec{Prefetch: 100})
		}
	}
}

func (c *client) closeConsumer() {
	if len(c.consumers) == 0 {
		return
	}
	i := c.w.random.IntN(len(c.consumers))
	consumer := c.consumers[i]
	c.consumers = slices.Delete(c.consumers, i, i+1)
	var seen model.Seen
	for _, h := range consumer.held {
		if h.had && h.tx == nil {
			seen.Last = h.ref.Position
		}
	}
	c.w.trace("%s: closes %s, having had position %x", c.name, consumer, seen.Last)
	c.socket.ask(func() {
		consumer.gone = true
		consumer.receiver.Close(seen)
	})
}

// firstRun returns the oldest deliveries that are next to one another and in no transaction.
func (c *consumer) firstRun() []*held {
	run := c.held
	for len(run) > 0 && run[0].tx != nil {
		run = run[1:]
	}
	if end := slices.IndexFunc(run, func(h *held) bool { return h.tx != nil }); end >= 0 {
		run = run[:end]
	}
	return slices.Clone(run)
}

// anyRun returns the start of some consumer's first run, or nothing.
func (c *client) anyRun() (*consumer, []*held) {
	busy := slices.DeleteFunc(slices.Clone(c.consumers), func(consumer *consumer) bool { return len(consumer.firstRun()) == 0 })
	if len(busy) == 0 {
		return nil, nil
	}
	consumer := pick(c.w.scheduler, busy...)
	run := consumer.firstRun()
	return consumer, run[:1+c.w.random.IntN(len(run))]
}

func (c *client) acknowledge() {
	w := c.w
	consumer, run := c.anyRun()
	if consumer == nil {
		return
	}
	tx := c.tx
	if tx != nil && (tx.phase != open || tx.replays || consumer.box == nil || w.oneIn(4)) {
		tx = nil
	}
	if w.oneIn(3) {
		c.settle(consumer, run[len(run)-1:], acceptOne, tx)
	} else {
		c.settle(consumer, run, acceptRange, tx)
	}
	if tx == nil && w.oneIn(2) {
		c.awaitConfirmation(func() {})
	}
}

func (c *client) poison() {
	if consumer, run := c.anyRun(); consumer != nil && consumer.box != nil && consumer.box.name != deadLetters {
		c.settle(consumer, run[len(run)-1:], reject, nil)
	}
}

type ackKind uint8

const (
	acceptRange ackKind = iota
	acceptOne
	reject
)

// settle acknowledges a run. The application has had that, and all that was delivered before it.
func (c *client) settle(consumer *consumer, run []*held, kind ackKind, tx *transaction) {
	w, s, last := c.w, c.socket, run[len(run)-1]
	for _, h := range consumer.held[:slices.Index(consumer.held, last)+1] {
		if h.had = true; h.parcel != nil {
			w.ledger.had(h.parcel, h.stamp)
		}
	}
	messages := model.Range{First: run[0].ref, Last: last.ref, Count: len(run)}
	var id *model.TxID
	if tx == nil {
		consumer.held = slices.DeleteFunc(consumer.held, func(h *held) bool { return slices.Contains(run, h) })
	} else {
		id = &tx.id
		for _, h := range run {
			h.tx = tx
		}
	}
	s.ask(func() {
		for _, h := range run {
			if h.parcel != nil {
				s.claim(h.parcel, kind, tx)
			}
		}
		switch kind {
		case acceptRange:
			w.must(consumer.receiver.AcceptRange(messages, id))
		case acceptOne:
			w.must(consumer.receiver.Accept(messages.Last, id))
		case reject:
			w.must(consumer.receiver.Reject(messages, id, model.Rejection{}))
		}
	})
}

func (s *socket) claim(p *messageCopy, kind ackKind, tx *transaction) {
	c := claim{kind: consumed, term: s.term.number}
	if kind == reject {
		c.kind = poisoned
	}
	if tx != nil {
		c.fate = &tx.fate
	} else {
		c.fate = &outcome{name: acknowledgement{p}, asked: true}
		s.unconfirmed = append(s.unconfirmed, c.fate)
	}
	s.w.trace("%s: takes %s, of kind %d, for %s", s.term.p.machine.Name, acknowledgement{p}, kind, c.fate.name)
	s.w.ledger.claim(p, c)
}
