package room

import (
	"slices"

	"github.com/keelmq/keelmq/internal/container"
)

// Waiter is a sender whose sends wait for room.
type Waiter interface {
	// Retry accepts the sends that now have room.
	Retry()
}

// Waiters is the senders that wait.
type Waiters struct {
	container.Set[Waiter]
	later   func(func())
	freed   bool
	retries int
	// round is the senders that have yet to try again since room was freed. It is empty unless there are many.
	round []Waiter
}

// NewWaiters takes the function that runs some work in a later locked call.
func NewWaiters(later func(func())) *Waiters { return &Waiters{later: later} }

// retriedTogether is how many senders try again in one locked call.
const retriedTogether = 256

// RoomFreed has the senders try again, starting at the end of the locked call.
func (w *Waiters) RoomFreed() { w.freed = w.freed || w.Len() > 0 }

// RetryIfFreed has the senders try again if room has been freed, and reports whether any did. Many take several locked calls.
func (w *Waiters) RetryIfFreed() bool {
	if !w.freed || len(w.round) > 0 {
		return false
	}
	if w.freed = false; w.Len() == 0 {
		return false
	}
	// The first sender takes the room, so a different sender goes first each time.
	w.retries++
	first := w.retries % w.Len()
	w.round = slices.Concat(w.Items()[first:], w.Items()[:first])
	w.retrySome()
	return true
}

func (w *Waiters) retrySome() {
	for range min(len(w.round), retriedTogether) {
		container.PopFront(&w.round).Retry()
	}
	if len(w.round) > 0 {
		w.later(w.retrySome)
	}
}
