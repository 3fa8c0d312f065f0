package stomp_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"
	"golang.org/x/crypto/bcrypt"

	"github.com/keelmq/keelmq/internal/transport"
)

func TestWrongPortIsExplained(t *testing.T) {
	b := start(t)
	ctx, _ := b.goClient()

	request := must(http.NewRequestWithContext(ctx, http.MethodGet, "http://"+b.STOMPAddr(), nil))
	response, err := http.DefaultClient.Do(request)
	check(err)
	defer response.Body.Close()
	if text := must(io.ReadAll(response.Body)); !strings.Contains(string(text), "speaks HTTP, not STOMP") {
		t.Errorf("a browser is told %q", text)
	}

	java := b.dial(b.STOMPAddr())
	must(io.WriteString(java, "\x00\x00\x01\x50\x01ActiveMQ\x00\x00\x00\x0c"))
	if answer := string(must(io.ReadAll(java))); !strings.HasPrefix(answer, "ERROR\n") {
		t.Errorf("an OpenWire client is told %q", answer)
	}
	b.expectLog("OpenWire has a port of its own")

	if tls.Client(b.dial(b.STOMPAddr()), &tls.Config{ServerName: "localhost"}).HandshakeContext(ctx) == nil {
		t.Error("a plain port spoke TLS")
	}
	b.expectLog("speaks TLS, not STOMP: TLS must be on at both ends")

	b.dial(b.WebSocketAddr()).post("CONNECT", "")
	b.expectLog("speaks STOMP, not WebSocket")
	b.dial(b.OpenWireAddr()).post("CONNECT", "", "accept-version", "1.2")
	b.expectLog("speaks STOMP, not OpenWire")
	b.dial(b.HTTPAddr()).post("CONNECT", "", "accept-version", "1.2")
	b.expectLog("speaks STOMP, not HTTP")
}

func TestLateHeartBeatIsForgivenAndSilenceIsNot(t *testing.T) {
	b := start(t)
	c := b.connect("heart-beat", "1000,100").subscribe(orders, "ack", "client")
	c.send(orders, "held")
	c.gets("held")
	heir := b.connect().subscribe(orders)
	// The broker's own beats are the clock.
	for late := time.Now().Add(1200 * time.Millisecond); time.Now().Before(late); {
		var beat [1]byte
		if must(c.Read(beat[:])); beat[0] != '\n' {
			t.Fatalf("got %q for a heart-beat", beat)
		}
	}
	c.call("BEGIN", "", "transaction", "still here")
	heir.gets("held", "redelivered", "true")
	c.expectHangUp()
	b.expectLog("gone silent")
}

func TestRefusedConnectSaysWhy(t *testing.T) {
	b := start(t)
	for want, text := range map[string]string{
		"the limit is 8192 bytes":     frame("CONNECT", strings.Repeat("x", transport.LoginFrameBytes)),
		"two numbers of milliseconds": frame("CONNECT", "", "heart-beat", "5000"),
		"must be CONNECT":             frame("SUBSCRIBE", "", "destination", orders),
	} {
		c := b.dial(b.STOMPAddr())
		must(io.WriteString(c, text))
		c.expectError(want)
		c.expectHangUp()
	}
}

func TestEachLimitRefusesByName(t *testing.T) {
	b := start(t, "limits: {connections: 1, consumers: 1, transactions: 1, destinations: 1}",
		"policies: [{queue: orders, max-messages: 1, full-timeout: 1ms}]")
	c := b.connect().subscribe(orders, "activemq.prefetchSize", "0")
	c.call("BEGIN", "", "transaction", "a")
	c.send(orders, "fills it")
	for want, text := range map[string]string{
		"limits.consumers":    frame("SUBSCRIBE", "", "destination", orders, "id", "2"),
		"limits.transactions": frame("BEGIN", "", "transaction", "b"),
		"limits.destinations": frame("SEND", "", "destination", "/temp-queue/t", "transaction", "a"),
		"max-messages":        frame("SEND", "", "destination", orders, "transaction", "a"),
		"max-frame-size":      frame("SEND", strings.Repeat("x", 8<<20-1000), "destination", orders, "transaction", "a"),
		"the limit is 1024":   frame("BEGIN", "", "transaction", strings.Repeat("n", 1025)),
	} {
		must(io.WriteString(c, text))
		c.expectError(want)
	}
	extra := b.webSocket(nil)
	extra.post("CONNECT", "")
	extra.expectError("limits.connections")

	c.post("SEND", "", "destination", orders, "content-length", "9000000")
	c.expectError("the limit is 8388608 bytes")
	c.expectHangUp()
}

func TestAbandonedLargeFramesGiveBackTheirBudget(t *testing.T) {
	b := start(t)
	large := strings.Repeat("x", 7<<20)
	// Each kind, three times, is more than its budget.
	for range 3 {
		for _, text := range []string{"SEND\ncontent-length:7000000\n\n", "SEND\n\n" + large[:2<<20]} {
			c := b.connect()
			must(io.WriteString(c, text))
			check(c.Conn.(*net.TCPConn).CloseWrite())
			c.expectHangUp()
		}
	}
	c := b.connect()
	c.send(orders, large)
	c.sendBytes(orders, large)
	c.subscribe(orders).gets(large, "content-length", "")
	c.gets(large, "content-length", "7340032")
}

func accounts() string {
	hash := must(bcrypt.GenerateFromPassword([]byte("secret"), bcrypt.MinCost))
	return fmt.Sprintf("users: [{name: shop, password-hash: %q, groups: [shops]}]\ngroups: [{name: shops, read: [orders], write: [orders]}]", hash)
}

func TestAnyUserMayAskForRepliesOnATemporaryQueue(t *testing.T) {
	c := start(t, accounts()).connect("login", "shop", "passcode", "secret")
	c.call("SEND", "request", "destination", orders, "reply-to", "/temp-queue/r")
	c.subscribe(orders).gets("request", "reply-to", "/temp-queue/r")
}

// certificate returns a file with a self-signed certificate and its key, and a client's use of it.
func certificate(t *testing.T) (string, *tls.Config) {
	public, private, err := ed25519.GenerateKey(nil)
	check(err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "till"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotAfter: time.Now().Add(time.Hour),
		IsCA: true, BasicConstraintsValid: true,
	}
	text := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: must(x509.CreateCertificate(rand.Reader, template, template, public, private))})
	text = append(text, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(private))})...)
	file := filepath.Join(t.TempDir(), "tls.pem")
	check(os.WriteFile(file, text, 0o600))
	config := &tls.Config{RootCAs: x509.NewCertPool(), Certificates: []tls.Certificate{must(tls.X509KeyPair(text, text))}}
	config.RootCAs.AppendCertsFromPEM(text)
	return file, config
}

func TestCertificateLogsInOverTLSAndSecureWebSocket(t *testing.T) {
	file, config := certificate(t)
	b := start(t, fmt.Sprintf("tls: {cert: %[1]q, key: %[1]q, client-ca: %[1]q}", file),
		"users: [{name: shop, certificate: till, groups: [shops]}]", "groups: [{name: shops, read: [orders], write: [orders]}]")
	b.over(must(tls.Dial("tcp", b.STOMPAddr(), config))).connect().send(orders, "sealed")
	b.webSocket(config).connect().subscribe(orders).gets("sealed", "JMSXUserID", "shop")

	plain := b.dial(b.STOMPAddr())
	plain.post("CONNECT", "")
	plain.expectError("the peer does not use TLS")
}

func (b *broker) dialWebSocket(config *tls.Config, origin string) (*websocket.Conn, int, error) {
	url, options := "ws://", &websocket.DialOptions{Subprotocols: []string{"v10.stomp", "v12.stomp"}, HTTPHeader: http.Header{}}
	if config != nil {
		url, options.HTTPClient = "wss://", &http.Client{Transport: &http.Transport{TLSClientConfig: config}}
	}
	if origin != "" {
		options.HTTPHeader.Set("Origin", origin)
	}
	ws, response, err := websocket.Dial(b.t.Context(), url+b.WebSocketAddr()+"/stomp", options) //nolint:bodyclose // Dial closes it
	if response == nil {
		return nil, 0, err
	}
	return ws, response.StatusCode, err
}

func (b *broker) webSocket(config *tls.Config) *client {
	ws, _, err := b.dialWebSocket(config, "")
	check(err)
	c := b.over(websocket.NetConn(b.t.Context(), ws, websocket.MessageText))
	b.t.Cleanup(func() { _ = ws.CloseNow() })
	return c
}

func TestWebSocketCarriesOneFrameAMessage(t *testing.T) {
	b := start(t)
	ctx, _ := b.goClient()
	ws, _, err := b.dialWebSocket(nil, "")
	check(err)
	defer func() { _ = ws.CloseNow() }()
	if ws.SetReadLimit(-1); ws.Subprotocol() != "v12.stomp" {
		t.Errorf("the subprotocol is %q", ws.Subprotocol())
	}
	expect := func(kind websocket.MessageType, start, end string) {
		t.Helper()
		for {
			got, data, err := ws.Read(ctx)
			if string(data) == "\n" && start != "\n" {
				continue
			}
			if err != nil || got != kind || !strings.HasPrefix(string(data), start) || !strings.HasSuffix(string(data), end) {
				t.Fatalf("got %v %.200q, %v; want %v %q", got, data, err, kind, start)
			}
			return
		}
	}
	large := strings.Repeat("é", 200_000)
	text := frame("CONNECT", "", "accept-version", "1.2", "heart-beat", "0,100") + frame("SUBSCRIBE", "", "destination", orders, "id", "s") +
		frame("SEND", large, "destination", orders) + frame("SEND", "\xff\x00", "destination", orders, "content-length", "2")
	// Frames share messages, and span them.
	check(ws.Write(ctx, websocket.MessageText, []byte(text[:10])))
	check(ws.Write(ctx, websocket.MessageBinary, []byte(text[10:])))
	expect(websocket.MessageText, "CONNECTED\n", "\n\n\x00")
	expect(websocket.MessageText, "MESSAGE\n", "\n\n"+large+"\x00")
	expect(websocket.MessageBinary, "MESSAGE\n", "\n\n\xff\x00\x00")
	expect(websocket.MessageText, "\n", "\n")
	check(ws.Write(ctx, websocket.MessageText, []byte(frame("DISCONNECT", "", "receipt", "bye"))))
	expect(websocket.MessageText, "RECEIPT\nreceipt-id:bye", "\x00")
	for err == nil {
		_, _, err = ws.Read(ctx)
	}
	if websocket.CloseStatus(err) != websocket.StatusNormalClosure {
		t.Errorf("the WebSocket ended with %v", err)
	}
}

func TestSilentWebSocketReturnsItsMessages(t *testing.T) {
	b := start(t)
	heir := b.connect()
	heir.send(orders, "held")
	c := b.webSocket(nil).connect("heart-beat", "500,0")
	c.subscribe(orders, "ack", "client").gets("held")
	heir.subscribe(orders).gets("held", "redelivered", "true")
	b.expectLog("gone silent")
}

func TestOnlyLocalAndListedPagesMayConnect(t *testing.T) {
	b := start(t, `websocket-origins: ["https://*.example.com:443", "HTTP://shop.example.org:8080/"]`)
	for origin, allowed := range map[string]bool{
		"http://localhost:3000": true, "http://[::1]:3000": true, "https://app.example.com": true, "http://shop.example.org:8080": true,
		"http://app.example.com": false, "https://example.com.example.net": false, "http://localhost.example.net": false, "null": false,
	} {
		ws, status, err := b.dialWebSocket(nil, origin)
		if allowed != (err == nil) || !allowed && status != http.StatusForbidden {
			t.Errorf("%s: got status %d, %v", origin, status, err)
		}
		if err == nil {
			_ = ws.CloseNow()
		}
	}
	b.expectLog("add that origin to websocket-origins")

	c := b.dial(b.WebSocketAddr())
	must(io.WriteString(c, "GET / HTTP/1.1\r\nCookie: "+strings.Repeat("c", 20_000)))
	if answer := must(io.ReadAll(c)); !strings.HasPrefix(string(answer), "HTTP/1.1 431") {
		t.Errorf("an endless request got %q", answer)
	}
}
