package transport

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/keelmq/keelmq/internal/node"
)

const (
	// maxOutboxBytes is the deliveries that may wait for one socket.
	maxOutboxBytes = 512 << 10
	// crampedOutboxBytes takes its place while all outboxes together are over their budget.
	crampedOutboxBytes = 16 << 10
	// maxAnswers is the answers that may wait before the connection's requests do.
	maxAnswers = 16384
	// answerTimeout is how long a peer may keep that many answers unread.
	answerTimeout = 30 * time.Second
)

// Outbox is what waits to be written to one socket. Core adds to it inside a
// turn, and the connection's writer takes all of it at once.
//
// Deliveries are bounded by telling core to stop, and answers by not reading
// requests. So a peer that stops reading costs a bounded amount, and nobody else.
type Outbox[T any] struct {
	shared *Shared
	wake   chan struct{}
	moved  chan struct{}

	mu sync.Mutex
	// errand, if set, is tried in place of waking the writer.
	errand node.Errand
	items  []T
	queued load
	// writing is what has been taken and is not yet written.
	writing load
	// full is set from when core is told that there is no room until it is told otherwise.
	full   bool
	closed bool
}

type load struct{ bytes, answers int }

// NewOutbox returns an empty outbox. Its owner must call Close.
func NewOutbox[T any](shared *Shared) *Outbox[T] {
	return &Outbox[T]{shared: shared, wake: make(chan struct{}, 1), moved: make(chan struct{}, 1)}
}

func notify(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// Deliver adds a delivery, and reports whether there is room for another.
func (o *Outbox[T]) Deliver(item T, bytes int) (room bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.closed {
		return false
	}
	o.add(item)
	o.queued.bytes += bytes
	total := o.shared.outboxBytes.Add(int64(bytes))
	limit := maxOutboxBytes
	if total > o.shared.MemoryBytes/outboxShare {
		limit = crampedOutboxBytes
	}
	o.full = o.full || o.writing.bytes+o.queued.bytes >= limit
	return !o.full
}

// Answer adds a small frame that must not be held back.
func (o *Outbox[T]) Answer(item T) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.closed {
		o.add(item)
		o.queued.answers++
	}
}

func (o *Outbox[T]) add(item T) {
	if o.items = append(o.items, item); len(o.items) > 1 {
		return
	}
	if o.errand == nil || !o.shared.Engine.AfterTurn(o.errand) {
		o.WakeWriter()
	}
}

// SetErrand has errand run after a turn that has queued something, where the engine
// allows. It must write that, or call WakeWriter.
func (o *Outbox[T]) SetErrand(errand node.Errand) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.errand = errand
}

// WakeWriter gives Wake a value.
func (o *Outbox[T]) WakeWriter() { notify(o.wake) }

// Wake has a value when Take may have something.
func (o *Outbox[T]) Wake() <-chan struct{} { return o.wake }

// Take returns all that is queued. It keeps spare, an empty slice, to fill next.
func (o *Outbox[T]) Take(spare []T) []T {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.take(spare)
}

func (o *Outbox[T]) take(spare []T) []T {
	items := o.items
	o.writing = load{o.writing.bytes + o.queued.bytes, o.writing.answers + o.queued.answers}
	o.items, o.queued = spare, load{}
	return items
}

// What an errand may write.
const (
	errandBytes = 96 << 10
	errandItems = 256
)

// TakeFew is Take for an errand. It reports false if there is too much for one.
func (o *Outbox[T]) TakeFew(spare []T) (items []T, ok bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.queued.bytes > errandBytes || len(o.items) > errandItems {
		return nil, false
	}
	return o.take(spare), true
}

// WrittenFew is Written for an errand. If core may have to be told, it leaves that to the writer.
func (o *Outbox[T]) WrittenFew() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.written(); o.full {
		o.WakeWriter()
	}
}

func (o *Outbox[T]) written() {
	o.shared.outboxBytes.Add(-int64(o.writing.bytes))
	if o.writing.answers > 0 {
		notify(o.moved)
	}
	o.writing = load{}
}

// Written says that what was taken is written. It reports whether core has
// to be told that there is room again.
func (o *Outbox[T]) Written() (drained bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.written()
	if drained = o.full && o.queued.bytes < crampedOutboxBytes; drained {
		o.full = false
	}
	return drained
}

// ErrNotReading means that a peer sends requests and does not read the answers.
var ErrNotReading = errors.New("the peer does not read the answers to its requests")

// AwaitAnswersRead holds the reader back while too many answers are unread.
func (o *Outbox[T]) AwaitAnswersRead(ctx context.Context) error {
	for o.UnreadAnswers() >= maxAnswers {
		select {
		case <-o.moved:
		case <-time.After(answerTimeout):
			return ErrNotReading
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

// UnreadAnswers is how many answers have not been written yet.
func (o *Outbox[T]) UnreadAnswers() int {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.queued.answers + o.writing.answers
}

// Close drops what is left and gives back its share of the budget.
func (o *Outbox[T]) Close() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.shared.outboxBytes.Add(-int64(o.queued.bytes + o.writing.bytes))
	o.items, o.queued, o.writing, o.closed = nil, load{}, load{}, true
}
