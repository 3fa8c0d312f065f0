package transport

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/keelmq/keelmq/internal/node"
)

// Reader reads a socket, and fails once the peer has been silent for too long.
// Only time spent waiting in Read counts, so a pause of the broker's own does not.
type Reader struct {
	Socket net.Conn
	// Silence is how long one Read may wait, or zero for no limit.
	Silence time.Duration
	// Deadline, if set, is when every Read fails, however busy the peer.
	Deadline time.Time
	// Quota, if set, is how many bytes may be read since the start.
	Quota int64

	armed  time.Time
	read   int64
	stream stream
}

// ErrOverQuota means that a peer has sent all that it may, and has not logged in.
var ErrOverQuota = fmt.Errorf("the peer has sent %d KiB without logging in", LoginBytes>>10)

// errSilent means that a peer has sent nothing for its limit, or too little by a deadline.
var errSilent = errors.New("the peer has gone silent")

// lastLook gives a timeout a second chance. After the broker's process was
// paused, the deadline has passed although the peer's bytes are waiting.
const lastLook = 100 * time.Millisecond

func (r *Reader) Read(p []byte) (int, error) {
	if r.stream.gathering {
		if n, err := r.gather(p); n > 0 || err != nil {
			return n, err
		}
	}
	if r.Quota > 0 {
		if r.read >= r.Quota {
			return 0, ErrOverQuota
		}
		p = p[:min(int64(len(p)), r.Quota-r.read)]
	}
	// Moving a deadline is costly, so it is moved a little late and a little far.
	want := r.Deadline
	if r.Silence > 0 {
		quiet := time.Now().Add(r.Silence)
		if quiet.After(r.armed) || r.armed.Sub(quiet) > r.Silence/8 {
			quiet = quiet.Add(r.Silence / 8)
		} else {
			quiet = r.armed
		}
		if want.IsZero() || quiet.Before(want) {
			want = quiet
		}
	}
	n, err := r.readUntil(p, want)
	if errors.Is(err, os.ErrDeadlineExceeded) && !want.Equal(r.Deadline) {
		n, err = r.readUntil(p, time.Now().Add(lastLook))
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = errSilent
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

// LargeFrameBytes is the size from which a frame needs a share of the budget.
const LargeFrameBytes = 64 << 10

const (
	// frameWait is how long a large frame waits for its share.
	frameWait = 5 * time.Minute
	// A frame that holds a share has frameGrace to arrive, plus a second for each frameRateBytes.
	frameGrace     = 30 * time.Second
	frameRateBytes = 512 << 10
)

// AdmitFrame waits until a large frame may be read. It returns the deadline for
// reading it, and the function to call once the frame has been given to core.
func (s *Shared) AdmitFrame(ctx context.Context, term *node.Term, size int) (deadline time.Time, release func(), err error) {
	s.framesOnce.Do(s.makeFrameBudgets)
	ctx, cancel := context.WithTimeout(ctx, frameWait)
	defer cancel()
	// Even the largest leaves room for smaller ones beside it.
	if release, err = acquire(ctx, s.frames, min(int64(size), s.MemoryBytes/frameShare*7/8)); err != nil {
		return deadline, nil, err
	}
	if err := term.AwaitRoom(ctx); err != nil {
		release()
		return deadline, nil, err
	}
	return frameDeadline(size), release, nil
}

// UnsizedFrameBytes is how far AdmitUnsizedFrame lets a frame grow.
const UnsizedFrameBytes = 1 << 20

// AdmitUnsizedFrame is AdmitFrame for a large frame that does not state its size.
// One that outgrows its share calls AdmitFrame too. The two budgets are apart, so
// that such frames cannot hold what they are all waiting for.
func (s *Shared) AdmitUnsizedFrame(ctx context.Context) (deadline time.Time, release func(), err error) {
	s.framesOnce.Do(s.makeFrameBudgets)
	ctx, cancel := context.WithTimeout(ctx, frameWait)
	defer cancel()
	release, err = acquire(ctx, s.unsizedFrames, UnsizedFrameBytes)
	return frameDeadline(UnsizedFrameBytes), release, err
}

func (s *Shared) makeFrameBudgets() {
	s.frames = semaphore.NewWeighted(s.MemoryBytes / frameShare)
	s.unsizedFrames = semaphore.NewWeighted(max(s.MemoryBytes/unsizedFrameShare, UnsizedFrameBytes))
}

func acquire(ctx context.Context, budget *semaphore.Weighted, bytes int64) (release func(), err error) {
	if err := budget.Acquire(ctx, bytes); err != nil {
		return nil, fmt.Errorf("wait for %d bytes of memory for a frame: %w", bytes, err)
	}
	return func() { budget.Release(bytes) }, nil
}

func frameDeadline(size int) time.Time {
	return time.Now().Add(frameGrace + time.Duration(size/frameRateBytes)*time.Second)
}
