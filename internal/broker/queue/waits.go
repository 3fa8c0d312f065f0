package queue

import "github.com/keelmq/keelmq/internal/model"

// Waits sums up how long messages were in the broker before they were dispatched.
type Waits struct {
	count, totalMillis   int64
	MinMillis, MaxMillis int64
}

// Add includes other in the sums.
func (w *Waits) Add(other Waits) {
	if other.count == 0 {
		return
	}
	if w.count == 0 {
		w.MinMillis = other.MinMillis
	}
	w.count, w.totalMillis = w.count+other.count, w.totalMillis+other.totalMillis
	w.MinMillis, w.MaxMillis = min(w.MinMillis, other.MinMillis), max(w.MaxMillis, other.MaxMillis)
}

// AverageMillis is zero if no message has been dispatched.
func (w *Waits) AverageMillis() float64 { return float64(w.totalMillis) / float64(max(w.count, 1)) }

// Waits is about the dispatches of this term.
func (q *Queue) Waits() Waits { return q.waits }

// Waits is about the dispatches of all queues in this term.
func (s *Set) Waits() Waits { return s.waits }

// CountWait notes that a message is being dispatched.
func (q *Queue) CountWait(m *model.Message) {
	millis := max(q.set.Clock.Now()-m.Arrival, 0)
	wait := Waits{1, millis, millis, millis}
	q.waits.Add(wait)
	q.set.waits.Add(wait)
}
