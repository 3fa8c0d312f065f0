package lock

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/keelmq/keelmq/internal/node/sched"
)

// Timed is a sync.Mutex that remembers how long it has been held.
type Timed struct {
	scheduler sched.Scheduler
	created   time.Time

	mu sync.Mutex
	// Only the holder writes the rest. Longest reads it without the lock.

	// heldSince is the age at which the present hold began, or zero.
	heldSince atomic.Int64
	// seconds is a ring, with one element for each second of the window and one for the current second.
	seconds [Window/time.Second + 1]second
}

// second has the longest hold among those that ended in one second of the lock's age.
type second struct{ number, longest atomic.Int64 }

// Window is how long a hold is remembered after its end, to within a second.
const Window = time.Minute

// NewTimed returns a lock that is not held.
func NewTimed(s sched.Scheduler) *Timed { return &Timed{scheduler: s, created: s.Now()} }

// age is never zero.
func (l *Timed) age() time.Duration { return 1 + l.scheduler.Now().Sub(l.created) }

func (l *Timed) Lock() {
	l.mu.Lock()
	l.heldSince.Store(int64(l.age()))
}

func (l *Timed) Unlock() {
	age := l.age()
	held, number := int64(age)-l.heldSince.Load(), int64(age/time.Second)
	if s := &l.seconds[number%int64(len(l.seconds))]; s.number.Load() != number {
		s.longest.Store(held) // first, so that Longest never takes an old hold for one of this second
		s.number.Store(number)
	} else if held > s.longest.Load() {
		s.longest.Store(held)
	}
	l.heldSince.Store(0)
	l.mu.Unlock()
}

// Longest returns the longest hold that has ended within the Window or still lasts. It does not wait for the lock.
func (l *Timed) Longest() (longest time.Duration) {
	// Read the clock first. A pause after it then cannot add to a hold that has ended meanwhile.
	age := l.age()
	if since := l.heldSince.Load(); since != 0 {
		longest = max(0, age-time.Duration(since))
	}
	for i := range l.seconds {
		if s := &l.seconds[i]; s.number.Load() >= int64((age-Window)/time.Second) {
			longest = max(longest, time.Duration(s.longest.Load()))
		}
	}
	return longest
}
