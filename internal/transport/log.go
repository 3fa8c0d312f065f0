package transport

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"sync"
	"syscall"
	"time"

	"github.com/keelmq/keelmq/internal/broker"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/node"
	"github.com/keelmq/keelmq/internal/session"
)

// refusalLog limits the lines about refused sends. In each period it allows one for each
// destination and kind of refusal, up to maxRefusalLines.
type refusalLog struct {
	mu      sync.Mutex
	started time.Time
	logged  map[refusalKind]bool
	// omitted counts the refusals since the last line.
	omitted int
}

type refusalKind struct {
	to   string
	code model.Code
}

const (
	refusalPeriod   = time.Minute
	maxRefusalLines = 20
)

func (l *refusalLog) admit(kind refusalKind, now time.Time) (omitted int, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if now.Sub(l.started) >= refusalPeriod {
		l.started, l.logged = now, map[refusalKind]bool{}
	}
	if l.logged[kind] || len(l.logged) == maxRefusalLines {
		l.omitted++
		return 0, false
	}
	omitted, l.omitted, l.logged[kind] = l.omitted, 0, true
	return omitted, true
}

// LogRefusal logs a refused send whose client may never read the answer. The destination may be zero.
func (c *Conn[O]) LogRefusal(to model.Destination, reason error) {
	kind := refusalKind{fmt.Sprintf("%.200s", to), model.CodeOf(reason)}
	if omitted, ok := c.Shared.refusals.admit(kind, time.Now()); ok {
		c.Shared.Logger.Warn(c.name+" send refused", "peer", c.Socket.RemoteAddr().String(), "destination", kind.to,
			"reason", fmt.Sprintf("%.1000s", reason.Error()), "omitted", omitted)
	}
}

// logEnd logs why the connection ended, as a warning unless the reason is ordinary.
func (c *Conn[O]) logEnd(reason error) {
	level := slog.LevelWarn
	for _, ordinary := range []error{
		ErrGoodbye, session.ErrSendRefused, io.EOF, syscall.ECONNRESET, syscall.EPIPE, node.ErrStopped, node.ErrNotLeader, broker.ErrTakenOver,
	} {
		if errors.Is(reason, ordinary) || c.Shared.Node.Err() != nil {
			level = slog.LevelDebug
		}
	}
	c.Shared.Logger.Log(context.Background(), level, c.name+" connection closed", "peer", c.Socket.RemoteAddr().String(), "reason", reason)
}
