// Package late holds unlogged messages back from the store. Most are acknowledged within milliseconds, and then the
// store hears of neither the message nor its removal.
package late

import (
	"cmp"
	"slices"

	"github.com/keelmq/keelmq/internal/container"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/storage/record"
)

// Writes is the Puts that are held back. The caller must release them all before the store reads a page.
//
// It holds only a Put of one entry without a blob. No operation but that entry's Remove depends on such a Put,
// so the others may overtake it. The zero value is empty.
type Writes struct {
	// list is in the order of the positions.
	list  []write
	bytes int
}

// write has no put once its entry is removed. It then keeps its place until it is the oldest.
type write struct {
	position model.Position
	put      *record.Put
}

// placeBytes is what an element of the list takes, with the list's spare capacity.
const placeBytes = 32

// Bytes returns the size of what is held, in the measure of record.Op's Size.
func (w *Writes) Bytes() int { return w.bytes }

// Absorb takes the broker's next unlogged operation. If it reports false, the caller passes the operation to the store.
func (w *Writes) Absorb(op record.Op) bool {
	switch op := op.(type) {
	case *record.Put:
		return w.hold(op)
	case *record.Remove:
		return w.cancel(op.Slot)
	}
	return false
}

func (w *Writes) hold(put *record.Put) bool {
	if len(put.Slots) != 1 || put.Blob != 0 || len(w.list) > 0 && put.Slots[0].Position <= w.list[len(w.list)-1].position {
		return false
	}
	w.list = append(w.list, write{put.Slots[0].Position, put})
	w.bytes += placeBytes + put.Size()
	return true
}

func (w *Writes) cancel(slot record.Slot) bool {
	i, found := slices.BinarySearchFunc(w.list, slot.Position, func(e write, p model.Position) int { return cmp.Compare(e.position, p) })
	if !found || w.list[i].put == nil || w.list[i].put.Slots[0] != slot {
		return false
	}
	w.bytes -= w.list[i].put.Size()
	w.list[i].put = nil
	return true
}

// Release appends the oldest Puts to ops, until at most keepBytes are held.
func (w *Writes) Release(ops []record.Op, keepBytes int) []record.Op {
	for len(w.list) > 0 && (w.bytes > keepBytes || w.list[0].put == nil) {
		w.bytes -= placeBytes
		if put := container.PopFront(&w.list).put; put != nil {
			w.bytes -= put.Size()
			ops = append(ops, put)
		}
	}
	return ops
}
