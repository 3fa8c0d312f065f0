package consumer

import (
	"slices"

	"github.com/keelmq/keelmq/internal/broker/queue"
	"github.com/keelmq/keelmq/internal/storage/record"
)

// HeldAcks is acknowledgements that have not taken effect yet: those of a transaction, or those behind a send that waits for room.
//
// The deliveries stay in their consumers' lists, since a client redelivers them by itself after
// a rollback. If a consumer closes, its held entries are detached from it and kept here.
type HeldAcks struct {
	set       *Set
	consumers []*Consumer
	// counts is how many deliveries of each consumer are held.
	counts   map[*Consumer]int
	detached []queue.Entry
	total    int
}

// NewHeldAcks returns a value that must not be copied once it is in use.
func (s *Set) NewHeldAcks() HeldAcks { return HeldAcks{set: s} }

func (h *HeldAcks) Len() int { return h.total }

// Consumers returns the consumers that have acknowledged something, some of which may have closed.
func (h *HeldAcks) Consumers() []*Consumer { return h.consumers }

// HoldsDetached reports whether a message of a closed consumer is held, and would outlive the connection.
func (h *HeldAcks) HoldsDetached() bool {
	return slices.ContainsFunc(h.detached, func(e queue.Entry) bool { return e.OutlivesConnection() })
}

// Add holds the acknowledgement of an open delivery.
func (h *HeldAcks) Add(c *Consumer, d *Delivery) {
	d.holder, d.seen = h, true
	if h.counts == nil {
		h.counts = map[*Consumer]int{}
	}
	if h.counts[c]++; h.counts[c] == 1 {
		h.consumers = append(h.consumers, c)
	}
	h.total++
}

// Recover holds an entry that was acknowledged in an earlier term.
func (h *HeldAcks) Recover(ref record.Ref) {
	h.detached = append(h.detached, h.set.queues.Withhold(ref))
	h.total++
	h.set.Memory.Unsettled.Add(1)
}

// eachAttached visits the held deliveries of the consumers that are still open.
func (h *HeldAcks) eachAttached(visit func(*Consumer, *Delivery)) {
	for _, c := range h.consumers {
		list := c.unsettled.list
		for i, left := 0, h.counts[c]; i < len(list) && left > 0; i++ {
			if d := &list[i]; d.holder == h && !d.settled {
				visit(c, d)
				left--
			}
		}
	}
}

// Each visits every held entry. The consumer is nil for an entry that is detached.
func (h *HeldAcks) Each(visit func(*Consumer, *queue.Entry)) {
	for i := range h.detached {
		visit(nil, &h.detached[i])
	}
	h.eachAttached(func(c *Consumer, d *Delivery) { visit(c, &d.Entry) })
}

// Take settles the deliveries for good. The caller must dispose of the entries.
func (h *HeldAcks) Take() []queue.Entry {
	h.set.Memory.Unsettled.Add(-len(h.detached))
	entries := append(make([]queue.Entry, 0, h.total), h.detached...)
	h.eachAttached(func(c *Consumer, d *Delivery) {
		entries = append(entries, d.Entry)
		c.settle(d)
	})
	h.reset()
	return entries
}

// Undo leaves the deliveries unsettled with their consumers. It returns to their queues the detached entries, and those that their clients have forgotten.
func (h *HeldAcks) Undo() {
	h.eachAttached(func(c *Consumer, d *Delivery) {
		if d.holder = nil; !d.forgotten {
			c.extension--
			return
		}
		c.settle(d)
		d.PerhapsUnseen = false
		h.detached = append(h.detached, d.Entry)
		h.set.Memory.Unsettled.Add(1) // as a detached entry
	})
	for i := range h.detached {
		h.detached[i].Redeliveries++
	}
	h.set.Memory.Unsettled.Add(-len(h.detached))
	h.set.queues.GiveBack(slices.Clone(h.detached), nil)
	h.reset()
}

func (h *HeldAcks) reset() {
	for _, c := range h.consumers {
		if !c.closed {
			c.Tidy()
		}
	}
	*h = HeldAcks{set: h.set}
}
