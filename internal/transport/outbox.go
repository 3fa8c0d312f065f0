package transport

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/keelmq/keelmq/internal/broker/memory"
	"github.com/keelmq/keelmq/internal/node"
)

const (
	// maxOutboxBytes bounds the deliveries that wait for one socket.
	maxOutboxBytes = 512 << 10
	// maxAnswers is how many answers may wait before the connection stops reading requests.
	maxAnswers = 16384
	// answerTimeout is how long a peer may keep that many answers unread.
	answerTimeout = 30 * time.Second
	// An inline write is tried only if the outbox holds no more than these.
	maxInlineBytes = 96 << 10
	maxInlineItems = 256
)

// outbox is what waits to be written to one socket. Locked calls add to it, and a write takes all of it at once.
//
// Deliveries are bounded by telling the broker to stop, and answers by not reading requests.
// So a peer that stops reading takes a bounded amount of memory, and delays no other client.
type outbox[O any] struct {
	shared     *Shared
	writerLoop *writerLoop[O]
	// answersWritten has a value when the number of unwritten answers has fallen.
	answersWritten chan struct{}

	mu sync.Mutex
	// inlineWrite, if set, is tried before the writer goroutine is woken.
	inlineWrite node.InlineWrite
	items       []O
	// hasSlow is set if one of the items must not be written inline, and hasLarge if one is a large message.
	hasSlow, hasLarge bool
	// queued measures items, and writing measures what has been taken and is not yet written.
	queued, writing load
	// full is set from when the broker is told that there is no room until it is told otherwise.
	full bool
	// stalled keeps the outbox full, although all of it has been taken.
	stalled bool
	closed  bool
}

type load struct{ bytes, answers int }

func newOutbox[O any](shared *Shared, writerLoop *writerLoop[O]) *outbox[O] {
	return &outbox[O]{shared: shared, writerLoop: writerLoop, answersWritten: make(chan struct{}, 1)}
}

func notify(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// deliver adds a delivery, and reports whether there is room for another.
func (o *outbox[O]) deliver(item O, bytes int, slow bool) (room bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.closed {
		return false
	}
	o.add(item)
	if memory.IsLarge(bytes) { // the broker counts a large message until the outbox has drained
		o.full, o.hasSlow, o.hasLarge = true, true, true
		return false
	}
	o.queued.bytes, o.hasSlow = o.queued.bytes+bytes, o.hasSlow || slow
	limit := maxOutboxBytes
	if o.charge(bytes) {
		limit = memory.SmallOutputBytes
	}
	o.full = o.full || o.writing.bytes+o.queued.bytes >= limit
	return !o.full
}

// watchDrain reports whether some deliveries are unwritten. If so the outbox counts as full, so that the broker hears when they are written.
func (o *outbox[O]) watchDrain() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	unwritten := o.writing.bytes+o.queued.bytes > 0 || o.stalled
	o.full = o.full || unwritten
	return unwritten
}

// charge counts more output, or less if bytes is negative. It reports whether every outbox must keep small.
func (o *outbox[O]) charge(bytes int) (tight bool) {
	return bytes != 0 && o.shared.Node.Memory().AddOutput(bytes)
}

func (o *outbox[O]) answer(item O, slow bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.closed {
		o.add(item)
		o.queued.answers++
		o.hasSlow = o.hasSlow || slow
	}
}

func (o *outbox[O]) stall(stalled bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.stalled, o.full = stalled, o.full || stalled
}

func (o *outbox[O]) add(item O) {
	if o.items = append(o.items, item); len(o.items) > 1 {
		return
	}
	if o.inlineWrite == nil || !o.shared.Node.WriteInline(o.inlineWrite) {
		o.writerLoop.request(jobWrite)
	}
}

func (o *outbox[O]) setInlineWrite(write node.InlineWrite) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.inlineWrite = write
}

// take returns all that is queued. It keeps spare, an empty slice, to fill next.
func (o *outbox[O]) take(spare []O) []O {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.swap(spare)
}

// takeInline is take for an inline write. It reports false if the items are for the writer goroutine.
func (o *outbox[O]) takeInline(spare []O) (items []O, ok bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.hasSlow || o.queued.bytes > maxInlineBytes || len(o.items) > maxInlineItems {
		return nil, false
	}
	return o.swap(spare), true
}

func (o *outbox[O]) swap(spare []O) []O {
	items := o.items
	o.writing = load{o.writing.bytes + o.queued.bytes, o.writing.answers + o.queued.answers}
	o.items, o.queued, o.hasSlow, o.hasLarge = spare, load{}, false, false
	return items
}

// written records that all that was taken has been written. It reports whether the broker must be told that there is room again.
func (o *outbox[O]) written() (drained bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.endWrite()
	if drained = o.full && !o.stalled && !o.hasLarge && o.queued.bytes < memory.SmallOutputBytes; drained {
		o.full = false
	}
	return drained
}

// writtenInline is written for an inline write, which cannot call the broker. If the outbox was full, the writer goroutine must do that.
func (o *outbox[O]) writtenInline() (full bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.endWrite()
	return o.full
}

func (o *outbox[O]) endWrite() {
	o.charge(-o.writing.bytes)
	if o.writing.answers > 0 {
		notify(o.answersWritten)
	}
	o.writing = load{}
}

// ErrNotReading means that a peer sends requests and does not read the answers.
var ErrNotReading = errors.New("the peer does not read the answers to its requests")

// awaitAnswersRead waits while too many answers are unwritten.
func (o *outbox[O]) awaitAnswersRead(ctx context.Context) error {
	for o.unwrittenAnswers() >= maxAnswers {
		select {
		case <-o.answersWritten:
		case <-time.After(answerTimeout):
			return ErrNotReading
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

func (o *outbox[O]) unwrittenAnswers() int {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.queued.answers + o.writing.answers
}

func (o *outbox[O]) trim() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.items) == 0 {
		o.items = nil
	}
}

// close discards the items, and gives back their share of the budget.
func (o *outbox[O]) close() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.charge(-o.queued.bytes - o.writing.bytes)
	o.items, o.queued, o.writing, o.closed = nil, load{}, load{}, true
}
