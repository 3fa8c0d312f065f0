package broker

import "sync/atomic"

// effort tells a watchdog that selectors, of which a turn or a read can evaluate any number, are
// getting on. The turn has one and the store's reads another, so that neither hides the other's stall.
type effort struct {
	// progress may be nil.
	progress func()
	bytes    int
	// reports may be read by any goroutine.
	reports atomic.Uint64
}

// reportBytes is how much of selectors' text, or of the values they read, makes one report.
const reportBytes = 16 << 10

func (e *effort) spend(bytes int) {
	if e.bytes += bytes; e.bytes < reportBytes {
		return
	}
	e.bytes = 0
	e.reports.Add(1)
	if e.progress != nil {
		e.progress()
	}
}
