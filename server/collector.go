package server

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/keelmq/keelmq/internal/broker/memory"
)

// tuneCollector tunes Go's garbage collector for a process that runs only a broker. GOMEMLIMIT and GOGC take
// precedence.
func tuneCollector(ctx context.Context, memoryBytes int64, connections func() int) {
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(memory.GoLimit(memoryBytes))
	}
	if os.Getenv("GOGC") == "" {
		paceCollector(ctx, connections)
	}
}

// minGarbageBytes is how much garbage may build up between collections. While consumers keep up, the live heap is
// so small that Go's default would collect fifty times a second.
const minGarbageBytes = 16 << 20

// paceCollector sets the collector's pace now and after each collection, until ctx ends.
func paceCollector(ctx context.Context, connections func() int) {
	if ctx.Err() != nil {
		debug.SetGCPercent(100)
		return
	}
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(gcPercent(int64(live[0].Value.Uint64()), connections()))
	runtime.AddCleanup(new(*byte), func(ctx context.Context) { paceCollector(ctx, connections) }, ctx)
}

// connectionHeapBytes is most of the heap that a connection with a subscription keeps.
const connectionHeapBytes = 6 << 10

// gcPercent allows as much garbage as there is live heap, which is Go's default, but does not count what connections keep.
// That would nearly double the memory of each. It still allows a quarter of the heap, which bounds the collector's work.
func gcPercent(liveBytes int64, connections int) int {
	liveBytes = max(liveBytes, 4<<20) // as the runtime counts it
	garbageBytes := max(liveBytes-int64(connections)*connectionHeapBytes, liveBytes/4, minGarbageBytes)
	return int(100 * garbageBytes / liveBytes)
}

// settleDelay is when the start is taken to be over.
const settleDelay = time.Second

// shedStart gives back the memory that only the start has needed. The result cancels that, or waits for it.
func shedStart() (stop func()) {
	done := make(chan struct{})
	timer := time.AfterFunc(settleDelay, func() {
		defer close(done)
		// A broker that has collected by itself is busy, and would only fetch the free pages again.
		cycles := []metrics.Sample{{Name: "/gc/cycles/total:gc-cycles"}}
		if metrics.Read(cycles); cycles[0].Value.Uint64() == 0 {
			debug.FreeOSMemory()
		}
		unmapProgram()
	})
	return func() {
		if !timer.Stop() {
			<-done
		}
	}
}
