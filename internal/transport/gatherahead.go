package transport

import (
	"cmp"
	"time"
)

// Some clients write each message by itself and keep many of them in flight. Such a client is slower than the broker, which then
// wakes, syncs and answers for every few messages. So its stream is gathered for longer than others are. Three rules keep that
// from slowing a client that does depend on the answers:
//
//   - The mark is at most half of the commands that the client has been seen to send without an answer.
//   - A wait ends after a gatherWait that brought nothing.
//   - Such a pause may be the client waiting for the broker, so there may be only one for each pauseCommands commands.
const (
	aheadFastSample = 32 * time.Millisecond
	// aheadWait is the longest that a command is kept waiting. The mark is what the stream brings in half of that time, up to aheadMaxMark.
	aheadWait    = 8 * time.Millisecond
	aheadMaxMark = 192 << 10
	// minAhead is the fewest commands in flight for which gathering pays.
	minAhead      = 16
	pauseCommands = 256
	// maxSavedPauses is how many pauses a long stream earns in advance.
	maxSavedPauses = 16
)

// aheadStream is what StreamedAhead knows of a stream.
type aheadStream struct {
	// commands is how many the client may be expected to send without an answer. It is zero for a stream of Streamed.
	commands int
	// mark is the low-water mark by the last sample, or zero.
	mark int
	// earned counts the commands that no pause has used up.
	earned int
}

// StreamedAhead is Streamed for a protocol that knows how far its client runs ahead of the answers. The last reads
// brought n commands, and the client has lately had inFlight commands without an answer.
func (r *Reader) StreamedAhead(n, inFlight int) error {
	s, a, now := &r.stream, &r.stream.ahead, time.Now()
	a.commands, a.earned = max(a.commands, n, inFlight, 1), min(a.earned+n, maxSavedPauses*pauseCommands)
	elapsed := now.Sub(s.sampleStart)
	switch s.commands += n; {
	case s.commands >= sampleCommands:
		bytes := int64(s.bytes)
		a.mark = int(min(bytes*int64(aheadWait/2)/int64(cmp.Or(elapsed, 1)), bytes*int64(a.commands/2)/int64(s.commands), aheadMaxMark))
		s.commands, s.bytes, s.sampleStart = 0, 0, now
	case s.gathering && elapsed < aheadFastSample:
		return nil
	}
	if elapsed >= aheadFastSample || a.commands < minAhead {
		a.mark = 0
	}
	socket, ok := layer[lowWaterSocket](r.Socket)
	if !ok || a.mark == 0 || a.earned < pauseCommands {
		return r.stopGathering()
	}
	s.gathering = true
	return socket.setLowWater(a.mark)
}

// waitsOn is called after each gatherWait in which the mark was not reached. It reports whether the reader should wait for
// another. unread is how many bytes had gathered at the last call, and waitsOn updates it.
func (r *Reader) waitsOn(waited time.Duration, unread *int) bool {
	a := &r.stream.ahead
	if a.commands == 0 {
		return false
	}
	socket, _ := layer[lowWaterSocket](r.Socket)
	before := *unread
	if *unread = socket.unreadBytes(); *unread > before {
		return waited < aheadWait
	}
	a.commands, a.earned = a.commands-a.commands/8, a.earned-pauseCommands
	return false
}
