package protocol_test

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

	"github.com/eclipse/paho.golang/packets"
	"golang.org/x/crypto/bcrypt"

	"github.com/keelmq/keelmq"
	"github.com/keelmq/keelmq/internal/admin/api"
	"github.com/keelmq/keelmq/internal/codec/openwire"
	"github.com/keelmq/keelmq/internal/testkit/mqtttest"
)

// change replaces a text in the file of settings, and has the running server take the file.
func (r *rig) change(old, replacement string) {
	r.Helper()
	file := filepath.Join(r.dir, "keelmq.yaml")
	text := string(must(os.ReadFile(file)))
	if !strings.Contains(text, old) {
		r.Fatalf("the settings have no %q", old)
	}
	check(os.WriteFile(file, []byte(strings.Replace(text, old, replacement, 1)), 0o600))
	r.ok(r.server.Reload(r.Context()))
}

func (r *rig) removeShop()  { r.change("name: shop,", "name: successor,") }
func (r *rig) removeRead()  { r.change(`read: [orders, "topic://news"]`, "read: [other]") }
func (r *rig) removeWrite() { r.change(`write: [orders, "topic://queue.orders"]`, "write: [other]") }

func (r *rig) wantMetric(line string) {
	if r.Helper(); !strings.Contains(r.metrics(), "\n"+line+"\n") {
		r.Errorf("the metrics lack %q", line)
	}
}

// denials has how each protocol says that a login or a right has gone. STOMP has only the text.
var denials = map[string]string{"OpenWire": "SecurityException.*", "AMQP": "amqp:unauthorized-access.*"}

func TestARemovedUserOrRightEndsWhatIsOpen(t *testing.T) {
	for _, d := range drivers {
		if d.lacks&consuming != 0 {
			continue
		}
		t.Run(d.name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, d)
			gone, stays := r.client(shop), r.client(rival)
			r.ok(gone.subscribe(orders, ""))
			r.send(orders, "a")
			r.gets(gone, "a", false)
			r.ok(stays.subscribe(orders, ""))

			r.removeShop()
			_, err := gone.receive()
			r.refused(err, denials[d.name]+`user "shop" has been removed`)
			_, err = gone.receive()
			r.refused(err, "EOF|closed|reset")
			r.gets(stays, "a", true)

			r.removeRead()
			_, err = stays.receive()
			r.refused(err, denials[d.name]+`closed a consumer of queue://orders: user "rival" may not read`)
			r.takeBack(orders, "a")
			r.ok(stays.send(message{to: orders, body: "the connection still works"}))
			r.wantMetric("keelmq_revoked_connections_total 1")
			r.wantMetric("keelmq_revoked_consumers_total 1")

			r.removeWrite()
			r.refused(stays.send(message{to: orders}), "may not write")
		})
	}
}

func TestAConnectionLastsAsLongAsItsPassword(t *testing.T) {
	t.Parallel()
	r := newRig(t, openWire)
	c := r.client(shop)
	next := fmt.Sprintf("name: shop, password-hash: %q, previous-", must(bcrypt.GenerateFromPassword([]byte("next"), bcrypt.MinCost)))
	r.change("name: shop, ", next)
	r.ok(c.send(message{to: orders}))
	r.change(next+"password-hash", strings.TrimSuffix(next, ", previous-")+", groups: [shops]}\n#")
	_, err := c.receive()
	r.refused(err, "logged in with a password .*that has been removed")
}

func TestAMQPSenderIsDetachedWhenItsRightGoes(t *testing.T) {
	t.Parallel()
	r := newRig(t, driver{dial: dialAMQP})
	c := r.client(shop).(*amqpClient)
	must(c.peer.Sender(orders))
	r.removeWrite()
	_, err := c.receive()
	r.refused(err, "amqp:unauthorized-access.*may not write")
}

func TestMQTTClientIsDisconnectedAndLeavesNoWillOnceItsRightsGo(t *testing.T) {
	for _, version := range []byte{4, 5} {
		t.Run(fmt.Sprint(version), func(t *testing.T) {
			t.Parallel()
			r := newRig(t, openWire)
			connect := func(user, will string) *mqtttest.Client {
				c := must(mqtttest.Dial(r.server.MQTTAddr(), &packets.Connect{
					ProtocolVersion: version, CleanStart: true, ClientID: user, Username: user, Password: []byte(password),
					WillFlag: true, WillQOS: 1, WillTopic: "queue/orders", WillMessage: []byte(will), WillProperties: &packets.Properties{},
				}))
				r.Cleanup(func() { c.Close() })
				return c
			}
			ends := func(c *mqtttest.Client, why string) {
				last, _ := c.End() // the socket may be reset
				if version == 4 {
					return
				}
				if len(last) != 1 {
					t.Fatalf("the last packets are %v", last)
				}
				if d := last[0].(*packets.Disconnect); d.ReasonCode != packets.DisconnectNotAuthorized || !strings.Contains(d.Properties.ReasonString, why) {
					t.Errorf("got %v, want %q", d, why)
				}
			}
			gone, reader := connect(shop, "of a removed user"), connect(rival, "of a user who may still write")
			r.ok(reader.Subscribe("news", 1))
			r.removeShop()
			ends(gone, "has been removed")
			r.ok(reader.Ping())
			r.removeRead()
			ends(reader, "may not read")
			r.wantMetric("keelmq_revoked_connections_total 2")
			r.eventually("one will is published and the other discarded", func() bool {
				return r.logged("discarded the will") && ask[api.Destination](r, "/queues/orders").Depth == 1
			})
		})
	}
}

func (r *rig) request(method, path, user string) *http.Response {
	request := must(http.NewRequestWithContext(r.Context(), method, "http://"+r.server.HTTPAddr()+path, nil))
	request.SetBasicAuth(user, password)
	request.Close = true
	return must(http.DefaultClient.Do(request))
}

func TestAWaitingHTTPRequestIsRefusedWhenItsRightGoes(t *testing.T) {
	t.Parallel()
	r := newRig(t, openWire)
	status := make(chan int)
	go func() {
		response := r.request(http.MethodGet, "/api/message/news?type=topic&clientId=c", shop)
		defer response.Body.Close()
		status <- response.StatusCode
	}()
	r.eventually("the request waits", func() bool { return len(ask[api.List[api.Connection]](r, "/connections").Items) == 1 })
	r.removeRead()
	if got := <-status; got != http.StatusForbidden {
		t.Errorf("the status is %d", got)
	}
}

// beginBackup returns the response to a backup that is larger than the sockets' buffers.
func (r *rig) beginBackup() *http.Response {
	s := r.sender(admin)
	for range 24 {
		r.ok(s.send(message{to: orders, body: strings.Repeat("x", 1<<20)}))
	}
	return r.request(http.MethodPost, "/api/v1/backup", admin)
}

func TestABackupWhoseClientHangsUpLeavesTheBrokerRunning(t *testing.T) {
	t.Parallel()
	r := newRig(t, openWire)
	r.ok(r.beginBackup().Body.Close())
	r.eventually("the backup ends", func() bool { return r.logged("a backup was not completed") })
	r.send(orders, "a")
}

func TestABackupBreaksOffWhenItsUserLosesTheRight(t *testing.T) {
	t.Parallel()
	r := newRig(t, openWire)
	response := r.beginBackup()
	defer response.Body.Close()
	r.change("admin: *all", `admin: ["queue://>"]`)
	if n, err := io.Copy(io.Discard, response.Body); response.StatusCode != http.StatusOK || err == nil || !r.logged("may no longer read and administer") {
		t.Errorf("the status is %d, and the backup ended after %d bytes with %v", response.StatusCode, n, err)
	}
}

func TestGoConsumerReturnsErrDeniedWhenItsRightGoes(t *testing.T) {
	t.Parallel()
	r := newRig(t, openWire)
	client := must(keelmq.New("tcp://"+shop+":"+password+"@"+r.server.OpenWireAddr(), keelmq.WithLogger(slog.New(slog.DiscardHandler))))
	defer client.Close()
	subscribed, ended := make(chan struct{}, 1), make(chan error)
	go func() {
		ended <- client.Consume(r.Context(), keelmq.Queue("orders"), func(context.Context, *keelmq.Message) error { return nil },
			keelmq.OnSubscribed(func() { subscribed <- struct{}{} }))
	}()
	<-subscribed
	r.removeRead()
	if err := <-ended; !errors.Is(err, keelmq.ErrDenied) {
		t.Errorf("Consume returned %v", err)
	}
}

func TestAnOpenConsumerTakesThePrefetchOfANewPolicy(t *testing.T) {
	t.Parallel()
	r := newRig(t, drivers[1])
	r.change("policies:\n", "policies:\n  - {queue: orders, prefetch: 1}\n")
	r.send(orders, "a", "b", "c", "d")
	r.ok(r.client(admin).(*stompClient).call("SUBSCRIBE", "", "destination", orders, "id", "1", "ack", "client"))
	java := r.dial(openWire, admin, "").(*openWireClient)
	r.ok(java.peer.Call(&openwire.ConsumerInfo{
		ConsumerID: openwire.ConsumerID{ConnectionID: java.peer.ID, SessionID: -1, Value: 1}, Destination: openWireDestination(orders), PrefetchSize: 1000,
	}))
	holds := func(n int) func() bool {
		return func() bool { return ask[api.Destination](r, "/queues/orders").Unsettled == n }
	}
	r.eventually("each consumer holds one message", holds(2))
	r.change("prefetch: 1", "prefetch: 2")
	r.eventually("each consumer holds two", holds(4))
}
