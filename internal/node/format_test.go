package node

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"net"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/keelmq/keelmq/internal/broker"
	"github.com/keelmq/keelmq/internal/broker/activemq"
	"github.com/keelmq/keelmq/internal/node/peer"
	"github.com/keelmq/keelmq/internal/storage/datadir"
	"github.com/keelmq/keelmq/internal/storage/raftlog"
	"github.com/keelmq/keelmq/internal/storage/record"
)

func TestNewLoneBrokerServesInTheNewestFormat(t *testing.T) {
	t.Parallel()
	fs := vfs.NewMem()
	for range 2 {
		n := openOn(t, fs, nil)
		wantFormat(t, record.NewestFormat, n)
		must(t, n.Close())
	}
}

func TestNewClusterServesInTheNewestFormat(t *testing.T) {
	t.Parallel()
	wantFormat(t, record.NewestFormat, openCluster(t, vfs.NewMem(), vfs.NewMem(), vfs.NewMem())...)
}

func TestEmptyDataOfFormat1AndTheNodesThatJoinItStayInFormat1(t *testing.T) {
	t.Parallel()
	fs := format1Data(t, vfs.NewMem())
	lone := openOn(t, fs, nil)
	wantFormat(t, record.Format1, lone)
	must(t, lone.Close())
	wantFormat(t, record.Format1, openCluster(t, fs, vfs.NewMem(), vfs.NewMem())...)
}

// format1Data leaves what a lone broker of the first release has before its first client.
func format1Data(t *testing.T, fs vfs.FS) vfs.FS {
	dir, err := datadir.Open(fs, "data")
	must(t, err)
	id, err := dir.Identity("a", rand.Reader)
	must(t, err)
	log, err := raftlog.Open(raftlog.Config{FS: fs, Dir: dir.Journal(), ID: id.RaftID, Name: id.Name})
	must(t, err)
	must(t, errors.Join(log.Close(), dir.Close()))
	return fs
}

func openOn(t *testing.T, fs vfs.FS, cluster *ClusterConfig) *Node {
	t.Helper()
	const memoryBytes = 64 << 20
	n, err := Open(Config{
		FS: fs, Dir: "data", MemoryBytes: memoryBytes, Broker: activemq.DefaultConfig(memoryBytes), Logger: slog.New(slog.DiscardHandler), Cluster: cluster,
	})
	must(t, err)
	t.Cleanup(func() { n.Close() })
	return n
}

// openCluster starts nodes a, b and so on, and waits until all are voters.
func openCluster(t *testing.T, disks ...vfs.FS) (nodes []*Node) {
	var list peer.List
	var listeners []net.Listener
	for i := range disks {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		must(t, err)
		listeners, list = append(listeners, listener), append(list, peer.NodeAddress{Name: string(rune('a' + i)), Address: listener.Addr().String()})
	}
	for i, fs := range disks {
		nodes = append(nodes, openOn(t, fs, &ClusterConfig{Node: list[i].Name, List: list, Listener: listeners[i], ElectionTimeout: time.Second}))
	}
	for _, n := range nodes {
		eventually(t, "every node votes", func() bool {
			s := n.ClusterStatus()
			return len(s.Members) == len(disks) && (s.Role == RoleLeader || s.Role == RoleFollower)
		})
	}
	return nodes
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited in vain until %s", what)
		}
	}
}

// onLeader calls f in the term of whichever node leads, until f reports success.
func onLeader(t *testing.T, nodes []*Node, f func(*Term) bool) {
	t.Helper()
	eventually(t, "a leader has answered", func() bool {
		for _, n := range nodes {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			term, err := n.Lead(ctx)
			if cancel(); err == nil && f(term) {
				return true
			}
		}
		return false
	})
}

// wantFormat checks what the leader writes, and each node's directory once it has all that the leader has committed.
func wantFormat(t *testing.T, want record.Format, nodes ...*Node) {
	t.Helper()
	var written record.Format
	var commit uint64
	onLeader(t, nodes, func(term *Term) bool {
		commit = term.driver.node.log.committed.Load()
		return term.Call(func(b *broker.Broker) { written = b.Log.Format() })
	})
	if written != want {
		t.Errorf("the leader writes format %d, want %d", written, want)
	}
	for i, n := range nodes {
		eventually(t, "a node has caught up", func() bool { return n.log.committed.Load() >= commit })
		if got := n.DataFormat(); got != want {
			t.Errorf("the directory of node %d has format %d, want %d", i, got, want)
		}
	}
}
