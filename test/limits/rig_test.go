//go:build linux

// Package limits has benchmarks that push a real broker process to each of its
// limits, beside a healthy producer and consumer. Each fails if the broker's
// resident memory passes its memory setting, or the healthy pair stops.
package limits

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/keelmq/keelmq/internal/codec/openwire"
	"github.com/keelmq/keelmq/internal/testkit/testbroker"
	"github.com/keelmq/keelmq/internal/testkit/wiretest"
)

var (
	cgroup    = flag.String("cgroup", "", "a memory cgroup's directory, to run the broker under its cap")
	smallDisk = flag.String("small-disk", "", "a directory on a file system of about 1 GiB that may be filled")
)

const (
	memoryBytes = 512 << 20
	// maxPause is the longest that the healthy pair may take over one message.
	maxPause = 5 * time.Second
)

type rig struct {
	*testbroker.Broker
	b    *testing.B
	data string

	stopHealthy func()
}

// newRig starts a broker with the given configuration file, and the healthy pair.
func newRig(b *testing.B, configuration string) *rig {
	r := newBareRig(b, b.TempDir(), configuration)
	r.startHealthy()
	return r
}

func newBareRig(b *testing.B, data, configuration string) *rig {
	dir := b.TempDir()
	file := filepath.Join(dir, "keelmq.yaml")
	check(os.WriteFile(file, fmt.Appendf(nil, "memory: %d B\n%s", memoryBytes, configuration), 0o600))
	r := &rig{Broker: must(testbroker.KeelMQ(dir, "--config", file, "--data", data)), b: b, data: data, stopHealthy: func() {}}
	r.start()
	b.Cleanup(func() {
		r.stopHealthy()
		r.Kill()
		if b.Failed() {
			b.Log(r.Log())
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

// startHealthy sends persistent messages through a queue of their own, one at a time.
func (r *rig) startHealthy() {
	sender, receiver, queue := r.dial(), r.dial(), wiretest.Queue("healthy")
	producer, body := must(sender.NewProducer()), make([]byte, 1024)
	must(receiver.Subscribe(queue, 10))
	var stop atomic.Bool
	var running sync.WaitGroup
	running.Go(func() {
		var count int
		var longest time.Duration
		began := time.Now()
		for ; !stop.Load(); count++ {
			sent := time.Now()
			err := sender.Call(producer.Message(queue, body))
			var d *openwire.MessageDispatch
			if err == nil {
				d, err = receiver.Receive()
			}
			if err == nil {
				err = receiver.Post(wiretest.Ack(d, openwire.AckStandard))
			}
			if err != nil {
				r.b.Errorf("the healthy pair failed: %v", err)
				return
			}
			longest = max(longest, time.Since(sent))
		}
		r.b.ReportMetric(float64(count)/time.Since(began).Seconds(), "healthy-msgs/s")
		r.b.ReportMetric(float64(longest.Milliseconds()), "healthy-worst-ms")
		if longest > maxPause {
			r.b.Errorf("the healthy pair was held up for %s", longest)
		}
	})
	r.stopHealthy = func() {
		stop.Store(true)
		running.Wait()
	}
}

func (r *rig) dial() *wiretest.Peer {
	p := must(wiretest.Dial(r.Addr))
	r.b.Cleanup(func() { p.Close() })
	return p
}

func (r *rig) peakMiB() float64 { return float64(must(r.PeakResidentBytes())) / (1 << 20) }

// finish reports the broker's peak, which must be within its setting.
func (r *rig) finish() {
	r.stopHealthy()
	peak := r.peakMiB()
	r.b.ReportMetric(peak, "peak-MiB")
	if peak > memoryBytes>>20 {
		r.b.Errorf("the broker had %.0f MiB resident, with a setting of %d MiB", peak, memoryBytes>>20)
	}
}

func (r *rig) diskMiB() float64 { return float64(testbroker.DiskBytes(r.data)) / (1 << 20) }

// fill sends as fast as the broker reads, and waits only for the last confirmation.
func (r *rig) fill(to openwire.Destination, count, bytes int, persistent bool) {
	p := r.dial()
	producer, body := must(p.NewProducer()), make([]byte, bytes)
	for i := range count {
		m := producer.Message(to, body)
		if m.Persistent = persistent; i < count-1 {
			check(p.Post(m))
		} else {
			check(p.Call(m))
		}
	}
	if p.Pending() > 0 {
		r.b.Fatalf("a send failed: %+v", must(p.Next()))
	}
}

func drain(p *wiretest.Peer, count int) {
	for range count - 1 {
		check(p.Post(wiretest.Ack(must(p.Receive()), openwire.AckStandard)))
	}
	check(p.Call(wiretest.Ack(must(p.Receive()), openwire.AckStandard)))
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
