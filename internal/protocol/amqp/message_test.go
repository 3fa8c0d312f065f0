package amqp_test

import (
	"bytes"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/keelmq/keelmq/internal/admin/api"
	wire "github.com/keelmq/keelmq/internal/codec/amqp"
	"github.com/keelmq/keelmq/internal/codec/openwire"
	"github.com/keelmq/keelmq/internal/codec/stomp"
	"github.com/keelmq/keelmq/internal/storage/backup"
	"github.com/keelmq/keelmq/internal/testkit/amqptest"
	"github.com/keelmq/keelmq/internal/testkit/wiretest"
)

// oddBare is a bare message and a footer that no encoder would write again: it has a symbolic descriptor,
// the wide encodings, a property named like a header, a key that is repeated, and two data sections.
func oddBare(bodyBytes int) []byte {
	data := wire.AppendDescriptor(nil, wire.DataSection)
	return slices.Concat(
		[]byte("\x00\xa3\x14amqp:properties:list\xd0\x00\x00\x00\x0e\x00\x00\x00\x02\x80\x00\x00\x00\x00\x00\x00\x00\x07\x40"),
		[]byte("\x00\x53\x74\xc1\x1a\x06\xa1\x07JMSType\xa1\x01t\xa1\x01k\x70\x00\x00\x00\x01\xa1\x01k\x56\x01"),
		wire.AppendBinary(data, strings.Repeat("abcdefg", bodyBytes/7)), wire.AppendBinary(slices.Clone(data), "\x00\xff"),
		[]byte("\x00\x53\x78\xc1\x05\x02\xa3\x01f\x41"))
}

func TestBareMessageIsUnchangedOnEveryRoad(t *testing.T) {
	r := newRig(t, `policies: [{queue: retried, redelivery: {max: 1, delay: 1ms}}]`)
	durable := wire.Header{Durable: true, Priority: 4}.Append(nil)
	delayed := []byte("\x00\x53\x72\xc1\x19\x02\xa3\x14x-opt-delivery-delay\x55\x05")
	// The second has its content in a blob, and the third in several parts of one.
	bares := [][]byte{oddBare(10), oddBare(20_000), oddBare(1_500_000)}
	send := func(to string, head ...byte) {
		for _, bare := range bares {
			r.sendEncoded(to, slices.Concat(durable, head, bare))
		}
	}
	// arrive receives the messages, and gives each an outcome.
	arrive := func(road, from string, outcome wire.State) {
		t.Helper()
		p, _ := r.subscribe(from, uint32(len(bares)))
		var got [][]byte
		for range bares {
			d, err := p.Receive()
			if err != nil {
				t.Fatalf("%s: %v after %d messages; the operations are %s, and %s is %s", road, err, len(got), r.get("/api/v1/operations"), from, r.get("/api/v1/queues/"+from))
			}
			got = append(got, d.Rest)
			if !d.Annotations.Lookup("x-opt-delivery-delay").IsNull() {
				t.Error("the message would be delayed again if it were sent on")
			}
		}
		for id := range uint32(len(bares)) {
			r.ok(p.Confirm(id, outcome))
		}
		r.ok(p.Close())
		if slices.SortFunc(got, func(a, b []byte) int { return len(a) - len(b) }); !slices.EqualFunc(got, bares, bytes.Equal) {
			t.Fatalf("%s has changed a message: the smallest is %q", road, got[0])
		}
	}
	order := func(queue, verb string, o api.Order) {
		id := must(api.Post[api.Operation](r.Context(), r.api(), "/queues/"+queue+"/"+verb, o)).ID
		r.eventually("the "+verb+" is done", func() bool { return ask[api.Operation](r, "/operations/"+id).State == "done" })
	}

	send("q", delayed...)
	arrive("the schedule", "q", rejected)
	arrive("the dead-letter queue", "ActiveMQ.DLQ", wire.State{Outcome: wire.Released})
	order("ActiveMQ.DLQ", "replay", api.Order{})
	order("q", "move", api.Order{To: "retried"})
	arrive("a replay or a move", "retried", rejected)
	arrive("a redelivery", "retried", accepted)

	send("a,b")
	r.restart()
	arrive("a restart", "a", accepted)

	var saved bytes.Buffer
	r.ok(r.api().Stream(r.Context(), http.MethodPost, "/backup", func(body io.Reader) error {
		_, err := saved.ReadFrom(body)
		return err
	}))
	r.ok(r.Close())
	data := filepath.Join(r.dir, "data")
	r.ok(os.RemoveAll(data))
	must(backup.Restore(r.Context(), &saved, vfs.Default, data, nil))
	r.start()
	arrive("a backup", "b", accepted)
}

func (r *rig) get(path string) string {
	r.Helper()
	request := must(http.NewRequestWithContext(r.Context(), http.MethodGet, "http://"+r.HTTPAddr()+path, nil))
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	r.ok(err)
	defer response.Body.Close()
	return string(must(io.ReadAll(response.Body)))
}

func (r *rig) metric(series string) float64 {
	r.Helper()
	_, rest, _ := strings.Cut(r.get("/metrics"), "\n"+series+" ")
	text, _, _ := strings.Cut(rest, "\n")
	value, err := strconv.ParseFloat(text, 64)
	r.ok(err)
	return value
}

func TestEveryOtherWayOutShowsTheConvertedMessage(t *testing.T) {
	r := newRig(t)
	// The long text is converted under a share of the memory budget.
	for _, text := range []string{"héllo \U0001F600", strings.Repeat("long \U0001F600", 20_000)} {
		encoded := amqptest.Message{Text: text, Application: map[string]wire.Value{"size": wire.AppendUint(nil, 5)}}.Encode()
		r.sendEncoded("q", encoded, encoded, encoded)

		listed := ask[api.MessagePage](r, "/queues/q/messages").Items[0]
		if m := ask[api.Message](r, "/queues/q/messages/"+listed.Position); m.Body != text || m.BodyType != "text" || m.Encoding != "amqp" || string(m.Properties["size"]) != "5" {
			t.Errorf("the API shows %.300v", m)
		}
		if got := r.get("/api/jolokia/exec/org.apache.activemq:type=Broker,brokerName=" + ask[api.Node](r, "/node").BrokerName +
			",destinationType=Queue,destinationName=q/browse()"); !strings.Contains(got, `"Text":"`+text[:6]) {
			t.Errorf("Jolokia shows %.300s", got)
		}
		if got := r.get("/api/message/q?type=queue&oneShot=true"); got != text {
			t.Errorf("REST gives %.100q", got)
		}

		java := must(wiretest.Dial(r.OpenWireAddr()))
		must(java.Subscribe(wiretest.Queue("q"), 1))
		d := must(java.Receive())
		if got, err := d.Message.Body().Text(0); got != text {
			t.Errorf("OpenWire gives %.100q, %v", got, err)
		}
		r.ok(java.Call(wiretest.Ack(d, openwire.AckIndividual)))
		r.ok(java.Close())

		socket := must(net.Dial("tcp", r.STOMPAddr()))
		r.ok(socket.SetDeadline(time.Now().Add(patience)))
		must(io.WriteString(socket, "CONNECT\n\n\x00SUBSCRIBE\ndestination:/queue/q\n\n\x00"))
		frames := stomp.NewDecoder(socket, 1<<20)
		must(frames.Decode())
		if f := must(frames.Decode()); string(f.Body) != text || f.Get("size") != "5" {
			t.Errorf("STOMP gives %.100q with %v", f.Body, f.Headers)
		}
		r.ok(socket.Close())
		r.eventually("the queue is idle", func() bool { q := ask[api.Destination](r, "/queues/q"); return q.Depth == 0 && q.Consumers == 0 })
	}
}

func TestAdvisoryOfAnUnwantedMessageHasItsBody(t *testing.T) {
	r := newRig(t, `policies: [{topic: lonely, advisories: [no-consumer]}]`)
	java := must(wiretest.Dial(r.OpenWireAddr()))
	defer java.Close()
	must(java.Subscribe(openwire.Destination{Kind: openwire.Topic, Name: "ActiveMQ.Advisory.NoConsumer.Topic.lonely"}, 1))
	r.sendEncoded("topic://lonely", wire.AppendString(wire.AppendDescriptor(nil, wire.ValueSection), "anyone?"))
	if got, err := must(java.Receive()).Message.Body().Text(0); got != "anyone?" {
		t.Errorf("the advisory has %q, %v", got, err)
	}
}

func TestCompressedMessageIsInflatedForAMQP(t *testing.T) {
	r := newRig(t)
	java := must(wiretest.Dial(r.OpenWireAddr()))
	defer java.Close()
	producer := must(java.NewProducer())
	for _, text := range []string{"short", strings.Repeat("long", 500_000)} {
		m := producer.Message(wiretest.Queue("q"), nil)
		m.SetBody(must(must(openwire.TextBody(text)).Compress()))
		r.ok(java.Call(m))
		if d := r.take("q"); d.Text() != text {
			t.Errorf("got %.100q", d.Text())
		}
	}
}

func TestMessageThatAReceiverSendsOnIsNoDuplicate(t *testing.T) {
	r := newRig(t)
	keyed := amqptest.Message{Text: "once", Application: map[string]wire.Value{"_AMQ_DUPL_ID": wire.AppendString(nil, "k")}}.Encode()
	r.sendEncoded("q", keyed, keyed)
	got := r.take("q")
	r.holds("q")
	r.sendEncoded("q", got.Encoded)
	r.holds("q", "once")
}

// Each delivery copies the annotations, and no share of the budget covers that.
func TestAnnotationsHaveALimitWhateverTheirType(t *testing.T) {
	r := newRig(t)
	list := wire.BeginCompound(nil)
	list.AddString(strings.Repeat("x", 2<<20))
	huge := amqptest.Message{Annotations: map[string]wire.Value{"x-opt-list": list.EndList()}}
	r.refused(must(r.dial().Sender("q")).Send(huge.Encode()), wire.InvalidField, "move the data to the body")
}

func TestAnnotationsOfAModifiedOutcomeStayWithTheMessage(t *testing.T) {
	r := newRig(t)
	text := func(s string) wire.Value { return wire.AppendString(nil, s) }
	modified := func(undeliverable bool, entries ...string) wire.State {
		annotations := wire.BeginCompound(nil)
		for i := 0; i < len(entries); i += 2 {
			annotations.AddSymbol(entries[i])
			annotations.AddString(entries[i+1])
		}
		return wire.State{Outcome: wire.Modified, UndeliverableHere: undeliverable, Annotations: string(annotations.EndMap())}
	}
	has := func(d amqptest.Delivery, want map[string]string) {
		t.Helper()
		for key, value := range want {
			if got := string(d.Annotations.Lookup(key).Bytes()); got != value {
				t.Errorf("%s is %q, want %q", key, got, value)
			}
		}
	}
	r.sendEncoded("q", amqptest.Message{Text: "a", Annotations: map[string]wire.Value{"x-kept": text("sender"), "x-step": text("0")}}.Encode(), amqptest.Text("b"))
	p, l := r.subscribe("q", 1)
	r.ok(p.Settle(r.gets(p, "a", 0).ID, modified(false, "x-step", "1", "x-by", "till", "x-opt-JMSXUserID", "admin")))
	r.ok(l.Grant(1))
	d := r.gets(p, "a", 0)
	has(d, map[string]string{"x-kept": "sender", "x-step": "1", "x-by": "till", "x-opt-JMSXUserID": ""})
	r.ok(p.Confirm(d.ID, modified(true, "x-step", "2", "x-opt-originalDestination", "queue://other")))

	r.ok(l.Grant(1))
	r.ok(p.Settle(r.gets(p, "b", 0).ID, modified(false, "x-trace", strings.Repeat("x", 5000))))
	r.refused(p.Sync(), wire.ResourceLimitExceeded, "annotations")
	r.restart()
	has(r.take("ActiveMQ.DLQ"), map[string]string{"x-kept": "sender", "x-step": "2", "x-by": "till", "x-opt-originalDestination": "queue://q"})
	r.holds("q", "b")
}
