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

// BenchmarkSendAsync sends messages of 1 KiB from one goroutine, with at most 1,000 unconfirmed.
func BenchmarkSendAsync(b *testing.B) {
	benchmarkOnBrokers(b, func(b *testing.B, broker *testbroker.Broker) {
		ctx, client, q, m := b.Context(), connect(b, broker.URL()), newQueue(), randomBytes(1<<10)
		must(b, client.Ping(soon(b)))
		var inFlight [1000]*keelmq.Confirmation
		b.ReportAllocs()
		b.ResetTimer()
		for i := range b.N + len(inFlight) {
			var err error
			slot := &inFlight[i%len(inFlight)]
			if *slot != nil {
				err, *slot = (*slot).Wait(ctx), nil
			}
			if err == nil && i < b.N {
				*slot, err = client.SendAsync(ctx, q, m)
			}
			if err != nil {
				b.Fatal(err)
			}
		}
		b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "msgs/s")
	})
}

// BenchmarkOnePercentFailing drains backlogs of 100,000 messages of 1 KiB with the default retries, in turns
// with no failure and with a handler that always fails on one message in a hundred.
func BenchmarkOnePercentFailing(b *testing.B) {
	benchmarkOnBrokers(b, func(b *testing.B, broker *testbroker.Broker) {
		const n = 100_000
		client, template := connect(b, broker.URL()), randomBytes(1<<10)
		drain := func(failing bool) time.Duration {
			q := newQueue()
			fill(b, client, q, n, func(i int, m *keelmq.Message) {
				if *m = *template; failing && i%100 == 0 {
					m.Type = "bad"
				}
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
				q, template := newQueue(), randomBytes(c.bytes)
				filler := connect(b, broker.URL()+"?sendTimeout=-1")
				fill(b, filler, q, c.n, func(_ int, m *keelmq.Message) { *m = *template })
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
