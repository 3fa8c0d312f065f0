package node

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/keelmq/keelmq/internal/storage/store"
)

// watchedFS is the node's file system. It tells the watchdog that a start or a flush is getting on,
// and it stops a compaction or a snapshot before that takes the last of the disk.
type watchedFS struct {
	vfs.FS
	engine *Engine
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
	fs.engine.paths.start.Progress()
	return fs.FS.Open(name, options...)
}

func (fs watchedFS) Stat(name string) (vfs.FileInfo, error) {
	fs.engine.paths.start.Progress()
	return fs.FS.Stat(name)
}

func (fs watchedFS) Remove(name string) error {
	fs.engine.paths.start.Progress()
	return fs.FS.Remove(name)
}

func (fs watchedFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	e := fs.engine
	e.paths.start.Progress()
	var check func() error
	switch {
	case store.IsFlush(category):
		check = e.flushProgress
	case store.IsCompaction(category):
		e.pauseAfterStoppedCompaction()
		check = e.checkCompaction
	case e.dir != nil && strings.HasPrefix(name, e.dir.Incoming()):
		check = e.checkSnapshot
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

// flushProgress counts for the store's goroutine too, which waits for a flush once the memtables are full.
// If that goroutine is stuck for another reason it fills no more memtables, and the flushes end.
func (e *Engine) flushProgress() error {
	e.paths.flush.Progress()
	e.paths.apply.Progress()
	if c := e.cluster; c != nil {
		if since := c.storeSince.Load(); since != 0 {
			c.storeSince.CompareAndSwap(since, c.uptime(time.Now()))
		}
	}
	return nil
}

// checkCompaction lets a compaction use half of the room even on a disk that is fuller than its share allows,
// since only a compaction can empty such a disk.
func (e *Engine) checkCompaction() error {
	m, c := e.measure(), &e.compactions
	room := e.space.roomBytes(m)
	c.floorBytes.CompareAndSwap(0, max(m.reserveBytes/stepShare, min(m.reserveBytes/compactionShare, room/2)))
	if room >= c.floorBytes.Load() {
		return nil
	}
	if before := c.stoppedAt.Swap(new(time.Now())); before == nil || time.Since(*before) > time.Minute {
		e.cfg.Logger.Warn("a compaction of the store waits for room: consume or purge messages, or free some space")
	}
	if giveUp := c.giveUp.Load(); giveUp != nil {
		(*giveUp)()
	}
	return store.ErrStopCompaction
}

// sparing reports whether compactions should write as little, and free as much, as they can.
func (e *Engine) sparing() bool {
	stopped := e.compactions.stoppedAt.Load()
	return e.space.short() || stopped != nil && time.Since(*stopped) < time.Minute
}

func (e *Engine) pauseAfterStoppedCompaction() {
	if stopped := e.compactions.stoppedAt.Load(); stopped != nil {
		select {
		case <-time.After(compactionRetryDelay - time.Since(*stopped)):
		case <-e.ctx.Done():
		}
	}
}

func (e *Engine) checkSnapshot() error {
	if m := e.measure(); e.space.roomBytes(m) < m.reserveBytes/compactionShare {
		return errNoRoomForSnapshot
	}
	return nil
}
