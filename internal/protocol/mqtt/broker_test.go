package mqtt_test

import (
	"archive/zip"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/packets"
	"go.uber.org/goleak"
	"golang.org/x/crypto/bcrypt"

	"github.com/keelmq/keelmq"
	"github.com/keelmq/keelmq/internal/testkit/mqtttest"
	"github.com/keelmq/keelmq/server"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// patience bounds the wait for something that must happen.
const patience = 30 * time.Second

const (
	// admin may do anything, and sensor may use only the topics under open.
	admin, sensor, password = "admin", "sensor", "secret"
	// briefly and patiently are virtual topics whose one queue has room for one message. A further publish waits for 100 ms, or for an hour.
	briefly, patiently = "VirtualTopic/briefly", "VirtualTopic/patiently"
)

// settings ends with the list of users, which a test may continue.
var settings = fmt.Sprintf(`
amqp: 127.0.0.1:0
websocket: 127.0.0.1:0
http: 127.0.0.1:0
memory: 128MiB
max-frame-size: 2MiB
groups:
  - {name: admins, read: &all ["queue://>", "topic://>"], write: *all, admin: *all}
  - {name: sensors, read: &open ["topic://open.>"], write: *open}
policies:
  - {queue: Consumer.a.VirtualTopic.briefly, max-messages: 1, full-timeout: 100ms}
  - {queue: Consumer.a.VirtualTopic.patiently, max-messages: 1, full-timeout: 1h}
users:
  - {name: admin, password-hash: %[1]q, groups: [admins]}
  - {name: sensor, password-hash: %[1]q, groups: [sensors]}
`, must(bcrypt.GenerateFromPassword([]byte(password), bcrypt.MinCost)))

// must is for steps that only set a test up.
func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// broker is a whole server.
type broker struct {
	*testing.T
	*server.Server
	dir string

	mu  sync.Mutex
	log strings.Builder
}

func newBroker(t *testing.T, moreSettings ...string) *broker {
	t.Parallel()
	return startBroker(t, t.TempDir(), moreSettings...)
}

// newBrokerInFormat1 runs on the data of the first release.
func newBrokerInFormat1(t *testing.T) *broker {
	t.Parallel()
	archive, dir := must(zip.OpenReader("../../../test/format/testdata/v1.0.0.zip")), t.TempDir()
	if err := errors.Join(os.CopyFS(dir, archive), archive.Close()); err != nil {
		t.Fatal(err)
	}
	return startBroker(t, dir)
}

func startBroker(t *testing.T, dir string, moreSettings ...string) *broker {
	b := &broker{T: t, dir: dir}
	b.ok(os.WriteFile(filepath.Join(dir, "keelmq.yaml"), []byte(settings+strings.Join(moreSettings, "\n")), 0o600))
	b.start()
	t.Cleanup(func() { b.ok(b.Close()) })
	return b
}

func (b *broker) start() {
	b.Server = must(server.Start(b.Context(), server.Config{
		DataDir: filepath.Join(b.dir, "data"), ConfigFile: filepath.Join(b.dir, "keelmq.yaml"),
		OpenWire: "127.0.0.1:0", MQTT: "127.0.0.1:0", Logger: slog.New(slog.NewTextHandler(b, nil)),
	}))
}

func (b *broker) restart() {
	b.ok(b.Close())
	b.start()
}

func (b *broker) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.log.Write(p)
}

func (b *broker) logged(text string) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return strings.Contains(b.log.String(), text)
}

func (b *broker) ok(err error) {
	if b.Helper(); err != nil {
		b.Fatal(err)
	}
}

func (b *broker) equal(got, want any) {
	if b.Helper(); !reflect.DeepEqual(got, want) {
		b.Fatalf("got %.500s, want %.500s", fmt.Sprintf("%+v", got), fmt.Sprintf("%+v", want))
	}
}

func (b *broker) refused(err error, code byte, text string) {
	b.Helper()
	if refusal, _ := errors.AsType[mqtttest.Refusal](err); refusal.Code != code || !strings.Contains(refusal.Text, text) {
		b.Fatalf("got %v, want a refusal with %#02x and %q", err, code, text)
	}
}

// eventually polls for what the broker announces to no client.
func (b *broker) eventually(what string, holds func() bool) {
	b.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			b.Fatalf("gave up waiting until %s", what)
		}
	}
}

func (b *broker) get(path string) string {
	request := must(http.NewRequestWithContext(b.Context(), http.MethodGet, "http://"+b.HTTPAddr()+path, nil))
	request.SetBasicAuth(admin, password)
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	b.ok(err)
	defer response.Body.Close()
	return string(must(io.ReadAll(response.Body)))
}

// try fills in MQTT 5, the user admin and the password, and asks for a clean start unless the client has an id.
func (b *broker) try(p packets.Connect) (*mqtttest.Client, error) {
	p.ProtocolVersion, p.Username, p.CleanStart = cmp.Or(p.ProtocolVersion, 5), cmp.Or(p.Username, admin), p.CleanStart || p.ClientID == ""
	if p.Password == nil {
		p.Password = []byte(password)
	}
	c, err := mqtttest.Dial(b.MQTTAddr(), &p)
	if c != nil {
		b.Cleanup(func() { c.Close() })
	}
	return c, err
}

func (b *broker) connect(p packets.Connect) *mqtttest.Client {
	b.Helper()
	c, err := b.try(p)
	b.ok(err)
	return c
}

func (b *broker) client() *mqtttest.Client { return b.connect(packets.Connect{}) }

func (b *broker) subscriber(filter string) *mqtttest.Client {
	b.Helper()
	c := b.client()
	b.ok(c.Subscribe(filter, 2))
	return c
}

// lasting is the CONNECT of a stored session.
func lasting(id string) packets.Connect {
	return packets.Connect{ClientID: id, Properties: &packets.Properties{SessionExpiryInterval: new(uint32(3600))}}
}

func message(topic, payload string, qos byte) *packets.Publish {
	return &packets.Publish{Topic: topic, Payload: []byte(payload), QoS: qos}
}

func numbered(id uint16, p *packets.Publish) *packets.Publish {
	p.PacketID = id
	return p
}

func with(ps packets.Properties, p *packets.Publish) *packets.Publish {
	p.Properties = &ps
	return p
}

// gets returns the last of the messages.
func (b *broker) gets(c *mqtttest.Client, payloads ...string) (p *packets.Publish) {
	b.Helper()
	for _, payload := range payloads {
		var err error
		p, err = c.Receive()
		b.ok(err)
		b.equal(string(p.Payload), payload)
	}
	return p
}

func await[P packets.Packet](b *broker, c *mqtttest.Client) P {
	b.Helper()
	p, err := mqtttest.Await[P](c)
	b.ok(err)
	return p
}

// ends wants the broker to hang up after these packets, which are written like "PUBACK 1" or "DISCONNECT 0x87".
func (b *broker) ends(c *mqtttest.Client, want ...string) {
	b.Helper()
	rest, err := c.End()
	b.ok(err)
	var got []string
	for _, packet := range rest {
		got = append(got, describe(packet))
	}
	b.equal(got, want)
}

func describe(packet packets.Packet) string {
	outcome := func(kind string, id uint16, code byte) string {
		return strings.TrimSuffix(fmt.Sprintf("%s %d %#02x", kind, id, code), " 0x00")
	}
	switch p := packet.(type) {
	case *packets.Puback:
		return outcome("PUBACK", p.PacketID, p.ReasonCode)
	case *packets.Pubrec:
		return outcome("PUBREC", p.PacketID, p.ReasonCode)
	case *packets.Pubrel:
		return outcome("PUBREL", p.PacketID, p.ReasonCode)
	case *packets.Pubcomp:
		return outcome("PUBCOMP", p.PacketID, p.ReasonCode)
	case *packets.Disconnect:
		return fmt.Sprintf("DISCONNECT %#02x", p.ReasonCode)
	case *packets.Pingresp:
		return "PINGRESP"
	default:
		return fmt.Sprint(p)
	}
}

// hears wants the next packets, written as for ends.
func (b *broker) hears(c *mqtttest.Client, want ...string) {
	b.Helper()
	for _, text := range want {
		p, err := c.Next()
		b.ok(err)
		b.equal(describe(p), text)
	}
}

// jms returns a client of OpenWire.
func (b *broker) jms(options string) *keelmq.Client {
	c := must(keelmq.New("tcp://"+admin+":"+password+"@"+b.OpenWireAddr()+options, keelmq.WithLogger(slog.New(slog.DiscardHandler))))
	b.Cleanup(func() { c.Close() })
	return c
}

func queueOf(virtualTopic string) keelmq.Destination {
	return keelmq.Queue("Consumer.a." + strings.ReplaceAll(virtualTopic, "/", "."))
}

// createQueue gives a virtual topic its queue, and returns a client that can take from it.
func (b *broker) createQueue(virtualTopic string) *keelmq.Client {
	b.Helper()
	c := b.jms("")
	err := c.Receive(b.Context(), queueOf(virtualTopic), func(context.Context, *keelmq.Message) error { return nil }, keelmq.Wait(0))
	b.equal(errors.Is(err, keelmq.ErrNoMessage), true)
	return c
}

func (b *broker) take(c *keelmq.Client, virtualTopic string) (taken *keelmq.Message) {
	b.Helper()
	b.ok(c.Receive(b.Context(), queueOf(virtualTopic), func(_ context.Context, m *keelmq.Message) error { taken = m; return nil }, keelmq.Wait(patience)))
	return taken
}

// fill leaves a virtual topic's queue full.
func (b *broker) fill(virtualTopic string) *keelmq.Client {
	b.Helper()
	c := b.createQueue(virtualTopic)
	b.ok(b.client().Publish(message(virtualTopic, "fills it", 1)))
	return c
}
