// Package buffer grows the memory of a large frame without stopping other goroutines.
package buffer

import "runtime"

// stepBytes is the most that is copied at once. Go cannot interrupt a copy, and a garbage collection
// that waits for one stops other goroutines too.
const stepBytes = 256 << 10

// Grown returns a copy of b with a capacity of capBytes, which is at least len(b).
func Grown(b []byte, capBytes int) []byte {
	grown := append(make([]byte, 0, capBytes), b[:min(len(b), stepBytes)]...)
	for len(grown) < len(b) {
		runtime.Gosched()
		grown = append(grown, b[len(grown):min(len(b), len(grown)+stepBytes)]...)
	}
	return grown
}
