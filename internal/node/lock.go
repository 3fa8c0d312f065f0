package node

import "sync"

// waitLock is a sync.RWMutex that waits through the scheduler. It is for locks whose holder may itself
// wait, as for a disk. A sync.Mutex in this package is never held across a wait.
type waitLock struct {
	runner *runner

	mu                      sync.Mutex
	locked                  bool
	readers, waitingWriters int
	// released is closed at the next unlock. It is nil if nobody waits.
	released chan struct{}
}

func (l *waitLock) lock() {
	l.mu.Lock()
	for l.waitingWriters++; l.locked || l.readers > 0; {
		l.awaitRelease()
	}
	l.waitingWriters--
	l.locked = true
	l.mu.Unlock()
}

func (l *waitLock) tryLock() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.locked || l.readers+l.waitingWriters > 0 {
		return false
	}
	l.locked = true
	return true
}

func (l *waitLock) lockShared() {
	l.mu.Lock()
	for l.locked || l.waitingWriters > 0 {
		l.awaitRelease()
	}
	l.readers++
	l.mu.Unlock()
}

// unlock undoes lock, tryLock or lockShared.
func (l *waitLock) unlock() {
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
func (l *waitLock) awaitRelease() {
	if l.released == nil {
		l.released = make(chan struct{})
	}
	released := l.released
	l.mu.Unlock()
	l.runner.wait(nil, released)
	l.mu.Lock()
}
