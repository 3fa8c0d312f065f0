package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// The systems that are compared.
const (
	keelMQ      = "KeelMQ"
	activeMQ    = "ActiveMQ"
	floor       = "Floor"
	natsAlways  = "JetStream, sync always"
	natsDefault = "JetStream, default"
	goClient    = "Go client"
	javaClient  = "Java client"
	bareMachine = "machine"
)

// The keys of figures are those of test/interop/load.
const (
	rateKey        = "msgs_per_s"
	p50Key         = "p50_us"
	p99Key         = "p99_us"
	deliveryP99Key = "delivery_p99_us"
	brokerCPUKey   = "broker_cpu_us"
	clientCPUKey   = "client_cpu_us"
	noiseKey       = "other_cores"
)

var faultKeys = []string{"lost", "duplicated", "corrupt"}

type figures map[string]float64

// A sample is one run or round of one workload on one system.
type sample struct {
	Workload string  `json:"workload"`
	System   string  `json:"system"`
	Figures  figures `json:"figures"`
}

// results are all the runs of one section, and what they ran on.
type results struct {
	Section  string    `json:"section"`
	Taken    time.Time `json:"taken"`
	Hardware string    `json:"hardware"`
	Software []string  `json:"software"`
	Method   string    `json:"method"`
	Failure  string    `json:"failure,omitempty"`
	Samples  []sample  `json:"samples"`
}

func (r *results) add(workload, system string, f figures) {
	r.Samples = append(r.Samples, sample{workload, system, f})
}

// values returns one figure of each run or round, in order. r may be nil.
func (r *results) values(workload, system, key string) (values []float64) {
	if r != nil {
		for _, s := range r.Samples {
			if value, ok := s.Figures[key]; ok && s.Workload == workload && s.System == system {
				values = append(values, value)
			}
		}
	}
	return values
}

// has reports whether a workload was run.
func (r *results) has(workload string) bool {
	return slices.ContainsFunc(r.Samples, func(s sample) bool { return s.Workload == workload })
}

// median is NaN for what was not measured.
func (r *results) median(workload, system, key string) float64 {
	values := r.values(workload, system, key)
	if len(values) == 0 {
		return math.NaN()
	}
	slices.Sort(values)
	return (values[len(values)/2] + values[(len(values)-1)/2]) / 2
}

// mean is for the rate and the CPU time of rounds. A median would leave out work that falls into only a few rounds,
// such as a compaction. It is NaN for what was not measured.
func (r *results) mean(workload, system, key string) float64 {
	values, sum := r.values(workload, system, key), 0.0
	for _, value := range values {
		sum += value
	}
	return sum / float64(len(values))
}

// uncertainty returns two standard errors of the ratio between two systems' means, as a fraction of that ratio. It
// pairs the rounds of each cycle, so a drift that slows both systems does not count.
func (r *results) uncertainty(workload, system, other, key string) float64 {
	ours, theirs := r.values(workload, system, key), r.values(workload, other, key)
	if len(ours) != len(theirs) || len(ours) < 2 {
		return math.NaN()
	}
	ourMean, theirMean, n := r.mean(workload, system, key), r.mean(workload, other, key), float64(len(ours))
	var squares float64
	for i := range ours {
		deviation := ours[i]/ourMean - theirs[i]/theirMean
		squares += deviation * deviation
	}
	return 2 * math.Sqrt(squares/(n-1)/n)
}

func (r *results) save(dir string) error {
	text, err := json.MarshalIndent(r, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, r.Section+".json"), append(text, '\n'), 0o644)
}

// loadResults returns what is saved, by section.
func loadResults(dir string) (map[string]*results, error) {
	saved := map[string]*results{}
	for _, s := range sections {
		path := filepath.Join(dir, s.name+".json")
		text, err := os.ReadFile(path)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, err
		}
		saved[s.name] = new(results)
		if err := json.Unmarshal(text, saved[s.name]); err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
	}
	if len(saved) == 0 {
		return nil, fmt.Errorf("%s holds no results", dir)
	}
	return saved, nil
}
