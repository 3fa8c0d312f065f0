package node

import (
	"context"
	"fmt"
	"time"

	"github.com/keelmq/keelmq/internal/storage/store"
)

const (
	flushCheckPeriod = 100 * time.Millisecond
	// idleFlushDelay is how long the log must be quiet before the store is flushed anyway.
	idleFlushDelay = 2 * time.Second

	// reclaimPeriod is how often the reclaimer looks for garbage, unless room is short.
	reclaimPeriod = 2 * time.Second
	// reclaimSlackBytes is the garbage that is not worth a compaction, unless room is short.
	reclaimSlackBytes = 8 << 20
)

// every calls f once per period until the node stops or f fails.
func (e *Engine) every(period time.Duration, f func() error) error {
	return e.everyOrWoken(period, nil, f)
}

// everyOrWoken is every, and also calls f at each signal.
func (e *Engine) everyOrWoken(period time.Duration, wake signal, f func() error) error {
	ticker := time.NewTicker(period)
	defer ticker.Stop()
	for {
		select {
		case <-e.ctx.Done():
			return nil
		case <-ticker.C:
		case <-wake:
		}
		if err := f(); err != nil {
			return err
		}
	}
}

// runFlusher lets the journal be cut. The store is durable only up to its last
// flush, and a store that only holds writes back would never flush by itself.
func (e *Engine) runFlusher() error {
	var last uint64
	changed := time.Now()
	flushIfDue := func() error {
		committed, due := e.committed.Load(), e.space.needsFlush()
		if committed != last {
			last, changed = committed, time.Now()
		}
		if committed == e.flushed.Load() && !due {
			return nil
		}
		flushed, err := e.store.FlushedIndex()
		if err != nil {
			return err
		}
		m := e.space.latest.Load()
		longJournal := e.journalBytes.Load() > min(m.reserveBytes/journalShare, m.flushBytes())
		if due || flushed == e.flushed.Load() && (longJournal || time.Since(changed) >= idleFlushDelay) {
			if flushed, err = e.flush(); err != nil {
				return err
			}
		}
		if flushed > e.flushed.Load() {
			e.flushed.Store(flushed)
			e.wakeLog.notify()
		}
		return nil
	}
	return e.everyOrWoken(flushCheckPeriod, e.wakeFlusher, func() error { return e.keepingStore(flushIfDue) })
}

func (e *Engine) flush() (flushed uint64, err error) {
	var stored int64
	if err := e.withStore(func(s *store.Store) error { stored = e.space.stored.Load(); return s.WriteOut() }); err != nil {
		return 0, err
	}
	if e.paths.flush.Do(func() { err = e.store.Flush() }); err != nil {
		return 0, fmt.Errorf("flush the store: %w", err)
	}
	e.space.flushed.Store(stored)
	e.wakeDiskWatch.notify()
	return e.store.FlushedIndex()
}

// runReclaimer gives back the disk of removed messages, which Pebble would keep
// until later writes happened to compact it.
func (e *Engine) runReclaimer() error {
	// The last run may have left garbage, so the first look counts as a change.
	reclaimed, last := ^uint64(0), uint64(0)
	looked := time.Now()
	reclaimIfDue := func() error {
		short, regular := e.space.short(), time.Since(looked) >= reclaimPeriod
		if !short && !regular {
			return nil
		}
		var usage store.Usage
		if err := e.withStore(func(s *store.Store) error { usage = s.Usage(); return nil }); err != nil {
			return err
		}
		deleted, quiet := usage.DeletedBytes-reclaimed, usage.DeletedBytes == last
		if regular {
			looked, last = time.Now(), usage.DeletedBytes
			e.kv.Tidy()
		}
		reserve := uint64(e.space.latest.Load().reserveBytes)
		if deleted == 0 || !regular && deleted < reserve/stepShare {
			return nil
		}
		if !short {
			disk := e.store.DiskBytes()
			if disk < usage.LiveBytes+usage.LiveBytes/2+reclaimSlackBytes || !quiet && deleted < max(disk/2, reserve/journalShare) {
				return nil
			}
		}
		whole, err := e.compact()
		if whole {
			reclaimed = usage.DeletedBytes
		}
		return err
	}
	return e.every(diskCheckPeriod, func() error { return e.keepingStore(reclaimIfDue) })
}

// compact works through the store a range at a time, because a compaction frees its input only
// after it has written all its output. It reports false if a range had to be left for lack of room.
func (e *Engine) compact() (whole bool, err error) {
	if err := e.withStore((*store.Store).WriteOut); err != nil {
		return false, err
	}
	whole = true
	for _, keys := range e.kv.Ranges(e.space.roomBytes(e.measure()) / 8) {
		ctx, cancel := context.WithCancel(e.ctx)
		e.compactions.giveUp.Store(&cancel)
		err := e.kv.Compact(ctx, keys)
		gaveUp := ctx.Err() != nil && e.ctx.Err() == nil
		cancel()
		if err != nil && !gaveUp {
			return false, err
		}
		whole = whole && err == nil
		e.wakeDiskWatch.notify()
	}
	return whole, nil
}
