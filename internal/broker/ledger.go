package broker

import (
	"cmp"
	"container/list"
	"slices"

	"github.com/keelmq/keelmq/internal/storage/record"
)

// ledger knows which sequence numbers have been accepted from each producer, so
// that a failover client's resend is dropped. A high-water mark would not do:
// it would drop the resend of a message that was refused. A number that has
// been forgotten is accepted.
type ledger struct {
	byProducer   map[producerKey]*producerEntry
	byConnection map[connectionKey]*set[*producerEntry]
	// recent has the producer that sent last at the back.
	recent list.List
}

type producerKey struct {
	user     string
	producer record.Handle
}

type connectionKey struct{ user, id string }

type producerEntry struct {
	record.ProducerRow
	element      *list.Element
	dirty, saved bool
}

const (
	maxLedgerProducers = 32768
	maxSpans           = 64
)

// spans is a set of numbers, as sorted runs that do not touch.
type spans []record.Span

func (s spans) search(n int64) int {
	i, _ := slices.BinarySearchFunc(s, n, func(span record.Span, n int64) int { return cmp.Compare(span.Last, n) })
	return i
}

func (s spans) has(n int64) bool {
	i := s.search(n)
	return i < len(s) && s[i].First <= n
}

// with adds a run, and forgets the lowest if there are too many.
func (s spans) with(span record.Span) spans {
	from := s.search(span.First)
	if from > 0 && s[from-1].Last == span.First-1 {
		from--
	}
	to := from
	for ; to < len(s) && (s[to].First <= span.Last || s[to].First-1 == span.Last); to++ {
		span = record.Span{First: min(span.First, s[to].First), Last: max(span.Last, s[to].Last)}
	}
	if s = slices.Replace(s, from, to, span); len(s) > maxSpans {
		s = slices.Delete(s, 0, 1)
	}
	return s
}

func (l *ledger) has(user string, id record.MessageID) bool {
	e := l.byProducer[producerKey{user, id.Producer}]
	return e != nil && spans(e.Spans).has(id.Sequence)
}

func (e *producerEntry) connection() connectionKey {
	return connectionKey{e.User, e.Producer.Connection}
}

func (l *ledger) add(row record.ProducerRow) *producerEntry {
	if l.byProducer == nil {
		l.byProducer, l.byConnection = map[producerKey]*producerEntry{}, map[connectionKey]*set[*producerEntry]{}
	}
	e := &producerEntry{ProducerRow: row}
	e.element = l.recent.PushBack(e)
	l.byProducer[producerKey{row.User, row.Producer}] = e
	siblings := l.byConnection[e.connection()]
	if siblings == nil {
		siblings = new(set[*producerEntry])
		l.byConnection[e.connection()] = siblings
	}
	siblings.add(e)
	return e
}

// noteNumbers counts numbers as accepted, at the end of the group that accepts
// them. They reach the log only along with something else.
func (c *Core) noteNumbers(user string, producer record.Handle, numbers ...record.Span) {
	l := &c.ledger
	e := l.byProducer[producerKey{user, producer}]
	if e == nil {
		if l.recent.Len() >= maxLedgerProducers {
			c.forgetProducer(l.recent.Front().Value.(*producerEntry))
		}
		e = l.add(record.ProducerRow{ID: c.nextPosition(), Producer: producer, User: user})
	}
	for _, span := range numbers {
		e.Spans = spans(e.Spans).with(span)
	}
	e.LastUsed = c.lastPosition
	l.recent.MoveToBack(e.element)
	if c.group.logged && !e.dirty {
		e.dirty = true
		b := c.openBatch()
		b.producers = append(b.producers, e)
	}
}

func (c *Core) forgetProducer(e *producerEntry) {
	l := &c.ledger
	l.recent.Remove(e.element)
	delete(l.byProducer, producerKey{e.User, e.Producer})
	siblings := l.byConnection[e.connection()]
	if siblings.remove(e); siblings.len() == 0 {
		delete(l.byConnection, e.connection())
	}
	if e.dirty = false; e.saved {
		c.propose(record.EraseRow(&e.ProducerRow))
	}
}

// forgetProducersOf waits for the connection's sends to commit, since until
// then its client may still lose the socket and send them again.
func (c *Core) forgetProducersOf(connection connectionKey) {
	if c.ledger.byConnection[connection] == nil {
		return
	}
	c.eventually(func() {
		if entries := c.ledger.byConnection[connection]; entries != nil && c.connsByID[connection.id] == nil {
			for _, e := range entries.snapshot() {
				c.forgetProducer(e)
			}
		}
	})
}
