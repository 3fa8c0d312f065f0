package stomp

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/coder/websocket"

	"github.com/keelmq/keelmq/internal/transport"
)

// WebSocketHandler returns a transport.Handler for STOMP over WebSocket.
//
// Any page in a browser can open a WebSocket to any address, so a page is let in
// only if it comes from this machine or matches one of origins. Those are lower-case patterns
// such as "https://*.example.com", or "*" for every page.
func WebSocketHandler(origins []string) transport.Handler {
	return func(ctx context.Context, shared *transport.Shared, socket net.Conn) {
		var ws *websocket.Conn
		handle(ctx, shared, socket, func(r *transport.Reader) (_ carrier, err error) {
			if ws, err = upgrade(r, origins); err != nil {
				r.Deadline = time.Now().Add(transport.GoodbyeTimeout)
				linger(r)
				return nil, err
			}
			return &messages{conn: ws}, nil
		})
		if ws != nil {
			_ = ws.CloseNow() // only to free the library's resources
		}
	}
}

// maxUpgradeBytes leaves room for the cookies that a browser sends to every port of a host.
const maxUpgradeBytes = 16 << 10

// errUnreadableRequest leaves out the parser's error, which quotes a line that may hold a password.
var errUnreadableRequest = errors.New("the HTTP request is malformed or incomplete")

var subprotocols = []string{"v12.stomp", "v11.stomp", "v10.stomp", "stomp"}

// upgrade answers the HTTP request. It takes the place of an http.Server, so that
// the socket stays under the limits and deadlines of every other.
func upgrade(r *transport.Reader, origins []string) (*websocket.Conn, error) {
	limited := &io.LimitedReader{R: r, N: maxUpgradeBytes}
	in := bufio.NewReader(limited)
	refuse := func(status int, err error) (*websocket.Conn, error) {
		_ = respond(r.Socket, status, err) // the log says it too
		return nil, err
	}
	start, err := in.Peek(len("GET "))
	if err != nil {
		return nil, explainWrongPort(r.Socket, err)
	}
	if string(start) != "GET " {
		return refuse(http.StatusBadRequest, errors.New(
			"this port is for STOMP over WebSocket: plain STOMP and OpenWire have ports of their own, and TLS must be on at both ends or neither"))
	}
	request, err := http.ReadRequest(in)
	if err != nil && limited.N == 0 {
		return refuse(http.StatusRequestHeaderFieldsTooLarge, fmt.Errorf("the HTTP request is longer than %d bytes", maxUpgradeBytes))
	}
	if err != nil {
		return refuse(http.StatusBadRequest, errUnreadableRequest)
	}
	if origin := request.Header.Get("Origin"); !allowsOrigin(origins, origin) {
		return refuse(http.StatusForbidden, fmt.Errorf("pages from %.200q may not connect: add that origin to websocket-origins", origin))
	}
	w := &upgrader{socket: timedSocket{r.Socket, r}, in: in, header: http.Header{}}
	// The library's own check trusts the Host header, which DNS rebinding defeats.
	ws, err := websocket.Accept(w, request, &websocket.AcceptOptions{Subprotocols: subprotocols, InsecureSkipVerify: true})
	if err != nil {
		return refuse(max(w.status, http.StatusBadRequest), fmt.Errorf("this port is for STOMP over WebSocket: %.300s", err.Error()))
	}
	ws.SetReadLimit(-1) // the decoder limits frames, and messages are not held whole
	return ws, nil
}

func allowsOrigin(patterns []string, origin string) bool {
	if origin == "" {
		return true // not a browser
	}
	origin = strings.ToLower(origin)
	if u, err := url.Parse(origin); err == nil {
		if ip, _ := netip.ParseAddr(u.Hostname()); ip.IsLoopback() || u.Hostname() == "localhost" {
			return true
		}
	}
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		matched, _ := path.Match(pattern, origin) // a bad pattern matches nothing
		return matched || pattern == origin || pattern == "*"
	})
}

func respond(w io.Writer, status int, reason error) error {
	text := reason.Error() + "\n"
	_, err := fmt.Fprintf(w, "HTTP/1.1 %d %s\r\nContent-Type: text/plain; charset=utf-8\r\nX-Content-Type-Options: nosniff\r\n"+
		"Content-Length: %d\r\nConnection: close\r\n\r\n%s", status, http.StatusText(status), len(text), text)
	return err
}

// upgrader is the http.ResponseWriter of one handshake. It sends only a successful answer.
type upgrader struct {
	socket net.Conn
	in     *bufio.Reader
	header http.Header
	status int
}

func (u *upgrader) Header() http.Header         { return u.header }
func (u *upgrader) WriteHeader(status int)      { u.status = status }
func (u *upgrader) Write(b []byte) (int, error) { return len(b), nil }

func (u *upgrader) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	out := bufio.NewWriter(u.socket)
	response := http.Response{StatusCode: u.status, ProtoMajor: 1, ProtoMinor: 1, Header: u.header}
	return u.socket, bufio.NewReadWriter(u.in, out), errors.Join(response.Write(out), out.Flush())
}

// timedSocket makes the library read under the connection's limits on silence.
type timedSocket struct {
	net.Conn
	reader *transport.Reader
}

func (s timedSocket) Read(p []byte) (int, error) { return s.reader.Read(p) }

// messages is the carrier of a WebSocket. It reads messages as one stream, since
// clients split large frames, and writes one frame a message, as they expect.
// Its waits end when the socket is closed, so it needs no context.
type messages struct {
	conn    *websocket.Conn
	current io.Reader
}

func (m *messages) Read(p []byte) (n int, err error) {
	for n == 0 && err == nil {
		if m.current == nil {
			_, m.current, err = m.conn.Reader(context.Background())
		} else if n, err = m.current.Read(p); err == io.EOF { //nolint:errorlint // a wrapped EOF is the socket's, not the message's
			m.current, err = nil, nil
		}
	}
	if websocket.CloseStatus(err) >= 0 {
		err = io.EOF
	}
	return n, err
}

// maxCopiedBytes is the largest body that is copied to make a message of one piece.
const maxCopiedBytes = 64 << 10

func (m *messages) write(head, body []byte) error {
	kind := websocket.MessageText
	if !utf8.Valid(body) || !utf8.Valid(head) {
		kind = websocket.MessageBinary
	}
	pieces := [][]byte{head, body, {0}}
	if len(body) <= maxCopiedBytes {
		return m.conn.Write(context.Background(), kind, bytes.Join(pieces, nil))
	}
	w, err := m.conn.Writer(context.Background(), kind)
	if err != nil {
		return err
	}
	for _, piece := range pieces {
		if _, err := w.Write(piece); err != nil {
			return err
		}
	}
	return w.Close()
}

func (*messages) flush() error { return nil }

func (m *messages) beat() error {
	return m.conn.Write(context.Background(), websocket.MessageText, []byte{'\n'})
}

func (m *messages) hangUp() { _ = m.conn.Close(websocket.StatusNormalClosure, "") } // any end will do

func (m *messages) closeWrite() { m.hangUp() }

func (*messages) scheme() string { return "ws" }
