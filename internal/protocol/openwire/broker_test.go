package openwire_test

import (
	"errors"
	"io"
	"log/slog"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/keelmq/keelmq/internal/broker"
	"github.com/keelmq/keelmq/internal/broker/activemq"
	wire "github.com/keelmq/keelmq/internal/codec/openwire"
	"github.com/keelmq/keelmq/internal/node"
	"github.com/keelmq/keelmq/internal/protocol/openwire"
	"github.com/keelmq/keelmq/internal/testkit/wiretest"
	"github.com/keelmq/keelmq/internal/transport"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var orders = wiretest.Queue("orders")

const memoryBytes = 128 << 20

// rig is the real node and transport, on a real disk.
type rig struct {
	t      *testing.T
	dir    string
	addr   string
	shared *transport.Shared
	stop   func()
	// failure is what the broker is expected to stop with.
	failure error
}

type option func(*node.Config, *transport.Shared)

func start(t *testing.T, options ...option) *rig {
	t.Helper()
	b := &rig{t: t, dir: t.TempDir()}
	b.start(options...)
	t.Cleanup(func() { b.stop() })
	return b
}

func (b *rig) start(options ...option) {
	logger := slog.New(slog.DiscardHandler)
	cfg := node.Config{Dir: b.dir, MemoryBytes: memoryBytes, Broker: activemq.DefaultConfig(memoryBytes), Logger: logger}
	b.shared = &transport.Shared{Logger: logger, MaxConnections: 100, MaxFrameBytes: 8 << 20, MemoryBytes: memoryBytes}
	for _, o := range options {
		o(&cfg, b.shared)
	}
	cfg.Broker.MaxFrameBytes = b.shared.MaxFrameBytes
	n := must(node.Open(cfg))
	b.shared.Node = n
	socket := must(net.Listen("tcp", "127.0.0.1:0"))
	listener := transport.Serve(socket, b.shared, openwire.Handle)
	b.addr = socket.Addr().String()
	b.stop = func() {
		b.stop = func() {}
		if err := errors.Join(listener.Close(), n.Close()); !errors.Is(err, b.failure) {
			b.t.Errorf("stopped with %v, want %v", err, b.failure)
		}
	}
}

func (b *rig) dial() *wiretest.Peer {
	p := must(wiretest.Dial(b.addr))
	b.t.Cleanup(func() { p.Close() })
	return p
}

// must is for steps that only set a test up.
func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func send(p *wiretest.Peer, to wire.Destination, bodies ...string) {
	producer := must(p.NewProducer())
	for _, body := range bodies {
		check(p.Call(producer.Message(to, []byte(body))))
	}
}

func expect(t *testing.T, p *wiretest.Peer, body string, redeliveries int32) *wire.MessageDispatch {
	t.Helper()
	d, err := p.Receive()
	if err != nil {
		t.Fatalf("waiting for %q: %v", body, err)
	}
	if got := string(d.Message.Content); got != body || d.RedeliveryCounter != redeliveries {
		t.Fatalf("got %.50q redelivered %d times, want %q and %d", got, d.RedeliveryCounter, body, redeliveries)
	}
	return d
}

// expectServing sends a message through the broker on a new connection.
func (b *rig) expectServing() {
	b.t.Helper()
	p, probe := b.dial(), wiretest.Queue("probe")
	must(p.Subscribe(probe, 1))
	send(p, probe, "alive")
	check(p.Call(wiretest.Ack(expect(b.t, p, "alive", 0), wire.AckStandard)))
	check(p.Call(&wire.RemoveInfo{ObjectID: p.ID}))
}

func expectRefusal(t *testing.T, err error, class, text string) {
	t.Helper()
	e, ok := errors.AsType[wiretest.Exception](err)
	if !ok || e.Class != class || !strings.Contains(e.Message, text) {
		t.Fatalf("got %v, want a %s that says %q", err, class, text)
	}
}

func expectHangUp(t *testing.T, conn net.Conn) {
	t.Helper()
	check(conn.SetReadDeadline(time.Now().Add(wiretest.Patience)))
	if _, err := io.Copy(io.Discard, conn); errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatal("the broker kept the connection open")
	}
}

// eventually polls for what the broker does in its own time and announces to nobody.
func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(wiretest.Patience); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func (b *rig) totals() (totals broker.Totals) {
	must(b.shared.Node.Lead(b.t.Context())).Call(func(c *broker.Broker) { totals = c.Totals() })
	return totals
}
