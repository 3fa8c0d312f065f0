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
func Within(t testing.TB, limitBytes int, f func()) {
	t.Helper()
	if used := Allocated(f); used > limitBytes {
		t.Fatalf("allocated %d bytes, over the limit of %d", used, limitBytes)
	}
}
