//go:build interop && linux

package cluster

import (
	"bytes"
	"context"
	"crypto/rand"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/keelmq/keelmq"
	"github.com/keelmq/keelmq/internal/node/peer"
)

// A fault begins on a healthy cluster under load, and mends what it has done.
type fault struct {
	name string
	// short is set for those that CI runs.
	short  bool
	inject func(w *workload, leader *node)
}

var faults = []fault{
	{"kill -9 of the leader", true, func(w *workload, leader *node) { w.restartAfterKill(leader) }},
	{"kill -9 of a follower", true, func(w *workload, leader *node) { w.restartAfterKill(leader.others()[0]) }},
	{"kill -9 of all", true, func(_ *workload, leader *node) {
		for _, n := range leader.nodes {
			n.signal(syscall.SIGKILL)
		}
		for _, n := range leader.nodes {
			n.awaitExit()
			n.start()
		}
	}},
	{"SIGSTOP of the leader", true, func(w *workload, leader *node) { w.freeze(leader) }},
	{"SIGSTOP of a follower", false, func(w *workload, leader *node) { w.freeze(leader.others()[0]) }},
	{"SIGSTOP of the leader until just after an election", false, func(w *workload, leader *node) {
		leader.signal(syscall.SIGSTOP)
		w.awaitLeaderAmong(leader.others())
		leader.signal(syscall.SIGCONT)
	}},
	{"the leader is cut off from its peers", true, func(w *workload, leader *node) {
		leader.cutFrom(leader.others()...)
		w.awaitService()
		leader.mendNetwork()
	}},
	{"the leader is cut off from everyone", false, func(w *workload, leader *node) {
		leader.unplug()
		w.awaitService()
		leader.plugIn()
	}},
	{"the leader is cut off from one follower", false, func(w *workload, leader *node) {
		follower := leader.others()[0]
		leader.cutFrom(follower)
		eventually(w.t, func() string { return unless(follower.status().Role != peer.Follower, "the follower has not noticed") })
		w.awaitService()
		leader.mendNetwork()
	}},
	{"no packet reaches the leader from its peers", false, func(w *workload, leader *node) {
		leader.drop("ip saddr != " + leader.clientIP)
		w.awaitService()
		leader.mendNetwork()
	}},
	{"the leader is heard but cannot hear", true, func(w *workload, leader *node) {
		leader.drop("ip saddr != " + leader.clientIP + " tcp dport " + peerPort)
		w.awaitService()
		leader.mendNetwork()
	}},
	{"the leader hears but is not heard", false, func(w *workload, leader *node) {
		for _, n := range leader.others() {
			n.drop("ip saddr " + leader.ip + " tcp dport " + peerPort)
		}
		w.awaitService()
		leader.mendNetwork()
	}},
	{"flapping partitions", true, func(w *workload, leader *node) {
		// The pauses are the fault: some are shorter than an election timeout, and some longer.
		pause := func() { time.Sleep(time.Duration(100+w.random.IntN(1100)) * time.Millisecond) }
		for n, flap := leader, 0; flap < 4; n, flap = n.nodes[w.random.IntN(len(n.nodes))], flap+1 {
			n.cutFrom(n.others()...)
			pause()
			n.mendNetwork()
			pause()
		}
	}},
	{"no majority", true, (*workload).loseMajority},
	{"the leader's disk stalls", true, func(w *workload, leader *node) {
		defer leader.stallDisk()()
		w.awaitLeaderAmong(leader.others())
		w.awaitService()
	}},
	{"a follower's disk stalls", false, func(w *workload, leader *node) {
		follower := leader.others()[0]
		defer follower.stallDisk()()
		eventually(w.t, func() string {
			m, _ := leader.status().Member(follower.name)
			return unless(m.Progress == nil || !m.Progress.Active, "the follower still answers")
		})
		w.awaitService()
	}},
	{"a flipped bit in a journal", true, func(w *workload, _ *node) { w.flipBit("journal", (*node).kill) }},
	{"a flipped bit in a store", false, func(w *workload, _ *node) { w.flipBit("store", (*node).stop) }},
	{"the leader is wiped", true, func(w *workload, leader *node) {
		before := leader.status().ID
		leader.wipe()
		leader.awaitHealth()
		if leader.status().ID == before {
			w.t.Errorf("node %s came back as its former self, %s", leader.name, before)
		}
	}},
	{"a rolling restart", true, func(w *workload, leader *node) {
		for _, n := range append(leader.others(), leader) {
			n.stop()
			w.awaitService()
			n.start()
			n.awaitHealth()
		}
	}},
}

func (w *workload) restartAfterKill(n *node) {
	n.kill()
	w.awaitService()
	n.start()
}

func (w *workload) freeze(n *node) {
	n.signal(syscall.SIGSTOP)
	w.awaitService()
	n.signal(syscall.SIGCONT)
}

func (w *workload) awaitLeaderAmong(nodes []*node) {
	eventually(w.t, func() string {
		for _, n := range nodes {
			if n.status().Role == peer.Leader {
				return ""
			}
		}
		return "no other node has taken over"
	})
}

// loseMajority leaves every node alone.
func (w *workload) loseMajority(leader *node) {
	for _, n := range leader.nodes {
		n.drop("ip saddr != " + n.clientIP)
	}
	cut := time.Now()
	const timeout = time.Second
	client := w.newGoClient("?timeout=1000&jms.sendTimeout=1000")
	for range 3 {
		began := time.Now()
		// A loaded machine may be late, but not by the 30 s of the default timeouts.
		if err := client.Send(w.ctx, keelmq.Queue("hopeless"), keelmq.Text("hello")); err == nil || time.Since(began) > 10*timeout {
			w.t.Errorf("without a majority, a send with a timeout of %s returned %v after %s", timeout, err, time.Since(began))
		}
	}
	eventually(w.t, func() string { return unless(leader.status().Role == peer.Candidate, "the node still leads") })
	w.locked(func() {
		for producer := range w.producing {
			if _, ok := w.firstConfirmed(producer, cut); ok {
				w.t.Errorf("a send by %s was confirmed without a majority", producer)
			}
		}
	})
	leader.mendNetwork()
}

// flipBit damages a message in one of a follower's directories. The node must stop
// and say so, at the latest when it has to read the message, and is then rebuilt.
func (w *workload) flipBit(directory string, end func(*node)) {
	client := w.newGoClient("")
	// The file with the message may be given up just then. If so, the flip does no harm, and proves nothing.
	for range 5 {
		queue, body := keelmq.Queue("canary."+rand.Text()), rand.Text()+padding
		must(w.t, client.Send(w.ctx, queue, keelmq.Text(body)))
		w.awaitService() // a node would mend damage to its journal's last write, and not stop
		n := w.cluster.awaitHealth().others()[0]
		end(n)
		logged := len(n.log())
		flipped := w.flipIn(filepath.Join(n.data(), directory), body)
		n.start()
		eventually(w.t, func() string {
			return unless(n.hasExited() || n.status().Leader != "", "the node neither runs nor stops")
		})
		for attempt := 0; !n.hasExited() && n.status().Role != peer.Leader; attempt++ {
			ctx, cancel := context.WithTimeout(w.ctx, time.Second)
			_, err := peer.AskLeader(ctx, n.credentials, n.ip+":"+peerPort, peer.Request{Op: peer.Transfer, Node: peer.NodeAddress{Name: n.name}})
			if cancel(); err == nil {
				break
			} else if attempt > 100 {
				w.t.Fatal(err)
			}
		}
		must(w.t, client.Receive(w.ctx, queue, func(_ context.Context, m *keelmq.Message) error {
			if m.Text() != body {
				w.t.Errorf("a damaged message was delivered: %.100q", m.Text())
			}
			return nil
		}, keelmq.Wait(patience)))
		if !flipped || n.status().Role == peer.Leader {
			continue
		}
		if n.awaitExit(); !strings.Contains(n.log()[logged:], "damaged") {
			w.t.Fatalf("node %s stopped without naming the damage", n.name)
		}
		n.wipe()
		return
	}
	w.t.Fatalf("no flipped bit in the %s was noticed", directory)
}

func (w *workload) flipIn(directory, body string) (flipped bool) {
	files, err := os.ReadDir(directory)
	must(w.t, err)
	for _, file := range files {
		path := filepath.Join(directory, file.Name())
		data, err := os.ReadFile(path)
		must(w.t, err)
		if at := bytes.Index(data, []byte(body[:20])); at >= 0 {
			data[at+3] ^= 1
			must(w.t, os.WriteFile(path, data, 0o600))
			flipped = true
		}
	}
	return flipped
}
