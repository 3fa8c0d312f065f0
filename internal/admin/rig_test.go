package admin_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/keelmq/keelmq"
	"github.com/keelmq/keelmq/internal/admin/api"
	"github.com/keelmq/keelmq/internal/testkit/wiretest"
	"github.com/keelmq/keelmq/server"
)

const patience = 2 * time.Minute

// A rig is a broker with a client of its API.
type rig struct {
	*testing.T
	ctx    context.Context
	config server.Config
	broker *server.Server
	api    *api.Client
}

type params = map[string]string

func start(t *testing.T, yaml string, settings ...params) *rig {
	t.Helper()
	dir := t.TempDir()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	r := &rig{T: t, ctx: ctx, config: server.Config{
		DataDir: filepath.Join(dir, "data"), OpenWire: "127.0.0.1:0", Logger: slog.New(slog.DiscardHandler),
		Settings: params{"http": "127.0.0.1:0", "memory": "128MiB", "watchdog-policy": "log"},
	}}
	for _, s := range settings {
		maps.Copy(r.config.Settings, s)
	}
	if yaml != "" {
		r.config.ConfigFile = filepath.Join(dir, "keelmq.yaml")
		r.must(os.WriteFile(r.config.ConfigFile, []byte(yaml), 0o600))
	}
	r.open()
	return r
}

func (r *rig) open() {
	r.Helper()
	broker, err := server.Start(r.Context(), r.config)
	r.must(err)
	r.Cleanup(func() { broker.Close() })
	r.broker = broker
	r.api = r.as("").api
}

func (r *rig) restart() {
	r.must(r.broker.Close())
	r.open()
}

// as returns the rig of a user, whose password is the name.
func (r *rig) as(user string) *rig {
	client, err := api.NewClient(r.broker.HTTPAddr(), api.Options{User: user, Password: user, Timeout: patience})
	r.must(err)
	r.Cleanup(client.Close)
	other := *r
	other.api = client
	return &other
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) client(options ...keelmq.Option) *keelmq.Client {
	client, err := keelmq.New("tcp://"+r.broker.OpenWireAddr()+"?jms.clientID="+rand.Text(), options...)
	r.must(err)
	r.Cleanup(func() { client.Close() })
	return client
}

func (r *rig) peer() *wiretest.Peer {
	p, err := wiretest.Dial(r.broker.OpenWireAddr())
	r.must(err)
	r.Cleanup(func() { p.Close() })
	return p
}

// fill sends messages whose bodies and property n count from 0.
func (r *rig) fill(to keelmq.Destination, count int, edits ...func(int, *keelmq.Message)) {
	r.Helper()
	client := r.client()
	var sent []*keelmq.Confirmation
	for n := range count {
		m := keelmq.Text(strconv.Itoa(n))
		m.Properties = map[string]any{"n": n}
		for _, edit := range edits {
			edit(n, m)
		}
		confirmation, err := client.SendAsync(r.ctx, to, m)
		r.must(err)
		sent = append(sent, confirmation)
	}
	for _, confirmation := range sent {
		r.must(confirmation.Wait(r.ctx))
	}
	r.must(client.Close())
}

func get[T any](r *rig, path string, query params) T {
	r.Helper()
	v, err := api.Get[T](r.ctx, r.api, path, query)
	r.must(err)
	return v
}

func (r *rig) queue(name string) api.Destination {
	r.Helper()
	return get[api.Destination](r, api.Path("queues", name), nil)
}

func (r *rig) call(method, path, body string) error {
	_, err := r.api.Raw(r.ctx, method, path, []byte(body))
	return err
}

func (r *rig) do(method, path, body string) {
	r.Helper()
	r.must(r.call(method, path, body))
}

// refused expects an error with the code, whose message has the text.
func (r *rig) refused(code, text, method, path, body string) {
	r.Helper()
	err := r.call(method, path, body)
	if e, ok := errors.AsType[*api.Error](err); !ok || e.Code != code || !strings.Contains(e.Message, text) {
		r.Errorf("%s %.100s %.100s: got %#v, want %s with %q", method, path, body, err, code, text)
	}
}

func (r *rig) messages(queue string, query params) (all []api.Message) {
	r.Helper()
	next := params{"limit": "1000"}
	for maps.Copy(next, query); ; {
		page := get[api.MessagePage](r, api.Path("queues", queue, "messages"), next)
		if all, next["cursor"] = append(all, page.Items...), page.Next; page.Next == "" {
			return all
		}
	}
}

func (r *rig) wantBodies(queue string, query params, want string) {
	r.Helper()
	var bodies []string
	for _, m := range r.messages(queue, query) {
		bodies = append(bodies, m.Body)
	}
	if got := strings.Join(bodies, " "); got != want {
		r.Errorf("%s %v holds %.300q, want %.300q", queue, query, got, want)
	}
}

// until polls, since the API has no events.
func (r *rig) until(what string, holds func() bool) {
	r.Helper()
	for poll := time.Tick(2 * time.Millisecond); !holds(); {
		select {
		case <-poll:
		case <-r.ctx.Done():
			r.Fatalf("gave up waiting until %s", what)
		}
	}
}

func (r *rig) begin(queue, kind string, order api.Order) api.Operation {
	r.Helper()
	op, err := api.Post[api.Operation](r.ctx, r.api, api.Path("queues", queue, kind), order)
	r.must(err)
	return op
}

func (r *rig) await(op api.Operation) api.Operation {
	r.Helper()
	r.until("the operation ends", func() bool {
		op = get[api.Operation](r, "/operations/"+op.ID, nil)
		return op.State != api.Running
	})
	return op
}

// operate expects the operation to end well, having handled so many.
func (r *rig) operate(queue, kind string, order api.Order, handled int64) api.Operation {
	r.Helper()
	op := r.await(r.begin(queue, kind, order))
	if op.State != api.Done || op.Handled != handled {
		r.Errorf("got %+v, want %d handled", op, handled)
	}
	return op
}

// raw makes a request with headers, given as pairs, and follows no redirect.
func (r *rig) raw(method, path string, headers ...string) (status int, header http.Header, body string) {
	r.Helper()
	request, err := http.NewRequestWithContext(r.ctx, method, "http://"+r.broker.HTTPAddr()+path, nil)
	r.must(err)
	request.Close = true
	for pair := range slices.Chunk(headers, 2) {
		if request.Header.Set(pair[0], pair[1]); pair[0] == "Host" {
			request.Host = pair[1]
		}
	}
	response, err := http.DefaultTransport.RoundTrip(request)
	r.must(err)
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	r.must(err)
	return response.StatusCode, response.Header, string(data)
}

func numbers(from, to int) string {
	var all []string
	for n := from; n < to; n++ {
		all = append(all, fmt.Sprint(n))
	}
	return strings.Join(all, " ")
}
