// Package transport is what the protocol adapters share: accepting sockets,
// logging in, and the bounds on what a connection may read and queue.
package transport

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/keelmq/keelmq/internal/node"
)

// Login is what a client says of itself.
type Login struct {
	User, Password string
	// LiteralUser and LiteralPassword, if set, are the same before STOMP's escapes were decoded. Either reading may be right.
	LiteralUser, LiteralPassword string
	Address                      net.Addr
	// TLS is nil on a plain socket.
	TLS *tls.ConnectionState
}

// Shared is the settings and the budgets of all of a broker's listeners. Use one
// for them all, and do not change it once it serves.
type Shared struct {
	Engine *node.Engine
	Logger *slog.Logger
	// Version is what clients are told the broker's version is.
	Version string
	// Authenticate returns the user that a login stands for. It may block, and
	// its error is shown to the client. If it is nil, everyone is let in.
	Authenticate   func(context.Context, Login) (user string, err error)
	MaxConnections int
	MaxFrameBytes  int64
	// MemoryBytes is the broker's memory setting, of which the front ends take their shares.
	MemoryBytes int64

	connections   atomic.Int64
	refusals      refusalLog
	outboxBytes   atomic.Int64
	framesOnce    sync.Once
	frames        *semaphore.Weighted
	unsizedFrames *semaphore.Weighted
}

// The front ends' shares of the memory setting, as divisors.
const (
	outboxShare       = 16
	frameShare        = 4
	unsizedFrameShare = 32
)

// What a peer may cost before it has logged in.
const (
	LoginTimeout    = 10 * time.Second
	LoginFrameBytes = 8 << 10
	// LoginBytes bounds all of its frames together, since OpenWire's cache keeps parts of each.
	LoginBytes = 2 * LoginFrameBytes
)

// Handler serves one socket until it is done or ctx ends. It need not close the socket.
type Handler func(ctx context.Context, shared *Shared, socket net.Conn)

// TryWriter is a socket that can be written to without waiting. One goroutine at a
// time may call its TryWrite and Write.
type TryWriter interface {
	// TryWrite returns how much the socket took. An error shows in the next Write.
	TryWrite(p []byte) int
}

// Listener accepts sockets for one protocol.
type Listener struct {
	listener net.Listener
	cancel   context.CancelCauseFunc
	running  sync.WaitGroup
}

// Serve hands each socket to handle, on a goroutine of its own, until Close.
func Serve(listener net.Listener, shared *Shared, handle Handler) *Listener {
	ctx, cancel := context.WithCancelCause(context.Background())
	l := &Listener{listener: listener, cancel: cancel}
	l.running.Go(func() { shared.Engine.Guard(func() { l.accept(ctx, shared, handle) }) })
	return l
}

const acceptRetryDelay = 100 * time.Millisecond

// refusalSlack is how many sockets past the limit are accepted to be told why they are refused.
const refusalSlack = 100

func (l *Listener) accept(ctx context.Context, shared *Shared, handle Handler) {
	failing := false
	for {
		socket, err := l.listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			// Most likely the process is out of descriptors, which passes.
			if !failing {
				shared.Logger.Error("cannot accept connections", "address", l.listener.Addr(), "error", err)
			}
			failing = true
			select {
			case <-time.After(acceptRetryDelay):
				continue
			case <-ctx.Done():
				return
			}
		}
		failing = false
		open := shared.connections.Add(1)
		l.running.Go(func() {
			if open <= int64(shared.MaxConnections+refusalSlack) {
				shared.Engine.Guard(func() { handle(ctx, shared, quicken(socket)) })
			}
			_ = socket.Close() // the handler has reported whatever went wrong
			shared.connections.Add(-1)
		})
	}
}

// closeTimeout is reached only by handlers that wait for a core that is stuck.
const closeTimeout = 3 * time.Second

// Close stops accepting, ends the connections and waits for their handlers.
func (l *Listener) Close() error {
	err := l.listener.Close()
	l.cancel(node.ErrStopped)
	done := make(chan struct{})
	go func() {
		l.running.Wait()
		close(done)
	}()
	select {
	case <-done:
	case <-time.After(closeTimeout):
		err = errors.Join(err, errors.New("some connections did not end in time"))
	}
	return err
}

// Connections is the number of open sockets.
func (s *Shared) Connections() int { return int(s.connections.Load()) }
