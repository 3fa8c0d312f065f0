package simdisk

import (
	"maps"
	"slices"
	"strings"
)

// This file damages a journal.

func (d *Disk) segments() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(d.journal().names)), func(name string) bool { return !strings.HasSuffix(name, ".seg") })
}

// FlipBit damages a batch that has a synced one after it.
func (d *Disk) FlipBit() bool {
	names := d.segments()
	if len(names) == 0 {
		return false
	}
	name := pick(d, names...)
	f := d.journal().names[name]
	if f.lastBatchAt == 0 {
		return false
	}
	f.flips = append(f.flips, d.flipIn(name, extent{0, f.lastBatchAt}))
	return true
}

// FlipLastBatch damages the first sector of the last synced batch. It spares a segment's header.
func (d *Disk) FlipLastBatch() bool {
	names := d.segments()
	name := names[len(names)-1]
	at := d.journal().names[name].lastBatchAt
	if at > 0 {
		d.journal().names[name].flips = append(d.journal().names[name].flips, d.flipIn(name, extent{at, at + 8*tearBytes}))
	}
	return at > 0
}

// CutNewestSegment removes the newest segment, or cuts it off before the end of its last batch.
func (d *Disk) CutNewestSegment() {
	names := d.segments()
	name := names[len(names)-1]
	if d.oneIn(3) {
		d.host.Trace("%s: %s disappears", d.cfg.Name, name)
		delete(d.journal().names, name)
		delete(d.journal().storedNames, name)
		return
	}
	f := d.journal().names[name]
	length := d.intN(f.lastBatchAt + tearBytes)
	d.host.Trace("%s: %s is cut to %d bytes", d.cfg.Name, name, length)
	f.cached, f.stored, f.lastBatchAt = f.cached[:length], f.stored[:length], 0
}

// WriteBackHighWater stores the journal's high-water mark, as the kernel does some time after
// a process has ended. It reports false if the journal had synced the mark itself.
func (d *Disk) WriteBackHighWater() bool {
	f := d.journal().names[highWaterName]
	unsynced := len(f.dirty) > 0
	f.storeAll()
	return unsynced
}

func (d *Disk) flipIn(name string, e extent) flip {
	b := flip{e.from + d.intN(e.to-e.from), 1 << d.intN(8)}
	d.host.Trace("%s: a bit flips in %s at offset %d", d.cfg.Name, name, b.offset)
	d.journal().names[name].toggle(b)
	return b
}

func (d *Disk) JournalDamaged() bool {
	return slices.ContainsFunc(d.segments(), func(name string) bool { return len(d.journal().names[name].flips) > 0 })
}

// MendJournal stands for putting back a good copy of the damaged files.
func (d *Disk) MendJournal() {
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
