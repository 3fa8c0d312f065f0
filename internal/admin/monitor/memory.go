package monitor

import (
	"fmt"
	"os"
	"runtime/metrics"

	"github.com/keelmq/keelmq/internal/broker/memory"
)

func (s *scrape) addShares(gauges []memory.Gauge) {
	for _, g := range gauges {
		share := label{"share", g.Purpose.String()}
		s.gauge("memory_share_used_bytes", "How much of one share of the memory setting is in use.", float64(g.UsedBytes), share)
		s.gauge("memory_share_max_bytes", "The size of that share.", float64(g.LimitBytes), share)
	}
}

func (s *scrape) addPool(h memory.Holdings) {
	const name, help = "memory_clients_bytes", "What holds the share of memory for clients."
	for kind, bytes := range h.ByKind {
		s.gauge(name, help, float64(bytes), label{"kind", memory.Kind(kind).String()})
	}
	s.gauge(name, help, float64(h.Lent), label{"kind", memory.Deliveries.String()})
}

// runtimeShares measures the shares that only the Go runtime and the operating system know.
func runtimeShares(memoryBytes int64) []memory.Gauge {
	samples := []metrics.Sample{
		{Name: "/memory/classes/total:bytes"},
		{Name: "/memory/classes/heap/released:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"}, {Name: "/gc/heap/live:bytes"},
	}
	metrics.Read(samples)
	garbage := int64(samples[0].Value.Uint64())
	for _, other := range samples[1:] {
		garbage -= int64(other.Value.Uint64())
	}
	gauges := []memory.Gauge{{Purpose: memory.Collector, UsedBytes: max(garbage, 0), LimitBytes: memory.Collector.Of(memoryBytes)}}
	if bytes, ok := residentFileBytes(); ok {
		gauges = append(gauges, memory.Gauge{Purpose: memory.Program, UsedBytes: bytes, LimitBytes: memory.Program.Of(memoryBytes)})
	}
	return gauges
}

// residentFileBytes is how much of the binary is in memory. Only Linux tells.
func residentFileBytes() (bytes int64, ok bool) {
	statm, err := os.ReadFile("/proc/self/statm")
	if err != nil {
		return 0, false
	}
	var size, resident, filePages int64
	_, err = fmt.Sscan(string(statm), &size, &resident, &filePages)
	return filePages * int64(os.Getpagesize()), err == nil
}
