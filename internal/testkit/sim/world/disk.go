package world

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// disk holds one journal's directory, behind a page cache that outlives a process
// and not a power cut. Pebble's own MemFS loses data in map order, which does not replay.
type disk struct {
	vfs.FS // nil: the journal calls nothing else
	w      *world
	name   string

	names, storedNames map[string]*inode
	renames            []rename // since the directory's last sync

	stalledUntil, slowUntil, fullUntil time.Duration
	failNextSync                       bool
	// trap is sprung just before the trapIn-th change from now.
	trapIn int
	trap   func()
}

// rename also creates, without from, and removes, without to.
type rename struct {
	from, to string
	file     *inode
}

type inode struct {
	cached, stored []byte
	dirty          []extent
	// vouched is where the last synced batch starts. Damage before it can be told from a torn write.
	vouched int
	flips   []flip
}

type extent struct{ from, to int }

type flip struct {
	offset int
	mask   byte
}

// tearBytes is the most that the disk writes atomically.
const tearBytes = 512

const highWaterPath = journalDir + "/0000000000000000.highwater"

var (
	errDisk     = errors.New("the disk failed")
	errSync     = fmt.Errorf("%w: input/output error", errDisk)
	errDiskFull = fmt.Errorf("%w: no space left on device", errDisk)
)

var (
	writesLost   = feat("disk: unsynced writes lost")
	writesTorn   = feat("disk: unsynced writes torn")
	renamesLost  = feat("disk: unsynced names lost")
	syncsFailed  = feat("disk: sync failed")
	syncsStalled = feat("disk: sync stalled")
	syncsSlowed  = feat("disk: sync slow")
	spaceRanOut  = feat("disk: write found no space")
	filesReused  = feat("disk: segment recycled")
)

func newDisk(w *world, name string) *disk {
	return &disk{w: w, name: name, names: map[string]*inode{}, storedNames: map[string]*inode{}}
}

func (d *disk) beforeChange() {
	if d.trapIn--; d.trapIn == 0 {
		d.trap()
	}
}

func (d *disk) full() bool { return d.w.now < d.fullUntil }

// spin takes the time of one sync.
func (d *disk) spin() {
	w := d.w
	d.beforeChange()
	switch {
	case w.now < d.stalledUntil:
		w.count(syncsStalled)
		w.sleep(d.stalledUntil - w.now)
	case w.now < d.slowUntil:
		w.count(syncsSlowed)
		w.sleep(w.upTo(200 * time.Millisecond))
	default:
		w.sleep(w.upTo(w.plan.syncTime))
	}
}

func (d *disk) failsSync() (fails bool) {
	if fails, d.failNextSync = d.failNextSync, false; fails {
		d.w.count(syncsFailed)
	}
	return fails
}

func (d *disk) cutPower() {
	for _, r := range d.renames {
		if d.w.oneIn(2) {
			r.apply(d.storedNames)
		} else {
			d.w.count(renamesLost)
		}
	}
	d.names, d.renames = maps.Clone(d.storedNames), nil
	for _, name := range slices.Sorted(maps.Keys(d.names)) {
		f := d.names[name]
		d.storeSome(f)
		f.cached = append(f.cached[:0], f.stored...)
	}
}

// storeSome writes none, all or any pieces of what is dirty, and may leave rubbish in others.
func (d *disk) storeSome(f *inode) {
	if len(f.dirty) == 0 {
		return
	}
	w := d.w
	percent, piece, kept, lost := pick(w.scheduler, 0, 50, 90, 100), pick(w.scheduler, tearBytes, 8*tearBytes), 0, 0
	for _, e := range f.dirty {
		for at := e.from; at < e.to; at += piece {
			part := extent{at, min(at+piece, e.to)}
			if w.random.IntN(100) < percent {
				f.store(part)
				kept++
				continue
			}
			if lost++; percent > 0 && w.oneIn(4) {
				f.store(part)
				copy(f.stored[part.from:part.to], noise(w.random.IntN(4096), piece))
			}
		}
	}
	w.trace("%s: the disk keeps %d of %d unsynced pieces", d.name, kept, kept+lost)
	if f.dirty = nil; kept == 0 {
		w.count(writesLost)
	} else if lost > 0 {
		w.count(writesTorn)
	}
}

func (f *inode) store(e extent) { f.stored = writeAt(f.stored, f.cached[e.from:e.to], e.from) }

func (f *inode) storeAll() {
	for _, e := range f.dirty {
		f.store(e)
	}
	f.dirty = nil
}

func writeAt(file, p []byte, offset int) []byte {
	if gap := offset - len(file); gap > 0 {
		file = append(file, make([]byte, gap)...)
	}
	return append(file, p[copy(file[offset:], p):]...)
}

func (f *inode) toggle(b flip) {
	f.cached[b.offset] ^= b.mask
	f.stored[b.offset] ^= b.mask
}

func (d *disk) segments() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(d.names)), func(name string) bool { return !strings.HasSuffix(name, ".seg") })
}

// flipBit damages a batch that has a synced one after it.
func (d *disk) flipBit() bool {
	names := d.segments()
	if len(names) == 0 {
		return false
	}
	name := pick(d.w.scheduler, names...)
	f := d.names[name]
	if f.vouched == 0 {
		return false
	}
	f.flips = append(f.flips, d.flipIn(name, extent{0, f.vouched}))
	return true
}

// flipLastBatch damages the first sector of the last synced batch. It spares a segment's header.
func (d *disk) flipLastBatch() bool {
	names := d.segments()
	name := names[len(names)-1]
	at := d.names[name].vouched
	if at > 0 {
		d.names[name].flips = append(d.names[name].flips, d.flipIn(name, extent{at, at + 8*tearBytes}))
	}
	return at > 0
}

// cutNewestSegment removes the newest segment, or cuts it off before the end of its last batch.
func (d *disk) cutNewestSegment() {
	names := d.segments()
	name := names[len(names)-1]
	if d.w.oneIn(3) {
		d.w.trace("%s: %s disappears", d.name, name)
		delete(d.names, name)
		delete(d.storedNames, name)
		return
	}
	f := d.names[name]
	length := d.w.random.IntN(f.vouched + tearBytes)
	d.w.trace("%s: %s is cut to %d bytes", d.name, name, length)
	f.cached, f.stored, f.vouched = f.cached[:length], f.stored[:length], 0
}

// writeBackHighWater stores the journal's high-water mark, as the kernel does some time after
// a process has ended. It reports false if the journal had synced the mark itself.
func (d *disk) writeBackHighWater() bool {
	f := d.names[highWaterPath]
	unsynced := len(f.dirty) > 0
	f.storeAll()
	return unsynced
}

func (d *disk) flipIn(name string, e extent) flip {
	b := flip{e.from + d.w.random.IntN(e.to-e.from), 1 << d.w.random.IntN(8)}
	d.w.trace("%s: a bit flips in %s at offset %d", d.name, name, b.offset)
	d.names[name].toggle(b)
	return b
}

func (d *disk) damaged() bool {
	return slices.ContainsFunc(d.segments(), func(name string) bool { return len(d.names[name].flips) > 0 })
}

// mend stands for putting back a good copy of the damaged files.
func (d *disk) mend() {
	for _, f := range d.names {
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

func (r rename) apply(names map[string]*inode) {
	if delete(names, r.from); r.to != "" {
		names[r.to] = r.file
	}
}

func (d *disk) Rename(from, to string) error {
	f := d.names[from]
	if f == nil {
		return &fs.PathError{Op: "rename", Path: from, Err: fs.ErrNotExist}
	}
	if path.Ext(from) == ".spare" && path.Ext(to) == ".seg" && strings.TrimSuffix(from, ".spare") != strings.TrimSuffix(to, ".seg") {
		d.w.count(filesReused)
	}
	d.change(rename{from, to, f})
	return nil
}

func (d *disk) change(r rename) {
	d.beforeChange()
	d.w.trace("%s: file %q becomes %q", d.name, r.from, r.to)
	r.apply(d.names)
	d.renames = append(d.renames, r)
}

func (d *disk) Remove(name string) error { return d.Rename(name, "") }
func (d *disk) List(string) ([]string, error) {
	return mapped(slices.Sorted(maps.Keys(d.names)), path.Base), nil
}
func (d *disk) OpenDir(p string) (vfs.File, error) { return &directory{disk: d, path: p}, nil }
func (*disk) MkdirAll(string, fs.FileMode) error   { return nil }
func (*disk) PathJoin(elements ...string) string   { return path.Join(elements...) }
func (*disk) PathDir(name string) string           { return path.Dir(name) }

func (d *disk) Open(name string, _ ...vfs.OpenOption) (vfs.File, error) {
	if d.names[name] == nil {
		return nil, &fs.PathError{Op: "open", Path: name, Err: fs.ErrNotExist}
	}
	return &file{disk: d, inode: d.names[name]}, nil
}

func (d *disk) Stat(name string) (vfs.FileInfo, error) {
	f, err := d.Open(name)
	if err != nil {
		return nil, err
	}
	return f.Stat()
}

func (d *disk) OpenReadWrite(name string, _ vfs.DiskWriteCategory, _ ...vfs.OpenOption) (vfs.File, error) {
	if d.names[name] == nil {
		d.change(rename{to: name, file: new(inode)})
	}
	return d.Open(name)
}
