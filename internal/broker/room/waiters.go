package room

import "github.com/keelmq/keelmq/internal/container"

// Waiter is a sender whose sends wait for room.
type Waiter interface {
	// Retry accepts the sends that now have room.
	Retry()
}

// Waiters is the senders that wait. The zero value is empty.
type Waiters struct {
	container.Set[Waiter]
	freed   bool
	retries int
}

// RoomFreed has the senders try again at the end of the locked call.
func (w *Waiters) RoomFreed() { w.freed = w.freed || w.Len() > 0 }

// RetryIfFreed has the senders try again if room has been freed, and reports whether it had.
func (w *Waiters) RetryIfFreed() bool {
	if !w.freed {
		return false
	}
	w.freed = false
	// The first sender takes the room, so a different sender goes first each time.
	waiters := w.Snapshot()
	w.retries++
	for i := range waiters {
		waiters[(i+w.retries)%len(waiters)].Retry()
	}
	return true
}
