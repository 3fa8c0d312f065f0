package drowse

import (
	"syscall"
	"time"
)

const canNap = true

// nap keeps its processor while it sleeps, which time.Sleep does not.
func nap(d time.Duration) {
	length := syscall.NsecToTimespec(int64(d))
	_ = syscall.Nanosleep(&length, nil) // a signal only makes the nap shorter
}
