package workload

import (
	"math"
	"math/bits"
	"sync/atomic"
	"time"
)

// precisionBits gives 128 buckets for each doubling, so a percentile is too high by less than 1%.
const precisionBits = 7

// A histogram counts durations from many goroutines, in a fixed space.
type histogram [(64 - precisionBits) << precisionBits]atomic.Int64

func (h *histogram) add(d time.Duration) {
	nanos := uint64(max(d, 0))
	shift := max(bits.Len64(nanos)-precisionBits-1, 0)
	h[shift<<precisionBits+int(nanos>>shift)].Add(1)
}

// micros returns the time that the given fraction of the durations did not exceed, or 0 if there are none.
func (h *histogram) micros(fraction float64) float64 {
	var total int64
	for i := range h {
		total += h[i].Load()
	}
	rank := int64(math.Ceil(fraction * float64(total)))
	for i := range h {
		if rank -= h[i].Load(); rank <= 0 {
			shift := max(i>>precisionBits-1, 0)
			return float64(uint64(i-shift<<precisionBits+1)<<shift-1) / 1e3
		}
	}
	return 0
}
