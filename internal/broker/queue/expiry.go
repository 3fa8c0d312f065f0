package queue

import (
	"cmp"
	"slices"
	"time"

	"github.com/keelmq/keelmq/internal/broker/clock"
	"github.com/keelmq/keelmq/internal/broker/memory"
	"github.com/keelmq/keelmq/internal/container"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/storage/record"
)

// expirySweep finds the expired messages of a queue that no consumer reaches.
type expirySweep struct {
	// due is at or before the earliest expiration in the queue, or zero.
	due int64
	// notBefore keeps the sweeps of a deep queue to a small share of the store's time.
	notBefore time.Duration
	running   bool
}

// expirations says where in a level the entries that expire are, so that a sweep reads only the parts that are due.
type expirations struct {
	// spans cover every entry that expires, apart from those that a sweep is working on. They are in no order, and may overlap.
	spans []span
	// room is how many more entries the last span may grow over.
	room int
	// leftAlone covers the expired entries that a sweep could not remove, because consumers
	// had them or because their dead letters had to wait for room. It is zero if there are none.
	leftAlone span
}

// span is a range of positions, with a time at or before the earliest expiration in it.
type span struct {
	first, last model.Position
	earliest    int64
}

// spanEntries is about how many entries a sweep reads to find one that has expired.
const spanEntries = 1024

func (s span) join(other span) span {
	if s == (span{}) {
		return other
	}
	return span{min(s.first, other.first), max(s.last, other.last), min(s.earliest, other.earliest)}
}

// noteExpiration is called for each new entry, with zero for one that never expires.
func (l *Level) noteExpiration(p model.Position, expiration int64) {
	x, entry := &l.expirations, span{p, p, expiration}
	switch x.room--; {
	case expiration == 0:
	case x.room > 0:
		x.spans[len(x.spans)-1] = x.spans[len(x.spans)-1].join(entry)
		l.queue.expectExpiry(expiration)
	default:
		l.addSpan(entry)
		x.room = spanEntries
	}
}

// addSpan ignores a span in which nothing expires. The new span is the last of the list.
func (l *Level) addSpan(s span) {
	x := &l.expirations
	if s.earliest == 0 {
		return
	}
	// Consumers leave spans without entries behind. Joining neighbours keeps the list in proportion to the level.
	if int64(len(x.spans)) >= 64+4*l.depth/spanEntries {
		sortSpans(x.spans)
		joined := x.spans[:0]
		for pair := range slices.Chunk(x.spans, 2) {
			joined = append(joined, pair[0].join(pair[len(pair)-1]))
		}
		x.spans = joined
	}
	x.spans, x.room = append(x.spans, s), 0
	l.queue.expectExpiry(s.earliest)
}

func sortSpans(spans []span) {
	slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.first, b.first) })
}

func (q *Queue) expectExpiry(expiration int64) {
	q.expiry.due = model.Earlier(q.expiry.due, expiration)
	q.watch()
}

// recheckExpired is called when entries are given back, and when the broker may copy again.
func (l *Level) recheckExpired() {
	l.addSpan(l.expirations.leftAlone)
	l.expirations.leftAlone = span{}
}

// takeDueSpans returns the level's spans that have something expired by now, in order and without overlaps.
func (l *Level) takeDueSpans(now int64) (due []span) {
	x := &l.expirations
	var overlapping []span
	x.room, x.spans = 0, slices.DeleteFunc(x.spans, func(s span) bool {
		if s.earliest < now {
			overlapping = append(overlapping, s)
		} else {
			l.queue.expectExpiry(s.earliest)
		}
		return s.earliest < now
	})
	sortSpans(overlapping)
	for _, s := range overlapping {
		if last := len(due) - 1; last >= 0 && s.first <= due[last].last {
			due[last] = due[last].join(s)
		} else {
			due = append(due, s)
		}
	}
	return due
}

// sweep is one run over a queue's due spans. For each page of headers, it starts a job for the entries that have expired.
type sweep struct {
	queue *Queue
	now   int64
	began time.Duration
	todo  []levelSpan
}

type levelSpan struct {
	level *Level
	span
}

func (q *Queue) sweepExpired() {
	x, s := &q.expiry, q.set
	w := sweep{queue: q, now: s.Clock.Now(), began: s.Clock.Uptime()}
	if x.due == 0 || x.due >= w.now || x.running || w.began < x.notBefore {
		return
	}
	if x.due = 0; q.Kind == Internal || q.deleted {
		return
	}
	for _, l := range q.levels {
		for _, due := range l.takeDueSpans(w.now) {
			w.todo = append(w.todo, levelSpan{l, due})
		}
	}
	x.running = true
	new(w).next()
}

func (w *sweep) next() {
	q, s := w.queue, w.queue.set
	if len(w.todo) == 0 || q.deleted {
		q.expiry.running, q.expiry.notBefore = false, s.Clock.Uptime()+min(10*s.Clock.Since(w.began), 5*time.Minute)
		return
	}
	at, now := w.todo[0], w.now
	s.Log.Read(record.Read{
		Level: at.level.id, From: record.Place{Position: at.first}, To: record.Place{Position: at.last + 1}, MaxBytes: memory.PageBytes, HeadersOnly: true,
		Filter: func(h *model.Header, _ model.Position) bool { return h.Expired(now) },
	}, func(page record.Page) {
		if w.todo[0].first = page.Next.Position; page.Done {
			w.todo = w.todo[1:]
		}
		at.level.addSpan(span{at.first, page.Next.Position - 1, page.Expiration})
		w.expire(at.level, page.Entries)
	})
}

// expire disposes of a page's entries, and then goes on.
func (w *sweep) expire(l *Level, entries []record.Entry) {
	q, s := w.queue, w.queue.set
	if len(entries) == 0 || q.deleted {
		w.next()
		return
	}
	leaveAlone := func(first, last model.Position) {
		l.expirations.leftAlone = l.expirations.leftAlone.join(span{first, last, w.now - 1})
	}
	// A dead letter must wait while the disk is short. The sweep goes on to the messages that need no copy.
	first, last := entries[0].Position, entries[len(entries)-1].Position
	mayExpire := func(m *model.Message) bool {
		if !s.Disk.CopyingPaused() || !s.handler.CopiesExpired(q, m) {
			return true
		}
		leaveAlone(first, last)
		s.pausedSweeps.Add(q)
		return false
	}
	var positions []model.Position
	for _, e := range entries {
		if !l.Available(e.Position) || q.keeps(e.Position) {
			leaveAlone(e.Position, e.Position)
		} else if mayExpire(e.Message) {
			positions = append(positions, e.Position)
		}
	}
	if positions == nil {
		w.next()
		return
	}
	q.startAt(l, positions, &Job{Admit: mayExpire, Each: s.handler.Expire, Done: w.next})
}

// resumeSweeps is called when the broker may copy again.
func (s *Set) resumeSweeps() {
	paused := s.pausedSweeps.Items()
	s.pausedSweeps = container.Set[*Queue]{}
	clock.InSlices(s.Clock, paused, func(q *Queue) int {
		for _, l := range q.levels {
			l.recheckExpired()
		}
		q.expiry.notBefore = 0
		q.sweepExpired()
		return 0
	}, func() {})
}
