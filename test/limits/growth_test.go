//go:build linux

package limits

import (
	"cmp"
	"flag"
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/keelmq/keelmq/internal/testkit/wiretest"
)

var loadTimeout = flag.Duration("load-timeout", 5*time.Minute, "how long a load may take at one size, with its preparation")

// maxCPURatio is how much more CPU a load may take at ten times its size.
const maxCPURatio = 12

// A load is work whose cost must grow no faster than its size.
type load struct {
	size int
	// memoryMiB is zero for the default.
	memoryMiB int
	// The larger size runs with these settings, where the defaults would refuse it.
	largeMemoryMiB int
	largeSettings  string
	// prepare may be nil. The CPU and the healthy pair are measured only during run.
	prepare, run func(r *rig, size int)
}

// compare runs the load at its size and at ten times that, each on a new broker.
func (l load) compare(b *testing.B) {
	var smallCPU time.Duration
	b.Run("size="+strconv.Itoa(l.size), func(b *testing.B) {
		smallCPU = l.measure(newBareRig(b, b.TempDir(), cmp.Or(l.memoryMiB, defaultMemoryMiB), ""), l.size)
	})
	b.Run("size="+strconv.Itoa(10*l.size), func(b *testing.B) {
		r := newBareRig(b, b.TempDir(), cmp.Or(l.largeMemoryMiB, defaultMemoryMiB), l.largeSettings)
		if cpu := l.measure(r, 10*l.size); cpu > 0 && smallCPU > 0 {
			ratio := float64(cpu) / float64(smallCPU)
			if r.report(ratio, "cpu-ratio"); ratio > maxCPURatio {
				b.Errorf("ten times the load took %.1f times the CPU", ratio)
			}
		}
	})
}

// measure returns the broker's CPU time, which includes the healthy pair's messages. It returns zero if the load did not finish.
func (l load) measure(r *rig, size int) (cpu time.Duration) {
	deadline := time.After(*loadTimeout)
	if l.prepare != nil && !r.runUntil(deadline, func() { l.prepare(r, size) }) {
		return 0
	}
	r.startHealthy(wiretest.Queue("healthy"))
	began := must(r.CPUTime())
	if !r.runUntil(deadline, func() { l.run(r, size) }) {
		return 0
	}
	cpu = must(r.CPUTime()) - began
	r.report(cpu.Seconds(), "cpu-s")
	r.finish()
	return cpu
}

// runUntil reports whether work succeeded in time. If not, it reports the figures so far, and kills the broker to end the work.
func (r *rig) runUntil(deadline <-chan time.Time, work func()) bool {
	var failure error
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer func() {
			if reason := recover(); reason != nil {
				failure = fmt.Errorf("the load failed: %v", reason)
			}
		}()
		work()
	}()
	select {
	case <-done:
		if failure == nil {
			return true
		}
		r.tb.Error(failure)
	case <-deadline:
		r.tb.Errorf("the load did not finish within %s", *loadTimeout)
	}
	r.finishHealthy()
	if peak, err := r.PeakResidentBytes(); err == nil { // the broker may have died
		r.report(float64(peak>>20), "peak-MiB")
	}
	r.Kill()
	<-done
	return false
}
