//go:build linux

package transport_test

import (
	"bufio"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"runtime/debug"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/keelmq/keelmq/internal/auth"
	stompfront "github.com/keelmq/keelmq/internal/protocol/stomp"
	"github.com/keelmq/keelmq/internal/testkit/testcert"
	"github.com/keelmq/keelmq/internal/testkit/wiretest"
	"github.com/keelmq/keelmq/internal/transport"
)

// inlineSpy is a listener that notices an inline write to one of its sockets.
type inlineSpy struct {
	net.Listener
	seen atomic.Bool
}

func (l *inlineSpy) Accept() (net.Conn, error) {
	socket, err := l.Listener.Accept()
	return spiedSocket{socket, l}, err
}

type spiedSocket struct {
	net.Conn
	spy *inlineSpy
}

func (s spiedSocket) TryWrite(p []byte) int {
	if strings.Contains(string(debug.Stack()), "(*writer[...]).Run(") {
		s.spy.seen.Store(true)
	}
	n, _ := s.Write(p)
	return n
}

func TestTLSAndWebSocketHaveInlineWrites(t *testing.T) {
	b, ca := newMemoryBroker(t), testcert.Authority(t)
	b.MaxConnections = 10
	own := ca.Issue(t, "localhost")
	files := must(auth.LoadTLS(auth.TLSFiles{Cert: own.CertFile, Key: own.KeyFile}, b.Logger))
	for _, scheme := range []string{"tls", "ws", "wss"} {
		spy := &inlineSpy{Listener: must(net.Listen("tcp", "127.0.0.1:0"))}
		listener, handle := net.Listener(spy), transport.WebSocketHandler(nil, stompfront.OverWebSocket())
		if scheme != "ws" {
			listener = files.Listen(transport.BelowTLS(spy), b.Node.Guard)
		}
		if scheme == "tls" {
			handle = stompfront.Handle
		}
		defer transport.Serve(listener, b.Shared, handle).Close()

		var client net.Conn
		if scheme == "tls" {
			client = must(tls.Dial("tcp", spy.Addr().String(), ca.Client(nil)))
		} else {
			options := &websocket.DialOptions{HTTPClient: &http.Client{Transport: &http.Transport{TLSClientConfig: ca.Client(nil)}}}
			ws, _, err := websocket.Dial(t.Context(), scheme+"://"+spy.Addr().String(), options) //nolint:bodyclose // Dial closes it
			client = websocket.NetConn(t.Context(), must(ws, err), websocket.MessageText)
		}
		defer client.Close()
		_ = client.SetDeadline(time.Now().Add(wiretest.Patience))
		// Only an answer that finds the writer goroutine idle is written inline.
		for in, request := bufio.NewReader(client), "CONNECT\n\n\x00"; !spy.seen.Load(); request = "ACK\n\n\x00" {
			must(io.WriteString(client, request))
			if _, err := in.ReadString(0); err != nil {
				t.Fatalf("%s had no inline write: %v", scheme, err)
			}
		}
	}
}
