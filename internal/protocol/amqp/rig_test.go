package amqp_test

import (
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	goamqp "github.com/Azure/go-amqp"
	"go.uber.org/goleak"

	"github.com/keelmq/keelmq/internal/admin/api"
	wire "github.com/keelmq/keelmq/internal/codec/amqp"
	"github.com/keelmq/keelmq/internal/testkit/amqptest"
	"github.com/keelmq/keelmq/server"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const patience = 30 * time.Second

var (
	accepted = wire.State{Outcome: wire.Accepted}
	rejected = wire.State{Outcome: wire.Rejected, Error: &wire.Error{Condition: "app:unusable", Description: "no such customer"}}
)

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

// rig is a whole server.
type rig struct {
	testing.TB
	*server.Server
	dir string

	mu  sync.Mutex
	log strings.Builder
}

// newRig takes lines of a configuration file.
func newRig(t testing.TB, settings ...string) *rig {
	if test, ok := t.(*testing.T); ok {
		test.Parallel()
	}
	r := &rig{TB: t, dir: t.TempDir()}
	settings = append(settings, "stomp: 127.0.0.1:0", "websocket: 127.0.0.1:0", "http: 127.0.0.1:0", "amqp: 127.0.0.1:0", "memory: 128MiB")
	check(os.WriteFile(filepath.Join(r.dir, "keelmq.yaml"), []byte(strings.Join(settings, "\n")), 0o600))
	r.start()
	t.Cleanup(func() { r.ok(r.Close()) })
	return r
}

func (r *rig) start() {
	r.Server = must(server.Start(r.Context(), server.Config{
		DataDir: filepath.Join(r.dir, "data"), ConfigFile: filepath.Join(r.dir, "keelmq.yaml"),
		OpenWire: "127.0.0.1:0", Logger: slog.New(slog.NewTextHandler(logOf{r}, nil)),
	}))
}

func (r *rig) restart() {
	r.ok(r.Close())
	r.start()
}

type logOf struct{ *rig }

func (l logOf) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.log.Write(p)
}

func (r *rig) logged(text string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return strings.Contains(r.log.String(), text)
}

func (r *rig) ok(err error) {
	if r.Helper(); err != nil {
		r.Fatal(err)
	}
}

// refused wants an error with a condition, and with a text in its description.
func (r *rig) refused(err error, condition wire.Condition, text string) {
	r.Helper()
	if e, ok := errors.AsType[*wire.Error](err); !ok || e.Condition != condition || !strings.Contains(e.Description, text) {
		r.Fatalf("got %v, want %s with %q", err, condition, text)
	}
}

// ended wants an error that ends a link, a session or a connection, as frame says.
func (r *rig) ended(err error, frame wire.Descriptor, condition wire.Condition) {
	r.Helper()
	if e, ok := errors.AsType[amqptest.Ending](err); !ok || e.Frame != frame || e.Cause.Condition != condition {
		r.Fatalf("got %v, want %v with %s", err, frame, condition)
	}
}

func (r *rig) dialWith(o amqptest.Options) *amqptest.Peer {
	r.Helper()
	p, err := amqptest.Dial(r.AMQPAddr(), o)
	r.Cleanup(p.HangUp)
	r.ok(err)
	return p
}

func (r *rig) dial() *amqptest.Peer { return r.dialWith(amqptest.Options{}) }

func (r *rig) sendEncoded(to string, messages ...[]byte) {
	r.Helper()
	p := r.dial()
	l := must(p.Sender(to))
	for _, m := range messages {
		r.ok(l.Send(m))
	}
	r.ok(p.Close())
}

func (r *rig) send(to string, texts ...string) {
	r.Helper()
	var messages [][]byte
	for _, text := range texts {
		messages = append(messages, amqptest.Text(text))
	}
	r.sendEncoded(to, messages...)
}

// subscribe returns a new peer with a receiver that has so much credit.
func (r *rig) subscribe(from string, credit uint32) (*amqptest.Peer, *amqptest.Link) {
	r.Helper()
	p := r.dial()
	l, err := p.Receiver(from)
	r.ok(err)
	r.ok(l.Grant(credit))
	return p, l
}

func (r *rig) gets(p *amqptest.Peer, text string, deliveryCount uint32) amqptest.Delivery {
	r.Helper()
	d, err := p.Receive()
	if err != nil || d.Text() != text || d.Header.DeliveryCount != deliveryCount {
		r.Fatalf("got %.100q with the count %d (error: %v), want %.100q with %d", d.Text(), d.Header.DeliveryCount, err, text, deliveryCount)
	}
	return d
}

// take consumes one message on a connection of its own.
func (r *rig) take(from string) amqptest.Delivery {
	r.Helper()
	p, _ := r.subscribe(from, 1)
	d, err := p.Receive()
	r.ok(err)
	r.ok(p.Settle(d.ID, accepted))
	r.ok(p.Close())
	return d
}

// holds browses a queue, and wants exactly these texts.
func (r *rig) holds(queue string, texts ...string) {
	r.Helper()
	p := r.dial()
	browser := must(p.Attach(wire.Attach{Role: wire.Receiver, Source: &wire.Terminus{Kind: wire.Source, Address: queue, DistributionMode: "copy"}}))
	r.ok(browser.Drain(1000))
	var got []string
	for transfersIn(p) > 0 {
		d := must(p.Receive())
		got = append(got, d.Text())
	}
	if strings.Join(got, " ") != strings.Join(texts, " ") {
		r.Fatalf("%s holds %.200q, want %.200q", queue, got, texts)
	}
	r.ok(p.Close())
}

// transfersIn counts the transfer frames that a peer has read and not yet returned.
func transfersIn(p *amqptest.Peer) (n int) {
	for _, f := range p.Backlog {
		if _, ok := f.Body.(*wire.Transfer); ok {
			n++
		}
	}
	return n
}

func (r *rig) api() *api.Client {
	c := must(api.NewClient(r.HTTPAddr(), api.Options{Timeout: patience}))
	r.Cleanup(c.Close)
	return c
}

func ask[T any](r *rig, path string) T { return must(api.Get[T](r.Context(), r.api(), path, nil)) }

// eventually polls for what the broker announces to no client.
func (r *rig) eventually(what string, holds func() bool) {
	r.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.Fatalf("gave up waiting until %s", what)
		}
	}
}

// session connects with go-amqp.
func (r *rig) session(options *goamqp.ConnOptions) *goamqp.Session {
	r.Helper()
	conn, err := goamqp.Dial(r.Context(), "amqp://"+r.AMQPAddr(), options)
	r.ok(err)
	r.Cleanup(func() { _ = conn.Close() })
	return must(conn.NewSession(r.Context(), nil))
}
