package device_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/keelmq/keelmq/internal/broker"
	"github.com/keelmq/keelmq/internal/broker/activemq"
	"github.com/keelmq/keelmq/internal/broker/departure"
	"github.com/keelmq/keelmq/internal/broker/device"
	"github.com/keelmq/keelmq/internal/broker/memory"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/session"
	"github.com/keelmq/keelmq/internal/testkit/sim"
)

// rig is a simulated broker that can be restarted on the same files.
type rig struct {
	*sim.Node
	t       *testing.T
	cfg     sim.Config
	sockets int
}

func newRig(t *testing.T, configure ...func(*broker.Config)) *rig {
	t.Parallel()
	r := &rig{t: t, cfg: sim.Config{FS: vfs.NewMem(), Broker: activemq.DefaultConfig(512 << 20), HoldBytes: 1 << 20, Fatal: t.Fatal}}
	r.cfg.Broker.BrokerID = "ID:broker"
	for _, f := range configure {
		f(&r.cfg.Broker)
	}
	t.Cleanup(func() { r.must(r.Close()) })
	r.crash(0)
	r.do(func(b *broker.Broker) { b.SwitchFormat(func() {}) })
	return r
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

// crash kills the broker, and starts it again after a while.
func (r *rig) crash(downtime time.Duration) {
	if r.Node != nil {
		r.must(r.Close())
		r.cfg.Now = r.Now().Add(downtime)
	}
	node, err := sim.Open(r.cfg)
	r.must(err)
	r.Node = node
}

// do makes a locked call, and lets the broker do all that it can without the clock.
func (r *rig) do(f func(*broker.Broker)) {
	r.Call(f)
	r.Settle()
}

// sync lets the writes that nobody waits for commit.
func (r *rig) sync() { r.Wait(10 * time.Millisecond) }

func (r *rig) counts() (c device.Counts) {
	r.Call(func(b *broker.Broker) { c = b.Devices.Counts() })
	return c
}

func (r *rig) expectDepartures(reason departure.Reason, want uint64) {
	r.t.Helper()
	r.Call(func(b *broker.Broker) {
		if got := b.Totals().Departures[reason]; got != want {
			r.t.Errorf("%d messages have left as %s, want %d", got, reason, want)
		}
	})
}

// expectNothingLeft removes all sessions, and demands that no memory or row of theirs remains.
func (r *rig) expectNothingLeft() {
	r.t.Helper()
	r.do(func(b *broker.Broker) {
		b.Disconnect(nil)
		var all []*device.Session
		for _, s := range b.Devices.From("") {
			all = append(all, s)
		}
		for _, s := range all {
			s.Remove()
		}
	})
	r.Wait(2 * time.Minute)
	r.Call(func(b *broker.Broker) {
		held, c, t := b.Memory.Pool.Holdings().ByKind, b.Devices.Counts(), b.Totals()
		left := []int{
			held[memory.Sessions], held[memory.Connections], held[memory.Consumers], held[memory.Producers], t.Unsettled, t.CacheBytes, t.Consumers,
			c.Connected, c.Offline, c.Filters, c.PendingWills, int(c.Queued.Messages), int(c.Queued.Bytes), b.Routes.SubscriptionCount(),
		}
		if slices.Max(left) != 0 || slices.Min(left) != 0 {
			r.t.Errorf("the broker still counts %v", left)
		}
	})
	if n := r.Census().DeviceRows; n != 0 {
		r.t.Errorf("the store still has %d rows of sessions", n)
	}
}

// client is one connection. It notes what it hears, and answers nothing by itself.
type client struct {
	*rig
	session *session.Session
	device  *session.Device
	heard   []string
	// deliveries has the latest delivery of each payload.
	deliveries map[string]model.MQTTDelivery
	maxBytes   int
	sequence   int64
}

type login struct {
	model.DeviceSpec
	user string
}

var (
	clean      = login{DeviceSpec: model.DeviceSpec{CleanStart: true}}
	persistent = login{DeviceSpec: model.DeviceSpec{Expiry: time.Hour}}
)

func (l login) as(user string) login {
	l.user = user
	return l
}

func (l login) window(n int) login {
	l.ReceiveMaximum = n
	return l
}

func (l login) lasting(expiry time.Duration) login {
	l.Expiry = expiry
	return l
}

func (l login) withWill(topic, payload string, delay time.Duration) login {
	l.Will, l.WillDelay, l.KeepAlive = message(topic, payload, model.AtLeastOnce), delay, 20*time.Second
	return l
}

func message(topic, payload string, qos model.QoS) *model.Message {
	to, _ := model.MQTTTopic(topic)
	return &model.Message{Content: []byte(payload), Header: model.Header{
		ID: model.MessageID{Producer: model.Handle{Connection: "socket", Session: -1, Value: 1}}, Destination: to, Body: model.BytesBody,
		Persistent: qos > model.AtMostOnce, Properties: model.PublishProperties(qos),
	}}
}

// open connects within a locked call.
func (r *rig) open(b *broker.Broker, clientID string, l login, out interface {
	session.Output
	session.DeviceOutput
}, accepted func(bool),
) (*session.Session, *session.Device, error) {
	r.sockets++
	info := model.ConnInfo{ID: fmt.Sprintf("socket-%d", r.sockets), ClientID: clientID, User: l.user, Device: true, PassingTopics: true}
	s, err := session.Open(b, info, out)
	if err != nil {
		return nil, nil, err
	}
	d, err := s.OpenDevice(l.DeviceSpec, out, accepted)
	if err != nil {
		s.Drop()
	}
	return s, d, err
}

func (r *rig) connect(clientID string, l login) *client {
	c := &client{rig: r, deliveries: map[string]model.MQTTDelivery{}}
	r.do(func(b *broker.Broker) {
		var err error
		c.session, c.device, err = r.open(b, clientID, l, c, func(present bool) { c.hear("%s", map[bool]string{false: "new", true: "present"}[present]) })
		if err != nil {
			c.hear("refused: %s", codes[model.CodeOf(err)])
		}
	})
	return c
}

// join connects and subscribes, and forgets what the client has heard of that.
func (r *rig) join(clientID string, l login, qos model.QoS, filters ...string) *client {
	r.t.Helper()
	c := r.connect(clientID, l)
	for _, text := range filters {
		c.subscribe(filterOf(text, qos))
	}
	if slices.ContainsFunc(c.heard, func(line string) bool { return strings.Contains(line, "refused") }) {
		r.t.Fatalf("%s heard %q", clientID, c.heard)
	}
	c.heard = nil
	return c
}

var codes = map[model.Code]string{model.Denied: "denied", model.LimitReached: "limit", model.NeedsUpgrade: "upgrade", model.ClientIDInvalid: "client id"}

func filterOf(text string, qos model.QoS) model.DeviceFilter {
	group, rest, _ := model.CutMQTTShare(text)
	f := model.DeviceFilter{QoS: qos}
	if f.Topic, _ = model.MQTTFilter(rest); group != "" {
		f.Share = text
	}
	return f
}

func (c *client) hear(format string, args ...any) {
	c.heard = append(c.heard, fmt.Sprintf(format, args...))
}

func (c *client) Deliver(d model.Delivery) bool {
	payload := string(d.Message.Content)
	c.deliveries[payload] = *d.MQTT
	line := fmt.Sprintf("%s q%d", payload, d.MQTT.QoS)
	if d.MQTT.Duplicate {
		line += " dup"
	}
	if d.MQTT.Retain {
		line += " retain"
	}
	if ids := d.MQTT.SubscriptionIDs; ids != nil {
		line += fmt.Sprint(" ", slices.Sorted(slices.Values(ids)))
	}
	c.hear("%s", line)
	return true
}

func (c *client) Resume()            {}
func (c *client) Evict(reason error) { c.hear("evicted: %v", reason) }
func (c *client) Fits(d *model.Delivery) bool {
	return c.maxBytes == 0 || len(d.Message.Content) <= c.maxBytes
}
func (c *client) Release(packetID uint16)      { c.hear("pubrel %d", packetID) }
func (c *client) idOf(payload string) uint16   { return c.deliveries[payload].PacketID }
func (c *client) pubrel(payload string) string { return fmt.Sprint("pubrel ", c.idOf(payload)) }

// expect demands what the client has heard since the last call.
func (c *client) expect(want ...string) *client {
	c.t.Helper()
	if !slices.Equal(c.heard, want) {
		c.t.Fatalf("the client heard %q, want %q", c.heard, want)
	}
	c.heard = nil
	return c
}

func (c *client) answer(what string) func(error) {
	return func(err error) {
		if err != nil {
			c.hear("%s refused: %s", what, codes[model.CodeOf(err)])
		} else {
			c.hear("%s", what)
		}
	}
}

func (c *client) subscribe(filters ...model.DeviceFilter) *client {
	c.do(func(*broker.Broker) {
		c.device.Subscribe(filters, func(results []error) {
			for _, err := range results {
				c.answer("suback")(err)
			}
		})
	})
	return c
}

func (c *client) unsubscribe(text string) *client {
	c.do(func(*broker.Broker) {
		c.device.Unsubscribe([]model.DeviceFilter{filterOf(text, 0)}, func(found []bool) { c.hear("unsuback %v", found[0]) })
	})
	return c
}

// send publishes under a packet id, and notes the answer.
func (c *client) send(m *model.Message, qos model.QoS, packetID uint16) *client {
	c.sequence++
	m.ID.Sequence = c.sequence
	c.do(func(*broker.Broker) { c.device.Publish(m, qos, packetID, c.answer("stored "+string(m.Content))) })
	return c
}

// publish sends messages from a client of their own, and demands that they are confirmed.
func (r *rig) publish(topic string, qos model.QoS, payloads ...string) {
	r.t.Helper()
	for _, payload := range payloads {
		r.publishMessage(message(topic, payload, qos), qos)
	}
}

func (r *rig) retain(topic, payload string, qos model.QoS) {
	r.t.Helper()
	m := message(topic, payload, qos)
	m.Retention = model.Retain
	r.publishMessage(m, qos)
}

func (r *rig) publishMessage(m *model.Message, qos model.QoS) {
	r.t.Helper()
	r.join("publisher", clean, 0).send(m, qos, 1).expect("stored " + string(m.Content)).drop()
}

func (c *client) call(what string, f func() bool) *client {
	c.t.Helper()
	c.do(func(*broker.Broker) {
		if !f() {
			c.t.Errorf("the broker does not know the id of the %s", what)
		}
	})
	return c
}

func (c *client) puback(payloads ...string) *client {
	c.t.Helper()
	for _, payload := range payloads {
		c.call("PUBACK", func() bool { return c.device.Acknowledge(c.idOf(payload), false) })
	}
	return c
}

func (c *client) pubrec(payload string) *client {
	c.t.Helper()
	return c.call("PUBREC", func() bool { return c.device.Received(c.idOf(payload), false) })
}

func (c *client) pubcomp(packetID uint16) *client {
	c.t.Helper()
	return c.call("PUBCOMP", func() bool { return c.device.Completed(packetID) })
}

func (c *client) release(packetID uint16) *client {
	c.do(func(*broker.Broker) { c.device.Release(packetID, func(found bool) { c.hear("pubcomp %v", found) }) })
	return c
}

// drop loses the socket.
func (c *client) drop() {
	c.do(func(*broker.Broker) { c.session.Drop() })
}

func (c *client) disconnect(keepWill bool) {
	c.do(func(*broker.Broker) {
		c.device.Disconnect(keepWill)
		c.session.Close(model.Seen{All: true}, func() {})
	})
}

// denials is "user action topic", with the action's first word. Everything else is allowed.
type denials map[string]bool

func (denials) HasPower(*model.Principal, model.Power) bool { return true }
func (denials) Admits(*model.Principal) error               { return nil }

func (d denials) Allows(who *model.Principal, _ string, action model.Action, name model.Destination) bool {
	verb, _, _ := strings.Cut(action.String(), " ")
	return !d[who.Name+" "+verb+" "+name.Name]
}

func (d denials) configure(cfg *broker.Config) { cfg.Access = d }

// withPolicy changes the policy of every destination.
func withPolicy(change func(*model.Policy)) func(*broker.Config) {
	return func(cfg *broker.Config) {
		cfg.Policy = func(model.Destination) model.Policy {
			p := model.DefaultPolicy()
			change(&p)
			return p
		}
	}
}
