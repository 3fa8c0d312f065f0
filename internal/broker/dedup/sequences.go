package dedup

import (
	"cmp"
	"container/list"
	"slices"

	"github.com/keelmq/keelmq/internal/broker/commit"
	"github.com/keelmq/keelmq/internal/broker/memory"
	"github.com/keelmq/keelmq/internal/container"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/storage/record"
)

// producers knows which sequence numbers have been accepted from each producer. A highest number
// would not do: after a refusal and a later success, it would drop the resend of the refused message.
// A number that has been forgotten is accepted again.
type producers struct {
	pool         *memory.Pool
	limit        int
	byID         map[producerKey]*producer
	byConnection map[connectionKey]*container.Set[*producer]
	// recent has the producer that sent last at the back.
	recent list.List
	// changed is the producers whose rows the open record will carry.
	changed []*producer
}

type producerKey struct {
	user     string
	producer model.Handle
}

type connectionKey struct{ user, id string }

type producer struct {
	record.ProducerRow
	element        *list.Element
	changed, saved bool
}

const (
	// MaxProducers is the most producers that an index remembers.
	MaxProducers = 32768
	maxSpans     = 64
)

// Sequences is a set of numbers, as sorted runs that do not touch.
type Sequences []record.Span

func (s Sequences) search(n int64) int {
	i, _ := slices.BinarySearchFunc(s, n, func(span record.Span, n int64) int { return cmp.Compare(span.Last, n) })
	return i
}

func (s Sequences) Has(n int64) bool {
	i := s.search(n)
	return i < len(s) && s[i].First <= n
}

// With adds a run, and forgets the lowest run if there are too many.
func (s Sequences) With(span record.Span) Sequences {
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

// HasSequence reports whether a user's message with this id has been accepted.
func (x *Index) HasSequence(user string, id model.MessageID) bool {
	p := x.producers.byID[producerKey{user, id.Producer}]
	return p != nil && Sequences(p.Spans).Has(id.Sequence)
}

func (p *producer) connection() connectionKey { return connectionKey{p.User, p.Producer.Connection} }

func (all *producers) add(row record.ProducerRow) *producer {
	p := &producer{ProducerRow: row}
	all.pool.Add(memory.Duplicates, memory.SequencesBytes(row.Producer))
	p.element = all.recent.PushBack(p)
	all.byID[producerKey{row.User, row.Producer}] = p
	siblings := all.byConnection[p.connection()]
	if siblings == nil {
		siblings = new(container.Set[*producer])
		all.byConnection[p.connection()] = siblings
	}
	siblings.Add(p)
	return p
}

// AddSequences counts numbers as accepted. Call it last in the change that accepts their messages,
// since the numbers are stored only if that change waits for the log anyway.
func (x *Index) AddSequences(ch *commit.Change, user string, handle model.Handle, numbers ...record.Span) {
	all := &x.producers
	p := all.byID[producerKey{user, handle}]
	if p == nil {
		// Up to two producers go for each new one, so that the index shrinks if its limit was lowered.
		for range min(all.recent.Len()+1-all.limit, 2) {
			x.forget(all.recent.Front().Value.(*producer))
		}
		p = all.add(record.ProducerRow{ID: x.log.NextPosition(), Producer: handle, User: user})
	}
	for _, span := range numbers {
		p.Spans = Sequences(p.Spans).With(span)
	}
	p.LastUsed = x.log.LastPosition()
	all.recent.MoveToBack(p.element)
	if ch.WaitsForLog() && !p.changed {
		p.changed = true
		all.changed = append(all.changed, p)
		x.log.PromiseRow()
	}
}

// writeChanged adds the latest row of each changed producer to a record that is being sealed.
func (all *producers) writeChanged(r *commit.Record) {
	for _, p := range all.changed {
		if p.changed {
			p.changed, p.saved = false, true
			r.Add(record.SaveRow(&p.ProducerRow))
		}
	}
	clear(all.changed)
	all.changed = all.changed[:0]
}

func (x *Index) forget(p *producer) {
	all := &x.producers
	all.pool.Add(memory.Duplicates, -memory.SequencesBytes(p.Producer))
	all.recent.Remove(p.element)
	delete(all.byID, producerKey{p.User, p.Producer})
	siblings := all.byConnection[p.connection()]
	if siblings.Remove(p); siblings.Len() == 0 {
		delete(all.byConnection, p.connection())
	}
	if p.changed = false; p.saved {
		x.log.Erase(&p.ProducerRow)
	}
}

// ForgetConnection forgets the producers of a connection that has closed cleanly. It first waits for the
// connection's sends to commit. Until then the client may still lose its socket, reconnect and send them again.
func (x *Index) ForgetConnection(user, id string, reconnected func() bool) {
	key := connectionKey{user, id}
	if x.producers.byConnection[key] == nil {
		return
	}
	x.log.AfterNextCommit(func() {
		if all := x.producers.byConnection[key]; all != nil && !reconnected() {
			for _, p := range all.Snapshot() {
				x.forget(p)
			}
		}
	})
}
