package queue

import (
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

// dispatch hands out what it can, and asks the store for what is next.
func (q *Queue) dispatch() {
	for _, r := range q.readers {
		r.tookThisPass = false
		for _, cur := range r.cursors {
			cur.skipped = 0
		}
	}
	q.runJobs()
	q.dropOverflow()
	for !q.paused {
		var best pairing
		for _, r := range q.readers {
			if p := r.nextPairing(); p.to != nil && (best.to == nil || p.to.Before(best.to)) {
				best = p
			}
		}
		if best.to == nil {
			break
		}
		q.serve(best)
	}
	for _, r := range q.readers {
		r.refill()
	}
	if f := q.whenEmpty; f != nil && q.depth == 0 {
		q.whenEmpty = nil
		f()
	}
}

// nextPairing returns the zero value if the reader can deliver nothing now.
func (r *Reader) nextPairing() pairing {
	first := r.nextReady()
	if first == nil {
		return pairing{}
	}
	for _, cur := range r.cursors {
		for cur.skipped < min(len(cur.cache), lookahead) {
			it := cur.cache[cur.skipped]
			if it.Message.Expired(r.queue.set.Clock.Now()) {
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
			}
			cur.keepMarkAhead(to.receiver.Prefetch())
			if !it.Unlogged && it.Position > cur.level.mark {
				return pairing{}
			}
			return pairing{to, cur, cur.skipped}
		}
		// A lower priority waits for this level's next page.
		if !r.exhausted(cur) && len(cur.cache) < lookahead {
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
		q.expiry.note(m.Expiration)
		r.passedOver = true
		return
	}
	s.Log.Atomic(func(ch *commit.Change) { s.handler.Expire(ch, r.take(cur, cur.skipped), m) })
	r.pauseUntilCommit()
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
	if a.served = q.set.served; a.InHeap() {
		a.reader.ready.Put(a)
	}
	q.dispatched++
	from, firstInGroup := m.Destination, false
	switch q.Kind {
	case Backlog:
		e.RemoveAlone(departure.Delivered)
		e = Entry{Position: e.Position}
	case Named:
		from, firstInGroup = q.Name, q.groups.assign(m, a)
	case Internal, Durable:
	}
	a.receiver.Deliver(e, m, from, firstInGroup)
}
