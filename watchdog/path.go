package watchdog

import (
	"runtime"
	"sync/atomic"
)

// A Path is a stretch of work that must not get stuck, or a condition that must not last. Make one
// with [Component.Path].
//
// A path is either busy or idle. Several goroutines may use it one after another, as under a lock. Work that runs
// concurrently needs a path for each goroutine, and marks on one path do not nest. Marking takes no lock,
// allocates nothing and reads no clock.
type Path struct {
	// state holds the busy bit and, above it, a progress counter. The checker reads both with one load.
	state atomic.Uint64

	// The stack of the first Enter. Whoever sets entered fills callers, then sets callerCount.
	entered     atomic.Bool
	callerCount atomic.Int32
	callers     [8]uintptr

	component, name string
	watch           watch
}

const (
	busyBit      = 1
	progressUnit = 2
)

// Do marks the path busy while f runs, and idle once f returns or panics. A nil path just calls f.
//
// Prefer Do to Enter and Leave wherever the work is a function call: the dump then finds the exact
// goroutine that is stuck, however many others run the same code.
//
//go:noinline
func (p *Path) Do(f func()) {
	if p == nil {
		f()
		return
	}
	p.state.Or(busyBit)
	defer p.Leave()
	f()
	// A traceback prints the arguments that are still live. The dump looks for p among them.
	runtime.KeepAlive(p)
}

// Enter marks the path busy. On a path that is already busy it changes nothing and is not
// progress, so a condition can be marked each time it is seen.
//
// Enter does not know which goroutine called it, so the order of the dump is a guess: the first
// call notes its call stack, and the dump starts with the goroutines that have passed that point.
// That finds a loop's goroutine, or the holder of a lock among its waiters. For a path that is
// entered from several functions, or workers that run the same code, use [Path.Do].
func (p *Path) Enter() {
	if p == nil {
		return
	}
	if !p.entered.Load() {
		p.noteCallers()
	}
	p.state.Or(busyBit)
}

// Progress says that long work is still moving, which restarts the timeout. It does not make an
// idle path busy.
func (p *Path) Progress() {
	if p != nil {
		p.state.Add(progressUnit)
	}
}

// Leave marks the path idle, which counts as progress. The path need not be busy.
func (p *Path) Leave() {
	if p != nil {
		// The carry clears the busy bit and counts progress in one store.
		p.state.Store((p.state.Load() | busyBit) + 1)
	}
}

func (p *Path) noteCallers() {
	if p.entered.CompareAndSwap(false, true) {
		const skip = 3 // Callers, noteCallers and Enter
		p.callerCount.Store(int32(runtime.Callers(skip, p.callers[:])))
	}
}
