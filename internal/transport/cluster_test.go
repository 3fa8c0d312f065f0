package transport_test

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/keelmq/keelmq"
	"github.com/keelmq/keelmq/internal/broker/activemq"
	wire "github.com/keelmq/keelmq/internal/codec/openwire"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/node"
	"github.com/keelmq/keelmq/internal/node/peer"
	"github.com/keelmq/keelmq/internal/protocol/openwire"
	"github.com/keelmq/keelmq/internal/storage/datadir"
	"github.com/keelmq/keelmq/internal/storage/store"
	"github.com/keelmq/keelmq/internal/testkit/testbroker"
	"github.com/keelmq/keelmq/internal/testkit/wiretest"
	"github.com/keelmq/keelmq/internal/transport"
	"github.com/keelmq/keelmq/watchdog"
)

// member is a node of a cluster in this process: the real node and transport, on a disk that can stall.
type member struct {
	t            *testing.T
	all          []*member
	self         peer.NodeAddress
	dir, address string
	node         *node.Node
	handle       transport.Handler
	stop         func() error
	// stalled, while it is set, holds back writes to files whose path has it.
	stalled atomic.Pointer[string]
	// hinder, while it is set, is called before each operation on the disk.
	hinder atomic.Pointer[func(errorfs.Op)]
	// watchdog is for the next start.
	watchdog *watchdog.Watchdog
	// disk and policy, if set, are for the next start too.
	disk   vfs.FS
	policy func(model.Destination) model.Policy
}

func (m *member) check(err error) {
	m.t.Helper()
	if err != nil {
		m.t.Fatal(err)
	}
}

func (m *member) await(what string, done func() bool) {
	m.t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			m.t.Fatalf("waited in vain until %s", what)
		}
	}
}

// startMembers returns the leader of three that serve OpenWire.
func startMembers(t *testing.T, w *watchdog.Watchdog) *member {
	return startMembersFor(t, w, openwire.Handle)
}

func startMembersFor(t *testing.T, w *watchdog.Watchdog, handle transport.Handler) *member {
	t.Parallel()
	all := make([]*member, 3)
	for i := range all {
		all[i] = &member{t: t, all: all, self: peer.NodeAddress{Name: fmt.Sprint("n", i), Address: testbroker.ReserveAddr(t)}, dir: t.TempDir(), address: testbroker.ReserveAddr(t), watchdog: w, handle: handle}
	}
	for _, m := range all {
		m.start()
		t.Cleanup(func() {
			m.stalled.Store(nil)
			_ = m.stop() // the test has judged it
		})
	}
	return all[0].leaderOf(all)
}

func (m *member) start() {
	const memoryBytes = 64 << 20
	logger := slog.New(slog.NewTextHandler(m.t.Output(), nil)).With("on", m.self.Name)
	cluster := &node.ClusterConfig{Node: m.self.Name, HTTP: "http://" + m.self.Name, ElectionTimeout: 750 * time.Millisecond}
	for _, other := range m.all {
		cluster.List = append(cluster.List, other.self)
	}
	var err error
	cluster.Listener, err = net.Listen("tcp", m.self.Address)
	m.check(err)
	fs := errorfs.Wrap(cmp.Or(m.disk, vfs.Default), errorfs.InjectorFunc(func(op errorfs.Op) error {
		if hinder := m.hinder.Load(); hinder != nil {
			(*hinder)(op)
		}
		for part := m.stalled.Load(); part != nil && op.Kind.ReadOrWrite() == errorfs.OpIsWrite && strings.Contains(op.Path, *part); part = m.stalled.Load() {
			time.Sleep(5 * time.Millisecond)
		}
		return nil
	}))
	brokerConfig := activemq.DefaultConfig(memoryBytes)
	if m.policy != nil {
		brokerConfig.Policy = m.policy
	}
	n, err := node.Open(node.Config{
		FS: fs, Dir: m.dir, MemoryBytes: memoryBytes, Broker: brokerConfig, Logger: logger, Watchdog: m.watchdog, Cluster: cluster,
	})
	m.check(err)
	listen := func() (net.Listener, error) { return net.Listen("tcp", m.address) }
	listener := transport.Serve(transport.ListenWhileLeading(net.TCPAddrFromAddrPort(netip.MustParseAddrPort(m.address)), listen, n),
		&transport.Shared{Node: n, Logger: logger, MaxConnections: 100, MaxFrameBytes: 8 << 20, MemoryBytes: memoryBytes}, m.handle)
	m.node, m.stop = n, sync.OnceValue(func() error { return errors.Join(n.Close(), listener.Close()) })
}

func (m *member) others() (others []*member) {
	for _, other := range m.all {
		if other != m {
			others = append(others, other)
		}
	}
	return others
}

func (m *member) leaderOf(members []*member) (leader *member) {
	m.t.Helper()
	m.await("there is a leader", func() bool {
		for _, leader = range members {
			if leader.node.ClusterStatus().Role == node.RoleLeader {
				return true
			}
		}
		return false
	})
	return leader
}

func (m *member) client() *keelmq.Client {
	var urls []string
	for _, other := range m.all {
		urls = append(urls, "tcp://"+other.address)
	}
	client, err := keelmq.New("failover:("+strings.Join(urls, ",")+")?timeout=60000&jms.sendTimeout=60000", keelmq.WithLogger(slog.New(slog.DiscardHandler)))
	m.check(err)
	m.t.Cleanup(func() { client.Close() })
	return client
}

func (m *member) portIsClosed() bool {
	socket, err := net.Dial("tcp", m.address)
	if err == nil {
		socket.Close()
	}
	return errors.Is(err, syscall.ECONNREFUSED)
}

func (m *member) lead() {
	m.t.Helper()
	ctx, cancel := context.WithTimeout(m.t.Context(), time.Minute)
	defer cancel()
	_, err := peer.AskLeader(ctx, peer.Credentials{}, m.self.Address, peer.Request{Op: peer.Transfer, Node: m.self})
	m.check(err)
}

var clusterQueue = keelmq.Queue("orders")

func TestFollowerKeepsItsPortClosedAndPointsToTheLeader(t *testing.T) {
	first := startMembers(t, nil)
	first.await("the followers point to the leader", func() bool {
		leader := first.leaderOf(first.all)
		for _, follower := range leader.others() {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			_, err := follower.node.Lead(ctx)
			cancel()
			if !errors.Is(err, node.ErrNotLeader) || !follower.portIsClosed() || follower.node.BrokerID() != leader.node.BrokerID() ||
				follower.node.ClusterStatus().LeaderHTTP("http") != "http://"+leader.self.Name {
				return false
			}
		}
		return !leader.portIsClosed()
	})
}

func TestNodeHoldsClientsInSilenceDuringAnElectionItCannotWin(t *testing.T) {
	leader := startMembers(t, nil)
	survivor := leader.others()[0]
	survivor.await("it follows", func() bool { return survivor.node.ClusterStatus().Role == node.RoleFollower })
	for _, m := range survivor.others() {
		m.node.Fail(errors.New("crashed"))
	}
	var held net.Conn
	survivor.await("its port opens", func() bool {
		held, _ = net.Dial("tcp", survivor.address)
		return held != nil
	})
	defer held.Close()
	survivor.check(held.SetReadDeadline(time.Now().Add(time.Minute)))
	if n, err := io.Copy(io.Discard, held); n != 0 || errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("the client was sent %d bytes, and ended with %v", n, err)
	}
	survivor.await("its port closes again", survivor.portIsClosed)
}

func TestLeaderStuckOnItsJournalDropsItsClients(t *testing.T) {
	leader := startMembers(t, nil)
	client := leader.client()
	leader.check(client.Send(t.Context(), clusterQueue, keelmq.Text("before")))
	leader = leader.leaderOf(leader.all)
	leader.stalled.Store(new("journal"))
	// Its keep-alives still flow, so the client has no reason of its own to leave.
	leader.check(client.Send(t.Context(), clusterQueue, keelmq.Text("during")))
	leader.await("its port closes", leader.portIsClosed)
	leader.stalled.Store(nil)
	leader.lead()
	var bodies []string
	for m, err := range client.Browse(t.Context(), clusterQueue) {
		leader.check(err)
		bodies = append(bodies, m.Text())
	}
	if got := strings.Join(bodies, " "); got != "before during" {
		t.Errorf("the queue holds %q", got)
	}
}

func TestLeaderStuckOnItsStoreStepsDown(t *testing.T) {
	leader := startMembers(t, nil)
	client := leader.client()
	leader.stalled.Store(new(string(filepath.Separator) + "store"))
	// That is more than the store can hold in memory.
	for range 40 {
		leader.check(client.Send(t.Context(), clusterQueue, keelmq.Bytes(make([]byte, 1<<20))))
	}
	if leader.leaderOf(leader.all) == leader {
		t.Error("it still leads")
	}
}

func TestLeaderWithoutAMajorityConfirmsNothingAndIsNotStuck(t *testing.T) {
	const timeout = 4 * time.Second
	w, err := watchdog.New(watchdog.Config{
		Timeout: timeout, NoDump: true, Logger: slog.New(slog.DiscardHandler),
		OnStall: []func(watchdog.Stall){func(s watchdog.Stall) { t.Error(s) }},
	})
	if err != nil {
		t.Fatal(err)
	}
	leader := startMembers(t, w)
	client := leader.client()
	leader.check(client.Send(t.Context(), clusterQueue, keelmq.Text("before")))
	leader = leader.leaderOf(leader.all)
	for _, m := range leader.others() {
		m.check(m.stop())
	}
	w.Start()
	ctx, cancel := context.WithTimeout(t.Context(), timeout*3/2)
	defer cancel()
	// A consumer waits beside a message that cannot be dispatched, and a producer beside one that cannot commit.
	var waiting sync.WaitGroup
	waiting.Go(func() {
		if client.Receive(ctx, clusterQueue, func(context.Context, *keelmq.Message) error { return nil }) == nil {
			t.Error("an acknowledgement was confirmed")
		}
	})
	if client.Send(ctx, clusterQueue, keelmq.Text("during")) == nil {
		t.Error("a send was confirmed")
	}
	waiting.Wait()
	w.Stop()
	leader.await("it says what is wrong", func() bool { return strings.Contains(leader.node.ClusterStatus().Problem, "1 of 3 voters") })
	leader.others()[0].start()
	leader.check(client.Send(t.Context(), clusterQueue, keelmq.Text("after")))
}

// dial makes the node lead, and connects to it alone.
func (m *member) dial() (p *wiretest.Peer) {
	m.await("it serves", func() bool {
		m.lead()
		p, _ = wiretest.Dial(m.address) // another election may have come between
		return p != nil
	})
	m.t.Cleanup(func() { p.Close() })
	return p
}

// Its successor may have a durable subscription that it has not heard of.
func TestLeaderWithoutAMajorityConfirmsNoSendToATopicThatNobodyKeeps(t *testing.T) {
	leader := startMembers(t, nil)
	p, news := leader.dial(), wire.Destination{Kind: wire.Topic, Name: "news"}
	producer, err := p.NewProducer()
	leader.check(err)
	leader.check(p.Call(producer.Message(news, nil)))
	for _, m := range leader.others() {
		m.check(m.stop())
	}
	if p.Call(producer.Message(news, nil)) == nil {
		t.Error("a persistent send was confirmed")
	}
}

func TestStoppingLeaderHasASuccessorBeforeItHangsUp(t *testing.T) {
	first := startMembers(t, nil)
	first.await("a leader has handed over", func() bool {
		first.lead()
		first.check(first.stop())
		// Its view ends with its connections, so this is what it knew before they closed.
		successor := first.node.ClusterStatus().Leader
		first.start()
		return successor != "" && successor != first.self.Name
	})
}

// Clients can queue more reads than the store answers in a watchdog's timeout, or in all the time that it has to be stuck.
func TestLongLineOfReadsNeitherTripsTheWatchdogNorUnseatsTheLeader(t *testing.T) {
	const queues, readDelay = 60, 200 * time.Millisecond
	w, err := watchdog.New(watchdog.Config{
		Timeout: 5 * time.Second, NoDump: true, Logger: slog.New(slog.DiscardHandler),
		OnStall: []func(watchdog.Stall){func(s watchdog.Stall) { t.Error(s) }},
	})
	if err != nil {
		t.Fatal(err)
	}
	leader := startMembers(t, w)
	client := leader.client()
	leader.check(client.Send(t.Context(), clusterQueue, keelmq.Text("last in line")))
	for i := range queues {
		leader.check(client.Send(t.Context(), keelmq.Queue(fmt.Sprint("slow.", i)), keelmq.Bytes(make([]byte, 64<<10))))
	}
	leader.check(client.Close())
	defer w.Stop()
	defer leader.hinder.Store(nil)
	// readAll reports whether one term saw the reads through. A busy machine can cause an election of its own.
	readAll := func() bool {
		w.Stop()
		leader.hinder.Store(nil)
		leader.check(leader.stop())
		leader.start() // with nothing in its cache
		p := leader.dial()
		term, err := leader.node.Lead(t.Context())
		if errors.Is(err, node.ErrNotLeader) {
			return false
		}
		leader.check(err)
		leader.hinder.Store(new(func(op errorfs.Op) {
			if op.Kind == errorfs.OpFileReadAt && strings.HasSuffix(op.Path, ".blob") {
				time.Sleep(readDelay)
			}
		}))
		w.Start()
		began := time.Now()
		for _, name := range []string{"slow.>", clusterQueue.Name()} {
			if err == nil {
				_, err = p.Subscribe(wiretest.Queue(name), queues)
			}
		}
		for received := 0; received <= queues && err == nil; received++ {
			_, err = p.Receive()
		}
		switch cause, took := context.Cause(term.Context()), time.Since(began); {
		case cause != nil && strings.Contains(cause.Error(), "store"):
			t.Fatal(cause)
		case cause != nil:
			t.Log("trying again after an election:", cause)
			return false
		case err != nil:
			t.Log("trying again, since the connection may be of an earlier term:", err)
			return false
		case took < queues*readDelay:
			t.Errorf("the reads took only %v, which proves nothing", took)
		}
		return true
	}
	for attempt := 1; !readAll(); attempt++ {
		if attempt == 5 {
			t.Fatal("no term lasted until the end of the reads")
		}
	}
}

func TestSnapshotStartsAgainAfterEitherEndFailsHalfway(t *testing.T) {
	for _, end := range []string{"sender", "receiver"} {
		t.Run(end, func(t *testing.T) {
			const messages = 16
			receiver := startMembers(t, nil)
			client, body := receiver.client(), []byte(strings.Repeat(rand.Text(), 10_000))
			for range messages {
				receiver.check(client.Send(t.Context(), clusterQueue, keelmq.Bytes(body)))
			}
			receiver.check(errors.Join(receiver.stop(), os.RemoveAll(receiver.dir)))
			var writes atomic.Int64
			failed, cancel := context.WithCancel(t.Context())
			defer cancel()
			receiver.hinder.Store(new(func(op errorfs.Op) {
				if op.Kind == errorfs.OpFileWrite && strings.Contains(op.Path, "incoming") && writes.Add(1) >= messages/2 {
					<-failed.Done()
				}
			}))
			receiver.start()
			receiver.await("part of the snapshot has arrived", func() bool { return writes.Load() >= messages/2 })
			receiver.check(client.Send(t.Context(), clusterQueue, keelmq.Bytes(body)))

			victim := receiver
			if end == "sender" {
				victim = receiver.leaderOf(receiver.others())
			}
			victim.node.Fail(errors.New("crashed"))
			_ = victim.stop() // it repeats that
			cancel()
			receiver.await("the directory is free", func() bool {
				dir, err := datadir.Open(vfs.Default, victim.dir)
				return err == nil && dir.Close() == nil
			})
			victim.start()

			receiver.lead()
			held := 0
			for m, err := range client.Browse(t.Context(), clusterQueue) {
				if receiver.check(err); bytes.Equal(m.Body, body) {
					held++
				}
			}
			if held != messages+1 {
				t.Errorf("the rebuilt node holds %d sound messages of %d", held, messages+1)
			}
		})
	}
}

func TestDamageDoesNotSpreadThroughASnapshot(t *testing.T) {
	damaged := startMembers(t, nil)
	body := []byte(strings.Repeat(rand.Text(), 100))
	client := damaged.client()
	damaged.check(client.Send(t.Context(), clusterQueue, keelmq.Bytes(body)))
	damaged.lead()
	damaged.check(damaged.stop())
	paths, err := filepath.Glob(filepath.Join(damaged.dir, "store", "*"))
	damaged.check(err)
	for _, path := range paths {
		data, err := os.ReadFile(path)
		damaged.check(err)
		if at := bytes.Index(data, body); at >= 0 {
			data[at] ^= 1
			damaged.check(os.WriteFile(path, data, 0o600))
		}
	}
	damaged.start()
	// Another election may come between, and then the snapshot is a sound node's.
	damaged.await("the damaged node has sent a snapshot", func() bool {
		damaged.lead()
		wiped := damaged.others()[0]
		wiped.check(errors.Join(wiped.stop(), os.RemoveAll(wiped.dir)))
		wiped.start()
		wiped.await("it is rebuilt, or the leader has stopped", func() bool {
			return damaged.node.Err() != nil || wiped.node.ClusterStatus().Role == node.RoleFollower
		})
		return damaged.node.Err() != nil
	})
	if role := damaged.others()[0].node.ClusterStatus().Role; !errors.Is(damaged.node.Err(), store.ErrDamaged) || role != node.RoleJoining {
		t.Errorf("the leader stopped with %v, and the new node is a %s", damaged.node.Err(), role)
	}
}
