//go:build linux

package client

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"runtime/debug"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/keelmq/keelmq"
	"github.com/keelmq/keelmq/internal/testbroker"
)

func benchmarkOnBrokers(b *testing.B, benchmark func(*testing.B, *testbroker.Broker)) {
	for _, shared := range brokers {
		b.Run(shared.name, func(b *testing.B) { benchmark(b, shared.running(b)) })
	}
}

func randomBytes(n int) *keelmq.Message {
	m := keelmq.Bytes(make([]byte, n))
	_, _ = rand.Read(m.Body)
	return m
}

// pump sends n messages from one goroutine, with at most 1,000 unconfirmed.
func pump(b *testing.B, client *keelmq.Client, to keelmq.Destination, n int, message func(int) *keelmq.Message) {
	var inFlight [1000]*keelmq.Confirmation
	ctx := b.Context()
	for i := range n + len(inFlight) {
		var err error
		slot := &inFlight[i%len(inFlight)]
		if *slot != nil {
			err, *slot = (*slot).Wait(ctx), nil
		}
		if err == nil && i < n {
			*slot, err = client.SendAsync(ctx, to, message(i))
		}
		if err != nil {
			b.Fatal(err)
		}
	}
}

func BenchmarkSendAsync(b *testing.B) {
	benchmarkOnBrokers(b, func(b *testing.B, broker *testbroker.Broker) {
		client, m := connect(b, broker.URL()), randomBytes(1<<10)
		must(b, client.Ping(soon(b)))
		b.ReportAllocs()
		b.ResetTimer()
		pump(b, client, newQueue(), b.N, func(int) *keelmq.Message { return m })
		b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "msgs/s")
	})
}

// BenchmarkOnePercentFailing drains backlogs of 100,000 messages of 1 KiB with the default retries, in turns
// with no failure and with a handler that always fails on one message in a hundred.
func BenchmarkOnePercentFailing(b *testing.B) {
	benchmarkOnBrokers(b, func(b *testing.B, broker *testbroker.Broker) {
		const n = 100_000
		client, good, bad := connect(b, broker.URL()), randomBytes(1<<10), randomBytes(1<<10)
		bad.Type = "bad"
		drain := func(failing bool) time.Duration {
			q := newQueue()
			pump(b, client, q, n, func(i int) *keelmq.Message {
				if failing && i%100 == 0 {
					return bad
				}
				return good
			})
			ctx, cancel := context.WithCancel(b.Context())
			defer cancel()
			var first atomic.Int64
			began := time.Now()
			must(b, client.Consume(ctx, q, func(_ context.Context, m *keelmq.Message) error {
				if m.Attempt == 1 && first.Add(1) == n {
					cancel()
				}
				if m.Type == "bad" {
					return errBoom
				}
				return nil
			}, keelmq.Workers(10)))
			return time.Since(began)
		}
		drain(false) // warms the broker up
		var healthy, failing time.Duration
		for b.Loop() {
			healthy += drain(false)
			failing += drain(true)
		}
		b.ReportMetric(float64(b.N*n)/healthy.Seconds(), "healthy-msgs/s")
		b.ReportMetric(float64(b.N*n)*0.99/failing.Seconds(), "failing-msgs/s")
		b.ReportMetric(0.99*healthy.Seconds()/failing.Seconds(), "ratio")
	})
}

// BenchmarkSlowHandlerMemory reports this process's peak resident memory while ten workers, which take
// 100 ms for a message, work on a backlog for 10 s.
func BenchmarkSlowHandlerMemory(b *testing.B) {
	benchmarkOnBrokers(b, func(b *testing.B, broker *testbroker.Broker) {
		for _, c := range []struct{ n, bytes int }{{1_000_000, 100}, {2000, 1 << 20}} {
			b.Run(fmt.Sprintf("%dx%dB", c.n, c.bytes), func(b *testing.B) {
				q, m := newQueue(), randomBytes(c.bytes)
				filler := connect(b, broker.URL()+"?sendTimeout=-1")
				pump(b, filler, q, c.n, func(int) *keelmq.Message { return m })
				must(b, filler.Close())
				debug.FreeOSMemory()
				must(b, os.WriteFile("/proc/self/clear_refs", []byte("5"), 0)) // resets the peak
				client := connect(b, broker.URL())
				var handled atomic.Int64
				for b.Loop() {
					must(b, client.Consume(within(b, 10*time.Second), q, func(context.Context, *keelmq.Message) error {
						time.Sleep(100 * time.Millisecond)
						handled.Add(1)
						return nil
					}, keelmq.Workers(10)))
				}
				status, err := os.ReadFile("/proc/self/status")
				must(b, err)
				var peakKiB float64
				_, err = fmt.Sscanf(string(status[strings.Index(string(status), "VmHWM:"):]), "VmHWM: %f", &peakKiB)
				must(b, err)
				b.ReportMetric(peakKiB/1024, "peak-MiB")
				b.ReportMetric(float64(handled.Load()), "handled")
			})
		}
	})
}
