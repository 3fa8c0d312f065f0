package transport

import (
	"context"
	"crypto/tls"
	"net"
	"time"

	"github.com/keelmq/keelmq/internal/pace"
)

// accepted is a socket on its way from Serve, perhaps through a WebSocket's handshake, to Run.
type accepted struct {
	// Conn is plain or TLS, also if there is a WebSocket on it.
	net.Conn
	webSocket *webSocket
	deadline  time.Time
	// listener is nil if a handler was called without Serve.
	listener *Listener
	login    pace.Pass
	// adopted is set once Run has taken over the duty to call the listener's release.
	adopted bool
}

func asAccepted(shared *Shared, socket net.Conn) *accepted {
	if a, ok := socket.(*accepted); ok {
		return a
	}
	return &accepted{Conn: socket, deadline: time.Now().Add(shared.LoginTime())}
}

// layer returns the first layer of a socket that is a T.
func layer[T any](socket net.Conn) (found T, ok bool) {
	for {
		if found, ok = socket.(T); ok {
			return found, true
		}
		upper, layered := socket.(interface{ NetConn() net.Conn })
		if !layered {
			return found, false
		}
		socket = upper.NetConn()
	}
}

// BelowTLS prepares a listener's sockets for TLS on top of them. They can then be idle cheaply, and have inline writes.
func BelowTLS(l net.Listener) net.Listener {
	return wrappingListener{l, func(socket net.Conn) net.Conn { return withSpool(withRawSyscalls(socket)) }}
}

type wrappingListener struct {
	net.Listener
	wrap func(net.Conn) net.Conn
}

func (l wrappingListener) Accept() (net.Conn, error) {
	socket, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return l.wrap(socket), nil
}

// tlsState returns nil for a plain socket.
func tlsState(socket net.Conn) *tls.ConnectionState {
	if secure, ok := layer[*tls.Conn](socket); ok {
		return new(secure.ConnectionState())
	}
	return nil
}

// closeWith closes a socket when ctx ends, which ends its reads and writes.
func closeWith(ctx context.Context, socket net.Conn) (stop func() bool) {
	return context.AfterFunc(ctx, func() { _ = socket.Close() })
}
