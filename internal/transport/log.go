package transport

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"sync"
	"syscall"
	"time"

	"github.com/keelmq/keelmq/internal/broker"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/node"
	"github.com/keelmq/keelmq/internal/session"
)

// limitedLog limits the lines about something that clients can repeat, such as a refused send.
// In each period it allows one line of each kind, up to maxLogLines.
type limitedLog struct {
	mu      sync.Mutex
	started time.Time
	logged  map[logKind]bool
	// omitted counts the lines left out since the last line.
	omitted int
}

type logKind struct {
	subject string
	code    model.Code
}

const (
	logPeriod   = time.Minute
	maxLogLines = 20
)

func (l *limitedLog) admit(kind logKind, now time.Time) (omitted int, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if now.Sub(l.started) >= logPeriod {
		l.started, l.logged = now, map[logKind]bool{}
	}
	if l.logged[kind] || len(l.logged) == maxLogLines {
		l.omitted++
		return 0, false
	}
	omitted, l.omitted, l.logged[kind] = l.omitted, 0, true
	return omitted, true
}

// LogRefusal logs a refused send whose client may never read the answer. The destination may be zero.
func (c *Conn[O]) LogRefusal(to model.Destination, reason error) {
	kind := logKind{fmt.Sprintf("%.200s", to), model.CodeOf(reason)}
	if omitted, ok := c.Shared.refusals.admit(kind, time.Now()); ok {
		c.Shared.Logger.Warn(c.name+" send refused", "peer", c.Socket.RemoteAddr().String(), "destination", kind.subject,
			"reason", fmt.Sprintf("%.1000s", reason.Error()), "omitted", omitted)
	}
}

// LogRefusedSubscription is LogRefusal for a protocol whose answer to a subscription may not have the cause.
func (c *Conn[O]) LogRefusedSubscription(reason error) {
	if omitted, ok := c.Shared.refusals.admit(logKind{"a subscription", model.CodeOf(reason)}, time.Now()); ok {
		c.Shared.Logger.Warn(c.name+" subscription refused", "peer", c.Socket.RemoteAddr().String(),
			"reason", fmt.Sprintf("%.1000s", reason.Error()), "omitted", omitted)
	}
}

func (c *Conn[O]) logEnd(reason error) {
	if c.opened || !c.Shared.logWrongPort(c.Socket, c.name, c.Reader.first) {
		c.Shared.logEnd(c.Socket, c.name, reason)
	}
}

// logEnd logs why a connection ended, as a warning unless the reason is ordinary.
func (s *Shared) logEnd(socket net.Conn, protocol string, reason error) {
	level := slog.LevelWarn
	for _, ordinary := range []error{
		ErrGoodbye, session.ErrSendRefused, io.EOF, syscall.ECONNRESET, syscall.EPIPE, node.ErrStopped, node.ErrNotLeader, broker.ErrTakenOver,
	} {
		if errors.Is(reason, ordinary) || s.Node.Err() != nil {
			level = slog.LevelDebug
		}
	}
	s.Logger.Log(context.Background(), level, protocol+" connection closed", "peer", socket.RemoteAddr().String(), "reason", reason)
}
