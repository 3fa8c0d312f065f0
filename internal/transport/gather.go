package transport

import (
	"errors"
	"os"
	"time"
)

// A client that streams commands and awaits no answer wakes the broker for each, and the
// wake-ups cost both sides more than the work. So the reader of a very fast stream has the
// kernel gather several commands for each wake-up, until the stream pauses or wants an answer.
const (
	// A stream is timed in laps, and is fast if one takes less than fastLap.
	lapCommands = 256
	fastLap     = 12 * time.Millisecond
	// gatherWait is the longest that a command is kept waiting. A wake-up is asked for
	// after what the stream brings in half of that, or gatherBytes.
	gatherWait  = time.Millisecond
	gatherBytes = 32 << 10
	// gatherRest follows gathering that did not last a lap. It bounds the cost to a stream that
	// depends on the broker, such as the acknowledgements of a consumer with a small window.
	gatherRest = 50 * time.Millisecond
)

// lowWaterSocket is one that can be told how many bytes are worth a wake-up.
type lowWaterSocket interface{ setLowWater(bytes int) error }

// stream is the current run of commands that want no answer.
type stream struct {
	commands, bytes int
	lapStart        time.Time
	gathering       bool
	// lasted is set once gathering has gone on for a lap.
	lasted    bool
	restUntil time.Time
}

// Streamed says that the last reads brought n commands, none of which wants an answer.
func (r *Reader) Streamed(n int) error {
	s := &r.stream
	if s.commands += n; s.commands < lapCommands {
		return nil
	}
	now := time.Now()
	lap, bytes := now.Sub(s.lapStart), s.bytes
	s.commands, s.bytes, s.lapStart, s.lasted = 0, 0, now, s.gathering
	socket, ok := r.Socket.(lowWaterSocket)
	if s.gathering || !ok || lap >= fastLap || now.Before(s.restUntil) {
		return nil
	}
	s.gathering = true
	return socket.setLowWater(min(int(int64(bytes)*int64(gatherWait/2)/int64(max(lap, gatherWait))), gatherBytes))
}

// Awaited says that the last reads brought a command whose sender waits for the answer.
func (r *Reader) Awaited() error {
	r.stream.commands, r.stream.bytes = 0, 0
	return r.stopGathering()
}

// gather reads from a stream that is being gathered. It returns nothing once that has stopped.
func (r *Reader) gather(p []byte) (int, error) {
	if r.Deadline.IsZero() {
		if n, err := r.readUntil(p, time.Now().Add(gatherWait)); !errors.Is(err, os.ErrDeadlineExceeded) {
			return n, err
		}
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
	return r.Socket.(lowWaterSocket).setLowWater(1)
}
