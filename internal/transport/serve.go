// Package transport runs clients' connections for every protocol. It accepts sockets, upgrades them to WebSocket, owns their
// goroutines, makes the locked calls, and bounds what each may read and queue. A Protocol only translates.
package transport

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/url"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/node"
	"github.com/keelmq/keelmq/internal/node/report"
)

// Shared is the settings and the memory budgets that all of a broker's listeners have in common. Do not change it once a listener uses it.
type Shared struct {
	Node   *node.Node
	Logger *slog.Logger
	// Version is what clients are told the broker's version is.
	Version string
	// Authenticate returns the user that a login stands for. It may block, and
	// its error is shown to the client. If it is nil, everyone is let in.
	Authenticate func(context.Context, Login) (model.Principal, error)
	// NoUsers, if set, reports whether Authenticate lets everyone in at present.
	NoUsers func() bool
	// Audit takes the refused logins. It may be nil.
	Audit *report.Reporter
	// Recheck asks a login's source about it again, once its RecheckAt has come. It may block, and its error ends the connection.
	Recheck        func(context.Context, model.Principal) (model.Principal, error)
	MaxConnections int
	// TakesTokens, if set, reports whether a password may be an access token.
	TakesTokens func() bool
	// ConnectionsLimitedBy names what to raise for more connections, if that is not limits.connections.
	ConnectionsLimitedBy string
	// LoginTimeout is zero for the constant of that name.
	LoginTimeout  time.Duration
	MaxFrameBytes int64
	// MemoryBytes is the broker's memory setting.
	MemoryBytes int64

	connections atomic.Int64
	// unadmitted counts the open sockets for which the pool has no room.
	unadmitted atomic.Int64
	// writers counts the writer goroutines.
	writers              atomic.Int64
	refusals, wrongPorts limitedLog
	gates                gates
	rosters              rosters
	readersOnce          sync.Once
	readers              readers
	framesOnce           sync.Once
	frames               *frameMemory
	unsizedFrames        *frameMemory
}

// Handler serves one socket until it is done or ctx ends, or passes the socket to Run. It need not close the socket.
type Handler func(ctx context.Context, shared *Shared, socket net.Conn)

// Listener accepts sockets for one protocol.
type Listener struct {
	listener net.Listener
	shared   *Shared
	cancel   context.CancelCauseFunc
	// running counts the accepting goroutine and the open sockets.
	running sync.WaitGroup
	members atomic.Pointer[[]*url.URL]
}

// Serve hands each socket to handle, on a goroutine of its own, until Close.
func Serve(listener net.Listener, shared *Shared, handle Handler) *Listener {
	ctx, cancel := context.WithCancelCause(context.Background())
	l := &Listener{listener: listener, shared: shared, cancel: cancel}
	l.running.Go(func() { shared.Node.Guard(func() { l.accept(ctx, shared, handle) }) })
	return l
}

// SetMembers sets what Conn.Members returns. The list must not be changed afterwards.
func (l *Listener) SetMembers(others []*url.URL) { l.members.Store(&others) }

const acceptRetryDelay = 100 * time.Millisecond

// acceptBatch is how many sockets are accepted before their logins get a turn. After an election all clients are waiting,
// and Raft's goroutines must not find thousands of logins ahead of them in the scheduler's queue.
const acceptBatch = 16

// refusalSlack is how many sockets over the limit are accepted, so that their clients can be told why they are refused.
const refusalSlack = 100

func (l *Listener) accept(ctx context.Context, shared *Shared, handle Handler) {
	failing := false
	for count := 1; ; count++ {
		socket, err := l.listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			// Most likely the process is out of file descriptors, and some will be freed.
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
		a := &accepted{Conn: withRawSyscalls(socket), listener: l, login: shared.pacing().logins.Enter(ctx.Done())}
		a.deadline = time.Now().Add(shared.LoginTime())
		open := shared.connections.Add(1)
		l.running.Add(1)
		go func() {
			if open <= int64(shared.MaxConnections+refusalSlack) {
				shared.Node.Guard(func() { handle(ctx, shared, a) })
			}
			if a.login.Leave(); !a.adopted {
				l.release(a)
			}
		}()
		if count%acceptBatch == 0 {
			runtime.Gosched()
		}
	}
}

// release is called once for each socket, when it has been served.
func (l *Listener) release(socket net.Conn) {
	_ = socket.Close() // the handler has reported whatever went wrong
	l.shared.connections.Add(-1)
	l.running.Done()
}

// closeTimeout is how long Close waits while no connection ends. It is reached only by handlers that wait for a stuck broker.
const closeTimeout = 3 * time.Second

// Close stops accepting, ends the connections and waits for their handlers.
func (l *Listener) Close() error {
	defer l.shared.LogOmitted() // which stops the log's timer
	err := l.listener.Close()
	l.cancel(node.ErrStopped)
	done := make(chan struct{})
	go func() {
		l.running.Wait()
		close(done)
	}()
	for {
		open := l.shared.Connections()
		select {
		case <-done:
			return err
		case <-time.After(closeTimeout):
		}
		if l.shared.Connections() >= open {
			return errors.Join(err, errors.New("some connections did not end in time"))
		}
	}
}

// Connections is the number of open sockets.
func (s *Shared) Connections() int { return int(s.connections.Load()) }

// BrokerID is the id that clients are told.
func (s *Shared) BrokerID() string { return s.Node.BrokerID() }

// BrokerName is the name that clients are told.
func (s *Shared) BrokerName() string { return s.Node.BrokerName() }

// Clustered reports whether another node could take over from this one.
func (s *Shared) Clustered() bool { return s.Node.Clustered() }

// HasUsers reports whether a client must log in. The answer may change while the broker runs.
func (s *Shared) HasUsers() bool { return s.Authenticate != nil && (s.NoUsers == nil || !s.NoUsers()) }
