package stomp_test

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/keelmq/keelmq"
	wire "github.com/keelmq/keelmq/internal/codec/stomp"
	"github.com/keelmq/keelmq/server"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// patience bounds the wait for something that must happen.
const patience = 30 * time.Second

const orders = "/queue/orders"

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

// broker is a whole server, and its log.
type broker struct {
	*server.Server
	t *testing.T

	mu     sync.Mutex
	log    strings.Builder
	logged chan struct{}
}

func start(t *testing.T, settings ...string) *broker {
	t.Helper()
	t.Parallel()
	b, dir := &broker{t: t, logged: make(chan struct{}, 1)}, t.TempDir()
	file := filepath.Join(dir, "keelmq.yaml")
	settings = append(settings, "stomp: 127.0.0.1:0", "websocket: 127.0.0.1:0", "http: 127.0.0.1:0", "memory: 64MiB", "max-frame-size: 8MiB")
	check(os.WriteFile(file, []byte(strings.Join(settings, "\n")), 0o600))
	b.Server = must(server.Start(t.Context(), server.Config{
		DataDir: filepath.Join(dir, "data"), OpenWire: "127.0.0.1:0", ConfigFile: file, Logger: slog.New(slog.NewTextHandler(b, nil)),
	}))
	t.Cleanup(func() { check(b.Close()) })
	return b
}

func (b *broker) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	select {
	case b.logged <- struct{}{}:
	default:
	}
	return b.log.Write(p)
}

func (b *broker) expectLog(text string) {
	b.t.Helper()
	for {
		b.mu.Lock()
		log := b.log.String()
		b.mu.Unlock()
		if strings.Contains(log, text) {
			return
		}
		select {
		case <-b.logged:
		case <-time.After(patience):
			b.t.Fatalf("the log does not say %q:\n%s", text, log)
		}
	}
}

func (b *broker) goClient() (context.Context, *keelmq.Client) {
	c := must(keelmq.New("tcp://" + b.OpenWireAddr()))
	ctx, cancel := context.WithTimeout(b.t.Context(), patience)
	b.t.Cleanup(func() { cancel(); c.Close() })
	return ctx, c
}

// client speaks STOMP 1.2. Its methods take headers as names and values in turn.
type client struct {
	net.Conn
	t       *testing.T
	decoder *wire.Decoder
	// early is the messages that came while it waited for a receipt.
	early []*wire.Frame
}

func (b *broker) over(conn net.Conn) *client {
	b.t.Cleanup(func() { conn.Close() })
	check(conn.SetDeadline(time.Now().Add(patience)))
	c := &client{Conn: conn, t: b.t, decoder: wire.NewDecoder(conn, 16<<20)}
	c.decoder.Version = wire.V12
	return c
}

func (b *broker) dial(addr string) *client { return b.over(must(net.Dial("tcp", addr))) }

func (b *broker) connect(headers ...string) *client {
	b.t.Helper()
	return b.dial(b.STOMPAddr()).connect(headers...)
}

func (c *client) connect(headers ...string) *client {
	c.t.Helper()
	c.post("CONNECT", "", append(headers, "accept-version", "1.2")...)
	c.expect("CONNECTED")
	return c
}

func frame(command, body string, headers ...string) string {
	f := &wire.Frame{Command: command}
	for pair := range slices.Chunk(headers, 2) {
		f.Add(pair[0], pair[1])
	}
	return string(wire.AppendHead(nil, f, wire.V12)) + body + "\x00"
}

func (c *client) post(command, body string, headers ...string) {
	must(io.WriteString(c, frame(command, body, headers...)))
}

func (c *client) expect(command string) *wire.Frame {
	c.t.Helper()
	for {
		f, err := c.decoder.Decode()
		switch {
		case err != nil:
			c.t.Fatalf("waiting for %s: %v", command, err)
		case f.Command == command:
			return f
		case f.Command != "MESSAGE":
			c.t.Fatalf("got %s %v, want %s", f.Command, f.Headers, command)
		}
		c.early = append(c.early, f)
	}
}

func (c *client) call(command, body string, headers ...string) {
	c.t.Helper()
	c.post(command, body, append(headers, "receipt", "r")...)
	c.expect("RECEIPT")
}

func (c *client) send(to string, bodies ...string) {
	c.t.Helper()
	for _, body := range bodies {
		c.call("SEND", body, "destination", to)
	}
}

func (c *client) sendBytes(to, body string) {
	c.t.Helper()
	c.call("SEND", body, "destination", to, "content-length", strconv.Itoa(len(body)))
}

func (c *client) subscribe(to string, headers ...string) *client {
	c.t.Helper()
	c.call("SUBSCRIBE", "", append(headers, "destination", to, "id", "s")...)
	return c
}

func (c *client) next() *wire.Frame {
	c.t.Helper()
	if len(c.early) == 0 {
		return c.expect("MESSAGE")
	}
	f := c.early[0]
	c.early = c.early[1:]
	return f
}

// gets takes "" for a header that must be absent.
func (c *client) gets(body string, headers ...string) *wire.Frame {
	c.t.Helper()
	f := c.next()
	if string(f.Body) != body {
		c.t.Fatalf("got %.200q (%d bytes) with %v, want %.200q", f.Body, len(f.Body), f.Headers, body)
	}
	for pair := range slices.Chunk(headers, 2) {
		if got := f.Get(pair[0]); got != pair[1] {
			c.t.Errorf("header %s is %q, want %q", pair[0], got, pair[1])
		}
	}
	return f
}

func (c *client) expectError(text string) {
	c.t.Helper()
	if got := c.expect("ERROR").Get("message"); !strings.Contains(got, text) {
		c.t.Fatalf("got the error %q, want %q", got, text)
	}
}

func (c *client) expectHangUp() {
	c.t.Helper()
	if _, err := io.Copy(io.Discard, c); errors.Is(err, os.ErrDeadlineExceeded) {
		c.t.Fatal("the broker kept the connection open")
	}
	c.Close()
}
