//go:build interop

package console_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"golang.org/x/crypto/bcrypt"

	"github.com/keelmq/keelmq"
	"github.com/keelmq/keelmq/internal/admin"
	"github.com/keelmq/keelmq/internal/broker/activemq"
	"github.com/keelmq/keelmq/internal/node"
	"github.com/keelmq/keelmq/internal/transport"
	"github.com/keelmq/keelmq/server"
	"github.com/keelmq/keelmq/watchdog"
)

// The cases share one browser and take turns, since the console slows down in a hidden tab.
func TestInChromium(t *testing.T) {
	chromium := startChromium(t)
	for name, run := range map[string]func(*testing.T, context.Context){
		"the overview follows the broker and says when it is gone": overviewIsLive,
		"whatever clients name or send stays text":                 hostileTextStaysText,
		"messages can be paged, searched, moved and deleted":       messagesCanBeManaged,
		"dead letters are grouped by cause and replayed":           deadLettersAreReplayed,
		"a user sees and does only what their rights allow":        rightsHold,
		"a follower shows the cluster and points to its leader":    followerPointsToLeader,
		"a stall is shown with its place":                          stallIsShown,
		"queues are made, and messages sent, saved and moved":      singleMessagesCanBeManaged,
		"one dead letter, or all of any queue, can be replayed":    anyQueueCanBeReplayed,
		"subscriptions and schedules can be deleted":               subscriptionsAndSchedulesCanBeDeleted,
		"retained messages can be searched and removed":            retainedMessagesCanBeRemoved,
		"MQTT sessions can be paged, searched and removed":         sessionsCanBeRemoved,
		"AMQP clients, subscriptions and messages are shown":       amqpIsShown,
		"the audit trail can be paged and searched":                auditTrailCanBeSearched,
		"branches are decided and clients disconnected":            clientsCanBeOverruled,
		"a page on another site can change nothing":                otherSitesAreRefused,
		"a password signs in, and a sign-out reaches every tab":    passwordSignsInAndOut,
		"an anonymous user can sign in":                            anonymousUserCanSignIn,
		"a provider signs in, and the session follows it":          providerSignsIn,
		"a page speaks STOMP over WebSocket":                       pageSpeaksSTOMP,
	} {
		t.Run(name, func(t *testing.T) { run(t, chromium) })
	}
}

func connect(t *testing.T, s *server.Server, query string, options ...keelmq.Option) *keelmq.Client {
	t.Helper()
	client, err := keelmq.New("tcp://"+s.OpenWireAddr()+query, append(options, keelmq.WithLogger(quiet))...)
	must(t, err)
	t.Cleanup(func() { client.Close() })
	return client
}

// sendNumbered sends the bodies "message 0" and on, each with its number as the property n.
func sendNumbered(t *testing.T, client *keelmq.Client, queue string, count int) {
	t.Helper()
	for n := range count {
		m := keelmq.Text(fmt.Sprint("message ", n))
		m.Properties = map[string]any{"n": n}
		must(t, client.Send(t.Context(), keelmq.Queue(queue), m))
	}
}

func reject(t *testing.T, client *keelmq.Client, queue, cause string) {
	t.Helper()
	refusal := errors.New(cause)
	err := client.Receive(t.Context(), keelmq.Queue(queue), func(context.Context, *keelmq.Message) error { return keelmq.Reject(refusal) })
	if err != nil && !errors.Is(err, refusal) {
		t.Fatal(err)
	}
}

func overviewIsLive(t *testing.T, chromium context.Context) {
	s := startBroker(t, server.Config{})
	client := connect(t, s, "")
	b := openTab(t, chromium, "http://"+s.HTTPAddr())
	b.sees(".empty", "No queues yet")
	sendNumbered(t, client, "orders", 12)
	sendNumbered(t, client, "refunds", 3)
	b.sees(".tile", "Queued15")
	b.sees(".tile", "in orders")
	b.sees(".legend", "Messages15")
	b.await(`parseFloat(document.querySelector('.legend b').textContent) > 0`)
	b.await(`document.querySelector('.plot .depth .line').getBBox().height > 100`)

	b.sees("tbody tr:first-child", "ordersno consumer12")
	b.click("th button", "Depth")
	b.sees("tbody tr:first-child", "refunds")
	b.fill("input[type=search]", "ORD")
	b.rows(1)

	const background = `getComputedStyle(document.body).backgroundColor`
	b.await(`window.before = ` + background)
	b.click("#theme", "")
	b.await(`window.before != ` + background)

	must(t, s.Close())
	b.sees("#trouble", "The broker does not answer")
	b.sees("body.stale .tile", "Queued15")
}

func hostileTextStaysText(t *testing.T, chromium context.Context) {
	const hostile = `<img src=x id=planted onerror=alert()></td>"'&amp; a/b#c%`
	s := startBroker(t, server.Config{})
	client := connect(t, s, "?jms.clientID="+url.QueryEscape(hostile))
	m := keelmq.Text("<script>alert()</script>" + hostile)
	m.CorrelationID, m.Properties = hostile, map[string]any{hostile: hostile, "long": int64(1<<63 - 1)}
	for range 2 {
		must(t, client.Send(t.Context(), keelmq.Queue(hostile), m))
	}
	reject(t, client, hostile, hostile)
	must(t, client.Send(t.Context(), keelmq.Queue(hostile), keelmq.Bytes([]byte("\xff\x00<b>"))))
	m.Delay = time.Hour
	must(t, client.Send(t.Context(), keelmq.Queue(hostile), m))
	ctx, stop := context.WithCancel(t.Context())
	var consumer sync.WaitGroup
	defer consumer.Wait()
	defer stop()
	consumer.Go(func() {
		ignore := func(context.Context, *keelmq.Message) error { return nil }
		if err := client.Consume(ctx, keelmq.Topic(hostile), ignore, keelmq.Durable(hostile), keelmq.Selector("a = '<i id=planted>'")); err != nil {
			t.Error(err)
		}
	})

	b := openTab(t, chromium, "http://"+s.HTTPAddr())
	asText := func(selector, text string) {
		t.Helper()
		b.sees(selector, text)
		b.await(`!document.querySelector('#planted, body script')`)
	}
	asText("td a", hostile)
	b.click("td a", hostile)
	asText("h1", hostile)
	asText("td code", m.Text())
	b.click("tr:first-child button", "Open")
	asText("dialog pre", m.Text())
	asText("dialog dt", hostile)
	asText("dialog dd", "9223372036854775807")
	b.click("dialog button", "Close")
	b.click("tr:last-child button", "Open")
	asText("dialog pre", "ff 00 3c 62 3e")
	b.click("dialog button", "Close")
	b.click("button", "Purge")
	asText("dialog h2", hostile)

	b.click("nav a", "Dead letters")
	asText("td a", hostile)
	b.click("td a", hostile)
	asText("td code", m.Text())
	for _, page := range []string{"Topics", "Scheduled", "Clients"} {
		b.click("nav a", page)
		b.sees("h1", page)
		asText("td", hostile)
	}
	asText("td", "<i id=planted>")

	// Should the console ever try to parse markup, the browser refuses. That is reported, so it gets a tab that nobody watches.
	unwatched, cancel := chromedp.NewContext(chromium)
	defer cancel()
	must(t, chromedp.Do(unwatched, chromedp.Navigate("http://"+s.HTTPAddr())))
	if err := chromedp.Do(unwatched, chromedp.Evaluate[chromedp.Void](`document.body.innerHTML = '<b>'`)); err == nil || !strings.Contains(err.Error(), "TrustedHTML") {
		t.Errorf("assigning markup: %v", err)
	}
}

func messagesCanBeManaged(t *testing.T, chromium context.Context) {
	s := startBroker(t, server.Config{})
	client := connect(t, s, "")
	sendNumbered(t, client, "orders", 30)
	b := openTab(t, chromium, "http://"+s.HTTPAddr()+"/#/queues/orders")
	b.sees(".notice", "no consumer")
	b.rows(25)
	b.click("button", "Next")
	b.rows(5)
	b.sees("tbody tr:first-child", "message 25")

	search := func(selector string) {
		b.fill("[aria-label=Selector]", selector)
		b.click("button", "Search")
	}
	search("n >")
	b.sees(".empty", "The selector cannot be read")
	search("n >= 27")
	b.rows(3)
	b.click("button", "Move all that match")
	b.fill("dialog [name=to]", "parked")
	b.confirm()
	b.sees("#toasts", "Moved 3 messages")
	must(t, client.Receive(t.Context(), keelmq.Queue("parked"), func(_ context.Context, m *keelmq.Message) error {
		if m.Text() != "message 27" {
			t.Errorf("the first moved message is %q", m.Text())
		}
		return nil
	}))

	search("")
	b.rows(25)
	b.click("tr:first-child button", "Open")
	b.click("dialog button", "Delete")
	b.confirm()
	b.sees("tbody tr:first-child", "message 1")
	b.sees(".tile", "Depth26")

	b.click("button", "Purge")
	b.click("dialog button", "Cancel")
	b.click("button", "Pause")
	b.sees(".notice", "paused")
	b.sees(".tile", "Depth26")
	b.click("button", "Resume")
	b.seesNo(".badge", "paused")
	b.click("button", "Purge")
	b.confirm()
	b.sees("#toasts", "Purged 26 messages")

	b.click("button", "Send")
	b.fill("dialog [name=body]", "héllo")
	b.fill("dialog [name=properties]", "region")
	b.confirm()
	b.sees("dialog .notice", "name=value")
	b.fill("dialog [name=properties]", "region = EU\n")
	b.confirm()
	b.sees("td code", "héllo")
	search("region = 'EU'")
	b.sees("button", "Delete all that match")

	b.click("button", "Delete queue")
	b.confirm()
	b.sees("td a", "parked")
	b.seesNo("td a", "orders")
}

func deadLettersAreReplayed(t *testing.T, chromium context.Context) {
	s := startBroker(t, server.Config{})
	client := connect(t, s, "")
	sendNumbered(t, client, "payments", 3)
	for _, cause := range []string{"timeout after 31 ms", "unknown currency", "timeout after 47 ms"} {
		reject(t, client, "payments", cause)
	}
	b := openTab(t, chromium, "http://"+s.HTTPAddr()+"/#/dead-letters")
	b.sees("tbody tr:first-child", "2timeout after # msqueue://payments")
	b.sees("tbody tr:last-child", "1unknown currency")
	b.click("tbody tr:first-child button", "Replay")
	b.confirm()
	b.sees("#toasts", "Replayed 2 messages")

	// The other group has taken the first row, whose buttons must now act on it.
	b.sees("tbody tr:first-child", "1unknown currency")
	b.click("tbody tr:first-child button", "Delete")
	b.confirm()
	b.sees("#toasts", "Deleted 1 message")
	b.rows(0)
	b.click("nav a", "Queues")
	b.click("td a", "payments")
	b.sees("tbody tr:first-child", "message 0")
	b.sees("tbody tr:last-child", "message 2")
}

func rightsHold(t *testing.T, chromium context.Context) {
	hash, err := bcrypt.GenerateFromPassword([]byte("secret"), bcrypt.MinCost)
	must(t, err)
	file := filepath.Join(t.TempDir(), "keelmq.yaml")
	must(t, os.WriteFile(file, fmt.Appendf(nil, `
users: [{name: shop, password-hash: "%s", groups: [shop]}]
groups: [{name: shop, read: [orders], write: [orders, payroll, stock, refunds], monitor: [stock, refunds], browse: [refunds], admin: [refunds]}]
`, hash), 0o600))
	s := startBroker(t, server.Config{ConfigFile: file})
	client := connect(t, s, "", keelmq.WithCredentials("shop", "secret"))
	for _, queue := range []string{"payroll", "orders", "stock", "refunds"} {
		sendNumbered(t, client, queue, 1)
	}
	b := openTab(t, chromium, "http://"+s.HTTPAddr())
	b.signIn()
	b.sees("#identity", "shop at localhost")
	b.sees("td a", "orders")
	b.rows(3)
	b.seesNo("#sections a", "Retained")
	b.seesNo("#sections a", "Audit trail")
	b.click("td a", "orders")
	b.sees("button", "Send")
	b.seesNo("button", "Purge")
	b.click("button", "Open")
	b.sees("dialog pre", "message 0")
	b.seesNo("dialog button", "Delete")

	b.await(`location.hash = "#/queues/stock"`)
	b.sees(".notice", "and not its messages")
	b.sees(".tile", "Depth1")
	b.seesNo("button", "Search")

	b.await(`location.hash = "#/queues/refunds"`)
	b.click("button", "Move all")
	b.fill("dialog input", "vault")
	b.confirm()
	b.sees("dialog .notice", `"shop" may not`)

	b.await(`location.hash = "#/clients"`)
	b.sees("td", "openwire")
	b.seesNo("button", "Disconnect")
}

func freeAddress(t *testing.T) string {
	t.Helper()
	socket, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer socket.Close()
	return socket.Addr().String()
}

func followerPointsToLeader(t *testing.T, chromium context.Context) {
	list := fmt.Sprintf("a=%s,b=%s,c=%s", freeAddress(t), freeAddress(t), freeAddress(t))
	nodes := make([]*server.Server, 3)
	var starting sync.WaitGroup
	for i, name := range []string{"a", "b", "c"} {
		cfg := server.Config{DataDir: t.TempDir(), OpenWire: freeAddress(t), Logger: quiet, Settings: map[string]string{
			"http": "127.0.0.1:0", "memory": "64MiB", "node": name, "cluster": list,
		}}
		starting.Go(func() {
			var err error
			if nodes[i], err = server.Start(t.Context(), cfg); err != nil {
				t.Error(err)
				return
			}
			t.Cleanup(func() { nodes[i].Close() })
		})
	}
	if starting.Wait(); t.Failed() {
		return
	}
	var follower *server.Server
	for i, deadline := 0, time.Now().Add(patience); follower == nil; i++ {
		if _, _, body := get(t, "http://"+nodes[i%3].HTTPAddr()+"/api/v1/node"); strings.Contains(body, `"leaderUrl":"http`) {
			follower = nodes[i%3]
		} else if time.Now().After(deadline) {
			t.Fatalf("no node follows: %s", body)
		}
		time.Sleep(10 * time.Millisecond)
	}

	// Monitors are pointed there too: only the leader can say that a queue does not exist.
	for path, want := range map[string]string{
		"/metrics": "\nkeelmq_leader 0\n",
		"/api/jolokia/read/org.apache.activemq:type=Broker,brokerName=localhost,destinationType=Queue,destinationName=q": "InstanceNotFound",
	} {
		if _, _, body := get(t, "http://"+follower.HTTPAddr()+path); !strings.Contains(body, want) {
			t.Errorf("%s lacks %q: %s", path, want, body)
		}
	}

	b := openTab(t, chromium, "http://"+follower.HTTPAddr())
	b.sees("#trouble a", "http://127.0.0.1:")
	b.seesNo(".tile", "")
	b.click("nav a", "Cluster")
	b.rows(3)
	b.sees("tbody tr", "leader")
	b.sees("tbody tr", "(this one)follower")
	for _, node := range nodes {
		if node != follower {
			must(t, node.Close())
		}
	}
	b.sees(".badge", "unreachable")
	b.sees("#trouble", "serves no clients")
}

func stallIsShown(t *testing.T, chromium context.Context) {
	dog, err := watchdog.New(watchdog.Config{Timeout: 50 * time.Millisecond, Logger: quiet, NoDump: true})
	must(t, err)
	dog.Start()
	defer dog.Stop()
	e, err := node.Open(node.Config{Dir: t.TempDir(), MemoryBytes: 64 << 20, Broker: activemq.DefaultConfig(64 << 20), Logger: quiet})
	must(t, err)
	defer e.Close()
	site := httptest.NewServer(admin.New(admin.Config{Shared: &transport.Shared{Node: e, Logger: quiet, MemoryBytes: 64 << 20}, Watchdog: dog}))
	defer site.Close()

	b := openTab(t, chromium, site.URL+"/#/cluster")
	b.sees(".badge", "watching")
	b.sees(".note", "runs alone")
	dog.Add("disk").Path("sync").Enter()
	b.sees(".badge", "stalled")
	b.sees("#trouble", "sync")
}
