package transport

import (
	"bufio"
	"cmp"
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

	"github.com/coder/websocket"
)

// WebSocketProtocol is a protocol that a WebSocket listener serves.
type WebSocketProtocol struct {
	// Subprotocols is the names that the protocol answers to, best first.
	Subprotocols []string
	// Text sends a frame that is valid UTF-8 as a text message, and lets the peer send text. Any other message is binary.
	Text   bool
	Handle Handler
}

const (
	webSocketName = "WebSocket"
	// maxUpgradeBytes leaves room for the cookies that a browser sends to every port of a host.
	maxUpgradeBytes = 16 << 10
	// The library keeps its buffers for as long as the connection lasts.
	libraryReadBytes, libraryWriteBytes = 16, 512
)

// errUnreadableRequest leaves out the parser's error, which quotes a line that may hold a password.
var errUnreadableRequest = errors.New("the HTTP request is malformed or incomplete")

// IsWebSocket reports whether the connection came through a WebSocketHandler.
func (c *Conn[O]) IsWebSocket() bool { return c.Reader.webSocket != nil }

// WebSocketHandler answers the HTTP request that starts a WebSocket, and passes the socket on to the protocol that the client
// asks for, or else to the first. It does not use an http.Server, so that the socket has the same limits and deadlines as any other.
//
// origins has lower-case patterns such as "https://*.example.com", or "*" for every page. Any page in a browser
// can open a WebSocket to any address, so a page is let in only if it comes from this machine or matches a pattern.
func WebSocketHandler(origins []string, protocols ...WebSocketProtocol) Handler {
	var subprotocols []string
	for _, p := range protocols {
		subprotocols = append(subprotocols, p.Subprotocols...)
	}
	return func(ctx context.Context, shared *Shared, socket net.Conn) {
		a := asAccepted(shared, socket)
		if !a.upgrade(ctx, shared, origins, subprotocols) {
			return
		}
		agreed := strings.ToLower(a.webSocket.conn.Subprotocol())
		p := protocols[max(slices.IndexFunc(protocols, func(p WebSocketProtocol) bool { return slices.Contains(p.Subprotocols, agreed) }), 0)]
		a.webSocket.text = p.Text
		p.Handle(ctx, shared, a)
	}
}

// upgrade reports whether the socket has become a WebSocket.
func (a *accepted) upgrade(ctx context.Context, shared *Shared, origins, subprotocols []string) bool {
	var memory socketMemory
	defer memory.release()
	if !memory.open(shared, a.Conn, webSocketBytes) {
		return false
	}
	defer closeWith(ctx, a.Conn)()
	ws := &webSocket{Conn: withSpool(a.Conn), reader: &Reader{Socket: a.Conn, Deadline: a.deadline}}
	err := a.SetDeadline(a.deadline.Add(GoodbyeTimeout))
	if err == nil {
		err = ws.accept(origins, subprotocols)
	}
	if err != nil {
		_ = a.Close() // the log says what went wrong
		if !shared.logWrongPort(a.Conn, webSocketName, ws.reader.first) {
			shared.logEnd(a.Conn, webSocketName, cmp.Or(context.Cause(ctx), err))
		}
		return false
	}
	a.webSocket = ws
	return true
}

func (ws *webSocket) accept(origins, subprotocols []string) error {
	refuse := func(status int, err error) error {
		_ = WriteHTTPError(ws.Conn, status, err) // the log says it too
		// Closing a socket that has unread input resets it, which can destroy the answer.
		if half, ok := layer[interface{ CloseWrite() error }](ws.Conn); ok && half.CloseWrite() == nil {
			_, _ = io.Copy(io.Discard, &Reader{Socket: ws.Conn, Deadline: time.Now().Add(GoodbyeTimeout)}) // any end will do
		}
		return err
	}
	in := ws.buffer()
	ws.reader.Quota = maxUpgradeBytes
	start, err := in.Peek(len("GET "))
	if err != nil {
		return err
	}
	if string(start) != "GET " {
		start, _ = in.Peek(in.Buffered()) // never more than is there
		ws.reader.first.add(start)
		return refuse(http.StatusBadRequest, errors.New(
			"this port is for WebSocket: each protocol has a plain port of its own, and TLS must be on at both ends or neither"))
	}
	request, err := http.ReadRequest(in)
	if err != nil && ws.reader.read == maxUpgradeBytes {
		return refuse(http.StatusRequestHeaderFieldsTooLarge, fmt.Errorf("the HTTP request is longer than %d bytes", maxUpgradeBytes))
	}
	if err != nil {
		return refuse(http.StatusBadRequest, errUnreadableRequest)
	}
	if origin := request.Header.Get("Origin"); !allowsOrigin(origins, origin) {
		return refuse(http.StatusForbidden, fmt.Errorf("pages from %.200q may not connect: add that origin to websocket-origins", origin))
	}
	ws.in = bufio.NewReaderSize(nil, libraryReadBytes)
	w := &upgrader{socket: librarySocket{ws.Conn, ws}, in: ws.in, header: http.Header{}}
	// The library's own check of the origin trusts the Host header, which DNS rebinding defeats.
	if ws.conn, err = websocket.Accept(w, request, &websocket.AcceptOptions{Subprotocols: subprotocols, InsecureSkipVerify: true}); err != nil {
		return refuse(max(w.status, http.StatusBadRequest), fmt.Errorf("this port is for WebSocket: %.300s", err.Error()))
	}
	ws.conn.SetReadLimit(-1) // the protocol limits its frames, and no message is held whole
	return nil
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
	out := bufio.NewWriterSize(u.socket, libraryWriteBytes)
	response := http.Response{StatusCode: u.status, ProtoMajor: 1, ProtoMinor: 1, Header: u.header}
	return u.socket, bufio.NewReadWriter(u.in, out), errors.Join(response.Write(out), out.Flush())
}
