package queue

// Hold keeps some queues from dispatching while many of their entries are on the way to GiveBack.
// Later messages would otherwise pass those entries. The zero value holds no queue.
type Hold struct{ queues []*Queue }

// Add holds a queue until Release.
func (h *Hold) Add(q *Queue) {
	h.queues = append(h.queues, q)
	q.holds++
	q.returning++
}

// Release lets the queues go on, once they have made the entries available.
func (h *Hold) Release() {
	for _, q := range h.queues {
		q.holds--
		q.returning--
		if q.resumeAfterReturns(); q.set.stopping {
			q.lowerMarks()
		}
	}
	h.queues = nil
}

func (q *Queue) resumeAfterReturns() {
	if q.returning == 0 && q.awaitedReturns {
		q.awaitedReturns = false
		q.wakeReaders()
	}
}
