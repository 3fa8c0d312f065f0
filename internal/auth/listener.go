package auth

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"sync/atomic"
	"time"
)

// Limits on a handshake. Without them, crypto/tls would buffer 256 KiB for any peer and wait for ever.
const (
	maxHandshakeBytes = 32 << 10
	handshakeTimeout  = 10 * time.Second
)

// Listen returns a listener whose sockets are each a *tls.Conn. Closing it closes inner.
// Each handshake runs on a goroutine of its own, inside guard, which deals with a panic.
func (t *TLS) Listen(inner net.Listener, guard func(func())) net.Listener {
	return &listener{inner, t.accepting, guard}
}

type listener struct {
	net.Listener
	config *tls.Config
	guard  func(func())
}

// Accept does not wait for the handshake. The socket's first read or write does, and gets its error.
func (l *listener) Accept() (net.Conn, error) {
	socket, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), handshakeTimeout)
	metered := &meteredSocket{Conn: socket, left: maxHandshakeBytes, handshakeEnded: ctx.Done(), cancel: cancel}
	secure := tls.Server(metered, l.config)
	// This ends with the handshake, at the latest when the socket is closed.
	go l.guard(func() {
		defer cancel()
		metered.succeeded.Store(secure.HandshakeContext(ctx) == nil)
	})
	return secure, nil
}

// meteredSocket limits reads to maxHandshakeBytes until the handshake has succeeded.
type meteredSocket struct {
	net.Conn
	succeeded      atomic.Bool
	handshakeEnded <-chan struct{}
	cancel         context.CancelFunc
	// left is how many more bytes the handshake may read. Only the reading goroutine uses it.
	left int
}

func (s *meteredSocket) Read(p []byte) (int, error) {
	if s.left == 0 {
		// The limit is used up. If the handshake has just succeeded, this wait ends at once. Otherwise the caller
		// is the handshake itself, which waits here until it times out.
		if <-s.handshakeEnded; !s.succeeded.Load() {
			return 0, fmt.Errorf("the TLS handshake is over %d KiB long", maxHandshakeBytes>>10)
		}
	}
	if s.succeeded.Load() {
		return s.Conn.Read(p)
	}
	n, err := s.Conn.Read(p[:min(len(p), s.left)])
	s.left -= n
	return n, err
}

func (s *meteredSocket) Close() error {
	s.cancel()
	return s.Conn.Close()
}
