package server

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// tuneCollector suits Go's collector to a process that is only a broker, except where its variables are set.
func tuneCollector(ctx context.Context, memoryBytes int64) {
	if os.Getenv("GOMEMLIMIT") == "" {
		// The rest is for the binary itself, and for the collector being late.
		debug.SetMemoryLimit(memoryBytes * 13 / 16)
	}
	if os.Getenv("GOGC") == "" {
		paceCollector(ctx)
	}
}

// minGarbageBytes is how much may gather between collections. While consumers keep
// up, so little is live that Go's default would collect fifty times a second.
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
