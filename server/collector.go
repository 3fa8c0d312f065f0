package server

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"

	"github.com/keelmq/keelmq/internal/broker/memory"
)

// tuneCollector tunes Go's garbage collector for a process that runs only a broker. GOMEMLIMIT and GOGC take
// precedence.
func tuneCollector(ctx context.Context, memoryBytes int64) {
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(memory.GoLimit(memoryBytes))
	}
	if os.Getenv("GOGC") == "" {
		paceCollector(ctx)
	}
}

// minGarbageBytes is how much garbage may build up between collections. While consumers keep up, the live heap is
// so small that Go's default would collect fifty times a second.
const minGarbageBytes = 16 << 20

// paceCollector sets the collector's pace now and after each collection, until ctx ends.
func paceCollector(ctx context.Context) {
	if ctx.Err() != nil {
		debug.SetGCPercent(100)
		return
	}
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	// The runtime counts a heap as at least 4 MiB.
	debug.SetGCPercent(max(100, int(100*minGarbageBytes/max(live[0].Value.Uint64(), 4<<20))))
	runtime.AddCleanup(new(*byte), paceCollector, ctx)
}
