//go:build interop && linux

package cluster

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/keelmq/keelmq/internal/node/peer"
)

const (
	clientPort = "61616"
	peerPort   = "61617"
	amqpPort   = "5672"
	secret     = "a secret for tests only"
)

// cluster is nodes with default settings, each in a network namespace of its own. A
// bridge joins them to the test's namespace, where the clients run.
type cluster struct {
	t           testing.TB
	dir         string
	nodes       []*node
	credentials peer.Credentials
	// clientIP is the test's own address.
	clientIP string
}

type node struct {
	*cluster
	name, ip, namespace string
	program             string
	process             *os.Process
	// exited is closed once the process has gone, and exit says how.
	exited chan struct{}
	exit   error
}

var networks atomic.Int32

func startCluster(t testing.TB, program string, size int) *cluster {
	network := networks.Add(1)
	c := &cluster{t: t, dir: t.TempDir(), clientIP: fmt.Sprintf("10.77.%d.1", network)}
	var err error
	c.credentials, err = peer.Secret(secret)
	must(t, err)
	must(t, os.WriteFile(filepath.Join(c.dir, "secret"), []byte(secret+"\n"), 0o600))
	ip := func(format string, args ...any) { must(t, run("ip", strings.Fields(fmt.Sprintf(format, args...))...)) }
	ip("link add name bridge%d up type bridge", network)
	ip("address add %s/24 dev bridge%d", c.clientIP, network)
	for i := range size {
		n := &node{cluster: c, name: string(rune('a' + i)), ip: fmt.Sprintf("10.77.%d.%d", network, 10+i), program: program}
		n.namespace = fmt.Sprintf("node%d%s", network, n.name)
		ip("netns add %s", n.namespace)
		ip("link add name %[1]s up master bridge%[2]d type veth peer name eth0 netns %[1]s", n.namespace, network)
		ip("-n %s address add %s/24 dev eth0", n.namespace, n.ip)
		ip("-n %s link set eth0 up", n.namespace)
		n.nft("add table ip faults; add chain ip faults input { type filter hook input priority 0; }")
		c.nodes = append(c.nodes, n)
	}
	t.Cleanup(func() {
		for _, n := range c.nodes {
			n.kill()
			if t.Failed() {
				log := n.log()
				t.Logf("the end of node %s's log:\n%s", n.name, log[max(0, len(log)-6000):])
			}
		}
	})
	for _, n := range c.nodes {
		n.start()
	}
	c.awaitHealth()
	return c
}

// url is a stock failover URL.
func (c *cluster) url() string {
	var urls []string
	for _, n := range c.nodes {
		urls = append(urls, "tcp://"+n.ip+":"+clientPort)
	}
	return "failover:(" + strings.Join(urls, ",") + ")"
}

func (n *node) data() string { return filepath.Join(n.dir, n.name) }

func (n *node) log() string {
	log, err := os.ReadFile(n.data() + ".log")
	must(n.t, err)
	return string(log)
}

func (n *node) start() {
	var list []string
	for _, other := range n.nodes {
		list = append(list, other.name+"="+other.ip+":"+peerPort)
	}
	log, err := os.OpenFile(n.data()+".log", os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	must(n.t, err)
	defer log.Close()
	cmd := child("ip", "netns", "exec", n.namespace, n.program, "serve", "--data", n.data(), "--node", n.name, "--cluster", strings.Join(list, ","),
		"--cluster-secret-file", filepath.Join(n.dir, "secret"), "--openwire", n.ip+":"+clientPort, "--amqp", n.ip+":"+amqpPort, "--anonymous", "--stomp", "off", "--http", "off")
	cmd.Stderr = log
	cmd.Args = append(cmd.Args, "--mqtt", n.ip+":"+mqttPort)
	must(n.t, cmd.Start())
	exited := make(chan struct{})
	n.process, n.exited = cmd.Process, exited
	go func() {
		n.exit = cmd.Wait()
		close(exited)
	}()
}

func (n *node) signal(s syscall.Signal) { must(n.t, n.process.Signal(s)) }

func (n *node) kill() {
	if n.process != nil {
		_ = n.process.Kill() // it may have gone already
		n.awaitExit()
	}
}

// stop sends SIGTERM, and requires an orderly end.
func (n *node) stop() {
	n.signal(syscall.SIGTERM)
	n.awaitExit()
	must(n.t, n.exit)
}

func (n *node) awaitExit() {
	select {
	case <-n.exited:
		n.process = nil
	case <-time.After(patience):
		n.t.Fatalf("node %s has not exited", n.name)
	}
}

func (n *node) hasExited() bool {
	select {
	case <-n.exited:
		return true
	default:
		return false
	}
}

// wipe kills the node and starts it again with nothing.
func (n *node) wipe() {
	n.kill()
	must(n.t, os.RemoveAll(n.data()))
	n.start()
}

func (n *node) ask(request peer.Request) (peer.Status, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	return peer.Ask(ctx, n.credentials, n.ip+":"+peerPort, request)
}

func (n *node) status() peer.Status {
	status, _ := n.ask(peer.Request{Op: peer.Describe}) // a node that does not answer has no role
	return status
}

// awaitHealth waits until every node is a voter that has all that the leader had
// committed, and returns the leader. No node may have stopped by itself.
func (c *cluster) awaitHealth() (leader *node) {
	c.t.Helper()
	var commit uint64
	eventually(c.t, func() string {
		statuses := map[*node]peer.Status{}
		leader = nil
		for _, n := range c.nodes {
			if n.hasExited() {
				c.t.Fatalf("node %s has stopped: %v", n.name, n.exit)
			}
			if statuses[n] = n.status(); statuses[n].Role == peer.Leader {
				leader = n
			}
		}
		if leader == nil {
			return "there is no leader"
		}
		if commit == 0 {
			commit = statuses[leader].Commit
		}
		for _, n := range c.nodes {
			m, _ := statuses[leader].Member(n.name)
			if s := statuses[n]; m.ID != s.ID || s.Leader != leader.name || s.Commit < commit || m.Learner || m.Progress == nil || !m.Progress.CaughtUp {
				return fmt.Sprintf("node %s is %q at entry %d of %d: %s", n.name, s.Role, s.Commit, commit, s.Problem)
			}
		}
		return ""
	})
	return leader
}

// others returns every node but this one.
func (n *node) others() (others []*node) {
	for _, other := range n.nodes {
		if other != n {
			others = append(others, other)
		}
	}
	return others
}

// lead moves leadership to the node with the command line, as an operator would.
func (n *node) lead() {
	must(n.t, run(n.program, "cluster", "transfer", n.name, "--peer", n.ip+":"+peerPort, "--cluster-secret-file", filepath.Join(n.dir, "secret"), "--timeout", patience.String()))
}

func (n *node) nft(script string) { must(n.t, run("ip", "netns", "exec", n.namespace, "nft", script)) }

// drop makes the node lose, without a word, the packets that arrive and match.
func (n *node) drop(match string) { n.nft("add rule ip faults input " + match + " drop") }

func (n *node) cutFrom(others ...*node) {
	for _, other := range others {
		n.drop("ip saddr " + other.ip)
		other.drop("ip saddr " + n.ip)
	}
}

// unplug pulls the node's cable, for clients too.
func (n *node) unplug() { must(n.t, run("ip", "link", "set", n.namespace, "nomaster")) }

func (n *node) plugIn() {
	must(n.t, run("ip", "link", "set", n.namespace, "master", "bridge"+strings.Split(n.ip, ".")[2]))
}

func (c *cluster) mendNetwork() {
	for _, n := range c.nodes {
		n.nft("flush chain ip faults input")
	}
}

// stallDisk makes each of the node's syncs hang until resume is called, while the rest of it runs on.
func (n *node) stallDisk() (resume func()) {
	strace := child("strace", "-f", "-qq", "-o", os.DevNull, "-p", strconv.Itoa(n.process.Pid),
		"-e", "trace=fsync,fdatasync", "-e", "inject=fsync,fdatasync:delay_enter=600s")
	must(n.t, strace.Start())
	resume = func() { endProcess(strace) }
	n.t.Cleanup(resume)
	return resume
}

func endProcess(cmd *exec.Cmd) {
	if cmd.ProcessState == nil {
		_ = cmd.Process.Kill() // it may have gone already
		_ = cmd.Wait()         // it was killed
	}
}

// peakMemoryMiB is the most that the running node has had resident.
func (n *node) peakMemoryMiB() float64 {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", n.process.Pid))
	must(n.t, err)
	_, line, _ := strings.Cut(string(status), "VmHWM:")
	var kib float64
	_, err = fmt.Sscan(line, &kib)
	must(n.t, err)
	return kib / 1024
}
