package world

import (
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/keelmq/keelmq/internal/codec/primitive"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/session"
	"github.com/keelmq/keelmq/internal/storage/record"
	"github.com/keelmq/keelmq/internal/testkit/sim"
)

// sending is a note under one message id. An application that repeats a key gives it another.
type sending struct {
	note    *note
	message *model.Message
}

// kind is what is special about a message.
type kind uint8

const (
	ordinary kind = iota
	transient
	grouped
	keyed
	expiring
	scheduled
	recurring
	kinds
)

func (k kind) String() string {
	return [...]string{"ordinary", "transient", "grouped", "keyed", "expiring", "scheduled", "recurring"}[k]
}

// maxUnconfirmed is a producer's window.
const maxUnconfirmed = 32

var (
	sendsConfirmed = counter("send: confirmed")
	resendsDropped = counter("send: repeated after it had taken effect")
	keysRepeated   = counter("send: key repeated")
	quotaRefusals  = counter("send: refused by a quota")
	diskRefusals   = counter("send: refused for a full disk")
)

var randomBytes = sync.OnceValue(func() []byte {
	b := make([]byte, 2*record.PartBytes)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b) // it never fails
	return b
})

func noise(offset, size int) []byte { return randomBytes()[offset:][:size:size] }

func members(d model.Destination) []model.Destination {
	return mapped(strings.Split(d.Name, ","), func(name string) model.Destination { return model.ParseDestination(name, d.Kind) })
}

func (c *client) nextID(producer int) model.MessageID {
	c.sequences[producer]++
	return model.MessageID{Producer: model.Handle{Connection: c.id, Value: int64(producer)}, Sequence: c.sequences[producer]}
}

func (c *client) compose(to string, k kind, tx *transaction) *sending {
	w := c.w
	to = strings.Replace(to, newsTopic, w.edition, 1)
	m := &model.Message{Header: model.Header{Destination: model.ParseDestination(to, model.Queue), Persistent: true, Priority: pick[uint8](w.scheduler, 4, 4, 9)}}
	n := &note{message: m, colour: pick(w.scheduler, "red", "blue"), stream: c.id}
	if tx == nil {
		m.ID, n.fate = c.nextID(0), &outcome{name: n}
	} else {
		m.ID, n.fate, n.stream = c.nextID(1), &tx.fate, tx.String()
	}
	size := pick(w.scheduler, 0, 20, 200, 200, 1500, 6000)
	if w.oneIn(w.plan.largeOneIn) {
		size = record.PartBytes + 1 + w.random.IntN(4096)
	}
	m.Content = noise(w.random.IntN(4096), size)
	properties := primitive.Map{"colour": primitive.String(n.colour)}
	switch {
	case k == transient && (tx == nil || !tx.replays):
		m.Persistent = false
	case k == grouped:
		m.GroupID = n.colour + pick(w.scheduler, "1", "2")
	case k == keyed && tx == nil:
		properties["_AMQ_DUPL_ID"], w.keyed = primitive.Long(w.next()), append(w.keyed, n)
	case k == expiring && to != retryQueue:
		m.Expiration = sim.Epoch.Add(w.now + w.upTo(1500*time.Millisecond)).UnixMilli()
	case k == recurring:
		n.repeats = 1 + w.random.IntN(2)
		properties["AMQ_SCHEDULED_REPEAT"], properties["AMQ_SCHEDULED_PERIOD"] = primitive.Long(int64(n.repeats)), primitive.Long(1+w.random.Int64N(400))
		fallthrough
	case k == scheduled:
		n.delay = 1 + w.random.Int64N(1500)
		properties["AMQ_SCHEDULED_DELAY"] = primitive.Long(n.delay)
	default:
		k = ordinary
	}
	var err error
	m.Properties, err = primitive.AppendMap(nil, properties)
	w.must(err)
	w.ledger.add(n)
	w.trace("%s: sends %s to %s in %s: %s, %s, %d bytes", c.name, n, to, n.stream, k, n.colour, size)
	return &sending{n, m}
}

func (c *client) send() {
	to, k := pick(c.w.scheduler, c.w.plan.destinations...), pick(c.w.scheduler, c.w.plan.kinds...)
	switch tx := c.tx; {
	case tx != nil && tx.phase == open && len(tx.sends) < maxUnconfirmed && !c.w.oneIn(4):
		s := c.compose(to, k, tx)
		tx.sends = append(tx.sends, s)
		c.transmitIn(tx, s)
	case len(c.unconfirmed) < maxUnconfirmed:
		c.sendAlone(c.compose(to, k, nil))
	}
}

// sendAlone sends outside a transaction.
func (c *client) sendAlone(s *sending) {
	c.unconfirmed = append(c.unconfirmed, s)
	c.transmit(s)
}

func (c *client) sendBurst() {
	for range c.w.random.IntN(8) {
		c.send()
	}
}

// repeatKey is an application that sends a message again because it does not know what became of it.
func (c *client) repeatKey() {
	w := c.w
	if len(w.keyed) == 0 || len(c.unconfirmed) >= maxUnconfirmed {
		return
	}
	n := pick(w.scheduler, w.keyed[max(0, len(w.keyed)-4):]...)
	if n.fate.verdict == undone {
		return
	}
	w.trace("%s: repeats the key of %s", c.name, n)
	w.count(keysRepeated)
	s := &sending{n, new(*n.message)}
	s.message.ID, n.stream = c.nextID(0), ""
	c.sendAlone(s)
}

func (c *client) transmit(s *sending) {
	w, socket, n := c.w, c.socket, s.note
	n.tries++
	socket.send(s, nil, func(err error) {
		if err == nil {
			socket.confirm(n.fate, sendsConfirmed)
		}
		socket.answer(func() {
			c.unconfirmed = slices.DeleteFunc(c.unconfirmed, func(other *sending) bool { return other == s })
			// A refusal says nothing of an earlier try.
			if err != nil && n.tries == 1 {
				w.ledger.cancel(n.fate, "it was refused")
			}
		})
	})
}

func (s *socket) send(what *sending, tx *transaction, then func(error)) {
	w, t, n := s.w, s.term, what.note
	s.put(request{isSend: true, handle: func() {
		w.trace("%s: takes %s", t.p.machine.Name, n)
		if n.fate.verdict == done {
			w.count(resendsDropped)
		}
		n.term, n.due, t.lastSendAt = t.number, model.Earlier(n.due, t.wall+n.delay), t.p.uptime()
		var id *model.TxID
		if tx != nil {
			id = &tx.id
		} else {
			n.fate.asked = true
		}
		answered := s.expect()
		s.producers[what.message.ID.Producer.Value].Send(new(*what.message), id, session.Awaited, func(err error) {
			if answered(); err != nil {
				s.refused(n, err)
			}
			then(err)
		})
	}})
}

func (s *socket) refused(n *note, err error) {
	w := s.w
	w.trace("%s: refuses %s: %v", s.term.p.machine.Name, n, err)
	// If the client does not hear this, it sends the message again, behind later ones.
	n.stream = ""
	switch {
	case s.session.Closed():
	case model.CodeOf(err) != model.LimitReached:
		w.must(err)
	case strings.Contains(err.Error(), "disk"):
		w.count(diskRefusals)
	default:
		w.count(quotaRefusals)
	}
}
