package amqp

import (
	"cmp"
	"slices"
	"sync"

	"github.com/keelmq/keelmq/internal/model"
)

// window is what a channel has sent to the client, and how much more it may send.
//
// Only Encode knows how many frames a message takes, and delivery ids may have no gaps. So Encode numbers the frames and the
// deliveries as it writes them, and the frames from the client are matched with them under the broker's lock.
type window struct {
	mu sync.Mutex
	// nextFrame is the next transfer's id. The client takes size frames from the id start.
	nextFrame, start, size uint32
	// waiting is set if Encode has found the window closed.
	waiting bool
	// nextDelivery does not wrap around, unlike the ids in frames.
	nextDelivery int64
	// unsettled is ordered by id. About so many of its entries as dead counts are settled, or belong to links that have closed.
	unsettled []sentDelivery
	dead      int
	// abandonedBefore is above the id of each delivery that was unsettled when its link ended.
	abandonedBefore int64
	// written has the presettled deliveries that Encode has finished, and that the broker has not yet consumed.
	written []sentDelivery
}

// sentDelivery is a message that the client has been sent.
type sentDelivery struct {
	id int64
	// link is nil once the delivery is settled.
	link *link
	ref  model.MessageRef
	// tx is the transaction that has the outcome of an unsettled delivery.
	tx *transaction
}

// deliveryBytes is the memory of a sentDelivery, in a slice that may be half dead.
const deliveryBytes = 96

// update takes the window from a flow. It reports whether Encode must be told.
func (w *window) update(start, size uint32) (opened bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.start, w.size = start, size
	if opened = w.waiting && w.isOpen(); opened {
		w.waiting = false
	}
	return opened
}

func (w *window) isOpen() bool { return w.nextFrame-w.start < w.size }

// claim is the answer to Encode when it asks to write a frame.
type claim uint8

const (
	granted claim = iota
	windowClosed
	linkStopped
)

// claim takes one frame of the window for a transfer. The first frame gives the transfer its id.
func (w *window) claim(t *transfer, last bool) claim {
	w.mu.Lock()
	defer w.mu.Unlock()
	l := t.link
	if l.stopped.Load() {
		return linkStopped
	}
	if w.waiting = !w.isOpen(); w.waiting {
		return windowClosed
	}
	if w.nextFrame++; !t.begun {
		t.begun, t.id = true, w.nextDelivery
		if w.nextDelivery++; l.tracked && !l.presettled {
			w.unsettled = append(w.unsettled, sentDelivery{id: t.id, link: l, ref: t.ref})
		}
	}
	if last && l.tracked && l.presettled {
		w.written = append(w.written, sentDelivery{link: l, ref: t.ref})
	}
	return granted
}

func (w *window) nextFrameID() uint32 {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.nextFrame
}

func (w *window) takeWritten() []sentDelivery {
	w.mu.Lock()
	defer w.mu.Unlock()
	written := w.written
	w.written = nil
	return written
}

// visit calls each for the unsettled deliveries from first to last, which are ids as frames have them. each reports whether the delivery is
// now settled, and must not call the session. visit runs under the broker's lock.
func (w *window) visit(first, last uint32, each func(*sentDelivery) (settled bool)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	found := w.between(w.widen(first, last))
	for i := range found {
		if d := &found[i]; !d.isDead() && each(d) {
			d.link, d.tx = nil, nil
			w.dead++
		}
	}
	w.tidy()
}

// widen returns the ids that a frame means by first and last. The range ends before to.
func (w *window) widen(first, last uint32) (from, to int64) {
	from = w.nextDelivery - int64(uint32(w.nextDelivery)-first)
	return from, from + int64(last-first) + 1
}

func (w *window) between(from, to int64) []sentDelivery {
	return w.unsettled[w.indexOf(from):w.indexOf(to)]
}

// indexOf returns the place of the first delivery with that id or a higher one.
func (w *window) indexOf(id int64) int {
	// The latest ids usually have no gaps.
	if i := int64(len(w.unsettled)) - (w.nextDelivery - id); i >= 0 && i < int64(len(w.unsettled)) && w.unsettled[i].id == id {
		return int(i)
	}
	i, _ := slices.BinarySearchFunc(w.unsettled, id, func(d sentDelivery, id int64) int { return cmp.Compare(d.id, id) })
	return i
}

// mayHaveAbandoned reports whether a delivery from first to last may have been unsettled when its link ended.
// The window forgets such deliveries, so it also suspects any settled one that is older than the end of that link.
func (w *window) mayHaveAbandoned(first, last uint32) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	from, to := w.widen(first, last)
	suspects := min(to, w.abandonedBefore) - from
	for _, d := range w.between(from, to) {
		switch {
		case d.link == nil:
		case d.link.stopped.Load():
			return true
		case d.id < w.abandonedBefore:
			suspects--
		}
	}
	return suspects > 0
}

func (d sentDelivery) isDead() bool { return d.link == nil || d.link.stopped.Load() }

// forget says that a link with at most so many unsettled deliveries has stopped.
func (w *window) forget(count int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.dead += count; count > 0 {
		w.abandonedBefore = w.nextDelivery
	}
	w.tidy()
}

// keptDeliveries is the capacity that a channel may keep however few deliveries are unsettled.
const keptDeliveries = 8

func (w *window) tidy() {
	if 2*w.dead <= len(w.unsettled) {
		return
	}
	before := len(w.unsettled)
	w.unsettled, w.dead = slices.DeleteFunc(w.unsettled, sentDelivery.isDead), 0
	if cap(w.unsettled) > max(keptDeliveries, 8*before) {
		w.unsettled = slices.Clone(w.unsettled)
	}
}
