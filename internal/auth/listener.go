package auth

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/keelmq/keelmq/internal/pace"
)

// Limits on a handshake. Without them, crypto/tls would buffer 256 KiB for any peer and wait for ever.
const (
	maxHandshakeBytes = 32 << 10
	handshakeTimeout  = 10 * time.Second
)

// Listen returns a listener whose sockets are each a *tls.Conn. Closing it closes inner.
// Each handshake runs on a goroutine of its own, inside guard, which deals with a panic.
func (t *TLS) Listen(inner net.Listener, guard func(func())) net.Listener {
	return &listener{inner, t.accepting, t.computing, guard}
}

type listener struct {
	net.Listener
	config    *tls.Config
	computing *pace.Gate
	guard     func(func())
}

// Accept does not wait for the handshake. The socket's first read or write does, and gets its error.
//
// Accept does wait behind the handshakes that are ready to compute. A crowd thus stays in the kernel's queue, where its time
// has not begun. Otherwise the line would grow until every handshake in it timed out.
func (l *listener) Accept() (net.Conn, error) {
	socket, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	turn := l.computing.Enter(nil)
	turn.Leave()
	ctx, cancel := context.WithTimeout(context.Background(), handshakeTimeout)
	metered := &meteredSocket{Conn: socket, left: maxHandshakeBytes, handshakeEnded: ctx.Done(), cancel: cancel, computing: l.computing}
	secure := tls.Server(metered, l.config)
	// This ends with the handshake, at the latest when the socket is closed.
	go l.guard(func() {
		defer cancel()
		defer metered.swapTurn(pace.Pass{}, true)
		metered.succeeded.Store(secure.HandshakeContext(ctx) == nil)
	})
	return secure, nil
}

// meteredSocket limits reads to maxHandshakeBytes until the handshake has succeeded.
// It also has the handshake wait for its turn between a read and the computing that follows.
type meteredSocket struct {
	net.Conn
	succeeded      atomic.Bool
	handshakeEnded <-chan struct{}
	cancel         context.CancelFunc
	// left is how many more bytes the handshake may read. Only the reading goroutine uses it.
	left int
	// owesAlert is set while a peer that does not use TLS has had no answer.
	owesAlert atomic.Bool

	computing *pace.Gate
	mu        sync.Mutex
	turn      pace.Pass
	ended     bool
}

// swapTurn gives up the handshake's turn, and keeps next unless the handshake has ended.
func (s *meteredSocket) swapTurn(next pace.Pass, ended bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.turn.Leave()
	if s.turn, s.ended = next, s.ended || ended; s.ended {
		s.turn.Leave()
	}
}

// NetConn returns the socket below, as a tls.Conn does.
func (s *meteredSocket) NetConn() net.Conn { return s.Conn }

const (
	// handshakeRecord is the first byte that a TLS client sends.
	handshakeRecord = 0x16
	// unexpectedMessage is a TLS record with a fatal alert.
	unexpectedMessage = "\x15\x03\x03\x00\x02\x02\x0a"
)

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
	s.swapTurn(pace.Pass{}, false)
	n, err := s.Conn.Read(p[:min(len(p), s.left)])
	if n > 0 && !s.succeeded.Load() {
		s.swapTurn(s.computing.Enter(s.handshakeEnded), false)
	}
	if n > 0 && s.left == maxHandshakeBytes && p[0] != handshakeRecord {
		s.owesAlert.Store(true)
	}
	s.left -= n
	return n, err
}

func (s *meteredSocket) Write(p []byte) (int, error) {
	s.owesAlert.Store(false)
	return s.Conn.Write(p)
}

// Close sends an alert to a peer without TLS, unless the port's protocol has answered it. Go's TLS hangs up in
// silence, which a client cannot tell from a broker that is starting. The write cannot block, since it is the first.
func (s *meteredSocket) Close() error {
	if s.owesAlert.Swap(false) {
		_, _ = io.WriteString(s.Conn, unexpectedMessage) // it fails only if the peer has gone
	}
	s.cancel()
	return s.Conn.Close()
}
