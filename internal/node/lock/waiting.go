// Package lock has the node's two kinds of lock. Both read the clock and wait only through a sched.Scheduler.
package lock

import (
	"sync"

	"github.com/keelmq/keelmq/internal/node/sched"
)

// Waiting is a sync.RWMutex that waits through the scheduler. It is for locks whose holder may itself
// wait, as for a disk. A sync.Mutex in the node is never held across a wait.
type Waiting struct {
	Scheduler sched.Scheduler

	mu                      sync.Mutex
	locked                  bool
	readers, waitingWriters int
	// released is closed at the next unlock. It is nil if nobody waits.
	released chan struct{}
}

func (l *Waiting) Lock() {
	l.mu.Lock()
	for l.waitingWriters++; l.locked || l.readers > 0; {
		l.awaitRelease()
	}
	l.waitingWriters--
	l.locked = true
	l.mu.Unlock()
}

func (l *Waiting) TryLock() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.locked || l.readers+l.waitingWriters > 0 {
		return false
	}
	l.locked = true
	return true
}

func (l *Waiting) LockShared() {
	l.mu.Lock()
	for l.locked || l.waitingWriters > 0 {
		l.awaitRelease()
	}
	l.readers++
	l.mu.Unlock()
}

// Unlock undoes Lock, TryLock or LockShared.
func (l *Waiting) Unlock() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.locked {
		l.locked = false
	} else {
		l.readers--
	}
	if l.released != nil {
		close(l.released)
		l.released = nil
	}
}

// awaitRelease lets go of mu while it waits.
func (l *Waiting) awaitRelease() {
	if l.released == nil {
		l.released = make(chan struct{})
	}
	released := l.released
	l.mu.Unlock()
	l.Scheduler.Wait(nil, sched.Channels{released})
	l.mu.Lock()
}
