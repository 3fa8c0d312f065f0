package stomp_test

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"
)

// forEachLayer runs a test over TCP, TLS and both kinds of WebSocket. ping is nil unless there is a WebSocket.
func forEachLayer(t *testing.T, test func(b *broker, dial func() (c *client, ping func()))) {
	t.Parallel()
	for _, scheme := range []string{"tcp", "tls", "ws", "wss"} {
		t.Run(scheme, func(t *testing.T) {
			file, config := certificate(t)
			settings := fmt.Sprintf("tls: {cert: %[1]q, key: %[1]q}", file)
			if scheme == "tcp" || scheme == "ws" {
				settings = ""
			}
			b := start(t, settings)
			test(b, func() (*client, func()) {
				switch scheme {
				case "tcp":
					return b.dial(b.STOMPAddr()), nil
				case "tls":
					return b.over(must(tls.Dial("tcp", b.STOMPAddr(), config))), nil
				}
				var below net.Conn
				dial := func(_ context.Context, network, address string) (_ net.Conn, err error) {
					if scheme == "ws" {
						below, err = net.Dial(network, address)
					} else {
						below, err = tls.Dial(network, address, config)
					}
					return below, err
				}
				options := &websocket.DialOptions{HTTPClient: &http.Client{Transport: &http.Transport{DialContext: dial, DialTLSContext: dial}}}
				ws, _, err := websocket.Dial(t.Context(), scheme+"://"+b.WebSocketAddr(), options) //nolint:bodyclose // Dial closes it
				c := b.over(websocket.NetConn(t.Context(), must(ws, err), websocket.MessageText))
				t.Cleanup(func() { _ = ws.CloseNow() })
				return c, func() { must(io.WriteString(below, "\x89\x80\x00\x00\x00\x00")) }
			})
		})
	}
}

func TestStalledPeerHoldsUpNobodyAndMissesNothing(t *testing.T) {
	forEachLayer(t, func(b *broker, dial func() (*client, func())) {
		stalled, ping := dial()
		stalled.connect().subscribe(orders)
		sender, _ := dial()
		sender.connect()
		// Each message is small enough for an inline write, and together they are more than a socket holds.
		const count = 200
		body := func(i int) string { return strconv.Itoa(i) + strings.Repeat("x", 40<<10) }
		for i := range count {
			if sender.send(orders, body(i)); ping != nil {
				ping()
			}
		}
		large := strings.Repeat("y", 300<<10)
		sender.send(orders, large)
		for i := range count {
			stalled.gets(body(i))
		}
		stalled.gets(large)
	})
}

func TestIdleConnectionWakesForInputSplitAnywhereAndEndsInSilence(t *testing.T) {
	forEachLayer(t, func(b *broker, dial func() (*client, func())) {
		c, _ := dial()
		c.connect().subscribe(orders)
		// A busy connection goes idle after two periods of 100 ms without input.
		for _, pause := range []time.Duration{0, 250 * time.Millisecond} {
			time.Sleep(pause)
			for _, b := range []byte("\n\n" + frame("SEND", "split", "destination", orders)) {
				must(c.Write([]byte{b}))
			}
			c.gets("split")
			// These arrive in one read, or one TLS record, which is larger than the decoder's buffer.
			must(io.WriteString(c, strings.Repeat(frame("SEND", strings.Repeat("x", 1000), "destination", orders), 15)))
			for range 15 {
				c.next()
			}
		}
		silent, _ := dial()
		silent.connect("heart-beat", "100,0").expectHangUp()
		b.expectLog("gone silent")
	})
}
