package stomp_test

import (
	"context"
	"reflect"
	"strings"
	"testing"

	"github.com/keelmq/keelmq"
)

// awkward has what differs between standard UTF-8 and Java's.
const awkward = "é€😀"

func receive(ctx context.Context, c *keelmq.Client) (got *keelmq.Message) {
	check(c.Receive(ctx, keelmq.Queue("orders"), func(_ context.Context, m *keelmq.Message) error { got = m; return nil }))
	return got
}

func TestGoClientGetsWhatSTOMPSent(t *testing.T) {
	b := start(t)
	ctx, goClient := b.goClient()
	c := b.connect().subscribe("/temp-queue/a:b c")
	c.call("SEND", awkward, "destination", orders, "persistent", "true", "priority", "12", "correlation-id", "a:b", "type", awkward,
		"JMSXGroupID", "g", "JMSXGroupSeq", "3", "reply-to", "/temp-queue/a:b c", "note", "two\nlines"+awkward, "note", "ignored")
	m := receive(ctx, goClient)
	want := keelmq.Message{
		Kind: keelmq.KindText, Body: []byte(awkward), CorrelationID: "a:b", Type: awkward, Group: "g", GroupSequence: 3,
		Properties: m.Properties, ReplyTo: m.ReplyTo, ID: m.ID, Destination: keelmq.Queue("orders"), Timestamp: m.Timestamp, Attempt: 1,
	}
	want.SetPriority(9)
	if !reflect.DeepEqual(*m, want) || m.Properties["note"] != "two\nlines"+awkward || m.Properties["receipt"] != nil {
		t.Errorf("got %+v, want %+v", *m, want)
	}
	check(goClient.Send(ctx, m.ReplyTo, keelmq.Text("reply")))
	c.gets("reply", "destination", "/temp-queue/a:b c")

	c.sendBytes(orders, "\x00\xff")
	if m := receive(ctx, goClient); m.Kind != keelmq.KindBytes || string(m.Body) != "\x00\xff" || !m.NonPersistent {
		t.Errorf("got %+v", m)
	}
	c.call("SEND", "a\x00b", "destination", orders, "content-length", "3", "amq-msg-type", "text")
	if m := receive(ctx, goClient); m.Kind != keelmq.KindText || m.Text() != "a\x00b" {
		t.Errorf("got %+v", m)
	}
	c.send(orders, "caf\xe9")
	if m := receive(ctx, goClient); m.Kind != keelmq.KindBytes || string(m.Body) != "caf\xe9" {
		t.Errorf("got %+v", m)
	}
}

func TestSTOMPGetsWhatTheGoClientSent(t *testing.T) {
	b := start(t)
	ctx, goClient := b.goClient()
	c := b.connect().subscribe(orders)
	m := keelmq.Text(awkward + "\x00")
	m.ReplyTo, m.CorrelationID = keelmq.Topic("replies"), "c\n\nd"
	m.Properties = map[string]any{
		"count": int64(-7), "ratio": 1e10, "small": float32(2), "flag": true, "raw": []byte{1, 0xab},
		"content-length": "1", "redelivered": "true", "x\nack": "y",
	}
	m.Properties[" subscription"] = "other"
	check(goClient.Send(ctx, keelmq.Queue("orders"), m))
	f := c.gets(awkward+"\x00", "reply-to", "/topic/replies", "correlation-id", "c\n\nd", "persistent", "true", "count", "-7",
		"ratio", "1.0E10", "small", "2.0", "flag", "true", "raw", "01ab", "redelivered", "", "ack", "", "x\nack", "y")
	names := map[string]bool{}
	for _, h := range f.Headers {
		if names[h.Name] {
			t.Errorf("a property passes for the header %s", h.Name)
		}
		names[h.Name] = true
	}

	compressing := must(keelmq.New("tcp://" + b.OpenWireAddr() + "?jms.useCompression=true"))
	defer compressing.Close()
	for _, size := range []int{10, 100_000, 3 << 20} {
		body := strings.Repeat("z", size)
		check(compressing.Send(ctx, keelmq.Queue("orders"), keelmq.Text(body)))
		check(compressing.Send(ctx, keelmq.Queue("orders"), keelmq.Bytes([]byte(body))))
		c.gets(body)
		c.gets(body)
	}
	check(compressing.Send(ctx, keelmq.Queue("orders"), keelmq.Bytes(make([]byte, 9<<20))))
	if f := c.next(); !strings.Contains(f.Get("transformation-error"), "limit") || len(f.Body) > 1<<20 {
		t.Errorf("a body that inflates past the limit came as %d bytes with %v", len(f.Body), f.Headers)
	}
}

func TestMapsAreTransformedBothWays(t *testing.T) {
	b := start(t)
	ctx, goClient := b.goClient()
	entries := map[string]any{"a": "<1>", "b": int32(1), "c": 2.5, "d": true, "e": []byte{255}, "f": int64(1) << 60}
	for form, text := range map[string]string{
		"jms-map-xml": `<map><entry><string>a</string><string>&lt;1&gt;</string></entry><entry><string>b</string><int>1</int></entry>` +
			`<entry><string>c</string><double>2.5</double></entry><entry><string>d</string><boolean>true</boolean></entry>` +
			`<entry><string>e</string><byte-array>/w==</byte-array></entry><entry><string>f</string><long>1152921504606846976</long></entry></map>`,
		"jms-map-json": `{"map":{"entry":[{"string":["a","\u003c1\u003e"]},{"string":"b","int":1},{"string":"c","double":2.5},` +
			`{"string":"d","boolean":true},{"string":"e","byte-array":"/w=="},{"string":"f","long":1152921504606846976}]}}`,
	} {
		c := b.connect().subscribe("/queue/"+form, "transformation", form)
		check(goClient.Send(ctx, keelmq.Queue(form), keelmq.Map(entries)))
		c.gets(text, "transformation", form)

		c.call("SEND", text, "destination", orders, "transformation", form)
		if m := receive(ctx, goClient); !reflect.DeepEqual(m.Map, entries) {
			t.Errorf("%s: got %+v", form, m)
		}
		c.call("SEND", "neither", "destination", orders, "transformation", form)
		if m := receive(ctx, goClient); m.Text() != "neither" || m.Properties["transformation-error"] == nil {
			t.Errorf("%s: got %+v", form, m)
		}
	}
}

func TestNoBodyOrPropertyIsLeftOut(t *testing.T) {
	b := start(t)
	ctx, goClient := b.goClient()
	c := b.connect().subscribe(orders)
	send := func(m *keelmq.Message) { check(goClient.Send(ctx, keelmq.Queue("orders"), m)) }
	send(keelmq.Map(map[string]any{"item": "tea"}))
	c.gets(`{"map":{"entry":[{"string":["item","tea"]}]}}`, "transformation", "jms-map-json")
	send(keelmq.Stream(true))
	c.gets("\x01\x01", "transformation-error", "a stream message is not transformed: the body is as Java encodes it")
	send(&keelmq.Message{Kind: keelmq.KindObject, Body: []byte("\xac\xed\x00\x05p")})
	c.gets("\xac\xed\x00\x05p", "content-length", "5")

	m := keelmq.Text("x")
	m.CorrelationID, m.Properties = "header", map[string]any{"type": "invoice", "priority": "high", "correlation-id": "property", "ack": "mine"}
	send(m)
	c.gets("x", "type", "invoice", "priority", "4", "property.priority", "high", "correlation-id", "header",
		"property.correlation-id", "property", "ack", "", "property.ack", "mine")
}
