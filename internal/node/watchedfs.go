package node

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/keelmq/keelmq/internal/storage/store"
	"github.com/keelmq/keelmq/watchdog"
)

// watchedFS is the node's file system. It tells the watchdog that a start or a flush makes progress,
// and it stops a compaction or a snapshot before that takes the last of the disk.
type watchedFS struct {
	vfs.FS
	node *Node
}

// compactions is what watchedFS knows of the store's compactions, which run one at a time.
type compactions struct {
	// floorBytes is the room that the current one must leave. It is zero until that one has written enough to be checked.
	floorBytes atomic.Int64
	// stoppedAt is when one was last stopped for lack of room.
	stoppedAt atomic.Pointer[time.Time]
	// giveUp ends the reclaimer's wait for a compaction, which Pebble would try again without end.
	giveUp atomic.Pointer[context.CancelFunc]
}

const (
	// compactionRetryDelay is the pause after a compaction was stopped. Pebble itself makes none.
	compactionRetryDelay = time.Second
	// checkedWriteBytes is how much a file may grow between two measurements.
	checkedWriteBytes = 64 << 10
)

var errNoRoomForSnapshot = errors.New("the disk has no room for a snapshot beside this node's data: free some space, or empty the data directory so that the node joins anew")

func (fs watchedFS) Unwrap() vfs.FS { return fs.FS }

func (fs watchedFS) Open(name string, options ...vfs.OpenOption) (vfs.File, error) {
	fs.node.paths.start.Progress()
	file, err := fs.FS.Open(name, options...)
	if err != nil || !strings.HasSuffix(name, ".seg") {
		return file, err
	}
	return segmentFile{file, fs.node.paths.start}, nil
}

// segmentFile counts each read as progress, because a start reads every segment of the journal in full.
type segmentFile struct {
	vfs.File
	start *watchdog.Path
}

func (f segmentFile) ReadAt(p []byte, offset int64) (int, error) {
	f.start.Progress()
	return f.File.ReadAt(p, offset)
}

func (fs watchedFS) Stat(name string) (vfs.FileInfo, error) {
	fs.node.paths.start.Progress()
	return fs.FS.Stat(name)
}

func (fs watchedFS) Remove(name string) error {
	fs.node.paths.start.Progress()
	return fs.FS.Remove(name)
}

func (fs watchedFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	n := fs.node
	n.paths.start.Progress()
	var check func() error
	switch {
	case store.IsFlush(category):
		check = n.store.noteFlushProgress
	case store.IsCompaction(category):
		n.disk.pauseAfterStoppedCompaction()
		check = n.disk.checkCompaction
	case n.dir != nil && strings.HasPrefix(name, n.dir.Incoming()):
		check = n.disk.checkSnapshot
	}
	file, err := fs.FS.Create(name, category)
	if err != nil || check == nil {
		return file, err
	}
	return &watchedFile{File: file, check: check}, nil
}

// watchedFile calls check as the file grows.
type watchedFile struct {
	vfs.File
	check          func() error
	uncheckedBytes int
}

func (f *watchedFile) Write(p []byte) (int, error) {
	if f.uncheckedBytes += len(p); f.uncheckedBytes >= checkedWriteBytes {
		f.uncheckedBytes = 0
		if err := f.check(); err != nil {
			return 0, err
		}
	}
	return f.File.Write(p)
}

// noteFlushProgress counts for the store's goroutine too, which waits for a flush once the memtables are full.
// If that goroutine is stuck for another reason it fills no more memtables, and the flushes end.
func (s *storeLoop) noteFlushProgress() error {
	s.paths.flush.Progress()
	s.paths.apply.Progress()
	if at := s.progressAt.Load(); at != 0 {
		s.progressAt.CompareAndSwap(at, s.uptime(s.now()))
	}
	return nil
}

func (d *disk) compactionBegan() { d.compactions.floorBytes.Store(0) }

// checkCompaction lets a compaction use half of the room even on a disk that is fuller than its share allows,
// since only a compaction can empty such a disk.
func (d *disk) checkCompaction() error {
	m, c := d.measure(), &d.compactions
	room := d.roomBytes(m)
	c.floorBytes.CompareAndSwap(0, max(m.reserveBytes/stepShare, min(m.reserveBytes/compactionShare, room/2)))
	if room >= c.floorBytes.Load() {
		return nil
	}
	if before := c.stoppedAt.Swap(new(d.now())); before == nil || d.since(*before) > time.Minute {
		d.logger.Warn("a compaction of the store waits for room: consume or purge messages, or free some space")
	}
	if giveUp := c.giveUp.Load(); giveUp != nil {
		(*giveUp)()
	}
	return store.ErrStopCompaction
}

// compactSparingly reports whether compactions should write as little, and free as much, as they can.
func (d *disk) compactSparingly() bool {
	stopped := d.compactions.stoppedAt.Load()
	return d.short() || stopped != nil && d.since(*stopped) < time.Minute
}

func (d *disk) pauseAfterStoppedCompaction() {
	if stopped := d.compactions.stoppedAt.Load(); stopped != nil {
		d.sleep(compactionRetryDelay-d.since(*stopped), d.Done())
	}
}

func (d *disk) checkSnapshot() error {
	if m := d.measure(); d.roomBytes(m) < m.reserveBytes/compactionShare {
		return errNoRoomForSnapshot
	}
	return nil
}
