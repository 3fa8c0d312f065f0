package queue

import (
	"math"
	"slices"

	"github.com/keelmq/keelmq/internal/broker/commit"
	"github.com/keelmq/keelmq/internal/broker/departure"
	"github.com/keelmq/keelmq/internal/model"
)

// pairing is a cached entry and the attachment that it would go to.
type pairing struct {
	to     *Attachment
	cursor *cursor
	index  int
}

// lookahead is how many messages of busy groups a reader looks past.
const lookahead = 1024

// rank orders the attachments of a queue: by priority, and then so that they take turns.
type rank struct {
	priority int
	served   uint64
}

func (r rank) before(other rank) bool {
	if r.priority != other.priority {
		return r.priority > other.priority
	}
	return r.served < other.served
}

// Before implements container.Ranked.
func (r *Reader) Before(other *Reader) bool { return r.rank.before(other.rank) }

// dispatch hands out what it can, and asks the store for what is next.
func (q *Queue) dispatch() {
	for _, r := range q.active {
		r.tookThisPass = false
		for _, cur := range r.cursors {
			cur.skipped = 0
		}
	}
	if q.returning > 0 {
		q.awaitedReturns = true
	} else {
		q.runJobs()
	}
	// Every message passes through a backlog that keeps the unsettled ones, so only what its consumers leave counts against its limit.
	if !q.KeepsUnsettled {
		q.dropOverflow()
	}
	if !q.held() {
		q.serveAll()
	}
	if q.KeepsUnsettled {
		q.dropOverflow()
	}
	q.active = slices.DeleteFunc(q.active, func(r *Reader) bool {
		if !r.removed {
			r.refill()
		}
		r.active = !r.isIdle()
		return !r.active
	})
	for _, l := range q.levels {
		l.continueSearch()
	}
	q.endTurns()
	q.checkFrontTaken()
	if f := q.whenEmpty; f != nil && q.depth == 0 {
		q.whenEmpty = nil
		f()
	}
}

// serveAll gives each message to the first in rank of all the attachments that could take one.
//
// The readers are in a heap. Each has the rank that its next delivery had when last worked out,
// and starts with the highest. A delivery only lowers a rank, so only the first reader needs checking.
func (q *Queue) serveAll() {
	s := q.set
	contenders := &s.contenders
	for _, r := range q.active {
		if r.ready.Len() > 0 {
			r.rank = rank{priority: math.MaxInt}
			contenders.Put(r)
		}
	}
	for contenders.Len() > 0 {
		r := contenders.Items()[0]
		if !s.hasTime() {
			contenders.Remove(r)
			q.wake()
			continue
		}
		switch p := r.nextPairing(); {
		case p.to == nil:
			contenders.Remove(r)
		case p.to.rank != r.rank && contenders.Len() > 1:
			r.rank = p.to.rank
			contenders.Put(r)
		default:
			s.dispatchWork++
			q.serve(p)
		}
	}
}

// nextPairing returns the zero value if the reader can deliver nothing now.
func (r *Reader) nextPairing() pairing {
	first := r.nextReady()
	if first == nil {
		return pairing{}
	}
	for _, cur := range r.cursors {
		if r.queue.gates != nil && cur.level.id.Priority != frontPriority {
			break
		}
		for cur.skipped < min(len(cur.cache), lookahead) {
			it := cur.cache[cur.skipped]
			if it.Message.Expired(r.queue.set.Clock.Now()) && !r.queue.keeps(it.Position) {
				r.expire(cur, it.Message)
				continue
			}
			to := first
			if owner := r.queue.groups.owner(it.Message); owner != nil {
				busy := !owner.receiver.Ready()
				if busy {
					owner.awaitCredit()
				}
				if to = owner; busy || to.reader != r {
					cur.skipped++
					continue
				}
			} else if it.Message.GroupID != "" {
				to = r.ownerForNewGroup(first)
			}
			cur.keepMarkAhead(to.receiver.Prefetch())
			if !it.Unlogged && it.Position > cur.level.mark {
				return pairing{}
			}
			return pairing{to, cur, cur.skipped}
		}
		// A lower priority waits for this level's next page.
		if !cur.exhausted() && len(cur.cache) < lookahead {
			break
		}
	}
	return pairing{}
}

// expire disposes of the next cached entry, whose time to live is over.
func (r *Reader) expire(cur *cursor, m *model.Message) {
	q, s := r.queue, r.queue.set
	if s.Disk.CopyingPaused() && s.handler.CopiesExpired(q, m) {
		// The dead letter must wait, but consumers must get past the entry to drain the disk. The sweep finds it again.
		cur.uncache(cur.skipped)
		r.skippedExpired = true
		return
	}
	s.Log.Atomic(func(ch *commit.Change) { s.handler.Expire(ch, r.take(cur, cur.skipped), m) })
	r.pause(s.Log.WhenCommitted)
}

// keepMarkAhead moves the dispatch mark ahead of a drain in strides, so that each sync is done before dispatch needs it.
// Entries under the mark are flagged as redelivered after a crash, so a stride is no longer than the consumer's window.
func (cur *cursor) keepMarkAhead(prefetch int) {
	stride := min(max(prefetch, 8), 1024)
	last, mark := len(cur.cache)-1, cur.level.proposedMark
	next, soon := cur.cache[cur.skipped], cur.cache[min(cur.skipped+stride/2, last)]
	if !next.Unlogged && next.Position > mark || !soon.Unlogged && soon.Position > mark && cur.skipped+stride/2 <= last {
		cur.level.moveMark(cur.cache[min(cur.skipped+stride, last)].Position)
	}
}

func (q *Queue) serve(p pairing) {
	a, m := p.to, p.cursor.cache[p.index].Message
	e := a.reader.take(p.cursor, p.index)
	q.set.served++
	if a.rank.served, a.passedOver = q.set.served, false; a.InHeap() {
		a.reader.ready.Put(a)
	}
	q.dispatched++
	q.CountWait(m)
	if q.Policy.Advisories.Has(model.AdviseConsumed) && !q.DropsDispatched() {
		q.set.keptHeaders.keep(e.Position, m)
	}
	from, firstInGroup := m.Destination, false
	switch {
	case q.Kind == Named:
		from, firstInGroup = q.Name, q.groups.assign(m, a)
	case q.DropsDispatched():
		e.RemoveAlone(departure.Delivered)
		e = Entry{Position: e.Position}
	case q.Sharing != model.Unshared:
		firstInGroup = q.groups.assign(m, a)
	}
	a.receiver.Deliver(e, m, from, firstInGroup)
}

// TakeTurn returns the receiver that would get a Backlog's next message, and moves it to the end of the line. It returns nil if none is ready.
func (q *Queue) TakeTurn() Receiver {
	a := q.attachments.Items()[0].reader.nextReady()
	if a == nil {
		return nil
	}
	q.set.served++
	a.rank.served = q.set.served
	a.reader.ready.Put(a)
	return a.receiver
}
