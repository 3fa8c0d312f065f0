package transport

import (
	"errors"
	"os"
	"time"
)

// A client that streams commands without waiting for answers wakes the broker for each command, and the
// wake-ups cost both sides more than the work. So the reader of a very fast stream raises the socket's low-water mark.
// The kernel then gathers several commands for each wake-up, until the stream pauses or asks for an answer.
const (
	// A stream is timed in samples of sampleCommands commands. It is fast if a sample takes less than fastSample.
	sampleCommands = 256
	fastSample     = 12 * time.Millisecond
	// gatherWait is the longest that a command is kept waiting. The low-water mark is
	// what the stream brings in half of that time, up to gatherBytes.
	gatherWait  = time.Millisecond
	gatherBytes = 32 << 10
	// gatherRest is how long gathering stays off if it ended within one sample. Gathering slows down a stream that
	// depends on the broker, such as the acknowledgements of a consumer with a small window, and this bounds that cost.
	gatherRest = 50 * time.Millisecond
)

// lowWaterSocket is a socket that can be told how many bytes must arrive before it wakes its reader.
type lowWaterSocket interface {
	setLowWater(bytes int) error
	// unreadBytes returns zero after an error.
	unreadBytes() int
}

// stream is the current run of commands that want no answer.
type stream struct {
	commands, bytes int
	sampleStart     time.Time
	gathering       bool
	// lasted is set once gathering has gone on for a whole sample.
	lasted    bool
	restUntil time.Time
	ahead     aheadStream
}

// Gathering reports whether the next read will probably bring many commands, and will not wait for long.
func (r *Reader) Gathering() bool { return r.stream.gathering }

// Streamed says that the last reads brought n commands, none of which wants an answer.
func (r *Reader) Streamed(n int) error {
	s := &r.stream
	if s.commands += n; s.commands < sampleCommands {
		return nil
	}
	now := time.Now()
	elapsed, bytes := now.Sub(s.sampleStart), s.bytes
	s.commands, s.bytes, s.sampleStart, s.lasted = 0, 0, now, s.gathering
	socket, ok := layer[lowWaterSocket](r.Socket)
	if s.gathering || !ok || elapsed >= fastSample || now.Before(s.restUntil) {
		return nil
	}
	s.gathering = true
	return socket.setLowWater(min(int(int64(bytes)*int64(gatherWait/2)/int64(max(elapsed, gatherWait))), gatherBytes))
}

// Awaited says that the last reads brought a command whose sender waits for the answer.
func (r *Reader) Awaited() error {
	r.stream.commands, r.stream.bytes, r.stream.ahead.mark = 0, 0, 0
	return r.stopGathering()
}

// gather reads from a stream that is being gathered. If the stream has paused, it stops gathering and returns no bytes.
func (r *Reader) gather(p []byte) (int, error) {
	began, unread := time.Now(), 0
	for now, waits := began, r.Deadline.IsZero(); waits; waits = r.waitsOn(now.Sub(began), &unread) {
		if n, err := r.readUntil(p, now.Add(r.stream.ahead.step())); !errors.Is(err, os.ErrDeadlineExceeded) {
			return n, err
		}
		now = time.Now()
	}
	return 0, r.stopGathering()
}

func (r *Reader) stopGathering() error {
	s := &r.stream
	if !s.gathering {
		return nil
	}
	if s.gathering = false; !s.lasted {
		s.restUntil = time.Now().Add(gatherRest)
	}
	socket, _ := layer[lowWaterSocket](r.Socket)
	return socket.setLowWater(1)
}
