package broker

import "github.com/keelmq/keelmq/internal/storage/record"

// oldestEntry is the first entry of a lane when it was last looked up. It stays
// the first until the queue loses a message, so an empty or a stuck queue costs a
// scrape nothing, a moving one costs it one small read, and dispatch pays nothing.
type oldestEntry struct {
	position record.Position
	// arrival is zero if no entry was found.
	arrival int64
	// removals is the queue's at that time.
	removals int64
}

// removals changes whenever the queue loses a message.
func (q *queue) removals() int64 { return int64(q.counts.Enqueued) - q.depth }

// oldestArrival is as of the last findOldest.
func (q *queue) oldestArrival() (arrival int64) {
	for _, l := range q.lanes {
		if l.depth > 0 {
			arrival = record.Earlier(arrival, l.oldest.arrival)
		}
	}
	return arrival
}

// oldestReads is how many lookups may be ahead of the store's other work.
const oldestReads = 128

// findOldest brings the queues' oldest entries up to date.
func (o *Operator) findOldest(queues []*queue, done func()) {
	var stale []*lane
	inTurns(o, queues, func(q *queue) int {
		for _, l := range q.lanes {
			switch {
			case l.depth == 0:
				l.oldest.arrival = 0
			case l.oldest.arrival == 0 || l.oldest.removals != q.removals():
				stale = append(stale, l)
			}
		}
		return 0
	}, func() { o.readOldest(stale, done) })
}

func (o *Operator) readOldest(lanes []*lane, done func()) {
	if len(lanes) == 0 {
		done()
		return
	}
	c, left := o.core, min(len(lanes), oldestReads)
	now, rest := lanes[:left], lanes[left:]
	for _, l := range now {
		// The read reflects these removals and perhaps more, so it errs towards reading again.
		removals := l.queue.removals()
		c.whenCommitted(func() {
			r := record.Read{Lane: l.id, MaxBytes: 1, HeadersOnly: true}
			r.From.Position, r.To.Position = l.oldest.position, l.tail+1
			c.read(r, func(page record.Page) {
				l.oldest = oldestEntry{position: page.Next.Position, removals: removals}
				if len(page.Entries) > 0 {
					l.oldest.position, l.oldest.arrival = page.Entries[0].Position, page.Entries[0].Message.Arrival
				}
				if left--; left == 0 && o.ctx.Err() == nil {
					o.readOldest(rest, done)
				}
			})
		})
	}
}
