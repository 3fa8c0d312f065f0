package node

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/keelmq/keelmq/internal/broker/memory"
	"github.com/keelmq/keelmq/internal/node/lock"
	"github.com/keelmq/keelmq/internal/node/sched"
	"github.com/keelmq/keelmq/internal/storage/raftlog"
	"github.com/keelmq/keelmq/internal/storage/record"
	"github.com/keelmq/keelmq/internal/storage/store"
)

// storeLoop is the goroutine that applies committed entries to the store and reads pages from it.
// Two more goroutines, in reclaim.go, flush and compact the store.
type storeLoop struct {
	*runner
	node              *Node
	wake, wakeFlusher sched.Signal

	// db and state belong to the store's goroutine. Other goroutines reach them through do or whileOpen.
	db    Database
	state *store.Store
	// users is shared by the callers of whileOpen, and locked by whoever closes db.
	users lock.Waiting
	// workBegan is when the store's goroutine took its current work from the inbox.
	workBegan time.Time

	// flushed is the last index that is durable in the store.
	flushed atomic.Uint64
	// unappliedBytes is the size of the committed entries that the store has not applied yet.
	unappliedBytes atomic.Int64
	// logWaits is set when the log wants to be woken after the next applied entry.
	logWaits atomic.Bool
	// progressAt is the uptime at which the store's goroutine last made progress, or zero while it is idle or needs the broker's lock.
	progressAt atomic.Int64
}

// storeWork is done in the order of its fields.
type storeWork struct {
	entries []raftlog.Entry
	// load asks for the state that term's broker starts from.
	load     bool
	unlogged []record.Op
	reads    []record.Read
	tasks    []func()

	// term asked for the load and the reads.
	term  *Term
	bytes int
}

func newStoreLoop(n *Node) *storeLoop {
	return &storeLoop{runner: n.runner, node: n, wake: n.newSignal(), wakeFlusher: n.newSignal(), users: lock.Waiting{Scheduler: n.env.Scheduler}}
}

func (s *storeLoop) open() (err error) {
	n := s.node
	s.db, err = s.env.Databases.Open(store.PebbleConfig{
		FS: n.cfg.FS, Dir: n.dir.Store(), MemoryBytes: memory.Store.Of(n.cfg.MemoryBytes), Logger: s.logger, Failed: s.Fail,
		StepBytes: n.disk.StepBytes(), DiskShort: n.disk.CompactSparingly, CompactionBegan: n.disk.CompactionBegan,
	})
	if err != nil {
		return err
	}
	if s.state, err = store.Open(s.db, s.env.Tuning.WriteBufferBytes); err != nil {
		return err
	}
	n.log.committed.Store(s.state.Applied().Index)
	s.flushed.Store(s.state.Applied().Index)
	if o := s.env.Observer; o != nil {
		o.StoreOpened(s.state)
	}
	return s.tellSettings(SettingsFollower.Stored)
}

func (s *storeLoop) run() error {
	var work storeWork
	for d := s.node.driver; s.wait(s.wake, s.Done()); {
		work = d.takeStoreWork(work)
		if err := s.doWork(work); err != nil {
			return err
		}
		s.progressAt.Store(0)
		s.countWriteBuffer()
		clear(work.unlogged)
		clear(work.reads)
		d.storeWorkDone(work.bytes)
	}
	return nil
}

func (s *storeLoop) doWork(work storeWork) (err error) {
	var state *record.State
	s.workBegan = s.now()
	s.step(func() {
		if err = s.applyEntries(work.entries); err == nil {
			err = s.tellSettings(SettingsFollower.Stored)
		}
		if err == nil && work.load {
			state, err = s.state.Load()
		}
		if err == nil {
			err = s.applyUnlogged(work.unlogged)
		}
	})
	if err != nil {
		return err
	}
	if state != nil {
		s.progressAt.Store(0) // large settings take a while, and that is not a stuck store
		if err := s.tellSettings(SettingsFollower.BeforeTerm); err != nil {
			return err
		}
		s.pause(StoreHasResult)
		s.node.driver.startBroker(work.term, state)
	}
	for _, r := range work.reads {
		var page record.Page
		if s.step(func() { page, err = s.state.Read(r) }); err != nil {
			return err
		}
		s.pause(StoreHasResult)
		s.progressAt.Store(0) // a long locked call is not a stuck store
		s.node.driver.deliverPage(work.term, page)
	}
	for _, task := range work.tasks {
		s.step(task)
	}
	return nil
}

// step runs one piece of work under the watchdog.
func (s *storeLoop) step(f func()) {
	s.progressAt.Store(s.uptime(s.now()))
	s.pause(StoreBeginsStep)
	s.paths.apply.Do(f)
}

func (s *storeLoop) applyEntries(entries []raftlog.Entry) error {
	for i, entry := range entries {
		if o := s.env.Observer; o != nil {
			o.Applying(entry)
		}
		before := s.state.WrittenBytes()
		if err := s.state.Apply(store.Applied{Index: entry.Index, Term: entry.Term, Membership: entry.Membership}, entry.Data); err != nil {
			return err
		}
		entries[i] = raftlog.Entry{}
		s.unappliedBytes.Add(-int64(len(entry.Data)))
		if s.logWaits.Swap(false) {
			s.node.log.wake.Notify()
		}
		s.wrote(s.state.WrittenBytes() - before)
	}
	return nil
}

func (s *storeLoop) applyUnlogged(ops []record.Op) error {
	for i := range ops {
		before := s.state.WrittenBytes()
		if err := s.state.ApplyUnlogged(ops[i : i+1]); err != nil {
			return err
		}
		s.wrote(s.state.WrittenBytes() - before)
	}
	return nil
}

// wrote follows each write. Reads wait behind writes, so a long run of writes is progress for the queues too.
func (s *storeLoop) wrote(bytes int64) {
	s.node.disk.Stored.Add(bytes)
	if s.noteProgress().Sub(s.workBegan) >= longWork {
		s.paths.dispatch.Progress()
	}
}

// noteProgress is for the store's goroutine. It returns the time.
func (s *storeLoop) noteProgress() time.Time {
	now := s.now()
	s.paths.apply.Progress()
	s.progressAt.Store(s.uptime(now))
	return now
}

// stuckFor returns how long the store's goroutine has been working without progress.
func (s *storeLoop) stuckFor() time.Duration {
	at := s.progressAt.Load()
	if at == 0 {
		return 0
	}
	return time.Duration(s.uptime(s.now()) - at)
}

// behindBy reports whether more than the given bytes are committed and not yet applied.
// If so, the store wakes the log's goroutine when it has applied the next entry.
func (s *storeLoop) behindBy(bytes int) bool {
	if s.unappliedBytes.Load() <= int64(bytes) {
		return false
	}
	s.logWaits.Store(true)
	return s.unappliedBytes.Load() > int64(bytes) // the store may have caught up before it could see the flag
}

// do runs f on the store's goroutine, after all that is committed so far has been applied.
func (s *storeLoop) do(f func(*store.Store) error) error {
	var err error
	done := s.newSignal()
	s.node.driver.addStoreTask(func() {
		if s.ctx.Err() == nil { // otherwise a failed snapshot may have left the store closed
			err = f(s.state)
			done.Notify()
		}
	})
	if !s.wait(done, s.Done()) {
		return context.Cause(s.ctx)
	}
	return err
}

// whileOpen runs f, and keeps a snapshot from replacing the store meanwhile.
// f may call those methods of db and state that any goroutine may call.
func (s *storeLoop) whileOpen(f func() error) error {
	s.users.LockShared()
	defer s.users.Unlock()
	if s.ctx.Err() != nil {
		return context.Cause(s.ctx)
	}
	return f()
}

// checkpoint makes dir a database of its own, with all that is committed so far.
func (s *storeLoop) checkpoint(dir string) error {
	return s.whileOpen(func() error {
		if err := s.do((*store.Store).WriteOut); err != nil {
			return err
		}
		return s.db.Checkpoint(dir)
	})
}

// swap makes the snapshot that has arrived the store. It runs on the store's goroutine, while users is locked.
func (s *storeLoop) swap(*store.Store) error {
	old := s.db
	s.db = nil
	err := old.Close()
	if err == nil {
		err = s.node.dir.ReplaceStore()
	}
	if err == nil {
		err = s.open()
	}
	if err != nil {
		s.Fail(err)
	}
	return err
}
