//go:build interop && linux

package cluster

import (
	"io"
	"net"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/keelmq/keelmq"
)

// A cluster asks Java to give up on a silent broker after 2 s, and must not hold Java to the same.
func TestJavaClientThatPausesKeepsItsConnection(t *testing.T) {
	t.Parallel()
	// One node is enough for the short offer, and no election can then take the connection.
	c := newClients(t, startCluster(t, tool("keelmq"), 1).url())
	c.javaSends("java", 100*time.Millisecond, "kept")
	c.awaitService()
	must(t, c.java.Process.Signal(syscall.SIGSTOP))
	time.Sleep(20 * time.Second)
	must(t, c.java.Process.Signal(syscall.SIGCONT))
	// Java's own check for silence, once every 2 s, has to pass too.
	for resumed := time.Now(); time.Since(resumed) < 3*time.Second; {
		c.awaitService()
	}
	c.locked(func() {
		if n := c.events["interrupted"]; n > 0 {
			t.Errorf("the client lost its connection %d times", n)
		}
	})
}

// Java replays a transaction's sends after a failover, but not its acknowledgements.
func TestCommitThatHasLostItsAcknowledgementsRollsBack(t *testing.T) {
	t.Parallel()
	c := newClients(t, startCluster(t, tool("keelmq"), 1).url())
	client, only := c.newGoClient(""), label{producer: "go"}
	for _, body := range []string{only.String() + padding, endMark} {
		must(t, client.Send(c.ctx, keelmq.Queue("from"), keelmq.Text(body)))
	}
	c.tellJava("move-unluckily from to")
	if moved := c.browse(client, "to", 1); len(moved) != 1 {
		t.Errorf("one message was moved as %v", moved)
	}
	c.await(func() string { return unless(c.events["interrupted"] > 0, "the client has not lost its socket") })
}

func TestOneBalancerAddressIsEnough(t *testing.T) {
	t.Parallel()
	nodes := startCluster(t, tool("keelmq"), 3)
	c := newClients(t, "failover:(tcp://"+startBalancer(t, nodes)+")")
	c.keep("kept", &place{})
	c.javaSends("java", sendPause, "kept")
	c.goSends("go", sendPause, "kept")
	for range 2 {
		c.awaitService()
		(&workload{clients: c}).restartAfterKill(nodes.awaitHealth())
	}
	c.stopProducers()
	if found := c.judge(); len(found) > 0 {
		t.Error(found)
	}
}

// startBalancer runs the plainest of balancers: it has no health check, takes the
// nodes in turn, and passes on to the next if one refuses.
func startBalancer(t *testing.T, c *cluster) (address string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	var running sync.WaitGroup
	t.Cleanup(func() {
		listener.Close()
		running.Wait()
	})
	running.Go(func() {
		for turn := 0; ; turn++ {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			running.Go(func() {
				defer client.Close()
				for i := range c.nodes {
					if node, err := net.Dial("tcp", c.nodes[(turn+i)%len(c.nodes)].ip+":"+clientPort); err == nil {
						running.Go(func() { relay(node, client) })
						relay(client, node)
						return
					}
				}
			})
		}
	})
	return listener.Addr().String()
}

func relay(to, from net.Conn) {
	_, _ = io.Copy(to, from) // however it ends, so does the other side
	to.Close()
}
