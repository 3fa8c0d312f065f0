package migrate

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/url"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/keelmq/keelmq/internal/codec/openwire"
	"github.com/keelmq/keelmq/internal/codec/primitive"
	"github.com/keelmq/keelmq/internal/testkit/wiretest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// client is a connection that shares no code with the migration, apart from the codec.
type client struct {
	*wiretest.Peer
	t        *testing.T
	producer *wiretest.Producer
	serial   int64
	// acks is the transaction of receiveMany, and unsettled counts its acknowledgements.
	acks      openwire.TransactionID
	unsettled int
}

func connect(t *testing.T, addr string) *client {
	t.Helper()
	return connectAs(t, addr, "")
}

// connectAs takes an address that may start with "user:password@".
func connectAs(t *testing.T, addr, clientID string) *client {
	t.Helper()
	u, err := url.Parse("tcp://" + addr)
	must(t, err)
	p, err := wiretest.Negotiate(u.Host, 0)
	must(t, err)
	t.Cleanup(func() { p.Close() })
	password, _ := u.User.Password()
	must(t, p.Call(&openwire.ConnectionInfo{ConnectionID: p.ID, ClientID: cmp.Or(clientID, string(p.ID)), UserName: u.User.Username(), Password: password}))
	producer, err := p.NewProducer()
	must(t, err)
	return &client{Peer: p, t: t, producer: producer, serial: 1000}
}

func (c *client) logOut() {
	c.t.Helper()
	must(c.t, c.Call(&openwire.RemoveInfo{ObjectID: c.ID, LastDeliveredSequenceID: openwire.LastDeliveredNone}))
}

func (c *client) message(queue, body string) *openwire.Message {
	m := c.producer.Message(wiretest.Queue(queue), []byte(body))
	m.Priority = 4
	return m
}

func (c *client) properties(m primitive.Map) []byte {
	encoded, err := primitive.AppendMap(nil, m)
	must(c.t, err)
	return encoded
}

// send stores the messages in transactions, which spares ActiveMQ a sync for each.
func (c *client) send(messages ...*openwire.Message) []*openwire.Message {
	c.t.Helper()
	for rest := messages; len(rest) > 0; rest = rest[min(len(rest), 500):] {
		c.serial++
		tx := openwire.TransactionID{ConnectionID: c.ID, Value: c.serial}
		must(c.t, c.Post(&openwire.TransactionInfo{ConnectionID: c.ID, TransactionID: tx}))
		for _, m := range rest[:min(len(rest), 500)] {
			m.TransactionID = tx
			must(c.t, c.Post(m))
		}
		must(c.t, c.Call(&openwire.TransactionInfo{ConnectionID: c.ID, TransactionID: tx, Operation: openwire.TxCommitOnePhase}))
	}
	return messages
}

func (c *client) fill(queue string, n int) []*openwire.Message {
	c.t.Helper()
	messages := make([]*openwire.Message, n)
	for i := range messages {
		messages[i] = c.message(queue, fmt.Sprint(i, strings.Repeat(".", 200)))
	}
	return c.send(messages...)
}

// receive consumes the next delivery.
func (c *client) receive() *openwire.Message {
	c.t.Helper()
	d, err := c.Receive()
	must(c.t, err)
	must(c.t, c.Post(wiretest.Ack(d, openwire.AckStandard)))
	d.Message.RedeliveryCounter = d.RedeliveryCounter
	return d.Message
}

// receiveMany is receive in transactions, which spares ActiveMQ a write for each message. Call settle afterwards.
func (c *client) receiveMany() *openwire.Message {
	c.t.Helper()
	d, err := c.Receive()
	must(c.t, err)
	if c.unsettled == 0 {
		c.serial++
		c.acks = openwire.TransactionID{ConnectionID: c.ID, Value: c.serial}
		must(c.t, c.Post(&openwire.TransactionInfo{ConnectionID: c.ID, TransactionID: c.acks}))
	}
	ack := wiretest.Ack(d, openwire.AckStandard)
	ack.TransactionID = c.acks
	must(c.t, c.Post(ack))
	if c.unsettled++; c.unsettled == 200 {
		c.settle()
	}
	d.Message.RedeliveryCounter = d.RedeliveryCounter
	return d.Message
}

func (c *client) settle() {
	c.t.Helper()
	if c.unsettled > 0 {
		must(c.t, c.Call(&openwire.TransactionInfo{ConnectionID: c.ID, TransactionID: c.acks, Operation: openwire.TxCommitOnePhase}))
	}
	c.unsettled = 0
}

// takeAll consumes a queue, up to a message of its own that it sends last.
func takeAll(t *testing.T, addr, queue string) (all []*openwire.Message) {
	t.Helper()
	c := connect(t, addr)
	end := c.send(c.message(queue, "end"))[0].MessageID.String()
	id, err := c.Subscribe(wiretest.Queue(queue), 500)
	must(t, err)
	for m := c.receiveMany(); m.MessageID.String() != end; m = c.receiveMany() {
		all = append(all, m)
	}
	c.settle()
	must(t, c.Call(&openwire.RemoveInfo{ObjectID: id, LastDeliveredSequenceID: openwire.LastDeliveredNone}))
	return all
}

// ownProperties leaves out the two properties that KeelMQ adds to a delivery, where it has a reason to.
func ownProperties(m *openwire.Message) []byte {
	properties, _ := primitive.DecodeMap(m.Properties) // if they cannot be read, they are compared as they are
	var added []string
	if key, keyed := properties["_AMQ_DUPL_ID"]; keyed && reflect.DeepEqual(key, properties["_AMQ_DELIVERED_DUPL_ID"]) {
		added = append(added, "_AMQ_DELIVERED_DUPL_ID")
	}
	if m.RedeliveryCounter > 0 && reflect.DeepEqual(properties["redeliveryDelay"], primitive.Long(0)) {
		added = append(added, "redeliveryDelay")
	}
	switch len(added) {
	case 0:
		return bytes.Clone(m.Properties)
	case len(properties):
		return nil
	}
	own, _ := primitive.With(m.Properties, nil, added...) // they have been read
	return own
}

// visible is what an application can see of a message.
func visible(m *openwire.Message) openwire.Message {
	return openwire.Message{
		BodyType: m.BodyType, MessageID: openwire.MessageID{TextView: m.MessageID.String()}, Destination: m.Destination,
		OriginalDestination: m.OriginalDestination, GroupID: m.GroupID, GroupSequence: m.GroupSequence, CorrelationID: m.CorrelationID,
		JMSType: m.JMSType, UserID: m.UserID, Expiration: m.Expiration, Timestamp: m.Timestamp, ReplyTo: m.ReplyTo,
		Content: bytes.Clone(m.Content), Properties: ownProperties(m), Priority: m.Priority, Persistent: m.Persistent,
		Compressed: m.Compressed, Empty: m.Empty, RemoteBlobURL: m.RemoteBlobURL, MimeType: m.MimeType,
	}
}

func wantSame(t *testing.T, got, want []*openwire.Message) {
	t.Helper()
	for i := range min(len(got), len(want)) {
		if g, w := visible(got[i]), visible(want[i]); !reflect.DeepEqual(g, w) {
			t.Fatalf("of %d messages (want %d), number %d is\n%.600s\nwant\n%.600s", len(got), len(want), i, fmt.Sprintf("%+v", g), fmt.Sprintf("%+v", w))
		}
	}
	if len(got) != len(want) {
		t.Fatalf("got %d messages, want %d", len(got), len(want))
	}
}

// route is two brokers' addresses.
type route struct{ from, to string }

func (r route) back() route { return route{r.to, r.from} }

func (r route) config(t *testing.T, queues ...string) Config {
	return Config{
		From: "tcp://" + r.from, To: "tcp://" + r.to, Queues: queues, AcceptChangedSchedules: true,
		Timeout: wiretest.Patience, Logger: slog.New(slog.NewTextHandler(t.Output(), nil)),
	}
}

func (r route) run(t *testing.T, queues ...string) Report {
	t.Helper()
	report, err := Run(t.Context(), r.config(t, queues...))
	if err != nil {
		t.Fatalf("%v: %+v", err, report)
	}
	return report
}

// follow forwards until the function that it returns is called.
func follow(t *testing.T, cfg Config) (stop func() (Report, error)) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(t.Context()))
	var report Report
	var err error
	done := make(chan struct{})
	go func() {
		defer close(done)
		cfg.Follow = true
		report, err = Run(ctx, cfg)
	}()
	stop = func() (Report, error) {
		cancel()
		<-done
		return report, err
	}
	t.Cleanup(func() { _, _ = stop() })
	return stop
}

// queueFor names a queue that no other test uses.
func queueFor(t *testing.T) string { return strings.ReplaceAll(t.Name(), "/", "_") }

func inAnHour() int64 { return time.Now().Add(time.Hour).UnixMilli() }
