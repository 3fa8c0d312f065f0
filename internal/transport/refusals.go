package transport

import (
	"context"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/keelmq/keelmq/internal/model"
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
func (s *Shared) LogRefusal(protocol string, socket net.Conn, to model.Destination, reason error) {
	kind := refusalKind{fmt.Sprintf("%.200s", to), model.CodeOf(reason)}
	if omitted, ok := s.refusals.admit(kind, time.Now()); ok {
		s.Logger.Warn(protocol+" send refused", "peer", socket.RemoteAddr().String(), "destination", kind.to,
			"reason", fmt.Sprintf("%.1000s", reason.Error()), "omitted", omitted)
	}
}

// CloseSoon ends a connection for ErrSendRefused, once its client has had a moment to read why.
func CloseSoon(cancel context.CancelCauseFunc) {
	time.AfterFunc(GoodbyeTimeout, func() { cancel(session.ErrSendRefused) })
}

// CloseWrite tells the peer that nothing follows, and reports whether the socket can do that.
func CloseWrite(socket net.Conn) bool {
	half, ok := socket.(interface{ CloseWrite() error })
	return ok && half.CloseWrite() == nil
}
