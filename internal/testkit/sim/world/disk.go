package world

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// disk holds one data directory, behind a page cache that outlives a process and not
// a power cut. Pebble's own MemFS loses data in map order, which does not replay.
type disk struct {
	vfs.FS // nil: the node calls nothing else
	w      *world
	name   string
	root   *inode

	stalledUntil, slowUntil, fullUntil time.Duration
	// Until nearlyFullUntil, other programs leave only leftBytes free.
	nearlyFullUntil time.Duration
	leftBytes       int64
	failNextSync    bool
	// syncing counts the syncs of files and directories that are under way.
	syncing int
	// trap is called just before the trapIn-th change from now.
	trapIn int
	trap   func()
}

// rename is a change to a directory. Without from it creates a file, and without to it removes one.
type rename struct {
	from, to string
	file     *inode
}

// inode is a file or, if names is set, a directory.
type inode struct {
	names, storedNames map[string]*inode
	renames            []rename // since the directory's last sync
	db                 *database

	cached, stored []byte
	dirty          []extent
	// lastBatchAt is where the last synced batch starts. Damage before it can be told from a torn write.
	lastBatchAt int
	flips       []flip
}

type extent struct{ from, to int }

type flip struct {
	offset int
	mask   byte
}

// tearBytes is the most that the disk writes atomically.
const tearBytes = 512

const (
	dataDir       = "data"
	ballastPath   = dataDir + "/BALLAST"
	highWaterName = "0000000000000000.highwater"
)

var (
	errDisk     = errors.New("the disk failed")
	errSync     = fmt.Errorf("%w: input/output error", errDisk)
	errDiskFull = fmt.Errorf("%w: %w", errDisk, syscall.ENOSPC)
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
	ballastsUsed = feat("disk: ballast deleted on a full disk")
)

func newDisk(w *world, name string) *disk { return &disk{w: w, name: name, root: newDirectory()} }

func newDirectory() *inode {
	return &inode{names: map[string]*inode{}, storedNames: map[string]*inode{}}
}

// lookup returns nil if there is no such file.
func (d *disk) lookup(name string) *inode {
	f := d.root
	for element := range strings.SplitSeq(name, "/") {
		if f != nil && element != "." {
			f = f.names[element]
		}
	}
	return f
}

// journal returns the journal's directory, which is empty until it is made.
func (d *disk) journal() *inode { return cmp.Or(d.lookup(dataDir+"/journal"), new(inode)) }

func (d *disk) beforeChange() {
	if d.trapIn--; d.trapIn == 0 {
		d.trap()
	}
}

func (d *disk) full() bool { return d.w.now < d.fullUntil }

// awaitSync takes the time of one sync.
func (d *disk) awaitSync() {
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

// sync takes the time of a sync, and says whether it fails.
func (d *disk) sync() error {
	if d.awaitSync(); !d.failNextSync {
		return nil
	}
	d.failNextSync = false
	d.w.count(syncsFailed)
	return errSync
}

// cutPower takes a file, or a directory and all that is in it, back to what has reached the disk.
func (d *disk) cutPower(f *inode) {
	if f.names == nil {
		d.storeSome(f)
		f.cached = append(f.cached[:0], f.stored...)
		return
	}
	for _, r := range f.renames {
		if d.w.oneIn(2) {
			r.apply(f.storedNames)
		} else {
			d.w.count(renamesLost)
		}
	}
	f.names, f.renames = maps.Clone(f.storedNames), nil
	for _, name := range slices.Sorted(maps.Keys(f.names)) {
		d.cutPower(f.names[name])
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

// GetDiskUsage does not count the node's files, apart from the ballast. Faults decide how much is free.
func (d *disk) GetDiskUsage(string) (vfs.DiskUsage, error) {
	const totalBytes = 64 << 30
	free := int64(totalBytes / 2)
	switch {
	case d.full():
		free = 0
	case d.w.now < d.nearlyFullUntil:
		free = d.leftBytes
	case d.w.plan.tightDisks:
		free = d.w.plan.tuning.ReserveBytes * 5 / 2
	}
	if ballast := d.lookup(ballastPath); ballast != nil {
		free = max(0, free-int64(len(ballast.cached)))
	}
	return vfs.DiskUsage{TotalBytes: totalBytes, AvailBytes: uint64(free)}, nil
}
