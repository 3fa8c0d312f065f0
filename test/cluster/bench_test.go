//go:build interop && linux

package cluster

import (
	"context"
	"crypto/rand"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/keelmq/keelmq"
)

var backlogMiB = flag.Int("backlog", 2048, "the size of BenchmarkSnapshot's backlog, in MiB")

// BenchmarkFailover times how long it takes, from a fault of the leader, until a send that
// began after the fault is confirmed. Eight producers of each client send without a
// pause, on stock URLs, and the slowest of the eight counts.
func BenchmarkFailover(b *testing.B) {
	for _, f := range []struct {
		name         string
		inject, mend func(*node)
	}{
		{"kill", (*node).kill, (*node).start},
		{"freeze", func(n *node) { n.signal(syscall.SIGSTOP) }, func(n *node) { n.signal(syscall.SIGCONT) }},
		{"unplug", (*node).unplug, (*node).plugIn},
		{"sigterm", (*node).stop, (*node).start},
	} {
		b.Run(f.name, func(b *testing.B) {
			nodes := startCluster(b, tool("keelmq"), 3)
			c := newClients(b, nodes.url())
			for i := range 8 {
				c.javaSends(fmt.Sprint("java", i), 0, "load")
				c.goSends(fmt.Sprint("go", i), 0, "load")
			}
			c.discard("load")
			outages := map[string][]time.Duration{}
			for b.Loop() {
				leader := nodes.awaitHealth()
				// Clients treat a connection that breaks at once more warily than one that has worked.
				for began := time.Now(); time.Since(began) < 2*time.Second; {
					c.awaitService()
				}
				before := time.Now()
				f.inject(leader)
				// A signal takes a moment to stop every thread.
				after := time.Now().Add(10 * time.Millisecond)
				time.Sleep(time.Until(after))
				c.awaitService()
				slowest := map[string]time.Duration{}
				c.locked(func() {
					for producer := range c.producing {
						at, _ := c.firstConfirmed(producer, after)
						client := strings.TrimRight(producer, "0123456789")
						slowest[client] = max(slowest[client], at.Sub(before))
					}
				})
				for client, outage := range slowest {
					outages[client] = append(outages[client], outage)
				}
				f.mend(leader)
			}
			b.ReportMetric(0, "ns/op")
			for client, times := range outages {
				slices.Sort(times)
				b.ReportMetric(float64(times[len(times)/2].Milliseconds()), client+"-median-ms")
				b.ReportMetric(float64(slices.Max(times).Milliseconds()), client+"-worst-ms")
			}
		})
	}
}

// discard consumes a queue as fast as it can.
func (c *clients) discard(queue string) {
	client := c.newGoClient("")
	c.running.Go(func() {
		if err := client.Consume(c.ctx, keelmq.Queue(queue), func(context.Context, *keelmq.Message) error { return nil }); err != nil && c.ctx.Err() == nil {
			c.t.Errorf("consume %s: %v", queue, err)
		}
	})
}

// flood sends messages of 1 KiB, with as many in flight as the client allows, until enough returns true.
func (c *clients) flood(queue string, sent *atomic.Int64, enough func() bool) {
	client := c.newGoClient("")
	pending := make(chan *keelmq.Confirmation, 8192)
	var confirming sync.WaitGroup
	defer confirming.Wait()
	defer close(pending)
	confirming.Go(func() {
		for p := range pending {
			if err := p.Wait(c.ctx); err == nil {
				sent.Add(1)
			} else if c.ctx.Err() == nil {
				c.t.Error(err)
			}
		}
	})
	for body := make([]byte, 1024); !enough() && !c.t.Failed(); {
		rand.Read(body)
		p, err := client.SendAsync(c.ctx, keelmq.Queue(queue), keelmq.Bytes(body))
		if err != nil {
			c.t.Error(err)
			return
		}
		pending <- p
	}
}

// BenchmarkSaturation fails if there is an election while clients send and consume all that they can.
func BenchmarkSaturation(b *testing.B) {
	nodes := startCluster(b, tool("keelmq"), 3)
	c := newClients(b, nodes.url())
	leader := nodes.awaitHealth()
	term := leader.status().Term
	var sent atomic.Int64
	var floods sync.WaitGroup
	for _, queue := range []string{"one", "two"} {
		c.discard(queue)
		floods.Go(func() { c.flood(queue, &sent, func() bool { return c.sending.Err() != nil }) })
	}
	for b.Loop() {
		time.Sleep(time.Second)
	}
	b.ReportMetric(float64(sent.Load())/b.Elapsed().Seconds(), "msgs/s")
	c.stopSending()
	floods.Wait()
	terms := nodes.awaitHealth().status().Term - term
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(terms), "new-terms")
	b.ReportMetric(leader.peakMemoryMiB(), "leader-peak-MiB")
	if terms > 0 {
		b.Errorf("the term rose by %d", terms)
	}
}

// BenchmarkSnapshot rebuilds a wiped node from a large backlog while clients send: undisturbed,
// with the receiver killed halfway, and with the sender killed halfway. Then it reads the
// whole backlog from the rebuilt node.
func BenchmarkSnapshot(b *testing.B) {
	nodes := startCluster(b, tool("keelmq"), 3)
	c := newClients(b, nodes.url())
	var sent atomic.Int64
	term := nodes.awaitHealth().status().Term
	c.flood("backlog", &sent, func() bool { return sent.Load() >= int64(*backlogMiB)<<10 })
	b.Logf("%d messages sent, during which the term rose by %d", sent.Load(), nodes.awaitHealth().status().Term-term)
	c.keep("kept", &place{})
	c.javaSends("java", sendPause, "kept")
	c.goSends("go", sendPause, "kept")
	c.awaitService()

	var receiver *node
	for b.Loop() {
		for _, victim := range []string{"undisturbed", "receiver-killed", "sender-killed"} {
			leader := nodes.awaitHealth()
			receiver = leader.others()[0]
			began := time.Now()
			receiver.wipe()
			eventually(b, func() string {
				return unless(sizeOf(filepath.Join(receiver.data(), "incoming")) >= int64(*backlogMiB)<<19, "half of the snapshot has not arrived")
			})
			if n := map[string]*node{"receiver-killed": receiver, "sender-killed": leader}[victim]; n != nil {
				n.kill()
				n.start()
			}
			nodes.awaitHealth()
			b.ReportMetric(time.Since(began).Seconds(), victim+"-s")
			if victim == "undisturbed" {
				b.ReportMetric(float64(c.slowestSend(began).Milliseconds()), "slowest-send-ms")
				b.ReportMetric(leader.peakMemoryMiB(), "sender-peak-MiB")
				b.ReportMetric(receiver.peakMemoryMiB(), "receiver-peak-MiB")
			}
		}
	}
	b.ReportMetric(0, "ns/op")
	c.awaitService()
	c.stopProducers()
	receiver.lead()
	if found := c.judge(); len(found) > 0 {
		b.Error(found)
	}
	var held int64
	for _, err := range c.newGoClient("").Browse(c.ctx, keelmq.Queue("backlog")) {
		must(b, err)
		held++
	}
	if held != sent.Load() {
		b.Errorf("the rebuilt node holds %d messages of %d", held, sent.Load())
	}
	for _, n := range nodes.nodes {
		if left := sizeOf(filepath.Join(n.data(), "incoming")) + sizeOf(filepath.Join(n.data(), "outgoing")); left > 0 {
			b.Errorf("node %s still has %d bytes of snapshots", n.name, left)
		}
	}
}

func (c *clients) slowestSend(since time.Time) (slowest time.Duration) {
	c.locked(func() {
		for _, sends := range c.sends {
			for _, s := range sends {
				if s.began.After(since) {
					slowest = max(slowest, s.ended.Sub(s.began))
				}
			}
		}
	})
	return slowest
}

// sizeOf adds up the files under a directory, which may be changing or missing.
func sizeOf(directory string) (bytes int64) {
	_ = filepath.Walk(directory, func(_ string, info os.FileInfo, err error) error {
		if err == nil && !info.IsDir() {
			bytes += info.Size()
		}
		return nil
	})
	return bytes
}
