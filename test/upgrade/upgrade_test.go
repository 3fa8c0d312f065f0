//go:build interop && linux

package upgrade

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
)

func TestClusterIsUpgradedANodeAtATimeAndLosesNothing(t *testing.T) {
	t.Parallel()
	cluster := newBroker(t, "abc")
	a, b, c := cluster.nodes[0], cluster.nodes[1], cluster.nodes[2]
	for _, n := range cluster.nodes {
		n.start(older)
	}
	cluster.settle()
	traffic := cluster.startTraffic()
	cluster.serveThrough(a, traffic)

	t.Log("One node is newer. It leads, and then an older one does.")
	a.restart(syscall.SIGTERM, newer)
	cluster.serveThrough(a, traffic)
	wantHeldUp(t, a, `"b"`, `"c"`)
	cluster.serveThrough(b, traffic)
	wantHeldUp(t, a, `"b"`, `"c"`)

	t.Log("Two nodes are newer. One leads and sends the older one a snapshot, and then the older one leads.")
	b.restart(syscall.SIGTERM, newer)
	cluster.serveThrough(b, traffic)
	wantHeldUp(t, b, `"c"`)
	c.wipe()
	c.start(older)
	cluster.serveThrough(c, traffic)

	t.Log("A newer node is rebuilt from an empty directory and leads. It is killed, goes back, and leads again.")
	a.wipe()
	a.start(newer)
	cluster.serveThrough(a, traffic)
	a.restart(syscall.SIGKILL, older)
	cluster.serveThrough(a, traffic)

	t.Log("All nodes go forward.")
	for _, n := range []*node{c, a} {
		n.restart(syscall.SIGTERM, newer)
		cluster.settle()
	}
	cluster.serveThrough(a, traffic)
	wantFormat(t, 1, a, b, c)

	t.Log("The format is switched. One node has announced format 2, and is killed before it gets the entry.")
	c.freeze()
	eventually(t, func() error {
		err := newer.try("upgrade", "--yes", "--http", a.http, "--timeout", "10s")
		if err != nil && strings.Contains(err.Error(), "out of touch") { // the machine was too slow
			c.thaw()
			cluster.serveThrough(a, traffic)
			c.freeze()
		}
		return err
	})
	c.stop(syscall.SIGKILL)
	traffic.awaitProgress()
	wantFormat(t, 2, a, b)

	t.Log("That node comes back with the older release, and is cut off until it has the newer one.")
	c.start(older)
	c.awaitProblem(`run the newer KeelMQ on node "c"`)
	traffic.awaitProgress()
	wantFormat(t, 1, c)
	c.restart(syscall.SIGTERM, newer)
	cluster.serveThrough(c, traffic)
	wantFormat(t, 2, c)

	t.Log("The leader is killed. The older release refuses its directory, and cannot join with an empty one.")
	c.stop(syscall.SIGKILL)
	wantRefusedByOlder(t, c)
	c.wipe()
	c.start(older)
	c.awaitProblem(`run the newer KeelMQ on node "c"`)
	c.restart(syscall.SIGTERM, newer)
	cluster.serveThrough(c, traffic)
	wantFormat(t, 2, c)

	traffic.stop()
	traffic.wantHeld(cluster, traffic.counts())
	for _, n := range cluster.nodes {
		n.wantRunning()
		n.stop(syscall.SIGTERM)
		must(t, newer.try("check", n.data))
	}
	t.Logf("The streams had %v messages.", traffic.counts())
}

// wantHeldUp expects the switch to be refused in the name of the older nodes.
func wantHeldUp(t *testing.T, through *node, olderNodes ...string) {
	t.Helper()
	eventually(t, func() error {
		err := newer.try("upgrade", "--yes", "--http", through.http)
		if err == nil {
			t.Fatal("the format was switched")
		}
		for _, want := range append(olderNodes, "reads only format 1") {
			if !strings.Contains(err.Error(), want) {
				return fmt.Errorf("no %s in the refusal: %w", want, err) // an election may be under way
			}
		}
		return nil
	})
}

func wantRefusedByOlder(t *testing.T, n *node) {
	t.Helper()
	before := fingerprint(t, n.data)
	for _, args := range [][]string{n.args, {"check", n.data}, {"cluster", "recover", "--data", n.data, "--accept-data-loss"}} {
		wantError(t, older.try(args...), "has format 2", "newer KeelMQ")
	}
	if fingerprint(t, n.data) != before {
		t.Error("the older release has changed a directory of format 2")
	}
}

func TestClusterThatAnOlderNodeHelpsToFoundHasFormat1(t *testing.T) {
	t.Parallel()
	cluster := newBroker(t, "abc")
	for i, r := range []release{newer, newer, older} {
		cluster.nodes[i].start(r)
	}
	cluster.settle()
	traffic := cluster.startTraffic()
	cluster.serveThrough(cluster.nodes[0], traffic)
	cluster.serveThrough(cluster.nodes[2], traffic)
	wantFormat(t, 1, cluster.nodes...)
}

func TestLoneBrokerCanGoBackUntilTheSwitchAndItsBackupsRestore(t *testing.T) {
	t.Parallel()
	lone := newBroker(t, "a")
	n := lone.nodes[0]
	n.start(older)
	traffic := lone.startTraffic()
	type backup struct {
		file   string
		counts []int64
	}
	backUp := func(r release) backup {
		traffic.awaitProgress()
		counts := traffic.counts()
		return backup{n.backUp(r), counts}
	}
	byOlder := backUp(older)
	n.restart(syscall.SIGKILL, newer)
	beforeSwitch := backUp(newer)
	// After a kill the older release reads the newer one's journal, and after a clean stop its store.
	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGTERM} {
		n.restart(signal, older)
		traffic.awaitProgress()
		n.restart(signal, newer)
		traffic.awaitProgress()
	}
	wantFormat(t, 1, n)
	must(t, newer.try("upgrade", "--yes", "--http", n.http))
	afterSwitch := backUp(newer)
	n.stop(syscall.SIGKILL)
	wantRefusedByOlder(t, n)
	n.start(newer)
	traffic.stop()
	traffic.wantHeld(lone, traffic.counts())

	n.wipe()
	wantError(t, older.try("restore", afterSwitch.file, "--data", n.data), "has format 2", "newer KeelMQ")
	if _, err := os.Stat(n.data); !os.IsNotExist(err) {
		t.Errorf("the refused restore has left a directory (%v)", err)
	}
	for _, c := range []struct {
		backup
		restoredBy, servedBy release
		format               int
	}{
		{byOlder, newer, newer, 1}, {byOlder, newer, older, 1}, {beforeSwitch, older, older, 1}, {afterSwitch, newer, newer, 2},
	} {
		n.wipe()
		must(t, c.restoredBy.try("restore", c.file, "--data", n.data))
		wantFormat(t, c.format, n)
		n.start(c.servedBy)
		traffic.wantHeld(lone, c.counts)
		wantFormat(t, c.format, n)
	}
}
