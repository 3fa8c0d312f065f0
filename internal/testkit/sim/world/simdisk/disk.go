// Package simdisk is the simulation's disk, and the key-value database on it. Both lose what a crash would lose.
package simdisk

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// Host is the simulation that a disk is part of.
type Host interface {
	Elapsed() time.Duration
	Sleep(time.Duration)
	Random() *rand.Rand
	Trace(format string, args ...any)
	Count(Outcome)
}

// Config describes a disk that has no fault.
type Config struct {
	Name string
	// SyncTime is the longest that a sync takes.
	SyncTime  time.Duration
	FreeBytes int64
	// BatchesPerFlush is how rarely a database flushes by itself.
	BatchesPerFlush int
	// Written is called after each batch that is written to an open database.
	Written func(Version)
}

// Disk holds one data directory, behind a page cache that outlives a process and not a power cut.
// Pebble's own MemFS loses data in map order, which does not replay. Set its fields to inject faults.
type Disk struct {
	vfs.FS // nil: the node calls nothing else
	host   Host
	cfg    Config
	root   *inode
	// DB is the database that was opened last.
	DB *Database

	StalledUntil, SlowUntil, FullUntil time.Duration
	// Until NearlyFullUntil, other programs leave only LeftBytes free.
	NearlyFullUntil time.Duration
	LeftBytes       int64
	FailNextSync    bool
	// syncing counts the syncs of files and directories that are under way.
	syncing int
	// Trap is called just before the TrapIn-th change from now.
	TrapIn int
	Trap   func()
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
	db                 *Database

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
	DataDir       = "data"
	ballastPath   = DataDir + "/BALLAST"
	highWaterName = "0000000000000000.highwater"
)

var (
	ErrInjected = errors.New("the disk failed")
	errSync     = fmt.Errorf("%w: input/output error", ErrInjected)
	errDiskFull = fmt.Errorf("%w: %w", ErrInjected, syscall.ENOSPC)
)

var (
	writesLost       = outcome("disk: unsynced writes lost")
	writesTorn       = outcome("disk: unsynced writes torn")
	renamesLost      = outcome("disk: unsynced names lost")
	syncsFailed      = outcome("disk: sync failed")
	syncsStalled     = outcome("disk: sync stalled")
	syncsSlowed      = outcome("disk: sync slow")
	spaceRanOut      = outcome("disk: write found no space")
	filesReused      = outcome("disk: segment recycled")
	ballastsUsed     = outcome("disk: ballast deleted on a full disk")
	batchesForgotten = outcome("node: unflushed store batches lost")
)

// Outcome is an effect of a fault. It is an index into Outcomes.
type Outcome int

// Outcomes names each Outcome.
var Outcomes []string

func outcome(name string) Outcome {
	Outcomes = append(Outcomes, name)
	return Outcome(len(Outcomes) - 1)
}

// New returns an empty disk.
func New(host Host, cfg Config) *Disk {
	return &Disk{host: host, cfg: cfg, root: newDirectory(), DB: new(Database)}
}

func (d *Disk) intN(n int) int { return d.host.Random().IntN(n) }

func (d *Disk) oneIn(n int) bool { return d.intN(n) == 0 }

func (d *Disk) sleepUpTo(limit time.Duration) {
	d.host.Sleep(time.Duration(d.host.Random().Int64N(int64(limit) + 1)))
}

func pick[T any](d *Disk, from ...T) T { return from[d.intN(len(from))] }

// EndProcess forgets what only the memory of the disk's user held.
func (d *Disk) EndProcess() {
	if d.DB.live.serial != d.DB.flushed.serial {
		d.host.Count(batchesForgotten)
	}
	d.DB.live, d.syncing = d.DB.flushed, 0
}

// Syncing reports whether a sync of a file or a directory is under way.
func (d *Disk) Syncing() bool { return d.syncing > 0 }

// CutPower loses or tears all that has not been synced.
func (d *Disk) CutPower() { d.cutPower(d.root) }

// JournalFiles counts the files in the journal's directory.
func (d *Disk) JournalFiles() int { return len(d.journal().names) }

func newDirectory() *inode {
	return &inode{names: map[string]*inode{}, storedNames: map[string]*inode{}}
}

// lookup returns nil if there is no such file.
func (d *Disk) lookup(name string) *inode {
	f := d.root
	for element := range strings.SplitSeq(name, "/") {
		if f != nil && element != "." {
			f = f.names[element]
		}
	}
	return f
}

// journal returns the journal's directory, which is empty until it is made.
func (d *Disk) journal() *inode { return cmp.Or(d.lookup(DataDir+"/journal"), new(inode)) }

func (d *Disk) beforeChange() {
	if d.TrapIn--; d.TrapIn == 0 {
		d.Trap()
	}
}

func (d *Disk) full() bool { return d.host.Elapsed() < d.FullUntil }

// awaitSync takes the time of one sync.
func (d *Disk) awaitSync() {
	d.beforeChange()
	switch {
	case d.host.Elapsed() < d.StalledUntil:
		d.host.Count(syncsStalled)
		d.host.Sleep(d.StalledUntil - d.host.Elapsed())
	case d.host.Elapsed() < d.SlowUntil:
		d.host.Count(syncsSlowed)
		d.sleepUpTo(200 * time.Millisecond)
	default:
		d.sleepUpTo(d.cfg.SyncTime)
	}
}

// sync takes the time of a sync, and says whether it fails.
func (d *Disk) sync() error {
	if d.awaitSync(); !d.FailNextSync {
		return nil
	}
	d.FailNextSync = false
	d.host.Count(syncsFailed)
	return errSync
}

// cutPower takes a file, or a directory and all that is in it, back to what has reached the disk.
func (d *Disk) cutPower(f *inode) {
	if f.names == nil {
		d.storeSome(f)
		f.cached = append(f.cached[:0], f.stored...)
		return
	}
	for _, r := range f.renames {
		if d.oneIn(2) {
			r.apply(f.storedNames)
		} else {
			d.host.Count(renamesLost)
		}
	}
	f.names, f.renames = maps.Clone(f.storedNames), nil
	for _, name := range slices.Sorted(maps.Keys(f.names)) {
		d.cutPower(f.names[name])
	}
}

// storeSome writes none, all or any pieces of what is dirty, and may leave rubbish in others.
func (d *Disk) storeSome(f *inode) {
	if len(f.dirty) == 0 {
		return
	}
	percent, piece, kept, lost := pick(d, 0, 50, 90, 100), pick(d, tearBytes, 8*tearBytes), 0, 0
	for _, e := range f.dirty {
		for at := e.from; at < e.to; at += piece {
			part := extent{at, min(at+piece, e.to)}
			if d.intN(100) < percent {
				f.store(part)
				kept++
				continue
			}
			if lost++; percent > 0 && d.oneIn(4) {
				f.store(part)
				for i := part.from; i < part.to; i++ {
					f.stored[i] = byte(d.intN(256))
				}
			}
		}
	}
	d.host.Trace("%s: the disk keeps %d of %d unsynced pieces", d.cfg.Name, kept, kept+lost)
	if f.dirty = nil; kept == 0 {
		d.host.Count(writesLost)
	} else if lost > 0 {
		d.host.Count(writesTorn)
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
func (d *Disk) GetDiskUsage(string) (vfs.DiskUsage, error) {
	free := d.cfg.FreeBytes
	switch {
	case d.full():
		free = 0
	case d.host.Elapsed() < d.NearlyFullUntil:
		free = d.LeftBytes
	}
	if ballast := d.lookup(ballastPath); ballast != nil {
		free = max(0, free-int64(len(ballast.cached)))
	}
	return vfs.DiskUsage{TotalBytes: 64 << 30, AvailBytes: uint64(free)}, nil
}
