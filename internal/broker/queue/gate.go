package queue

// Gate is what a queue keeps back while a new subscriber's retained messages are being put in front.
type Gate uint8

// The gates.
const (
	Everything Gate = iota
	// BehindFront lets the queue deliver only what PutInFront has added.
	BehindFront
)

// gates counts the gates of each kind that are on a queue.
type gates struct {
	count [BehindFront + 1]int
	// frontTaken is the functions that wait until consumers have taken all that is in front.
	frontTaken []func()
}

// Gate adds (1) or removes (-1) a gate.
func (q *Queue) Gate(kind Gate, change int) {
	if q.gates == nil {
		q.gates = new(gates)
	}
	if q.gates.count[kind] += change; q.gates.count == [len(q.gates.count)]int{} {
		q.gates = nil
	}
	if change < 0 {
		q.wakeReaders()
	}
}

// Gated reports whether the queue has a gate of either kind.
func (q *Queue) Gated() bool { return q.gates != nil }

// FrontAwaitsCommit reports whether a message that PutInFront added is not yet visible to consumers.
func (q *Queue) FrontAwaitsCommit() bool { return q.HasFront() && q.levels[0].order.Waiting() > 0 }

// WhenFrontIsTaken calls f once consumers have taken all that PutInFront added, or the queue is deleted.
// If the queue has no gate by then, f may never be called.
func (q *Queue) WhenFrontIsTaken(f func()) {
	if q.gates != nil {
		q.gates.frontTaken = append(q.gates.frontTaken, f)
		q.checkFrontTaken()
	}
}

func (q *Queue) checkFrontTaken() {
	if q.gates == nil || !q.deleted && q.HasFront() && (q.FrontAwaitsCommit() || q.levels[0].firstUnread <= q.levels[0].tail) {
		return
	}
	waiting := q.gates.frontTaken
	q.gates.frontTaken = nil
	for _, f := range waiting {
		f()
	}
}
