package server

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/keelmq/keelmq"
)

const patience = time.Minute

func soon(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if err == nil || !strings.Contains(err.Error(), text) {
			t.Errorf("got the error %v, want one that mentions %q", err, text)
		}
	}
}

// configure returns the Config of a broker with a free port, a new directory and the given file.
func configure(t *testing.T, yaml string) Config {
	dir := t.TempDir()
	cfg := Config{
		DataDir: filepath.Join(dir, "data"), OpenWire: "127.0.0.1:0", ConfigFile: filepath.Join(dir, "keelmq.yaml"),
		Logger: slog.New(slog.NewTextHandler(t.Output(), nil)),
	}
	must(t, os.WriteFile(cfg.ConfigFile, []byte(yaml), 0o600))
	return cfg
}

func mustStart(t *testing.T, cfg Config) *Server {
	t.Helper()
	s, err := Start(t.Context(), cfg)
	must(t, err)
	t.Cleanup(func() { s.Close() })
	return s
}

func connect(t *testing.T, url string, options ...keelmq.Option) *keelmq.Client {
	t.Helper()
	client, err := keelmq.New(url, append(options, keelmq.WithLogger(slog.New(slog.DiscardHandler)))...)
	must(t, err)
	t.Cleanup(func() { client.Close() })
	return client
}

func receive(t *testing.T, client *keelmq.Client, from keelmq.Destination) (got *keelmq.Message) {
	t.Helper()
	must(t, client.Receive(soon(t), from, func(_ context.Context, m *keelmq.Message) error { got = m; return nil }))
	return got
}

func TestCloseFreesEverythingAndKeepsTheMessages(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	cfg, orders := configure(t, ""), keelmq.Queue("orders")
	s := mustStart(t, cfg)
	client := connect(t, "failover:(tcp://"+s.OpenWireAddr()+")")
	must(t, client.Send(soon(t), orders, keelmq.Text("kept")))
	must(t, s.Close())
	must(t, s.Close())
	<-s.Done()
	must(t, s.Err())

	cfg.OpenWire = s.OpenWireAddr()
	s = mustStart(t, cfg)
	if got := receive(t, client, orders).Text(); got != "kept" {
		t.Errorf("got %q", got)
	}
	must(t, client.Close())
	must(t, s.Close())
}

func TestAFailedStartLeavesNothingBehind(t *testing.T) {
	cfg := configure(t, "")
	first := mustStart(t, cfg)

	samePort := configure(t, "")
	samePort.OpenWire = first.OpenWireAddr()
	_, err := Start(t.Context(), samePort)
	wantError(t, err, first.OpenWireAddr()+" is already in use")
	if _, err := os.Stat(samePort.DataDir); err == nil {
		t.Error("a broker that could not listen made its data directory")
	}

	free, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	must(t, free.Close())
	cfg.OpenWire = free.Addr().String()
	_, err = Start(t.Context(), cfg)
	wantError(t, err, "in use by another broker")
	must(t, first.Close())
	mustStart(t, cfg)
}

func TestContextBoundsOnlyTheStart(t *testing.T) {
	cfg := configure(t, "")
	ctx, cancel := context.WithCancel(t.Context())
	s, err := Start(ctx, cfg)
	must(t, err)
	cancel()
	client, err := keelmq.New("tcp://" + s.OpenWireAddr())
	must(t, err)
	must(t, client.Send(soon(t), keelmq.Queue("orders"), keelmq.Text("after the context's end")))
	must(t, errors.Join(client.Close(), s.Close()))

	if _, err := Start(ctx, cfg); !errors.Is(err, context.Canceled) {
		t.Fatalf("a start with an ended context gave %v", err)
	}
	mustStart(t, cfg) // the directory is free again
}

func TestFieldsBeatSettingsWhichBeatTheFile(t *testing.T) {
	t.Setenv("KEELMQ_MAX_FRAME_SIZE", "1M")
	cfg := configure(t, "name: file\nmemory: 64M\nopenwire: off")
	cfg.Settings = map[string]string{"name": "settings", "openwire": "off"}
	s := mustStart(t, cfg)
	if s.node.BrokerName() != "settings" || s.shared.MemoryBytes != 64<<20 || s.shared.MaxFrameBytes != 100<<20 || s.OpenWireAddr() == "" {
		t.Errorf("got %+v", s.settings)
	}
	cfg.Settings = map[string]string{"memroy": "1G"}
	_, err := Start(t.Context(), cfg)
	wantError(t, err, `memroy: there is no such setting: did you mean "memory"?`)
}

func TestRefusalsNameTheKeyThatCausedThem(t *testing.T) {
	s := mustStart(t, configure(t, `
limits: {connections: 1}
policies: [{queue: small.>, max-messages: 1, full-timeout: 0}]`))
	client, small := connect(t, "tcp://"+s.OpenWireAddr()), keelmq.Queue("small.a")
	must(t, client.Send(soon(t), small, keelmq.Text("fits")))
	wantError(t, client.Send(soon(t), small, keelmq.Text("does not")), "max-messages")
	_, err := dial(t, s).logIn("second", "", "")
	wantError(t, err, "limits.connections")
}
