package backup_test

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/keelmq/keelmq/internal/codec/openwire"
	"github.com/keelmq/keelmq/internal/testkit/wiretest"
	"github.com/keelmq/keelmq/server"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got the error %v, want one that mentions %q", err, text)
	}
}

type broker struct {
	*server.Server
	*wiretest.Peer
	t        *testing.T
	dir      string
	producer *wiretest.Producer
	serial   int64
}

func startServer(t *testing.T, dir, configFile string) *server.Server {
	t.Helper()
	s, err := server.Start(t.Context(), server.Config{
		DataDir: dir, OpenWire: "127.0.0.1:0", ConfigFile: configFile, Settings: map[string]string{"http": "127.0.0.1:0"}, Logger: slog.New(slog.DiscardHandler),
	})
	must(t, err)
	t.Cleanup(func() { s.Close() })
	return s
}

func start(t *testing.T, dir string) *broker {
	t.Helper()
	return connect(t, startServer(t, dir, ""), dir)
}

func connect(t *testing.T, s *server.Server, dir string) *broker {
	t.Helper()
	p, err := wiretest.Dial(s.OpenWireAddr())
	must(t, err)
	t.Cleanup(func() { p.Close() })
	producer, err := p.NewProducer()
	must(t, err)
	return &broker{Server: s, Peer: p, t: t, dir: dir, producer: producer, serial: 1000}
}

func (b *broker) stop() { must(b.t, b.Close()) }

// body is different for each number, and tells it.
func body(n, size int) string {
	return fmt.Sprintf("%08d", n) + strings.Repeat(string(rune('a'+n%26)), size)
}

// fill sends the numbers from first on, and returns once all are confirmed.
func (b *broker) fill(queue string, first, n, size int) (bodies []string) {
	b.t.Helper()
	for i := range n {
		bodies = append(bodies, body(first+i, size))
		if m := b.producer.Message(wiretest.Queue(queue), []byte(bodies[i])); i%100 == 99 || i == n-1 {
			must(b.t, b.Call(m))
		} else {
			must(b.t, b.Post(m))
		}
	}
	return bodies
}

func (b *broker) receive() *openwire.MessageDispatch {
	b.t.Helper()
	d, err := b.Receive()
	must(b.t, err)
	must(b.t, b.Post(wiretest.Ack(d, openwire.AckStandard)))
	return d
}

// takeAll consumes a queue, up to a message of its own that it sends last.
func (b *broker) takeAll(queue string) (bodies []string) {
	b.t.Helper()
	must(b.t, b.Call(b.producer.Message(wiretest.Queue(queue), []byte("end"))))
	id, err := b.Subscribe(wiretest.Queue(queue), 500)
	must(b.t, err)
	for d := b.receive(); string(d.Message.Content) != "end"; d = b.receive() {
		bodies = append(bodies, string(d.Message.Content))
	}
	must(b.t, b.Call(&openwire.RemoveInfo{ObjectID: id}))
	return bodies
}

func (b *broker) want(queue string, bodies []string) {
	b.t.Helper()
	if got := b.takeAll(queue); !slices.Equal(got, bodies) {
		b.t.Errorf("%s has %d messages, %.8q, want %d", queue, len(got), got[:min(len(got), 5)], len(bodies))
	}
}

// requestBackup takes "user:password@host" too.
func requestBackup(t *testing.T, addr string) *http.Response {
	t.Helper()
	response, err := http.Post("http://"+addr+"/api/v1/backup", "", nil)
	must(t, err)
	return response
}

func (b *broker) backUp() []byte {
	b.t.Helper()
	response := requestBackup(b.t, b.HTTPAddr())
	defer response.Body.Close()
	stream, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		b.t.Fatalf("%s, %v: %.200s", response.Status, err, stream)
	}
	return stream
}

func copyOf(t *testing.T, dir string) string {
	t.Helper()
	to := filepath.Join(t.TempDir(), "data")
	must(t, os.CopyFS(to, os.DirFS(dir)))
	return to
}

// fingerprint changes with any name, content or time in a directory.
func fingerprint(t *testing.T, dir string) string {
	t.Helper()
	var all bytes.Buffer
	must(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		var content []byte
		if err == nil && !info.IsDir() {
			content, err = os.ReadFile(path)
		}
		if err == nil {
			fmt.Fprintln(&all, path, info.ModTime(), sha256.Sum256(content))
		}
		return err
	}))
	return all.String()
}
