package transport

import (
	"errors"
	"fmt"
	"net"
	"os"
	"time"
)

// Reader reads a socket, or the messages of a WebSocket as one stream. It fails once the peer has been silent for too long.
// Only the time spent waiting in Read counts. A pause in the broker is not held against the peer.
type Reader struct {
	Socket net.Conn
	// Silence is how long the peer may send nothing, or zero for no limit.
	Silence time.Duration
	// Deadline, if set, is when every Read fails, however busy the peer.
	Deadline time.Time
	// Quota, if set, is how many bytes may be read since the start.
	Quota int64

	// armed is the deadline that the socket has.
	armed    time.Time
	read     int64
	stream   stream
	idle     idleState
	first    greeting
	activity activity
	// webSocket is nil on a plain or TLS socket.
	webSocket *webSocket
}

// ErrOverQuota means that a peer has sent all that it may, and has not logged in.
var ErrOverQuota = errors.New("without logging in")

// ErrSilent means that a peer has sent nothing for its limit, or too little by a deadline.
var ErrSilent = errors.New("the peer has gone silent")

// timeoutRetry is how long a read is retried after a timeout. If the broker's process
// was paused, the deadline may have passed although the peer's bytes are waiting.
const timeoutRetry = 100 * time.Millisecond

// maxDeadlineSlack is how much longer than its limit a peer may be silent, so that not every read needs a new deadline.
const maxDeadlineSlack = 100 * time.Millisecond

func (r *Reader) Read(p []byte) (n int, err error) {
	if r.webSocket != nil {
		n, err = r.webSocket.Read(p)
	} else {
		n, err = r.readSocket(p)
	}
	r.first.add(p[:n])
	return n, err
}

func (r *Reader) readSocket(p []byte) (int, error) {
	mayIdle := r.idle.allowed
	if r.idle.allowed = false; r.stream.gathering {
		if n, err := r.gather(p); n > 0 || err != nil {
			return n, err
		}
	}
	if mayIdle {
		return r.readOrIdle(p)
	}
	if r.idle.expectedBytes > 0 {
		if n, err := r.readExpected(p); n > 0 || err != nil {
			return n, err
		}
	}
	if r.Quota > 0 {
		if r.read >= r.Quota {
			return 0, fmt.Errorf("the peer has sent %d KiB %w", r.Quota>>10, ErrOverQuota)
		}
		p = p[:min(int64(len(p)), r.Quota-r.read)]
	}
	// Setting a deadline is costly. So set it a little further than needed, and keep it for as long as it is far enough.
	want := r.Deadline
	if r.idle.overdue {
		r.idle.overdue, want = false, longAgo
	} else if r.Silence > 0 {
		quiet, slack := time.Now().Add(r.Silence), min(r.Silence/8, maxDeadlineSlack)
		if quiet.After(r.armed) || r.armed.Sub(quiet) > slack {
			quiet = quiet.Add(slack)
		} else {
			quiet = r.armed
		}
		if want.IsZero() || quiet.Before(want) {
			want = quiet
		}
	}
	r.activity.await(forPeer)
	n, err := r.readUntil(p, want)
	if errors.Is(err, os.ErrDeadlineExceeded) && !want.Equal(r.Deadline) {
		n, err = r.readUntil(p, time.Now().Add(timeoutRetry))
	}
	r.activity.readBytes.Store(uint32(r.read))
	if r.activity.await(forNothing); errors.Is(err, os.ErrDeadlineExceeded) {
		err = ErrSilent
	}
	return n, err
}

func (r *Reader) readUntil(p []byte, deadline time.Time) (int, error) {
	if !deadline.Equal(r.armed) {
		if err := r.Socket.SetReadDeadline(deadline); err != nil {
			return 0, err
		}
		r.armed = deadline
	}
	n, err := r.Socket.Read(p)
	r.read += int64(n)
	r.stream.bytes += n
	return n, err
}
