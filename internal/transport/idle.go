package transport

import (
	"errors"
	"os"
	"time"
)

// Idler is a Protocol whose connections can be idle cheaply. An idle connection has no read buffer, and a new goroutine with
// the smallest stack waits for its input. The goroutine that did the work has ended, since Go shrinks a stack only a little.
type Idler interface {
	// Drained reports whether the next Decode would start by reading the socket: it has no buffered bytes, no half frame and no
	// work left over. If so, that read may return ErrIdle. Decode must return the error, and must work when it is called again.
	Drained() bool
	// Idle gives up the read buffer, and any other memory that the next Decode can get back.
	Idle()
}

// ErrIdle means that no input has arrived, and that the connection will wait for it elsewhere.
var ErrIdle = errors.New("the connection is idle")

// Going idle and waking cost a few microseconds. So a connection is busy once busyWakes waits in a row were each shorter than
// readerPatience. A busy connection waits for input inside Decode, until a whole readerPatience has brought none.
const (
	readerPatience = 100 * time.Millisecond
	busyWakes      = 4
)

// inputWaiter is a socket that can wait for input without reading it.
type inputWaiter interface {
	// awaitInput returns when a read would not wait, or with the error of a deadline or a closed socket.
	awaitInput() error
}

// idleState is the part of a Reader that decides when its connection is idle.
type idleState struct {
	// allowed is set if the next read may return ErrIdle, and reached once it has.
	allowed, reached bool
	busy             bool
	// overdue is set if the peer stayed idle for all the silence that it is allowed.
	overdue bool
	// patienceEnd is when a busy connection is next checked, and readBefore is how much it had read at the last check.
	patienceEnd time.Time
	readBefore  int64
	// expectedBytes, unless it is zero, is how much must have come since the connection had read wokeAt. See expectInput.
	wokeAt, expectedBytes int64
}

// longAgo is a deadline that lets TLS return what it holds, and keeps it from reading the socket.
var longAgo = time.Unix(1, 0)

func (r *Reader) readOrIdle(p []byte) (int, error) {
	for s := &r.idle; ; s.patienceEnd = (time.Time{}) {
		deadline := longAgo
		if s.busy {
			if s.patienceEnd.IsZero() {
				s.patienceEnd, s.readBefore = time.Now().Add(readerPatience), r.read
			}
			deadline = s.patienceEnd
		}
		if n, err := r.readUntil(p, deadline); !errors.Is(err, os.ErrDeadlineExceeded) {
			return n, err
		}
		if !s.busy || r.read == s.readBefore {
			*s = idleState{reached: true}
			return 0, ErrIdle
		}
	}
}

// armForIdleness gives the socket the deadline for the peer's silence. The wait thus needs no timer of its own.
func (r *Reader) armForIdleness() error {
	if r.armed = (time.Time{}); r.Silence > 0 {
		r.armed = time.Now().Add(r.Silence)
	}
	return r.Socket.SetReadDeadline(r.armed)
}
