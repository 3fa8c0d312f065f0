//go:build linux

package client

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/keelmq/keelmq"
	"github.com/keelmq/keelmq/internal/testkit/testbroker"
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

// backlog returns a queue of n copies of template, of which every hundredth has the type "bad". ActiveMQ
// syncs a connection's sends one at a time, so it is filled from many transactions at once.
func backlog(b *testing.B, broker *testbroker.Broker, n int, template *keelmq.Message) keelmq.Destination {
	const senders = 20
	client, q := connect(b, broker.URL()+"?sendTimeout=-1"), newQueue()
	edit := func(i int, m *keelmq.Message) {
		if *m = *template; i%100 == 0 {
			m.Type = "bad"
		}
	}
	if broker.Name == "activemq" {
		var wg sync.WaitGroup
		for range senders {
			wg.Go(func() { fill(b, client, q, n/senders, edit) })
		}
		wg.Wait()
	} else {
		m, confirmations := new(keelmq.Message), make([]*keelmq.Confirmation, n/senders)
		for range senders {
			for i := range confirmations {
				var err error
				edit(i, m)
				confirmations[i], err = client.SendAsync(b.Context(), q, m)
				must(b, err)
			}
			for _, confirmation := range confirmations {
				must(b, confirmation.Wait(b.Context()))
			}
		}
	}
	must(b, client.Close())
	return q
}

// BenchmarkOnePercentFailing drains two backlogs of 100,000 messages of 1 KiB with the default retries. One
// consumer's handler always fails on one message in a hundred. They take short turns, so that whatever else
// the machine does slows both alike.
func BenchmarkOnePercentFailing(b *testing.B) {
	benchmarkOnBrokers(b, func(b *testing.B, broker *testbroker.Broker) {
		const n, turn = 100_000, 2500
		client := connect(b, broker.URL())
		var took [2]time.Duration
		for b.Loop() {
			var gates [2]keelmq.Gate
			var runs [2]*run
			turnOver := make(chan struct{}, n/turn)
			for i := range gates {
				var firstAttempts atomic.Int64
				gates[i].Pause()
				runs[i] = consume(b, client, backlog(b, broker, n, randomBytes(1<<10)), func(_ context.Context, m *keelmq.Message) error {
					if m.Attempt == 1 && firstAttempts.Add(1)%turn == 0 {
						gates[i].Pause()
						turnOver <- struct{}{}
					}
					if i == 1 && m.Type == "bad" {
						return errBoom
					}
					return nil
				}, keelmq.Workers(10), keelmq.PausedBy(&gates[i]))
			}
			for i := range 2 * n / turn {
				began := time.Now()
				gates[i%2].Resume()
				await(b, turnOver)
				took[i%2] += time.Since(began)
			}
			must(b, errors.Join(runs[0].stop(), runs[1].stop()))
		}
		healthy, failing := float64(b.N*n)/took[0].Seconds(), 0.99*float64(b.N*n)/took[1].Seconds()
		b.ReportMetric(healthy, "healthy-msgs/s")
		b.ReportMetric(failing, "failing-msgs/s")
		b.ReportMetric(failing/healthy, "ratio")
	})
}

// BenchmarkSlowHandlerMemory reports this process's peak resident memory while ten workers, which take
// 100 ms for a message, work on a backlog for 10 s.
func BenchmarkSlowHandlerMemory(b *testing.B) {
	benchmarkOnBrokers(b, func(b *testing.B, broker *testbroker.Broker) {
		for _, c := range []struct{ n, bytes int }{{1_000_000, 100}, {2000, 1 << 20}} {
			b.Run(fmt.Sprintf("%dx%dB", c.n, c.bytes), func(b *testing.B) {
				q := backlog(b, broker, c.n, randomBytes(c.bytes))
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
