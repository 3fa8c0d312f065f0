package openwire

import "encoding/binary"

const (
	// MaxCacheBytes bounds the text that a peer can keep in a Decoder's cache.
	// A Java client that fills its 1024 slots keeps about 50 KiB there.
	MaxCacheBytes = 4 << 20

	// noSlot marks a value that the reader is not to keep.
	noSlot = -1

	readPageSlots = 16

	// The writer uses few enough slots, for short enough values, that it stays far
	// below a reader's MaxCacheBytes.
	maxWriteSlots      = 1024
	maxWriteValueBytes = 512

	// freeSlots is the room that Java's writer makes before each frame.
	freeSlots = 100
)

// readCache holds what the peer has stored. It is paged, so that naming a high slot
// does not allocate all those below it.
type readCache struct {
	pages     []*[readPageSlots]flatID
	textBytes int
}

// get returns null for a slot that was never filled, as ActiveMQ does. That case does occur: Java's writer counts
// a slot as filled even if it then refuses to send the frame because of its size.
func (r *readCache) get(slot int) *flatID {
	if page := slot / readPageSlots; page < len(r.pages) && r.pages[page] != nil {
		return &r.pages[page][slot%readPageSlots]
	}
	return &nullID
}

var nullID flatID

func (r *readCache) put(slot int, f *flatID) {
	page := slot / readPageSlots
	if missing := page + 1 - len(r.pages); missing > 0 {
		r.pages = append(r.pages, make([]*[readPageSlots]flatID, missing)...)
	}
	if r.pages[page] == nil {
		r.pages[page] = new([readPageSlots]flatID)
	}
	entry := &r.pages[page][slot%readPageSlots]
	r.textBytes += f.textBytes() - entry.textBytes()
	*entry = *f
}

func (c *codec) readCached(f *flatID, allowed typeRange) {
	isNew := c.readFlag()
	slot := int(int16(c.read16()))
	switch {
	case isNew && slot == noSlot:
		c.nestedID(f, allowed)
	case slot < 0 || slot >= c.CacheSize:
		c.failf("cache slot %d is outside the %d agreed", slot, c.CacheSize)
	case isNew:
		c.nestedID(f, allowed)
		if c.seen.put(slot, f); c.seen.textBytes > MaxCacheBytes {
			c.failf("cached ids and names exceed the limit of %d bytes: set wireFormat.cacheEnabled=false", MaxCacheBytes)
		}
	default:
		if known := c.seen.get(slot); known.typ != TypeNull && c.expect(known.typ, allowed) {
			*f = *known
		}
	}
}

// writeCache tracks what the peer's readCache holds. It follows Java's policy, and so
// gives Java's bytes: slots are handed out in a ring and the oldest are forgotten.
type writeCache struct {
	size  int
	slots map[flatID]int16 // the live entries
	ring  []flatID         // by slot; the live ones are the len(slots) before next
	next  int

	// hints holds, by type, 1 + the live slot last used, or 0. Most frames repeat the
	// ids of the frame before, and a comparison is much cheaper than a hash.
	hints [32]int16
}

func (w *writeCache) hint(t Type) *int16 { return &w.hints[int(t)%len(w.hints)] }

func (w *writeCache) find(f *flatID) (slot int16, ok bool) {
	hint := w.hint(f.typ)
	if *hint > 0 && w.ring[*hint-1] == *f {
		return *hint - 1, true
	}
	if slot, ok = w.slots[*f]; ok {
		*hint = slot + 1
	}
	return slot, ok
}

func (w *writeCache) add(f *flatID) int16 {
	if len(w.slots) == w.size || f.textBytes() > maxWriteValueBytes {
		return noSlot
	}
	if w.slots == nil {
		w.slots = make(map[flatID]int16)
	}
	if w.next == len(w.ring) {
		w.ring = append(w.ring, flatID{})
	}
	slot := int16(w.next)
	w.ring[slot], w.slots[*f] = *f, slot
	w.next = (w.next + 1) % w.size
	return slot
}

func (w *writeCache) forget(slot int) {
	*w.hint(w.ring[slot].typ) = 0
	delete(w.slots, w.ring[slot])
	w.ring[slot] = flatID{}
}

// makeRoom forgets the oldest entries, and returns how many remain.
func (w *writeCache) makeRoom() int {
	for len(w.slots) > max(w.size-freeSlots, 0) {
		w.forget((w.next - len(w.slots) + w.size) % w.size)
	}
	return len(w.slots)
}

// undo forgets the newest entries, those of a frame that will not be sent, until count remain.
func (w *writeCache) undo(count int) {
	for len(w.slots) > count {
		w.next = (w.next - 1 + w.size) % w.size
		w.forget(w.next)
	}
}

func (c *codec) writeCached(f *flatID, allowed typeRange) {
	slot, known := c.sent.find(f)
	c.writeFlag(!known)
	slotAt := len(c.out)
	c.write16(uint16(slot))
	if known {
		if f.typ != TypeNull {
			c.expect(f.typ, allowed)
		}
		return
	}
	// Java numbers a value after its own cached fields when tight, and before when loose.
	if c.Tight {
		c.nestedID(f, allowed)
		if c.err != nil {
			return
		}
		slot = c.sent.add(f)
	} else {
		slot = c.sent.add(f)
		c.nestedID(f, allowed)
	}
	binary.BigEndian.PutUint16(c.out[slotAt:], uint16(slot))
}
