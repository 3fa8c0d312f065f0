package keelmq

import "time"

// A window works out how many unacknowledged messages a consumer lets the broker send it: enough to keep
// the workers busy, plus those that are held, and no more than fit in its bytes.
type window struct {
	slots    int // what the workers can have in hand
	maxAhead int // how many more may wait for a worker
	maxSize  int // without the held ones
	maxHeld  int
	maxBytes int
	workers  int
	// lossy is for a plain topic subscription, from which a broker drops what the window does not let
	// through. Its window stays wide open, and only throttles bounds it.
	lossy bool
	// throttles means that the consumer stops reading its socket when it is full. The window counts
	// messages and cannot recall one, so nothing else bounds bytes when sizes jump. It is impossible
	// where the socket also brings the answer to a commit, or another subscription's messages, and there
	// the window stays small.
	throttles bool

	recentBytes int           // the size of the largest recent message; 0 before the first
	pace        time.Duration // a handler's recent time for each message
}

// readAhead is how much work, by the handlers' pace, waits in the client. More would keep messages from
// other consumers; less would leave workers idle during a round trip.
const readAhead = 20 * time.Millisecond

func newWindow(s *settings, cfg *consumeConfig, from Destination, transacted bool) window {
	w := window{
		slots: cfg.workers * cfg.batchCount, workers: cfg.workers, maxHeld: cfg.maxHeld, maxBytes: cfg.maxBytes,
		throttles: cfg.durable == "" && !transacted, pace: readAhead,
	}
	w.lossy = w.throttles && from.IsTopic()
	prefetch := s.queuePrefetch
	if cfg.durable != "" {
		prefetch = s.durablePrefetch
	} else if from.IsTopic() {
		prefetch = s.topicPrefetch
	}
	prefetch = min(prefetch, 1<<20)
	// In Java each listener thread has a prefetch of its own.
	w.maxSize = min(cfg.workers*max(prefetch, cfg.batchCount), 1<<30)
	if w.maxAhead = max(prefetch, w.slots); !w.throttles {
		w.maxAhead = max(min(prefetch, 32), w.slots)
	}
	if cfg.ordered {
		w.maxHeld = 0 // nothing could overtake them
	}
	return w
}

// initial is the window to subscribe with. One message shows their size, and leaves the way clear for
// the broker's answer.
func (w *window) initial(paused bool) int {
	switch {
	case w.lossy:
		return min(w.slots+w.maxAhead, w.maxSize)
	case paused:
		return 0
	}
	return 1
}

func (w *window) arrived(bytes int) { w.recentBytes = max(bytes, w.recentBytes-w.recentBytes/16) }

func (w *window) handled(messages int, took time.Duration) {
	w.pace += (took/time.Duration(messages) - w.pace) / 8
}

// size returns the window for a backlog, and by how much the broker's may differ before it is told.
func (w *window) size(b *backlog, paused bool) (size, slack int) {
	held := min(b.held(), w.maxHeld)
	if w.lossy {
		size = w.initial(false)
		return size + held, max(size-w.slots, 0) / 2
	}
	if paused || w.recentBytes == 0 {
		return w.initial(paused), 0
	}
	ahead := w.workers * int(min(readAhead/max(w.pace, 1), 1<<20))
	size = min(w.slots+min(max(ahead, w.slots), w.maxAhead), w.maxSize) + held
	size = max(min(size, b.count+(w.maxBytes-b.bytes)/w.recentBytes), 1)
	return size, max(size-held-w.slots, 0) / 2
}
