package keelmq

import (
	"time"

	"github.com/keelmq/keelmq/internal/openwire"
)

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

// A feed is a consumer's current subscription. The consumer's mutex guards it.
type feed struct {
	*subscription
	consumer    *consumer
	ended       chan struct{} // the broker has closed it
	confirmed   bool          // the broker has accepted it
	unconfirmed bool          // acks have been sent, which only closing confirms
	size        int           // the broker's window
	brokerLimit int           // a window that the broker has set, or 0
	pullsOnly   bool          // the broker has set it to 0, as Artemis may
	pulling     bool
}

func (f *feed) dispatch(dispatch *openwire.MessageDispatch) {
	c := f.consumer
	c.mu.Lock()
	defer c.mu.Unlock()
	if f.pulling = false; c.feed != f || c.fetching.Err() != nil {
		return // the broker takes it back, unflagged, when the subscription closes
	}
	if dispatch.Message != nil {
		d := &delivery{MessageDispatch: dispatch, feed: f, bytes: footprint(dispatch.Message), attempt: firstAttempt(dispatch)}
		if c.cfg.batchCount > 1 {
			d.arrived = time.Now()
		}
		c.backlog.add(d)
		c.window.arrived(d.bytes)
		c.work.Signal()
	}
	c.resize()
	for c.full() && c.window.throttles && c.feed == f && f.confirmed && c.fetching.Err() == nil {
		c.room.Wait()
	}
}

func (c *consumer) full() bool { return c.backlog.bytes >= c.cfg.maxBytes }

func (f *feed) control(control *openwire.ConsumerControl) {
	if control.Close {
		signal(f.ended)
		return
	}
	c := f.consumer
	c.mu.Lock()
	defer c.mu.Unlock()
	f.size = int(max(control.Prefetch, 0))
	f.brokerLimit, f.pullsOnly = f.size, f.size == 0
	c.resize()
}

// resize tells the broker if the window should change. The caller holds mu. A failure to post means that
// the conn has failed, which the consumer hears of anyway.
func (c *consumer) resize() {
	f := c.feed
	if f == nil || !f.confirmed {
		return
	}
	size, slack := c.window.size(&c.backlog, c.paused)
	if f.brokerLimit > 0 {
		size = min(size, f.brokerLimit+c.backlog.held())
		slack = min(slack, f.brokerLimit/2)
	}
	if c.fetching.Err() != nil {
		size, slack = 0, 0
	}
	switch {
	case f.pullsOnly:
		if !f.pulling && c.backlog.count < size {
			f.pulling = true
			_ = f.conn.post(&openwire.MessagePull{ConsumerID: f.id, Destination: c.from.wire})
		}
	case size > f.size+slack || size < f.size-slack || f.size == 0 && size > 0:
		f.size = size
		_ = f.conn.post(&openwire.ConsumerControl{ConsumerID: f.id, Destination: c.from.wire, Prefetch: int32(size)})
	}
}
