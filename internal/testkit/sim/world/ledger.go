package world

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"

	"github.com/keelmq/keelmq/internal/codec/primitive"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/storage/record"
)

// ledger checks the brokers' answers and deliveries against what the clients asked for. It never looks
// inside a broker. An answer counts once it is given, whether or not the client hears it.
//
// A leader that has been replaced may go on delivering for a while, so what the brokers
// do is ordered by term first, and only then by time.
type ledger struct {
	w       *world
	notes   []*note
	boxes   []*mailbox
	parcels map[parcelKey]*messageCopy
	// fronts is the latest message of each run to have been delivered for the first time.
	fronts     map[run]*note
	deliveries int
	// wall is a leader's clock at the last locked call, and latestWall the latest time that any leader has read, in Unix milliseconds.
	wall, latestWall int64
	// latestWallWithoutRoom is the latest that a leader has read while its dead letters had to wait for room.
	latestWallWithoutRoom int64
}

// mailbox is a queue or a durable subscription.
type mailbox struct {
	name string
	// topic is the topic that the box subscribes to, if any, and colour its selector.
	topic, colour string
	// owner is set for a durable subscription.
	owner *client
	// confirmed is set once a broker has said that it exists, and retired once a client has asked to delete it.
	confirmed, retired bool
}

// note is a message as its sender knows it.
type note struct {
	message *model.Message
	colour  string
	fate    *outcome
	// owed is the boxes that must get the message if the send takes effect.
	owed []*mailbox
	// stream is the producer or transaction within which it keeps its order, or empty.
	stream string
	serial int
	// delay and repeats are its schedule. due is the earliest time at which it may be delivered.
	// term is the last term in which a broker received it.
	delay, due int64
	repeats    int
	term       uint64
	// tries counts how often clients have sent it.
	tries   int
	parcels []*messageCopy
}

func (n *note) String() string { return "m" + strconv.Itoa(n.serial) }

// outcome is whether a send, an acknowledgement or a whole transaction took effect.
// Answers and deliveries are evidence of that, and none may contradict another.
type outcome struct {
	name fmt.Stringer
	// asked is set once a request that may make it take effect has reached a broker.
	asked, prepared bool
	verdict         verdict
	evidence        string
}

type verdict uint8

const (
	unknown verdict = iota
	done
	undone
)

// messageCopy is one copy of a note. A dead letter, each redelivery by the broker and each repeat is another.
type messageCopy struct {
	parcelKey
	position model.Position
	holder   *consumer
	// firstHad is the earliest delivery that reached an application.
	firstHad, lastUnflagged, last stamp
	claims                        []claim
}

type parcelKey struct {
	note *note
	// origin is set for a dead letter.
	box, origin *mailbox
	repeat      model.MessageID
	retry       int32
}

func (p *messageCopy) String() string { return p.note.String() + " in " + p.box.name }

// stamp orders deliveries. The zero stamp is none.
type stamp struct {
	term   uint64
	serial int
}

func (s stamp) before(o stamp) bool {
	return s.term < o.term || s.term == o.term && s.serial < o.serial
}

// claim is a reason for a parcel to have left its box.
type claim struct {
	kind claimKind
	term uint64
	fate *outcome
}

type claimKind uint8

const (
	consumed claimKind = iota
	poisoned
	// passedOn is the evidence of a dead letter or a redelivery.
	passedOn
)

// run identifies a sequence of messages that must be delivered in order.
type run struct {
	box                   *mailbox
	term                  uint64
	stream, colour, group string
	priority              uint8
}

var (
	repeatsFlagged    = counter("delivery: repeated, with its flag")
	expiriesSeen      = counter("delivery: dead letter of an expired message")
	poisonsSeen       = counter("delivery: dead letter of a poisoned message")
	retriesSeen       = counter("delivery: retried by the broker")
	schedulesSeen     = counter("delivery: scheduled")
	recurrencesSeen   = counter("delivery: scheduled to repeat")
	durablesSeen      = counter("delivery: to a durable subscription, from an earlier term")
	broadcastsSeen    = counter("delivery: to a plain subscriber")
	largeSeen         = counter("delivery: of a message that took several records")
	transientsSeen    = counter("delivery: not persistent")
	doubtsTakenEffect = counter("delivery: of what was never confirmed")
)

func (l *ledger) box(name string) *mailbox {
	i := slices.IndexFunc(l.boxes, func(b *mailbox) bool { return b.name == name })
	if i < 0 {
		l.w.violate(Invented, "there is no queue or subscription %q", name)
	}
	return l.boxes[i]
}

func (b *mailbox) takes(n *note) bool {
	for _, d := range members(n.message.Destination) {
		if d.IsQueue() && d.Name == b.name || !d.IsQueue() && d.Name == b.topic && likes(b.colour, n) {
			return true
		}
	}
	return false
}

func likes(colour string, n *note) bool { return colour == "" || colour == n.colour }

func (l *ledger) add(n *note) {
	n.serial, l.notes = len(l.notes), append(l.notes, n)
	n.message.Type = strconv.Itoa(n.serial)
	for _, b := range l.boxes {
		if b.confirmed && b.takes(n) {
			n.owed = append(n.owed, b)
		}
	}
}

// readClock notes a leader's clock. A delay may start after its message has arrived, as at a commit.
// So if the clock has gone back, each scheduled message may be due earlier than was first computed.
func (l *ledger) readClock(wall int64) {
	if wall < l.wall {
		for _, n := range l.notes {
			if n.due != 0 {
				n.due = min(n.due, wall+n.delay)
			}
		}
	}
	l.wall, l.latestWall = wall, max(l.latestWall, wall)
}

// decide notes evidence. A contradiction is a violation of the given kind.
func (l *ledger) decide(f *outcome, v verdict, kind Kind, evidence string) {
	if f.verdict == unknown {
		f.verdict, f.evidence = v, evidence
	} else if f.verdict != v {
		l.w.violate(kind, "%s: %s, and yet %s", f.name, f.evidence, evidence)
	}
}

func (l *ledger) confirm(f *outcome) { l.decide(f, done, Repeated, "it was confirmed") }

func (l *ledger) cancel(f *outcome, why string) { l.decide(f, undone, Invented, why) }

func (l *ledger) claim(p *messageCopy, c claim) {
	if p.claims = append(p.claims, c); p.last.term > c.term {
		l.cameBack(p, c)
	}
}

func (l *ledger) cameBack(p *messageCopy, c claim) {
	l.decide(c.fate, undone, Repeated, fmt.Sprintf("%s was delivered again in term %d", p, p.last.term))
}

// had notes that a delivery has reached an application.
func (l *ledger) had(p *messageCopy, at stamp) {
	if p.firstHad == (stamp{}) || at.before(p.firstHad) {
		p.firstHad = at
	}
	l.checkFlag(p)
}

func (l *ledger) checkFlag(p *messageCopy) {
	if p.firstHad != (stamp{}) && p.firstHad.before(p.lastUnflagged) {
		l.w.violate(Unflagged, "an application had %s in term %d, and it is delivered again in term %d without the flag", p, p.firstHad.term, p.lastUnflagged.term)
	}
}

// deliver checks a delivery. It returns no parcel for a plain subscriber.
func (l *ledger) deliver(t *term, c *consumer, d model.Delivery) (*messageCopy, stamp) {
	w, n := l.w, l.noteOf(d.Message)
	l.deliveries++
	at := stamp{t.number, l.deliveries}
	w.trace("%s: delivers %s to %s at position %x, count %d", t.p.machine.Name, n, c, d.Position, d.Redeliveries)
	switch {
	case !n.fate.asked:
		w.violate(Invented, "%s is delivered, and nobody has asked to commit %s", n, n.fate.name)
	case !likes(c.colour, n):
		w.violate(Invented, "%s gets %s, which its selector turns down", c, n)
	case d.Message.Expired(t.wall):
		w.violate(Untimely, "%s is delivered %d ms after it expired", n, t.wall-d.Message.Expiration)
	case n.delay > 0 && l.latestWall < n.due:
		w.violate(Untimely, "%s is delivered %d ms before it is due", n, n.due-l.latestWall)
	}
	if n.fate.verdict == unknown && n.term < t.number {
		w.count(doubtsTakenEffect)
	}
	if n.fate.verdict != done {
		l.decide(n.fate, done, Invented, n.String()+" was delivered")
	}
	key := parcelKey{note: n, box: c.box, retry: d.Message.Redeliveries}
	if n.repeats > 0 {
		key.repeat = d.Message.ID
	}
	if c.box == nil {
		if c.broadcasts[key] {
			w.violate(Duplicated, "%s gets %s twice", c, n)
		}
		c.broadcasts[key] = true
		w.count(broadcastsSeen)
		return nil, at
	}
	if c.box.name == deadLetters {
		key.origin = l.originOf(d.Message)
	}
	p := l.parcel(key)
	if p.position == 0 {
		p.position = d.Position
		l.firstDelivery(p, at)
	}
	l.anyDelivery(p, c, d, at)
	return p, at
}

func (l *ledger) noteOf(m *model.Message) *note {
	serial, err := strconv.Atoi(m.Type)
	if err != nil || serial < 0 || serial >= len(l.notes) || !bytes.Equal(m.Content, l.notes[serial].message.Content) {
		l.w.violate(Invented, "message %q is delivered with content that nobody sent", m.Type)
	}
	return l.notes[serial]
}

func (l *ledger) originOf(deadLetter *model.Message) *mailbox {
	if v, _ := primitive.Lookup(deadLetter.Properties, "dlqSubscription"); v.Kind() == primitive.KindString {
		return l.box(v.Text())
	}
	return l.box(deadLetter.OriginalDestination.Name)
}

func (l *ledger) parcel(key parcelKey) *messageCopy {
	p := l.parcels[key]
	if p == nil {
		p = &messageCopy{parcelKey: key}
		l.parcels[key], key.note.parcels = p, append(key.note.parcels, p)
	}
	return p
}

func (l *ledger) firstDelivery(p *messageCopy, at stamp) {
	w, n, m := l.w, p.note, p.note.message
	switch {
	case p.origin != nil:
		source := parcelKey{note: n, box: p.origin, repeat: p.repeat}
		if p.origin.name == retryQueue {
			source.retry = 1
		}
		if l.passOn(l.parcel(source), p, at) {
			w.count(poisonsSeen)
		} else {
			w.count(expiriesSeen)
		}
	case !p.box.takes(n):
		w.violate(Invented, "%s was not sent there", p)
	case p.retry > 0:
		l.passOn(l.parcel(parcelKey{note: n, box: p.box, repeat: p.repeat, retry: p.retry - 1}), p, at)
		w.count(retriesSeen)
	case n.repeats > 0:
		w.count(recurrencesSeen)
	case n.delay > 0:
		w.count(schedulesSeen)
	case m.Expired(l.latestWallWithoutRoom):
		// Consumers went past the message while its dead letter waited. The clock has since been set back, so it is live again.
	case n.stream != "":
		r := run{p.box, at.term, n.stream, n.colour, m.GroupID, m.Priority}
		if front := l.fronts[r]; front != nil && front.serial > n.serial {
			w.violate(Disordered, "%s is delivered after %s, which %s sent later", p, front, n.stream)
		}
		l.fronts[r] = n
	}
	switch {
	case !m.Persistent:
		w.count(transientsSeen)
	case len(m.Content) > record.PartBytes:
		w.count(largeSeen)
	case p.box.owner != nil && n.term < at.term:
		w.count(durablesSeen)
	}
}

// passOn notes that one parcel has become another, and reports whether poison rather than expiry did that.
func (l *ledger) passOn(from, to *messageCopy, at stamp) (poison bool) {
	poison = from.claimed(poisoned)
	if !poison && !from.note.message.Expired(l.latestWall) || !from.box.takes(from.note) {
		l.w.violate(Invented, "%s has become %s, and was neither poisoned nor expired", from, to)
	}
	l.claim(from, claim{passedOn, at.term, &outcome{name: from, verdict: done, evidence: "it became " + to.String()}})
	return poison
}

// claimed reports whether a claim of that kind may have taken effect.
func (p *messageCopy) claimed(kind claimKind) bool {
	return slices.ContainsFunc(p.claims, func(c claim) bool { return c.kind == kind && c.fate.verdict != undone })
}

func (l *ledger) anyDelivery(p *messageCopy, c *consumer, d model.Delivery, at stamp) {
	w := l.w
	if p.position != d.Position {
		w.violate(Duplicated, "%s is stored twice, at positions %x and %x", p, p.position, d.Position)
	}
	if p.last.before(at) {
		if p.last.term == at.term && p.holder != nil && !p.holder.gone {
			w.violate(Duplicated, "%s is delivered to %s while %s has it", p, c, p.holder)
		}
		p.last, p.holder = at, c
	}
	for _, claim := range p.claims {
		switch f := claim.fate; {
		case claim.term > at.term || f.verdict == undone:
		case f.verdict == unknown && (claim.term == at.term || f.prepared):
			w.violate(Repeated, "%s is delivered again in spite of %s", p, f.name)
		default:
			l.cameBack(p, claim)
		}
	}
	if d.Redeliveries == 0 && p.lastUnflagged.before(at) {
		p.lastUnflagged = at
	} else if d.Redeliveries > 0 && p.firstHad != (stamp{}) {
		w.count(repeatsFlagged)
	}
	l.checkFlag(p)
}

// balance checks that no confirmed message is missing. Every box must have been drained, in the given term.
func (l *ledger) balance(term uint64) {
	// What is not persistent need last only as long as its term, and leaves no dead letter.
	lasts := func(n *note, b *mailbox) bool {
		return !b.retired && (n.message.Persistent || n.term == term && n.message.Expiration == 0)
	}
	for _, n := range l.notes {
		if n.fate.verdict == unknown && slices.ContainsFunc(n.owed, func(b *mailbox) bool { return lasts(n, b) }) {
			l.cancel(n.fate, n.String()+" never arrived")
		}
	}
	for _, n := range l.notes {
		for _, b := range n.owed {
			copies := 0
			for _, p := range n.parcels {
				if p.box == b && p.retry == 0 {
					copies++
				}
			}
			if copies > n.repeats+1 {
				l.w.violate(Duplicated, "%s came out of %s %d times, and was to repeat %d times", n, b.name, copies, n.repeats)
			}
			if copies <= n.repeats && n.fate.verdict == done && lasts(n, b) {
				l.w.violate(Lost, "%s is missing from %s; of %s, %s", n, b.name, n.fate.name, n.fate.evidence)
			}
		}
		for _, p := range n.parcels {
			l.balanceParcel(p, lasts(n, p.box))
		}
	}
}

func (l *ledger) balanceParcel(p *messageCopy, lasts bool) {
	moved := p.claimed(passedOn)
	for _, c := range p.claims {
		if moved && c.kind == consumed && c.fate.verdict == done {
			l.w.violate(Duplicated, "%s was both consumed and passed on", p)
		}
	}
	consumed := slices.ContainsFunc(p.claims, func(c claim) bool { return c.kind == consumed && c.fate.asked && c.fate.verdict != undone })
	if lasts && !moved && !consumed && (p.note.message.Persistent || !p.claimed(poisoned)) {
		l.w.violate(Lost, "%s is gone, and was neither consumed nor made a dead letter", p)
	}
}
