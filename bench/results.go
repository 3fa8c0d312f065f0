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
	natsAlways  = "JetStream, sync always"
	natsDefault = "JetStream, default"
	goClient    = "Go client"
	javaClient  = "Java client"
	bareMachine = "machine"
)

// The keys of figures are those of test/interop/load.
const (
	rateKey      = "msgs_per_s"
	p50Key       = "p50_us"
	p99Key       = "p99_us"
	brokerCPUKey = "broker_cpu_us"
	clientCPUKey = "client_cpu_us"
	noiseKey     = "other_cores"
)

var faultKeys = []string{"lost", "duplicated", "corrupt"}

type figures map[string]float64

// A sample is one run of one workload on one system.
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

// median is NaN for what was not measured. r may be nil.
func (r *results) median(workload, system, key string) float64 {
	var values []float64
	if r != nil {
		for _, s := range r.Samples {
			if value, ok := s.Figures[key]; ok && s.Workload == workload && s.System == system {
				values = append(values, value)
			}
		}
	}
	if len(values) == 0 {
		return math.NaN()
	}
	slices.Sort(values)
	return (values[len(values)/2] + values[(len(values)-1)/2]) / 2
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
