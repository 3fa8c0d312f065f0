package memory

import "testing"

func TestTheSharesSumToTheMemorySetting(t *testing.T) {
	var percent int64
	for p := range purposeCount {
		if percent += table[p].percent; table[p].percent <= 0 || table[p].name == "" {
			t.Errorf("purpose %d has no row in the table", p)
		}
	}
	if percent != 100 {
		t.Errorf("the shares sum to %d%%", percent)
	}
	for _, memoryBytes := range []int64{32 << 20, 100 << 20, 512 << 20, 1 << 40} {
		var sum int64
		for p := range purposeCount {
			sum += p.Of(memoryBytes)
		}
		// Each share is rounded down.
		if lost := memoryBytes - sum; lost < 0 || lost >= int64(purposeCount) {
			t.Errorf("the shares of %d bytes sum to %d", memoryBytes, sum)
		}
	}
}

func TestEveryShareThatTheBrokerFillsHasOneGauge(t *testing.T) {
	process := NewProcess(512 << 20)
	gauges := map[Purpose]int{Program: 1, Collector: 1} // the runtime measures these
	for _, g := range append(process.Gauges(), newBudget(process).Gauges()...) {
		if gauges[g.Purpose]++; g.LimitBytes != g.Purpose.Of(process.MemoryBytes) {
			t.Errorf("the gauge of %s has a limit of %d bytes", g.Purpose, g.LimitBytes)
		}
	}
	for p := range purposeCount {
		if gauges[p] != 1 {
			t.Errorf("%s has %d gauges", p, gauges[p])
		}
	}
}
