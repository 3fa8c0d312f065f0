package server

import (
	"context"
	"runtime"
	"runtime/metrics"
	"testing"
	"time"
)

func TestCollectorIsLaxOnlyWhileTheHeapIsSmall(t *testing.T) {
	awaitPercent := func(what string, ok func(percent uint64) bool) {
		t.Helper()
		pace := []metrics.Sample{{Name: "/gc/gogc:percent"}}
		for deadline := time.Now().Add(30 * time.Second); ; runtime.GC() {
			if metrics.Read(pace); ok(pace[0].Value.Uint64()) {
				return
			}
			if time.Now().After(deadline) {
				t.Fatalf("%s: GOGC is %d", what, pace[0].Value.Uint64())
			}
		}
	}
	lax, usual := func(p uint64) bool { return p > 100 }, func(p uint64) bool { return p == 100 }
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	paceCollector(ctx, func() int { return 0 })
	awaitPercent("a small heap", lax)
	large := make([]byte, 2*minGarbageBytes)
	awaitPercent("a large heap", usual)
	runtime.KeepAlive(large)
	awaitPercent("a small heap again", lax)
	cancel()
	awaitPercent("after the end", usual)
}

func TestConnectionsEarnLittleGarbage(t *testing.T) {
	for connections, want := range map[int]int{0: 100, 50_000: 51, 100_000: 25} {
		if got := gcPercent(600<<20, connections); got != want {
			t.Errorf("with %d connections GOGC is %d, want %d", connections, got, want)
		}
	}
}
