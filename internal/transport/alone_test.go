package transport_test

import (
	"bufio"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"runtime/debug"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/keelmq/keelmq/internal/auth"
	"github.com/keelmq/keelmq/internal/broker/activemq"
	"github.com/keelmq/keelmq/internal/node"
	"github.com/keelmq/keelmq/internal/protocol/openwire"
	"github.com/keelmq/keelmq/internal/protocol/stomp"
	"github.com/keelmq/keelmq/internal/testkit/testcert"
	"github.com/keelmq/keelmq/internal/testkit/wiretest"
	"github.com/keelmq/keelmq/internal/transport"
	"github.com/keelmq/keelmq/watchdog"
)

// loneBroker is a node whose disk calls a function when a connection's reader syncs the journal.
type loneBroker struct {
	t      *testing.T
	shared *transport.Shared
	// struck is set from the first such sync on.
	struck atomic.Bool
	// slow makes every sync take as long as on a spinning disk.
	slow atomic.Bool
}

func startLone(t *testing.T, w *watchdog.Watchdog, onReadersSync func() error) *loneBroker {
	const memoryBytes = 16 << 20
	b, logger := &loneBroker{t: t}, slog.New(slog.DiscardHandler)
	fs := errorfs.Wrap(vfs.NewMem(), errorfs.InjectorFunc(func(op errorfs.Op) error {
		if op.Kind == errorfs.OpFileSyncData && b.slow.Load() {
			time.Sleep(5 * time.Millisecond)
		}
		if op.Kind != errorfs.OpFileSyncData || !strings.Contains(string(debug.Stack()), "transport.handleBatch") {
			return nil
		}
		b.struck.Store(true)
		return onReadersSync()
	}))
	n := must(node.Open(node.Config{FS: fs, Dir: "data", MemoryBytes: memoryBytes, Broker: activemq.DefaultConfig(memoryBytes), Logger: logger, Watchdog: w}))
	t.Cleanup(func() { _ = n.Close() }) // the test has judged it
	b.shared = &transport.Shared{Node: n, Logger: logger, MaxConnections: 10, MaxFrameBytes: 1 << 20, MemoryBytes: memoryBytes}
	return b
}

func (b *loneBroker) listen(handle transport.Handler, secure *auth.TLS) (address string) {
	socket := must(net.Listen("tcp", "127.0.0.1:0"))
	if secure != nil {
		socket = secure.Listen(socket, b.shared.Node.Guard)
	}
	listener := transport.Serve(socket, b.shared, handle)
	b.t.Cleanup(func() { _ = listener.Close() }) // it only frees the port
	return socket.Addr().String()
}

// sendUntilStruck fails unless a reader syncs, and the send that it synced stays unconfirmed.
func (b *loneBroker) sendUntilStruck(send func() error) {
	b.t.Helper()
	for range 1000 {
		if err := send(); b.struck.Load() && err == nil {
			b.t.Fatal("a send was confirmed without its sync")
		} else if b.struck.Load() {
			return
		} else if err != nil {
			b.t.Fatal(err)
		}
	}
	b.t.Fatal("the reader of a lone sender never synced the journal")
}

// loneSenders each connect, and return a function that sends a persistent message and waits for the confirmation.
var loneSenders = map[string]func(*loneBroker) (send func() error){
	"OpenWire": func(b *loneBroker) func() error {
		p := must(wiretest.Dial(b.listen(openwire.Handle, nil)))
		b.t.Cleanup(func() { p.Close() })
		return func() error { return sendAll(p, 1, 10, true) }
	},
	"STOMP": func(b *loneBroker) func() error {
		return b.stompSender(must(net.Dial("tcp", b.listen(stomp.Handle, nil))))
	},
	"STOMP over TLS": func(b *loneBroker) func() error {
		server, client := tlsPair(b.t)
		return b.stompSender(must(tls.Dial("tcp", b.listen(stomp.Handle, server), client)))
	},
}

func tlsPair(t *testing.T) (server *auth.TLS, client *tls.Config) {
	ca := testcert.Authority(t)
	own := ca.Issue(t, "broker")
	return must(auth.LoadTLS(auth.TLSFiles{Cert: own.CertFile, Key: own.KeyFile}, slog.New(slog.DiscardHandler))), ca.Client(nil)
}

func (b *loneBroker) stompSender(socket net.Conn) (send func() error) {
	b.t.Cleanup(func() { socket.Close() })
	in := bufio.NewReader(socket)
	exchange := func(frame, want string) error {
		_ = socket.SetDeadline(time.Now().Add(wiretest.Patience)) // a closed socket fails below
		if _, err := io.WriteString(socket, frame); err != nil {
			return err
		}
		answer, err := in.ReadString(0)
		if err == nil && !strings.HasPrefix(strings.TrimSpace(answer), want) {
			return fmt.Errorf("the broker answered %q", answer)
		}
		return err
	}
	if err := exchange("CONNECT\n\n\x00", "CONNECTED"); err != nil {
		b.t.Fatal(err)
	}
	return func() error {
		return exchange("SEND\ndestination:/queue/orders\npersistent:true\nreceipt:r\n\nbody\x00", "RECEIPT")
	}
}

func TestFailedSyncOfAReaderStopsTheBrokerAndConfirmsNothing(t *testing.T) {
	errDisk := errors.New("the disk is broken")
	for name, connect := range loneSenders {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := startLone(t, nil, func() error { return errDisk })
			b.sendUntilStruck(connect(b))
			if err := b.shared.Node.Close(); !errors.Is(err, errDisk) {
				t.Errorf("the broker stopped with %v", err)
			}
		})
	}
}

func TestReaderLeavesSlowSyncsToTheLog(t *testing.T) {
	t.Parallel()
	b := startLone(t, nil, func() error { return errors.New("a reader synced a slow disk") })
	b.slow.Store(true)
	send := loneSenders["OpenWire"](b)
	for range 40 {
		if err := send(); err != nil {
			t.Fatal(err, b.shared.Node.Err())
		}
	}
	b.slow.Store(false)
	b.sendUntilStruck(send)
}

func TestPanicInTheSyncOfAReaderStopsTheBroker(t *testing.T) {
	t.Parallel()
	var once sync.Once
	b := startLone(t, nil, func() error {
		once.Do(func() { panic("a planted bug") })
		return nil
	})
	b.sendUntilStruck(loneSenders["OpenWire"](b))
	if err := b.shared.Node.Close(); err == nil || !strings.Contains(err.Error(), "a planted bug") {
		t.Errorf("the broker stopped with %v", err)
	}
}

func TestStalledSyncOfAReaderTripsTheWatchdogAndCloseEnds(t *testing.T) {
	t.Parallel()
	var running atomic.Pointer[loneBroker]
	w := must(watchdog.New(watchdog.Config{Timeout: 500 * time.Millisecond, NoDump: true, Logger: slog.New(slog.DiscardHandler), OnStall: []func(watchdog.Stall){
		func(s watchdog.Stall) { running.Load().shared.Node.Fail(s) },
	}}))
	released, startWatchdog := make(chan struct{}), sync.OnceFunc(w.Start)
	b := startLone(t, w, func() error {
		startWatchdog()
		<-released
		return nil
	})
	running.Store(b)
	defer w.Stop()
	defer close(released)
	b.sendUntilStruck(loneSenders["OpenWire"](b))
	err := b.shared.Node.Close()
	if stall, ok := errors.AsType[watchdog.Stall](err); !ok || stall.Component != "journal" {
		t.Errorf("the broker stopped with %v, want a stall of the journal", err)
	}
}
