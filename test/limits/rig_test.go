//go:build linux

// Package limits pushes a real broker process to each of its limits, beside a healthy producer and consumer.
//
// Its one test is short, and checks only memory. Its benchmarks also fail if the healthy pair is held up, or if ten
// times the work costs much more than ten times the CPU.
package limits

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/keelmq/keelmq/internal/testkit/testbroker"
	"github.com/keelmq/keelmq/internal/testkit/wiretest"
)

var (
	cgroup    = flag.String("cgroup", "", "a memory cgroup's directory, to run the broker under its cap")
	smallDisk = flag.String("small-disk", "", "a directory on a file system of about 1 GiB that may be filled")
)

const (
	defaultMemoryMiB = 512
	// maxP99 is the target for the healthy pair, and maxPause the longest that it may take over any one message.
	maxP99   = 50 * time.Millisecond
	maxPause = 5 * time.Second
)

// binaryDir is shared by all rigs, so that the broker is linked only once.
var binaryDir string

func TestMain(m *testing.M) {
	binaryDir = must(os.MkdirTemp("", "keelmq-limits"))
	defer os.RemoveAll(binaryDir) //nolint:errcheck // nobody is left to tell
	m.Run()
}

// rig is a broker process. Only one may exist at a time.
type rig struct {
	*testbroker.Broker
	tb                  testing.TB
	data                string
	stompAddr, httpAddr string
	memoryMiB           int

	// pair is nil unless the healthy pair is running.
	pair    *healthyPair
	figures []string
}

// newRig starts a broker with the default memory and the given configuration file, and the healthy pair.
func newRig(b *testing.B, configuration string) *rig {
	r := newBareRig(b, b.TempDir(), defaultMemoryMiB, configuration)
	r.startHealthy(wiretest.Queue("healthy"))
	return r
}

func newBareRig(tb testing.TB, data string, memoryMiB int, configuration string) *rig {
	r := &rig{tb: tb, data: data, stompAddr: testbroker.ReserveAddr(tb), httpAddr: testbroker.ReserveAddr(tb), memoryMiB: memoryMiB}
	file := filepath.Join(tb.TempDir(), "keelmq.yaml")
	check(os.WriteFile(file, fmt.Appendf(nil, "memory: %d MiB\n%s", memoryMiB, configuration), 0o600))
	check(os.RemoveAll(filepath.Join(binaryDir, "keelmq.log")))
	r.Broker = must(testbroker.KeelMQ(binaryDir, "--config", file, "--data", data, "--stomp", r.stompAddr, "--http", r.httpAddr))
	r.start()
	tb.Cleanup(func() {
		if r.Kill(); r.pair != nil {
			r.pair.stop()
		}
		if tb.Failed() {
			// A benchmark that has failed prints no metrics.
			tb.Log(strings.Join(r.figures, ", "))
			lines := strings.SplitAfter(r.Log(), "\n")
			tb.Log(strings.Join(lines[max(len(lines)-100, 0):], ""))
		}
	})
	return r
}

func (r *rig) start() {
	check(r.Start())
	if *cgroup != "" {
		check(os.WriteFile(filepath.Join(*cgroup, "cgroup.procs"), []byte(strconv.Itoa(r.Pid())), 0))
	}
}

func (r *rig) report(value float64, unit string) {
	r.figures = append(r.figures, fmt.Sprintf("%.4g %s", value, unit))
	if b, ok := r.tb.(*testing.B); ok {
		b.ReportMetric(value, unit)
	}
}

// finish stops the healthy pair, and holds it and the broker's memory to their targets.
func (r *rig) finish() {
	r.finishHealthy()
	r.checkPeak()
}

func (r *rig) peakMiB() float64 { return float64(must(r.PeakResidentBytes())) / (1 << 20) }

func (r *rig) checkPeak() {
	peak := r.peakMiB()
	r.report(peak, "peak-MiB")
	if r.report(float64(r.memoryMiB), "memory-MiB"); peak > float64(r.memoryMiB) {
		r.tb.Errorf("the broker had %.0f MiB resident, with a setting of %d MiB", peak, r.memoryMiB)
	}
}

func (r *rig) diskMiB() float64 { return float64(testbroker.DiskBytes(r.data)) / (1 << 20) }

var httpClient = http.Client{Timeout: wiretest.Patience, Transport: &http.Transport{DisableKeepAlives: true}}

// metric scrapes one series, which is named with its labels.
func (r *rig) metric(series string) (float64, error) {
	response, err := httpClient.Get("http://" + r.httpAddr + "/metrics")
	if err != nil {
		return 0, err
	}
	text, err := io.ReadAll(response.Body)
	if err := errors.Join(err, response.Body.Close()); err != nil {
		return 0, err
	}
	_, rest, found := strings.Cut(string(text), "\n"+series+" ")
	if !found {
		return 0, fmt.Errorf("the broker does not report %s", series)
	}
	value, _, _ := strings.Cut(rest, "\n")
	return strconv.ParseFloat(value, 64)
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}
