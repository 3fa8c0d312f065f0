// Package testheap measures what a call allocates. It counts the whole process, so
// nothing else may be at work meanwhile.
package testheap

import (
	"runtime"
	"testing"
)

// Allocated returns the bytes that f allocates, garbage included.
func Allocated(f func()) int {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return int(after.TotalAlloc - before.TotalAlloc)
}

// Within calls f, and ends the test if that allocated more than limitBytes.
//
// The limit applies only without the race detector. With it, sync.Pool drops items at random, so the figure includes any
// number of buffers that a real build would reuse.
func Within(t testing.TB, limitBytes int, f func()) {
	t.Helper()
	if used := Allocated(f); used > limitBytes && !raceDetector {
		t.Fatalf("allocated %d bytes, over the limit of %d", used, limitBytes)
	}
}
