package openwire

import "unsafe"

const flatIDBytes = int(unsafe.Sizeof(flatID{}))

// HeldBytes is the most memory that the decoder now takes with its cache and its small read buffer.
func (d *Decoder) HeldBytes() int {
	cache := &d.c.seen
	return int(unsafe.Sizeof(*d)) + len(d.in.small) + len(cache.pages)*readPageSlots*flatIDBytes + cache.textBytes
}

// HeldBytes is about how much memory the encoder now takes with its cache. Each entry is in a ring and
// in a map, and neither is full. The names are left out, since destinations and consumers share them.
func (e *Encoder) HeldBytes() int { return int(unsafe.Sizeof(*e)) + 4*flatIDBytes*len(e.c.sent.ring) }
