package consume

import "time"

// A window works out how many unacknowledged messages the broker may send a consumer. That is enough to keep
// the workers busy, plus the held messages, and no more than fit in maxBytes.
type window struct {
	slots    int // how many messages the workers can handle at once
	maxAhead int // how many more may wait for a worker
	maxSize  int // the largest window, not counting held messages
	maxHeld  int
	maxBytes int
	workers  int
	// plainTopic is set for a topic subscription that is not durable. A broker drops the messages that do
	// not fit such a window, so the window stays wide open and only pausesReading bounds the memory.
	plainTopic bool
	// pausesReading means that the consumer stops reading its socket when it is full. Nothing else bounds the
	// bytes when messages suddenly get larger, because a window counts messages and cannot recall one. A
	// consumer must keep reading if the socket also brings the answer to a commit, or another subscription's
	// messages. Such a consumer keeps its window small instead.
	pausesReading bool

	recentBytes int           // the size of the largest recent message; 0 before the first
	handlerTime time.Duration // a handler's recent time for each message
}

// readAhead is how much work waits in the client, measured in the handlers' time. More would keep messages from
// other consumers, and less would leave workers idle during a round trip.
const readAhead = 20 * time.Millisecond

func newWindow(cfg *Config) window {
	client := cfg.Client
	w := window{
		slots: cfg.Workers * cfg.BatchCount, workers: cfg.Workers, maxHeld: cfg.MaxHeld, maxBytes: cfg.MaxBytes,
		pausesReading: cfg.Durable == "" && !cfg.Transacted, handlerTime: readAhead,
	}
	w.plainTopic = w.pausesReading && cfg.From.IsTopic()
	prefetch := client.QueuePrefetch
	if cfg.Durable != "" {
		prefetch = client.DurablePrefetch
	} else if cfg.From.IsTopic() {
		prefetch = client.TopicPrefetch
	}
	prefetch = min(prefetch, 1<<20)
	// In Java each listener thread has a prefetch of its own.
	w.maxSize = min(cfg.Workers*max(prefetch, cfg.BatchCount), 1<<30)
	if w.maxAhead = max(prefetch, w.slots); !w.pausesReading {
		w.maxAhead = max(min(prefetch, 32), w.slots)
	}
	if cfg.Ordered {
		w.maxHeld = 0 // no new message may overtake a held one, so fetching more would not help
	}
	return w
}

// initial returns the window to subscribe with. It is usually one message. That message shows how large they
// are, and cannot fill the consumer before the broker's answer to the subscription has been read.
func (w *window) initial(paused bool) int {
	switch {
	case w.plainTopic:
		return min(w.slots+w.maxAhead, w.maxSize)
	case paused:
		return 0
	}
	return 1
}

func (w *window) arrived(bytes int) { w.recentBytes = max(bytes, w.recentBytes-w.recentBytes/16) }

func (w *window) handled(messages int, took time.Duration) {
	w.handlerTime += (took/time.Duration(messages) - w.handlerTime) / 8
}

// size returns the window for a backlog. The broker is told only if its window differs by more than slack.
func (w *window) size(b *backlog, paused bool) (size, slack int) {
	held := min(b.held(), w.maxHeld)
	if w.plainTopic {
		size = w.initial(false)
		return size + held, max(size-w.slots, 0) / 2
	}
	if paused || w.recentBytes == 0 {
		return w.initial(paused), 0
	}
	ahead := w.workers * int(min(readAhead/max(w.handlerTime, 1), 1<<20))
	size = min(w.slots+min(max(ahead, w.slots), w.maxAhead), w.maxSize) + held
	size = max(min(size, b.count+(w.maxBytes-b.bytes)/w.recentBytes), 1)
	return size, max(size-held-w.slots, 0) / 2
}
