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
//   - A wait ends after a step that brought nothing.
//   - Such a pause may be the client waiting for the broker, so below farAhead there may be only one for each pauseCommands commands.
const (
	aheadFastSample = 32 * time.Millisecond
	// aheadWait is the longest that a command is kept waiting. The mark is what the stream brings in half of that time, up to aheadMaxMark.
	aheadWait    = 12 * time.Millisecond
	aheadMaxMark = 192 << 10
	// minAhead is the fewest commands in flight for which gathering pays.
	minAhead      = 16
	pauseCommands = 256
	// farAhead is the commands in flight from which a step is twice as long, and pauses are not limited.
	// If such a client waits for the broker, it does so only after as many commands anyway.
	farAhead = 256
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
	if s.commands == 0 && a.mark == 0 {
		s.sampleStart = now
	}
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

// HasGathered reports whether the stream is being gathered, and the socket holds at least so many bytes of it.
func (r *Reader) HasGathered(bytes int) bool {
	socket, _ := layer[lowWaterSocket](r.Socket)
	return r.stream.gathering && socket.unreadBytes() >= bytes
}

// step is how long the reader waits before it looks whether the stream has paused.
func (a *aheadStream) step() time.Duration {
	if a.commands >= farAhead {
		return 2 * gatherWait
	}
	return gatherWait
}

// waitsOn is called after each step in which the mark was not reached. It reports whether the reader should wait for
// another. unread is how many bytes had gathered at the last call, and waitsOn updates it.
func (r *Reader) waitsOn(waited time.Duration, unread *int) bool {
	a := &r.stream.ahead
	if a.commands == 0 {
		return false
	}
	socket, _ := layer[lowWaterSocket](r.Socket)
	before := *unread
	// While nothing has come, waiting on delays nothing. It saves a sync for the first command alone.
	if *unread = socket.unreadBytes(); *unread > before || *unread == 0 && a.commands >= farAhead {
		return waited < aheadWait
	}
	if a.commands -= a.commands/32 + 1; a.commands < farAhead {
		a.earned -= pauseCommands
	}
	return false
}
