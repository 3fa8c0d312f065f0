package queue

import (
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/storage/record"
)

// oldestEntry is the first entry of a level when it was last looked up. It stays the first until the queue loses
// a message. So reporting the age of an empty or a stuck queue needs no read, and dispatch does no work for it.
type oldestEntry struct {
	position model.Position
	// arrival is zero if no entry was found.
	arrival int64
	// removals is the queue's count at the time of the lookup.
	removals int64
}

// removals changes whenever the queue loses a message.
func (q *Queue) removals() int64 { return int64(q.enqueued) - q.depth }

// OldestArrival is when the oldest message came, in Unix milliseconds, as of each level's last ReadOldest. It is zero if there is none.
func (q *Queue) OldestArrival() (arrival int64) {
	for _, l := range q.levels {
		if l.depth > 0 {
			arrival = model.Earlier(arrival, l.oldest.arrival)
		}
	}
	return arrival
}

// AppendStaleLevels appends the levels that need ReadOldest before OldestArrival is right.
func (q *Queue) AppendStaleLevels(stale []*Level) []*Level {
	for _, l := range q.levels {
		switch {
		case l.depth == 0:
			l.oldest.arrival = 0
		case l.oldest.arrival == 0 || l.oldest.removals != q.removals():
			stale = append(stale, l)
		}
	}
	return stale
}

// ReadOldest looks up the level's first entry, and then calls done.
func (l *Level) ReadOldest(done func()) {
	// The read may also reflect later removals. That only causes one more lookup next time.
	log, removals := l.queue.set.Log, l.queue.removals()
	log.WhenCommitted(func() {
		r := record.Read{Level: l.id, MaxBytes: 1, HeadersOnly: true}
		r.From.Position, r.To.Position = l.oldest.position, l.End()
		log.Read(r, func(page record.Page) {
			l.oldest = oldestEntry{position: page.Next.Position, removals: removals}
			if len(page.Entries) > 0 {
				l.oldest.position, l.oldest.arrival = page.Entries[0].Position, page.Entries[0].Message.Arrival
			}
			done()
		})
	})
}
