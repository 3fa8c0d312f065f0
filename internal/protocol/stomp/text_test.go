package stomp_test

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/coder/websocket"

	"github.com/keelmq/keelmq"
	"github.com/keelmq/keelmq/internal/codec/openwire"
	"github.com/keelmq/keelmq/internal/testkit/wiretest"
)

// latin1 is not UTF-8. It ends with bytes that mean something else in Java's UTF-8.
const latin1 = "cr\xe8me é\xc0\x80\xed\xb2\x80"

func (c *client) sendLatin1(to string) {
	c.t.Helper()
	c.call("SEND", latin1, "destination", to, "persistent", "true", "correlation-id", latin1, "note", latin1, latin1, "name", "reply-to", "/queue/"+latin1)
}

func TestTextThatIsNotUTF8ReachesEveryReader(t *testing.T) {
	b := start(t)
	ctx, goClient := b.goClient()
	c := b.connect("client-id", latin1)
	c.sendLatin1("/queue/" + latin1)
	c.subscribe("/queue/"+latin1).gets(latin1, "destination", "/queue/"+latin1, "correlation-id", latin1, "note", latin1, latin1, "name")

	c.sendLatin1(orders)
	for path, want := range map[string]string{
		"/api/v1/queues/orders/messages": `"body":"Y3LobWUgw6nAgO2ygA=="`, "/api/v1/connections": "me é", "/metrics": `queue="orders"`,
	} {
		request := must(http.NewRequestWithContext(ctx, http.MethodGet, "http://"+b.HTTPAddr()+path, nil))
		request.Close = true
		response, err := http.DefaultClient.Do(request)
		check(err)
		text := string(must(io.ReadAll(response.Body)))
		if check(response.Body.Close()); !strings.Contains(text, want) || text != strings.ToValidUTF8(text, "") {
			t.Errorf("%s gave %.2000q", path, text)
		}
	}

	// What a Go or Java program copies to its reply comes back as it was sent.
	check(goClient.Receive(ctx, keelmq.Queue("orders"), func(ctx context.Context, m *keelmq.Message) error {
		reply := keelmq.Bytes(m.Body)
		reply.CorrelationID, reply.Properties = m.CorrelationID, m.Properties
		return goClient.Send(ctx, m.ReplyTo, reply)
	}))
	c.gets(latin1, "correlation-id", latin1, "note", latin1, latin1, "name")

	c.sendLatin1(orders)
	ws, _, err := b.dialWebSocket(nil, "")
	check(err)
	defer func() { _ = ws.CloseNow() }()
	check(ws.Write(ctx, websocket.MessageText, []byte(frame("CONNECT", "")+frame("SUBSCRIBE", "", "destination", orders))))
	_, _, err = ws.Read(ctx)
	check(err)
	// A browser would drop the connection at a text message that is not UTF-8.
	if kind, data, err := ws.Read(ctx); err != nil || kind != websocket.MessageBinary || !strings.HasSuffix(string(data), "\n\n"+latin1+"\x00") {
		t.Errorf("a WebSocket got %v %q, %v", kind, data, err)
	}
}

func TestTextFromTheCppClientReachesEveryReader(t *testing.T) {
	b := start(t)
	p := must(wiretest.Dial(b.OpenWireAddr()))
	defer p.Close()
	producer, size := must(p.NewProducer()), string(rune(len(latin1)))
	for _, queue := range []string{"orders", "texts"} {
		m := producer.Message(wiretest.Queue(queue), nil)
		m.Properties = []byte("\x00\x00\x00\x01\x00\x04note\x09\x00" + size + latin1)
		if queue == "texts" {
			m.BodyType, m.Content = openwire.BodyText, []byte("\x00\x00\x00"+size+latin1)
		}
		check(p.Call(m))
	}

	ctx, goClient := b.goClient()
	request := must(http.NewRequestWithContext(ctx, http.MethodGet, "http://"+b.HTTPAddr()+"/api/v1/queues/orders/messages", nil))
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	check(err)
	page := must(io.ReadAll(response.Body))
	if check(response.Body.Close()); !json.Valid(page) || !utf8.Valid(page) || !strings.Contains(string(page), "me é") {
		t.Errorf("the API gave %q", page)
	}

	check(goClient.Receive(ctx, keelmq.Queue("orders"), func(ctx context.Context, m *keelmq.Message) error {
		return goClient.Send(ctx, keelmq.Queue("copies"), m)
	}))
	b.connect().subscribe("/queue/copies").gets("", "note", latin1)
	b.connect().subscribe("/queue/texts", "selector", "note LIKE 'cr%me é%'").gets(latin1, "note", latin1, "transformation-error", "")
}

func TestHandshakeHasTheEscapesOfTheSpecification(t *testing.T) {
	b := start(t)
	for text, want := range map[string]string{
		"CONNECT\nclient-id:a\\cb\nreceipt: r\\\\": "session:a\\cb\nresponse-id: r\\\\\n",
		"STOMP\nclient-id:c\\cd\nreceipt: r\\\\":   "session:c:d\nresponse-id: r\\\n",
		"CONNECT\nheart-beat:never\nreceipt:r\\c:": "receipt-id:r\\\\c\\c\n",
	} {
		c := b.dial(b.STOMPAddr())
		must(io.WriteString(c, text+"\naccept-version:1.2\n\n\x00"))
		if got := must(bufio.NewReader(c).ReadString(0)); !strings.Contains(got, want) {
			t.Errorf("%q got %q, want %q", text, got, want)
		}
		c.Close()
	}
}

func TestDestinationThatJavaCouldNotReadIsRefused(t *testing.T) {
	c := start(t).connect()
	for _, headers := range [][]string{{"destination", orders + ",/topic/"}, {"destination", "/queue/\x01"}, {"destination", orders, "reply-to", "/queue/\x01"}} {
		c.post("SEND", "", append(headers, "receipt", "r")...)
		c.expectError("has no name")
	}
	c.send(orders+",", "a comma too many")
	c.subscribe(orders).gets("a comma too many")
}
