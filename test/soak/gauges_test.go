//go:build interop && linux

package soak

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/keelmq/keelmq/internal/testkit/testbroker"
)

const mib = 1 << 20

// The names of the broker's metrics, and two for figures that are not among them.
const (
	resident     = "process_resident_memory_bytes"
	goroutines   = "go_goroutines"
	descriptors  = "process_open_fds"
	destinations = `keelmq_limit_used{limit="destinations"}`
	disk         = "data_directory_bytes"
	// The collector works harder near its limit, so a leak shows here long before it does in resident memory.
	liveHeap = "live_heap_bytes"
)

type reading map[string]float64

// gauges reads the broker from outside, as an operator would.
type gauges struct {
	t         *testing.T
	broker    *testbroker.Broker
	url, data string
}

func (g *gauges) read() reading {
	response, err := (&http.Client{Timeout: patience}).Get(g.url)
	must(g.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	must(g.t, err)
	r := reading{disk: float64(testbroker.DiskBytes(g.data))}
	if live, ok := lastLiveMiB(g.broker.Log()); ok {
		r[liveHeap] = live * mib
	}
	for line := range strings.Lines(string(text)) {
		if words := strings.Fields(line); len(words) == 2 {
			r[words[0]], _ = strconv.ParseFloat(words[1], 64) // a comment has no number
		}
	}
	return r
}

// lastLiveMiB finds the newest line of GODEBUG=gctrace=1, with its "64->66->31 MB, 70 MB goal".
func lastLiveMiB(log string) (live float64, ok bool) {
	log = log[:max(0, strings.LastIndex(log, " MB goal"))]
	_, err := fmt.Sscan(log[strings.LastIndex(log, ">")+1:], &live)
	return live, err == nil
}

func (r reading) get(t *testing.T, name string) float64 {
	value, ok := r[name]
	if !ok {
		t.Fatalf("the broker has no metric %s", name)
	}
	return value
}

func (g *gauges) sample(ctx context.Context) (samples []reading) {
	for tick := time.Tick(time.Second); ; {
		select {
		case <-tick:
			samples = append(samples, g.read())
		case <-ctx.Done():
			return samples
		}
	}
}

// wantFlat compares medians, since each figure rises and falls with the visits, the collector and the
// cutting of the journal. The slack is for what is left of that in a median.
func wantFlat(t *testing.T, samples []reading) {
	t.Logf("%-40s %39s %9s", "", "median of each quarter", "highest")
	for _, figure := range []struct {
		name        string
		unit, slack float64
	}{{resident, mib, 8}, {liveHeap, mib, 3}, {goroutines, 1, 6}, {descriptors, 1, 6}, {destinations, 1, 4}, {disk, mib, 24}} {
		var medians [4]float64
		var highest float64
		for i := range medians {
			var values []float64
			for _, r := range samples[i*len(samples)/4 : (i+1)*len(samples)/4] {
				values = append(values, r.get(t, figure.name)/figure.unit)
			}
			slices.Sort(values)
			medians[i], highest = values[len(values)/2], max(highest, slices.Max(values))
		}
		name := strings.Replace(figure.name, "_bytes", " in MiB", 1)
		t.Logf("%-40s %9.1f %9.1f %9.1f %9.1f %9.1f", name, medians[0], medians[1], medians[2], medians[3], highest)
		if medians[3] > medians[1]+figure.slack {
			t.Errorf("%s grew from %.1f to %.1f, by more than %.0f", name, medians[1], medians[3], figure.slack)
		}
	}
}

// wantAtRest waits until the broker holds no more for its clients than when it was fresh.
func (g *gauges) wantAtRest(fresh reading) {
	// The store has more files than at first, and a goroutine or two come and go with a scrape.
	slack := map[string]float64{goroutines: 3, descriptors: 12, "keelmq_connections": 0}
	for _, limit := range []string{"unsettled", "consumers", "producers", "transactions"} {
		slack[`keelmq_limit_used{limit="`+limit+`"}`] = 0
	}
	for deadline := time.Now().Add(patience); ; time.Sleep(100 * time.Millisecond) {
		now, over := g.read(), []string(nil)
		for name, more := range slack {
			if now.get(g.t, name) > fresh.get(g.t, name)+more {
				over = append(over, fmt.Sprintf("%s is %.0f, from %.0f", name, now[name], fresh[name]))
			}
		}
		for name := range now {
			if strings.HasPrefix(name, "keelmq_subscription_messages") {
				over = append(over, name+" is left")
			}
		}
		if over == nil {
			g.t.Logf("at rest: %.0f goroutines, from %.0f; %.0f descriptors, from %.0f; the broker has used %.0f s of CPU",
				now[goroutines], fresh[goroutines], now[descriptors], fresh[descriptors], now["process_cpu_seconds_total"])
			return
		}
		if time.Now().After(deadline) {
			g.t.Errorf("with every client gone, %s", strings.Join(over, "; "))
			return
		}
	}
}
