package transport

import (
	"bufio"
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
	"sync/atomic"
	"unicode/utf8"

	"github.com/coder/websocket"
)

// WebSocketOptions says how a protocol uses WebSocket.
type WebSocketOptions struct {
	// Subprotocols is the names that the protocol answers to, best first.
	Subprotocols []string
	// Origins has lower-case patterns such as "https://*.example.com", or "*" for every page. Any page in a browser
	// can open a WebSocket to any address, so a page is let in only if it comes from this machine or matches a pattern.
	Origins []string
	// Text sends a frame that is valid UTF-8 as a text message. Any other frame is a binary message.
	Text bool
}

// maxUpgradeBytes leaves room for the cookies that a browser sends to every port of a host.
const maxUpgradeBytes = 16 << 10

// errUnreadableRequest leaves out the parser's error, which quotes a line that may hold a password.
var errUnreadableRequest = errors.New("the HTTP request is malformed or incomplete")

// IsWebSocket reports whether AcceptWebSocket has succeeded.
func (c *Conn[O]) IsWebSocket() bool { return c.webSocket != nil }

// AcceptWebSocket answers the HTTP request that starts a WebSocket, and returns what the protocol must read in place of Reader.
// It does not use an http.Server, so that the socket has the same limits and deadlines as any other.
func (c *Conn[O]) AcceptWebSocket(options WebSocketOptions) (io.Reader, error) {
	r := &c.Reader
	limited := &io.LimitedReader{R: r, N: maxUpgradeBytes}
	in := bufio.NewReader(limited)
	refuse := func(status int, err error) (io.Reader, error) {
		_ = WriteHTTPError(r.Socket, status, err) // the log says it too
		return nil, err
	}
	start, err := in.Peek(len("GET "))
	if err != nil {
		return nil, err
	}
	if string(start) != "GET " {
		return refuse(http.StatusBadRequest, fmt.Errorf(
			"this port is for %s over WebSocket: plain STOMP and OpenWire have ports of their own, and TLS must be on at both ends or neither", c.name))
	}
	request, err := http.ReadRequest(in)
	if err != nil && limited.N == 0 {
		return refuse(http.StatusRequestHeaderFieldsTooLarge, fmt.Errorf("the HTTP request is longer than %d bytes", maxUpgradeBytes))
	}
	if err != nil {
		return refuse(http.StatusBadRequest, errUnreadableRequest)
	}
	if origin := request.Header.Get("Origin"); !allowsOrigin(options.Origins, origin) {
		return refuse(http.StatusForbidden, fmt.Errorf("pages from %.200q may not connect: add that origin to websocket-origins", origin))
	}
	ws := &webSocket{text: options.Text}
	w := &upgrader{socket: timedSocket{r.Socket, r, &ws.closing}, in: in, header: http.Header{}}
	// The library's own check of the origin trusts the Host header, which DNS rebinding defeats.
	if ws.conn, err = websocket.Accept(w, request, &websocket.AcceptOptions{Subprotocols: options.Subprotocols, InsecureSkipVerify: true}); err != nil {
		return refuse(max(w.status, http.StatusBadRequest), fmt.Errorf("this port is for %s over WebSocket: %.300s", c.name, err.Error()))
	}
	ws.conn.SetReadLimit(-1) // the protocol limits its frames, and no message is held whole
	c.webSocket = ws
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

// WriteHTTPError answers an HTTP request on a port that has no HTTP server.
func WriteHTTPError(w io.Writer, status int, reason error) error {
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
	reader  *Reader
	closing *atomic.Bool
}

func (s timedSocket) Read(p []byte) (int, error) {
	if s.closing.Load() {
		// The library reads the peer's close frame on the goroutine that closes, and the Reader belongs to the reader goroutine.
		// The limits are no longer needed, since the socket is closed within GoodbyeTimeout.
		return s.Conn.Read(p)
	}
	return s.reader.Read(p)
}

// webSocket reads messages as one stream, since clients split large frames. It writes one frame in each message,
// as clients expect. Its waits end when the socket is closed, so it needs no context.
type webSocket struct {
	conn    *websocket.Conn
	text    bool
	closing atomic.Bool
	// current is the message being read.
	current io.Reader
}

func (ws *webSocket) Read(p []byte) (n int, err error) {
	for n == 0 && err == nil {
		if ws.current == nil {
			_, ws.current, err = ws.conn.Reader(context.Background())
		} else if n, err = ws.current.Read(p); err == io.EOF { //nolint:errorlint // a wrapped EOF is the socket's, not the message's
			ws.current, err = nil, nil
		}
	}
	if websocket.CloseStatus(err) >= 0 {
		err = io.EOF
	}
	return n, err
}

func (ws *webSocket) writeMessage(pieces ...[]byte) error {
	kind := websocket.MessageBinary
	if ws.text && !slices.ContainsFunc(pieces, func(piece []byte) bool { return !utf8.Valid(piece) }) {
		kind = websocket.MessageText
	}
	if len(pieces) == 1 {
		return ws.conn.Write(context.Background(), kind, pieces[0])
	}
	w, err := ws.conn.Writer(context.Background(), kind)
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

// close sends a close frame, and waits for the peer's.
func (ws *webSocket) close() {
	ws.closing.Store(true)
	_ = ws.conn.Close(websocket.StatusNormalClosure, "") // any end will do
}
