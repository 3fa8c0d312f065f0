package node

import (
	"context"
	"time"

	"github.com/keelmq/keelmq/internal/broker"
	"github.com/keelmq/keelmq/internal/storage/raftlog"
	"github.com/keelmq/keelmq/internal/storage/record"
	"github.com/keelmq/keelmq/internal/storage/store"
)

// storeInbox is the store's work, done in the order of the fields.
type storeInbox struct {
	entries []raftlog.Entry
	load    bool
	scratch []record.Op
	reads   []record.Read
	tasks   []func()
	bytes   int
}

// storeWakeBytes is how much may gather before the store is woken for it.
// Nothing waits for a write to the store, except a read, which wakes it.
const storeWakeBytes = 256 << 10

// addToInbox counts something that was added. The caller holds the lock.
func (e *Engine) addToInbox(bytes int) {
	e.inbox.bytes += bytes
	e.storeBytes += bytes
	if e.inbox.bytes >= storeWakeBytes {
		e.wakeStore.notify()
	}
}

func (e *Engine) runStore() error {
	var work storeInbox
	for {
		select {
		case <-e.wakeStore:
		case <-e.ctx.Done():
			return nil
		}
		e.mu.Lock()
		t := e.term
		work, e.inbox = e.inbox, storeInbox{entries: work.entries[:0], scratch: work.scratch[:0], reads: work.reads[:0]}
		e.mu.Unlock()
		e.storeBegan = time.Now()
		e.cluster.storeBusy(true)
		if err := e.doStoreWork(t, work); err != nil {
			return err
		}
		e.cluster.storeBusy(false)
		clear(work.scratch)
		clear(work.reads)
		e.mu.Lock()
		e.storeBytes -= work.bytes
		e.checkRoom()
		if t := e.term; t != nil && t.core != nil && t.core.HasRecords() {
			e.wakeLog.notify()
		}
		e.mu.Unlock()
	}
}

func (e *Engine) doStoreWork(t *Term, work storeInbox) (err error) {
	var state *record.State
	e.paths.apply.Do(func() {
		if err = e.applyEntries(work.entries); err == nil && work.load {
			state, err = e.store.Load()
		}
		if err == nil {
			err = e.applyScratch(work.scratch)
		}
	})
	if err != nil {
		return err
	}
	if state != nil {
		e.startCore(t, state)
	}
	for _, r := range work.reads {
		var page record.Page
		e.cluster.storeBusy(true)
		if e.paths.apply.Do(func() { page, err = e.store.Read(r) }); err != nil {
			return err
		}
		e.mu.Lock()
		t.turn(func(c *broker.Core) { c.Page(page) })
		e.mu.Unlock()
	}
	for _, task := range work.tasks {
		e.cluster.storeBusy(true)
		e.paths.apply.Do(task)
	}
	return nil
}

func (e *Engine) applyEntries(entries []raftlog.Entry) error {
	for i, entry := range entries {
		before := e.store.WrittenBytes()
		if err := e.store.Apply(store.Applied{Index: entry.Index, Term: entry.Term, Membership: entry.Membership}, entry.Data); err != nil {
			return err
		}
		entries[i] = raftlog.Entry{}
		e.unappliedBytes.Add(-int64(len(entry.Data)))
		e.storeMoved.notify()
		e.wrote(e.store.WrittenBytes() - before)
	}
	return nil
}

func (e *Engine) applyScratch(ops []record.Op) error {
	for i := range ops {
		before := e.store.WrittenBytes()
		if err := e.store.ApplyScratch(ops[i : i+1]); err != nil {
			return err
		}
		e.wrote(e.store.WrittenBytes() - before)
	}
	return nil
}

// wrote follows each write. Reads wait behind writes, so a long run of writes is progress for the queues too.
func (e *Engine) wrote(bytes int64) {
	e.space.stored.Add(bytes)
	e.storeProgress()
	if time.Since(e.storeBegan) >= longTurn {
		e.paths.dispatch.Progress()
	}
}

func (e *Engine) storeProgress() {
	e.paths.apply.Progress()
	e.cluster.storeBusy(true)
}

func (e *Engine) startCore(t *Term, state *record.State) {
	defer e.failOnPanic()
	cfg := e.cfg.Core
	cfg.BrokerID, cfg.Clustered, cfg.Logger = e.BrokerID(), e.Clustered(), e.cfg.Logger
	cfg.TurnProgress, cfg.ReadProgress = t.turnProgress, e.storeProgress
	c := broker.New(cfg, t.number, state, time.Now())
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.term != t {
		return
	}
	t.core = c
	t.turn(func(*broker.Core) {})
	e.serving.Store(t)
	if e.cluster != nil {
		e.cluster.door.update(func(f *doorFacts) { f.served = t })
	}
	close(e.termReady)
	e.termReady = make(chan struct{})
}

// withStore runs f on the store's goroutine, after all that is committed so far is applied.
func (e *Engine) withStore(f func(*store.Store) error) error {
	result := make(chan error, 1)
	e.mu.Lock()
	e.inbox.tasks = append(e.inbox.tasks, func() {
		if e.ctx.Err() == nil { // or else a failed snapshot may have left it closed
			result <- f(e.store)
		}
	})
	e.mu.Unlock()
	e.wakeStore.notify()
	select {
	case err := <-result:
		return err
	case <-e.ctx.Done():
		return context.Cause(e.ctx)
	}
}

// keepingStore runs f, which may call the store's methods for any goroutine, while no snapshot replaces it.
func (e *Engine) keepingStore(f func() error) error {
	e.storeKept.RLock()
	defer e.storeKept.RUnlock()
	if e.ctx.Err() != nil {
		return context.Cause(e.ctx)
	}
	return f()
}
