package engine

import (
	"fmt"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/keelmq/keelmq/internal/core"
	"github.com/keelmq/keelmq/internal/store"
)

const (
	flushCheckPeriod = 100 * time.Millisecond
	// maxJournalBytes is how much a start may have to replay before a flush is forced.
	maxJournalBytes = 64 << 20
	// idleFlushDelay is how long the log must be quiet before the store is flushed anyway.
	idleFlushDelay = 2 * time.Second

	reclaimPeriod = 2 * time.Second
	// reclaimSlackBytes is the garbage that is not worth a compaction.
	reclaimSlackBytes = 8 << 20

	diskCheckPeriod = 100 * time.Millisecond
	// maxReserveBytes is the free space below which sends are refused. It leaves
	// room for the flushes and compactions without which nothing could be removed.
	maxReserveBytes = 512 << 20
)

// every calls f once per period until the node stops or f fails.
func (e *Engine) every(period time.Duration, f func() error) error {
	ticker := time.NewTicker(period)
	defer ticker.Stop()
	for {
		select {
		case <-e.ctx.Done():
			return nil
		case <-ticker.C:
			if err := f(); err != nil {
				return err
			}
		}
	}
}

func (e *Engine) everyKeepingStore(period time.Duration, f func() error) error {
	return e.every(period, func() error { return e.keepingStore(f) })
}

// runFlusher lets the journal be cut. The store is durable only up to its last
// flush, and a store that only holds writes back would never flush by itself.
func (e *Engine) runFlusher() error {
	var last uint64
	var quiet time.Duration
	return e.everyKeepingStore(flushCheckPeriod, func() (err error) {
		committed := e.committed.Load()
		if quiet += flushCheckPeriod; committed != last {
			last, quiet = committed, 0
		}
		if committed == e.flushed.Load() {
			return nil
		}
		flushed, err := e.store.FlushedIndex()
		if err == nil && flushed == e.flushed.Load() && (quiet >= idleFlushDelay || e.journalBytes.Load() > maxJournalBytes) {
			flushed, err = e.flush()
		}
		if err == nil && flushed > e.flushed.Load() {
			e.flushed.Store(flushed)
			e.wakeLog.notify()
		}
		return err
	})
}

func (e *Engine) flush() (flushed uint64, err error) {
	if err := e.withStore((*store.Store).WriteOut); err != nil {
		return 0, err
	}
	if e.paths.flush.Do(func() { err = e.store.Flush() }); err != nil {
		return 0, fmt.Errorf("flush the store: %w", err)
	}
	return e.store.FlushedIndex()
}

// runReclaimer gives back the disk of removed messages, which Pebble would keep
// until later writes happened to compact it.
func (e *Engine) runReclaimer() error {
	// The last run may have left garbage, so the first look counts as a change.
	reclaimed, last := ^uint64(0), uint64(0)
	return e.everyKeepingStore(reclaimPeriod, func() error {
		var usage store.Usage
		if err := e.withStore(func(s *store.Store) error { usage = s.Usage(); return nil }); err != nil {
			return err
		}
		deleted, quiet := usage.DeletedBytes-reclaimed, usage.DeletedBytes == last
		if last = usage.DeletedBytes; deleted == 0 {
			return nil
		}
		disk := e.store.DiskBytes()
		if disk < usage.LiveBytes+usage.LiveBytes/2+reclaimSlackBytes || !quiet && deleted < max(disk/2, maxJournalBytes) {
			return nil
		}
		reclaimed = usage.DeletedBytes
		if err := e.withStore((*store.Store).WriteOut); err != nil {
			return err
		}
		return e.store.Compact(e.ctx)
	})
}

// runDiskWatch refuses sends while the disk is nearly full.
func (e *Engine) runDiskWatch() error {
	full := false
	return e.every(diskCheckPeriod, func() error {
		usage, err := e.cfg.FS.GetDiskUsage(e.cfg.Dir)
		if err != nil {
			return nil //nolint:nilerr // not every file system can tell, and a real failure shows in the next write
		}
		reserve := min(maxReserveBytes, usage.TotalBytes/3)
		if full == (usage.AvailBytes < reserve) {
			return nil
		}
		var reason error
		if full = !full; full {
			reason = fmt.Errorf("the broker's disk is full (less than %s free): consume or purge messages, or free some space", humanize.IBytes(reserve))
			e.cfg.Logger.Warn("the disk is nearly full, so sends wait", "free", humanize.IBytes(usage.AvailBytes), "reserve", humanize.IBytes(reserve))
		} else {
			e.cfg.Logger.Info("the disk has room again")
		}
		e.mu.Lock()
		defer e.mu.Unlock()
		if e.diskFull = reason; e.term != nil {
			e.term.turn(func(c *core.Core) { c.SetDiskFull(reason) })
		}
		return nil
	})
}

// DiskSpace returns the size of the data directory's file system and how much of it
// is free, or zeros if it cannot tell.
func (e *Engine) DiskSpace() (totalBytes, freeBytes int64) {
	usage, err := e.cfg.FS.GetDiskUsage(e.cfg.Dir)
	if err != nil {
		return 0, 0
	}
	return int64(usage.TotalBytes), int64(usage.AvailBytes)
}
