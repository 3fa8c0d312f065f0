package peer

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/binary"
	"errors"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"go.etcd.io/raft/v3/raftpb"
	"go.uber.org/goleak"
	"google.golang.org/protobuf/proto"

	"github.com/keelmq/keelmq/internal/storage/raftlog"
	"github.com/keelmq/keelmq/internal/testkit/testcert"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited in vain until %s", what)
		}
	}
}

func wantError(t *testing.T, err error, code Code, text string) {
	t.Helper()
	if CodeOf(err) != code || !strings.Contains(err.Error(), text) {
		t.Errorf("got %q (%v), want %q that mentions %q", CodeOf(err), err, code, text)
	}
}

// start runs node id of cluster 1.
func start(t *testing.T, id ID, change func(*Config)) *Transport {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	cfg := Config{
		Self:   Node{ID: id, NodeAddress: NodeAddress{Name: "n" + id.String()[15:], Address: listener.Addr().String()}},
		Logger: slog.New(slog.DiscardHandler), Silence: time.Minute, Wake: func() {}, Removed: func() {},
		Answer: func(context.Context, Request) (Status, error) { return Status{Term: 7}, nil },
	}
	if change != nil {
		change(&cfg)
	}
	transport := Start(listener, cfg)
	transport.Enter(1)
	t.Cleanup(transport.Close)
	return transport
}

func member(t *Transport) raftlog.Member {
	return raftlog.Member{ID: uint64(t.Self().ID), Name: t.Self().Name, Address: t.Self().Address}
}

func connect(t *testing.T, from, to *Transport) {
	from.SetMembers([]raftlog.Member{member(from), member(to)}, nil)
	eventually(t, "the nodes are connected", func() bool {
		address, _ := from.link(to.Self().ID).state()
		return address != ""
	})
}

func encode(from, to ID, data []byte) []byte {
	return append(make([]byte, 8), must(proto.Marshal(&raftpb.Message{From: new(uint64(from)), To: new(uint64(to)), Entries: []*raftpb.Entry{{Data: data}}}))...)
}

func message(from, to ID, data []byte) (m raftlog.Message) {
	check(m.UnmarshalBinary(encode(from, to, data)))
	return m
}

func TestOnlyMatchingCredentialsGetAnAnswer(t *testing.T) {
	ours, theirs := testcert.Authority(t), testcert.Authority(t)
	signed := func(by, trusting *testcert.Cert) Credentials {
		pool := x509.NewCertPool()
		pool.AppendCertsFromPEM(must(os.ReadFile(trusting.CertFile)))
		own := by.Issue(t, "node").Certificate
		return Certificates(func() (tls.Certificate, *x509.CertPool) { return own, pool })
	}
	secret, other := must(Secret("sixteen bytes or more")), must(Secret("sixteen bytes or less"))
	// A caller that skips its own check is still turned away.
	careless := other
	careless.config = func() *tls.Config {
		unchecked := other.config()
		unchecked.VerifyConnection = nil
		return unchecked
	}
	for _, c := range []struct {
		name         string
		node, caller Credentials
		refusal      string
	}{
		{"none", Credentials{}, Credentials{}, ""},
		{"the same secret", secret, must(Secret("sixteen bytes or more")), ""},
		{"one authority", signed(ours, ours), signed(ours, ours), ""},
		{"another secret", secret, other, "different cluster secrets"},
		{"another secret, unchecked", secret, careless, "refused these credentials"},
		{"no secret", secret, Credentials{}, "uses a shared secret and this one no credentials"},
		{"a needless secret", Credentials{}, secret, "uses no credentials"},
		{"a secret for certificates", signed(ours, ours), secret, "uses certificates"},
		{"a stranger's certificate", signed(ours, ours), signed(theirs, ours), "refused these credentials"},
		{"a stranger's node", signed(theirs, ours), signed(ours, ours), "unknown authority"},
	} {
		t.Run(c.name, func(t *testing.T) {
			node := start(t, 1, func(cfg *Config) { cfg.Credentials = c.node })
			status, err := Ask(t.Context(), c.caller, node.Self().Address, Request{Op: Describe})
			if c.refusal != "" {
				wantError(t, err, Mismatch, c.refusal)
			} else if err != nil || status.Term != 7 {
				t.Errorf("got %+v, %v", status, err)
			}
		})
	}
}

func TestCredentialsAreRequiredBeyondLoopback(t *testing.T) {
	for address, allowed := range map[string]bool{
		"127.0.0.1:1": true, "127.8.0.1:1": true, "[::1]:1": true, "localhost:1": true,
		":1": false, "0.0.0.0:1": false, "192.0.2.1:1": false, "localhost.example:1": false,
	} {
		if err := (Credentials{}).Allow(address); (err == nil) != allowed {
			t.Errorf("%s: %v", address, err)
		}
	}
	if _, err := Secret("too short"); err == nil {
		t.Error("a secret of 9 bytes was accepted")
	}
}

func TestAnotherProtocolOrVersionIsNamed(t *testing.T) {
	for preface, want := range map[string]string{"KeelPeer\x02\x00\x00": "version 2 of the peer protocol", "\x00\x00\x01\x00\x01ActiveMQ": "not those of OpenWire"} {
		listener := must(net.Listen("tcp", "127.0.0.1:0"))
		var serving sync.WaitGroup
		serving.Go(func() {
			socket := must(listener.Accept())
			defer socket.Close()
			must(io.WriteString(socket, preface))
			_, _ = io.Copy(io.Discard, socket)
		})
		_, err := Ask(t.Context(), Credentials{}, listener.Addr().String(), Request{Op: Describe})
		wantError(t, err, Mismatch, want)
		serving.Wait()
		listener.Close()
	}
}

// An HTTP server waits in silence for the end of a line, which the preface does not have.
func TestASilentPortIsSuspectedOfBeingAnotherProtocols(t *testing.T) {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	if _, err := Ask(ctx, Credentials{}, listener.Addr().String(), Request{Op: Describe}); err == nil || !strings.Contains(err.Error(), "HTTP") {
		t.Errorf("got %v", err)
	}
}

func TestOnlyTheClustersOwnNodesMaySendMessages(t *testing.T) {
	node, second := start(t, 1, nil), start(t, 2, nil)
	node.SetMembers([]raftlog.Member{member(node), member(second)}, []uint64{9})
	connect(t, second, node)
	for _, c := range []struct {
		cluster, from, to ID
		code              Code
		text              string
	}{
		{2, 3, 1, Mismatch, "belongs to cluster 0000000000000002"},
		{1, 9, 1, Removed, "was removed"},
		{1, 3, 5, NotReady, "not 0000000000000005"},
		{1, 2, 1, Mismatch, "not a copy"},
	} {
		for _, p := range []purpose{forMessages, forSnapshot} {
			_, err := dial(t.Context(), Credentials{}, node.Self().Address, hello{Purpose: p, From: Node{Cluster: c.cluster, ID: c.from}, To: c.to})
			wantError(t, err, c.code, c.text)
		}
	}
}

func TestBadFramesEndTheConnectionAndReachNoLog(t *testing.T) {
	frame := func(payload []byte) []byte { return sealFrame(append(make([]byte, frameHeaderBytes), payload...)) }
	flipped := frame(encode(2, 1, []byte("payload")))
	flipped[len(flipped)-1] ^= 1
	for name, bad := range map[string][]byte{
		"a flipped bit": flipped, "another sender": frame(encode(3, 1, nil)), "no message": frame([]byte("hello")),
		"too long": binary.LittleEndian.AppendUint64(nil, raftlog.MaxMessageBytes+1),
	} {
		node := start(t, 1, nil)
		c := must(dial(t.Context(), Credentials{}, node.Self().Address, hello{Purpose: forMessages, From: Node{Cluster: 1, ID: 2}, To: 1}))
		check(c.write(append(frame(encode(2, 1, []byte("good"))), bad...)))
		_, err := c.readFrame(0)
		c.close()
		var got Arrivals
		if node.Take(&got); errors.Is(err, os.ErrDeadlineExceeded) || len(got.Messages) != 1 {
			t.Errorf("%s: the connection ended with %v, and %d messages arrived", name, err, len(got.Messages))
		}
	}
}

func TestPeerThatTakesNothingCostsBoundedMemory(t *testing.T) {
	sender, receiver := start(t, 1, nil), start(t, 2, nil)
	connect(t, sender, receiver)
	m, l := message(1, 2, make([]byte, 1<<20)), sender.link(2)
	full := func() bool {
		receiver.inbox.mu.Lock()
		defer receiver.inbox.mu.Unlock()
		return receiver.inbox.taken != nil
	}
	eventually(t, "the receiver's inbox is full", func() bool { sender.Send(m); return full() })
	for range 500 {
		sender.Send(m)
	}
	l.mu.Lock()
	queued := len(l.queue)
	l.mu.Unlock()
	var lost, arrived Arrivals
	sender.Take(&lost)
	receiver.Take(&arrived)
	if limit := maxQueueBytes >> 20; queued > limit || len(arrived.Messages) > limit || len(lost.Unreachable) != 1 {
		t.Errorf("%d MiB wait at the sender and %d at the receiver, and the unreachable are %v", queued, len(arrived.Messages), lost.Unreachable)
	}
}

func TestHangingUpIsReportedAndRemovalIsTold(t *testing.T) {
	told := make(chan struct{})
	node := start(t, 1, nil)
	removed, dying := start(t, 2, func(cfg *Config) { cfg.Removed = sync.OnceFunc(func() { close(told) }) }), start(t, 3, nil)
	connect(t, removed, node)
	connect(t, dying, node)
	dying.Close()
	eventually(t, "the hang-up is reported", func() bool {
		var got Arrivals
		node.Take(&got)
		return len(got.HungUp) == 1 && got.HungUp[0] == 3
	})
	node.SetMembers([]raftlog.Member{member(node)}, []uint64{2})
	<-told
}

func TestSnapshotArrivesWholeOrIsRefused(t *testing.T) {
	from, to := t.TempDir(), t.TempDir()
	files := map[string][]byte{"empty": {}, "000001.sst": make([]byte, 2*chunkBytes), "marker.x-1": make([]byte, chunkBytes+1)}
	sender := start(t, 1, nil)
	connect(t, sender, start(t, 2, func(cfg *Config) {
		cfg.Snapshot = func(_ context.Context, s *Snapshot) error {
			_, err := s.Save(vfs.Default, to)
			return err
		}
	}))
	send := func() error {
		_, err := sender.SendSnapshot(t.Context(), raftlog.SnapshotRequest{From: 1, To: 2}, vfs.Default, from, func() error {
			for name, content := range files {
				rand.Read(content)
				check(os.WriteFile(filepath.Join(from, name), content, 0o600))
			}
			return nil
		})
		return err
	}
	check(send())
	for name, content := range files {
		if !bytes.Equal(must(os.ReadFile(filepath.Join(to, name))), content) {
			t.Errorf("%s arrived changed", name)
		}
	}
	files["..up"] = nil
	wantError(t, send(), Garbled, `cannot hold a file "..up"`)
}

func TestListsAreReadAsPeopleTypeThem(t *testing.T) {
	const want = "a=one:1,b=[::1]:2"
	for _, text := range []string{want, " b = [0:0::1]:02 , a=ONE:1,", "a=one:1\r\nb=[::1]:2\n"} {
		if list, err := ParseList(text); err != nil || list.String() != want {
			t.Errorf("%q became %q, %v", text, list, err)
		}
	}
	for text, want := range map[string]string{
		"one:1": "not NAME=HOST:PORT", "a=one": "write HOST:PORT", "a=tcp://one:1": "write HOST:PORT", "a=one:0": "write HOST:PORT",
		"a=:1": "cannot dial", "a=0.0.0.0:1": "cannot dial", "=one:1": "cannot name", "a/b=one:1": "cannot name",
		"a=one:1,a=two:1": "clash", "a=one:1,b=ONE:1": "clash",
	} {
		if _, err := ParseList(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}
