package conn

import (
	"sync/atomic"
	"time"
)

// hiddenPeriod is how often the runtime preempts a goroutine in any case.
const hiddenPeriod = 10 * time.Millisecond

// newHiding returns the function that tells a rawsocket.Conn whether to hide its next call. The application may have no
// timers, so calls are hidden only while one of hiddenPeriod is running. The first call after it has fired is an ordinary one.
func newHiding() (mayHide func() bool) {
	var running atomic.Bool
	timer := time.AfterFunc(hiddenPeriod, func() { running.Store(false) })
	return func() bool {
		if running.Load() {
			return true
		}
		running.Store(true)
		timer.Reset(hiddenPeriod)
		return false
	}
}
