package world

import (
	"maps"
	"slices"
	"strings"
)

// This file damages a journal.

func (d *disk) segments() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(d.journal().names)), func(name string) bool { return !strings.HasSuffix(name, ".seg") })
}

// flipBit damages a batch that has a synced one after it.
func (d *disk) flipBit() bool {
	names := d.segments()
	if len(names) == 0 {
		return false
	}
	name := pick(d.w.scheduler, names...)
	f := d.journal().names[name]
	if f.lastBatchAt == 0 {
		return false
	}
	f.flips = append(f.flips, d.flipIn(name, extent{0, f.lastBatchAt}))
	return true
}

// flipLastBatch damages the first sector of the last synced batch. It spares a segment's header.
func (d *disk) flipLastBatch() bool {
	names := d.segments()
	name := names[len(names)-1]
	at := d.journal().names[name].lastBatchAt
	if at > 0 {
		d.journal().names[name].flips = append(d.journal().names[name].flips, d.flipIn(name, extent{at, at + 8*tearBytes}))
	}
	return at > 0
}

// cutNewestSegment removes the newest segment, or cuts it off before the end of its last batch.
func (d *disk) cutNewestSegment() {
	names := d.segments()
	name := names[len(names)-1]
	if d.w.oneIn(3) {
		d.w.trace("%s: %s disappears", d.name, name)
		delete(d.journal().names, name)
		delete(d.journal().storedNames, name)
		return
	}
	f := d.journal().names[name]
	length := d.w.random.IntN(f.lastBatchAt + tearBytes)
	d.w.trace("%s: %s is cut to %d bytes", d.name, name, length)
	f.cached, f.stored, f.lastBatchAt = f.cached[:length], f.stored[:length], 0
}

// writeBackHighWater stores the journal's high-water mark, as the kernel does some time after
// a process has ended. It reports false if the journal had synced the mark itself.
func (d *disk) writeBackHighWater() bool {
	f := d.journal().names[highWaterName]
	unsynced := len(f.dirty) > 0
	f.storeAll()
	return unsynced
}

func (d *disk) flipIn(name string, e extent) flip {
	b := flip{e.from + d.w.random.IntN(e.to-e.from), 1 << d.w.random.IntN(8)}
	d.w.trace("%s: a bit flips in %s at offset %d", d.name, name, b.offset)
	d.journal().names[name].toggle(b)
	return b
}

func (d *disk) damaged() bool {
	return slices.ContainsFunc(d.segments(), func(name string) bool { return len(d.journal().names[name].flips) > 0 })
}

// mend stands for putting back a good copy of the damaged files.
func (d *disk) mend() {
	for _, f := range d.journal().names {
		f.unflip(extent{0, len(f.cached)})
	}
}

func (f *inode) unflip(e extent) {
	f.flips = slices.DeleteFunc(f.flips, func(b flip) bool {
		within := e.from <= b.offset && b.offset < e.to
		if within {
			f.toggle(b)
		}
		return within
	})
}
