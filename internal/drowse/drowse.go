// Package drowse saves the CPU that Go's monitor thread uses in a process that makes many short syncs.
//
// The monitor sleeps deeply whenever all of Go's processors are idle. A blocking system call, such as a sync, wakes it
// from that sleep, and it then polls every 20 µs. With one sync for each message, that takes a fifth of the broker's CPU.
// If one processor is never idle, the monitor never sleeps deeply, and it slows down to one look in 10 ms.
//
// So while syncs come quickly, this package adds one processor to GOMAXPROCS and occupies it with naps in the kernel.
// The program keeps as many processors as it had. The price is that a system call that blocks keeps its processor for
// up to 20 ms. That matters only when all processors are in such calls, so a program with only one is left alone.
//
// Nothing is hidden from the scheduler or the garbage collector. If the runtime's rules change, only the saving is lost.
package drowse

import (
	"context"
	"runtime"
	"sync"
	"time"
)

const (
	// period is how often the rate of the syncs is judged.
	period = 100 * time.Millisecond
	// minSyncs is the fewest syncs in a period that are worth the naps.
	minSyncs = 50
	// restPeriods is how many slow periods in a row end the naps. Each change of GOMAXPROCS briefly stops the program.
	restPeriods = 5
	// napTime is below the 10 ms after which the monitor takes a processor away from a system call.
	napTime = 7 * time.Millisecond
)

// Run naps whenever the count that syncs returns rises quickly, until ctx ends.
func Run(ctx context.Context, syncs func() uint64) {
	if !canNap {
		return
	}
	last := syncs()
	quick := func() bool {
		before := last
		last = syncs()
		return last >= before+minSyncs
	}
	for ticks := time.Tick(period); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		if quick() && runtime.GOMAXPROCS(0) > 1 && napping.TryLock() {
			napWhile(ctx, quick)
		}
	}
}

// napping is held while the processor is added. One is enough for all the brokers in a process.
var napping sync.Mutex

func napWhile(ctx context.Context, quick func() bool) {
	defer napping.Unlock()
	defer addProcessor()()
	for slow := 0; slow < restPeriods && ctx.Err() == nil; {
		for range period / napTime {
			nap(napTime)
			runtime.Gosched() // otherwise the monitor counts the naps together as one long run
		}
		if slow++; quick() {
			slow = 0
		}
	}
}

// addProcessor returns the function that takes the processor away again.
func addProcessor() (remove func()) {
	before := runtime.GOMAXPROCS(0)
	runtime.SetDefaultGOMAXPROCS()
	if runtime.GOMAXPROCS(before+1) == before {
		// The runtime had chosen the number. Let it choose again afterwards, and so follow a container's limit.
		return runtime.SetDefaultGOMAXPROCS
	}
	return func() { runtime.GOMAXPROCS(before) }
}
