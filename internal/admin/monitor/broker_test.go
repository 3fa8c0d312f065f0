package monitor_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/bcrypt"

	"github.com/keelmq/keelmq"
	"github.com/keelmq/keelmq/server"
)

const settings = `
http: 127.0.0.1:0
memory: 64MiB
users:
  - {name: admin, password-hash: "%[1]s", groups: [all]}
  - {name: shop, password-hash: "%[1]s", groups: [shop]}
groups:
  - {name: all, read: ["queue://>", "topic://>"], write: ["queue://>", "topic://>"], admin: ["queue://>", "topic://>"]}
  - {name: shop, read: [orders]}
policies:
  - {queue: orders, max-messages: 8}
  - {topic: prices, max-messages: 1000}
`

const (
	password = "secret"
	// awkward has what needs escaping in a bean's name, a URL, XML and a label.
	awkward = `a/b:c=d"<é>!\`
)

type rig struct {
	*server.Server
	t      *testing.T
	client *keelmq.Client
}

// startBroker returns a broker on which:
//   - orders has had 3 messages, of which 1 was consumed;
//   - the awkward queue has 1;
//   - prices has had 4, which wait for the offline subscription audit:all.
func startBroker(t *testing.T) *rig {
	t.Helper()
	hash, err := bcrypt.GenerateFromPassword([]byte(password), bcrypt.MinCost)
	must(t, err)
	file := filepath.Join(t.TempDir(), "keelmq.yaml")
	must(t, os.WriteFile(file, fmt.Appendf(nil, settings, hash), 0o600))
	quiet := slog.New(slog.DiscardHandler)
	s, err := server.Start(t.Context(), server.Config{DataDir: t.TempDir(), OpenWire: "127.0.0.1:0", ConfigFile: file, Logger: quiet})
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	client, err := keelmq.New("tcp://"+s.OpenWireAddr()+"?jms.clientID=audit", keelmq.WithCredentials("admin", password), keelmq.WithLogger(quiet))
	must(t, err)
	t.Cleanup(func() { client.Close() })
	b := &rig{s, t, client}

	b.subscribe("all")()
	b.send(keelmq.Topic("prices"), 4)
	b.send(keelmq.Queue(awkward), 1)
	b.send(keelmq.Queue("orders"), 3)
	must(t, client.Receive(t.Context(), keelmq.Queue("orders"), ignore))
	b.awaitNoConsumers()
	return b
}

func ignore(context.Context, *keelmq.Message) error { return nil }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (b *rig) send(to keelmq.Destination, n int) {
	b.t.Helper()
	for range n {
		must(b.t, b.client.Send(b.t.Context(), to, keelmq.Text("hello")))
	}
}

// subscribe opens a durable subscription to prices.
func (b *rig) subscribe(name string) (leave func()) {
	b.t.Helper()
	ctx, cancel := context.WithCancel(b.t.Context())
	subscribed, ended := make(chan struct{}, 1), make(chan error, 1)
	go func() {
		ended <- b.client.Consume(ctx, keelmq.Topic("prices"), ignore, keelmq.Durable(name), keelmq.Selector("JMSPriority < 5"),
			keelmq.OnSubscribed(func() { subscribed <- struct{}{} }))
	}()
	select {
	case <-subscribed:
	case err := <-ended:
		b.t.Fatal(errors.Join(errors.New("the subscription ended"), err))
	}
	return func() {
		cancel()
		must(b.t, <-ended)
	}
}

func (b *rig) awaitNoConsumers() {
	b.t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(5 * time.Millisecond) {
		body := b.get("/api/v1/consumers")
		if !strings.Contains(body, "queue://") && !strings.Contains(body, "prices") {
			return
		}
		if time.Now().After(deadline) {
			b.t.Fatalf("consumers remain: %s", body)
		}
	}
}

// request sends what KEDA and Telegraf do: Basic credentials, and an Origin of their user's choosing.
func (b *rig) request(user, method, path, body string) (status int, answer string) {
	b.t.Helper()
	r, err := http.NewRequestWithContext(b.t.Context(), method, "http://"+b.HTTPAddr()+path, strings.NewReader(body))
	must(b.t, err)
	if user != "" {
		r.SetBasicAuth(user, password)
	}
	r.Header.Set("Content-Type", "application/json")
	if !strings.HasPrefix(path, "/api/v1/") {
		r.Header.Set("Origin", "http://monitor.example")
	}
	response, err := http.DefaultClient.Do(r)
	must(b.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	must(b.t, err)
	return response.StatusCode, string(text)
}

func (b *rig) get(path string) string {
	b.t.Helper()
	status, body := b.request("admin", http.MethodGet, path, "")
	if status != http.StatusOK {
		b.t.Fatalf("GET %s: status %d: %s", path, status, body)
	}
	return body
}

func TestMonitorsNeedALoginAndSeeOnlyWhatItMayRead(t *testing.T) {
	t.Parallel()
	b := startBroker(t)
	for _, path := range []string{
		"/metrics", "/admin/xml/queues.jsp", "/admin/xml/topics.jsp", "/admin/xml/subscribers.jsp",
		"/api/jolokia/read/org.apache.activemq:*", "/api/jolokia/search/org.apache.activemq:*",
	} {
		if status, _ := b.request("", http.MethodGet, path, ""); status != http.StatusUnauthorized {
			t.Errorf("%s without a login: status %d", path, status)
		}
		secret := func(body string) bool { return strings.Contains(body, "prices") || strings.Contains(body, "a/b") }
		if body := b.get(path); !secret(body) {
			t.Errorf("%s hides destinations from the administrator: %s", path, body)
		}
		if status, body := b.request("shop", http.MethodGet, path, ""); status != http.StatusOK || secret(body) {
			t.Errorf("%s for a user who may read only orders: status %d: %s", path, status, body)
		}
	}
	_, body := b.request("shop", http.MethodGet, "/api/jolokia/read/"+topicBean+"prices/QueueSize", "")
	if got := decode[response](t, body); got.Status != http.StatusForbidden || got.Value != nil {
		t.Errorf("a forbidden read: %s", body)
	}
}
