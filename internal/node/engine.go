// Package node is the goroutines and clocks that drive core, the log and the store.
//
// Core has no goroutine of its own. Whoever has something for it takes a turn
// under one lock: a connection's reader with the requests it has decoded, the log
// with what has committed, the store with a page. A turn never waits, and this
// spares every message two hand-overs between goroutines.
package node

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/keelmq/keelmq/internal/broker"
	"github.com/keelmq/keelmq/internal/storage/datadir"
	"github.com/keelmq/keelmq/internal/storage/raftlog"
	"github.com/keelmq/keelmq/internal/storage/record"
	"github.com/keelmq/keelmq/internal/storage/store"
	"github.com/keelmq/keelmq/watchdog"
)

// Config is what an engine is told.
type Config struct {
	// FS is the real file system if nil.
	FS  vfs.FS
	Dir string
	// MemoryBytes is the broker's memory setting, of which the engine takes its shares.
	MemoryBytes int64
	// Core needs no BrokerID, Clustered or Logger: the engine sets them.
	Core   broker.Config
	Logger *slog.Logger
	// Watchdog may be nil.
	Watchdog *watchdog.Watchdog
	// Cluster is nil for a lone broker.
	Cluster *ClusterConfig
	// Cancel, if it is closed while Open waits for the disk, makes Open return ErrStopped. It may be nil.
	Cancel <-chan struct{}
}

// The engine's shares of the memory setting, as divisors.
const (
	databaseShare = 6  // Pebble's cache and memtables
	heldShare     = 40 // writes that the store holds back; records that they pin take up to three times that
	backlogShare  = 40 // what is on its way to the log and the store
)

// ErrStopped is the cause of a term's end when the broker is closed.
var ErrStopped = errors.New("the broker is stopping")

// Engine is a running node.
type Engine struct {
	cfg Config
	dir *datadir.Dir
	kv  *store.Pebble
	// identity is as it was at the start. The cluster id changes when the node enters a cluster.
	identity  datadir.Identity
	clusterID atomic.Uint64
	// cluster is nil on a lone broker.
	cluster *cluster
	// log belongs to whoever holds logMu. That is the log's goroutine, except while it waits for core.
	logMu sync.Mutex
	log   *raftlog.Log
	// store belongs to the store's goroutine.
	store *store.Store
	// storeBegan is when the store's goroutine took its current work from the inbox.
	storeBegan time.Time
	// storeKept is locked while a snapshot replaces kv and store. Other goroutines than
	// the store's use them only through keepingStore.
	storeKept sync.RWMutex

	ctx        context.Context
	cancel     context.CancelCauseFunc
	goroutines sync.WaitGroup
	closeOnce  func() error
	paths      paths

	// mu is the turn. It guards core and the fields below, down to the channels.
	mu sync.Mutex
	// term is set from when this node leads, and serves once it has a core.
	term *Term
	// termReady is closed, and replaced, when a term starts to serve.
	termReady chan struct{}
	inbox     storeInbox
	// storeBytes is the size of the inbox and of what the store took from it last.
	storeBytes int
	alarm      *time.Timer
	alarmAt    time.Time
	shortage   shortage

	wakeLog, wakeStore, storeMoved signal
	wakeFlusher, wakeDiskWatch     signal
	errands                        errands

	space       space
	compactions compactions
	// othersShortage is the fullest disk among the other members.
	othersShortage atomic.Pointer[shortage]

	// serving is term, once it has a core.
	serving              atomic.Pointer[Term]
	bulkGate, singleGate gate
	journalBytes         atomic.Int64
	// unappliedBytes is the size of the committed entries that the store has not applied yet.
	unappliedBytes atomic.Int64
	// coreWaits counts the times that the log's goroutine has let go of logMu, and coreProgress rises while core works.
	coreWaits, coreProgress atomic.Uint64
	// committed is the log's last committed index, and flushed the store's last durable one.
	committed, flushed atomic.Uint64
}

// signal wakes a goroutine. Several calls before it looks count as one.
type signal chan struct{}

func (s signal) notify() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// paths is what the watchdog watches. Each component comes before those that wait for it.
type paths struct {
	components                                []*watchdog.Component
	start, sync, apply, flush, turn, dispatch *watchdog.Path
}

func newPaths(w *watchdog.Watchdog) paths {
	journal, core, store, queues := w.Add("journal"), w.Add("core"), w.Add("store"), w.Add("queues")
	return paths{
		components: []*watchdog.Component{journal, core, store, queues},
		start:      store.Path("open"),
		sync:       journal.Path("sync"),
		turn:       core.Path("turn"),
		apply:      store.Path("apply"),
		flush:      store.Path("flush"),
		dispatch:   queues.Path("dispatch"),
	}
}

func (p *paths) remove() {
	for _, c := range p.components {
		c.Remove()
	}
}

// Open locks the data directory and starts the node. Recovery goes on in the
// background; Lead waits for it.
func Open(cfg Config) (*Engine, error) {
	if cfg.FS == nil {
		cfg.FS = vfs.Default
	}
	e := &Engine{
		cfg: cfg, termReady: make(chan struct{}),
		wakeLog: make(signal, 1), wakeStore: make(signal, 1), storeMoved: make(signal, 1),
		wakeFlusher: make(signal, 1), wakeDiskWatch: make(signal, 1),
		paths: newPaths(cfg.Watchdog), alarm: time.NewTimer(time.Hour),
	}
	e.cfg.FS = watchedFS{cfg.FS, e}
	e.ctx, e.cancel = context.WithCancelCause(context.Background())
	e.closeOnce = sync.OnceValue(e.close)
	if cfg.Cluster != nil {
		e.cluster = newCluster(e)
	}
	if err := e.awaitFiles(); err != nil {
		e.paths.remove()
		if cfg.Cluster != nil {
			err = errors.Join(err, cfg.Cluster.Listener.Close())
		}
		return nil, err
	}
	if e.cluster != nil {
		e.cluster.start()
	}
	for _, run := range []func() error{e.runLog, e.runStore, e.runAlarm, e.runFlusher, e.runReclaimer, e.runDiskWatch, e.runBallast} {
		e.spawn(run)
	}
	return e, nil
}

// spawn starts a goroutine that Close waits for. Its error or its panic stops the node.
func (e *Engine) spawn(run func() error) {
	e.goroutines.Go(func() {
		defer e.failOnPanic()
		if err := run(); err != nil {
			e.Fail(err)
		}
	})
}

// awaitFiles opens the files on another goroutine, so that a disk that hangs cannot hold the caller.
// After an error the files are closed, or will be whenever the disk returns.
func (e *Engine) awaitFiles() error {
	opened, closed := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(closed)
		defer e.failOnPanic()
		e.paths.start.Do(func() {
			defer e.failOnPanic()
			if err := e.openFiles(); err != nil {
				e.Fail(err)
			}
		})
		if e.ctx.Err() == nil {
			select {
			case opened <- struct{}{}:
				return
			case <-e.ctx.Done():
			}
		}
		_ = e.closeFiles() // the failure to open them says more
	}()
	select {
	case <-opened:
		return nil
	case <-e.cfg.Cancel:
		e.cancel(ErrStopped)
	case <-e.ctx.Done():
	}
	select {
	case <-closed:
	case <-time.After(failedCloseTimeout):
	}
	return context.Cause(e.ctx)
}

func (e *Engine) openFiles() error {
	e.dropBallast(e.measure())
	// Pebble cannot be closed after it has failed to write its manifest, so a program could not try again.
	if m := e.measure(); m.freeBytes < min(minStartBytes, m.reserveBytes/stepShare) {
		return syscall.ENOSPC
	}
	if err := e.openDir(); err != nil {
		return err
	}
	if err := e.checkIdentity(); err != nil {
		return err
	}
	if err := e.openStore(); err != nil {
		return err
	}
	// If a crash cut a restore short at its last step, this start has written FORMAT, as for a new directory.
	format, err := store.FormatOf(e.kv)
	if err == nil {
		err = e.raiseFormat(format)
	}
	if err != nil {
		return err
	}
	// Only a new lone broker founds its log here. A log that exists keeps its format until Upgrade.
	return e.openLog(raftlog.Config{FirstProposal: record.NewestFormat.SwitchRecord().Encode()})
}

func (e *Engine) openDir() (err error) {
	if e.dir, err = datadir.Open(e.cfg.FS, e.cfg.Dir); err != nil {
		return err
	}
	e.space.latest.Store(e.measure())
	e.identity, err = e.dir.Identity(e.cfg.Core.BrokerName, rand.Reader)
	e.clusterID.Store(e.identity.ClusterID)
	return err
}

// openLog opens the log where the store is, with what else cfg says.
func (e *Engine) openLog(cfg raftlog.Config) (err error) {
	applied := e.store.Applied()
	e.committed.Store(applied.Index)
	e.flushed.Store(applied.Index)
	cfg.FS, cfg.Dir, cfg.ID, cfg.Name = e.cfg.FS, e.dir.Journal(), e.identity.RaftID, e.identity.Name
	cfg.Applied, cfg.Logger, cfg.BeforeStoring = raftlog.Applied(applied), e.cfg.Logger, e.beforeStoring
	cfg.SegmentBytes = e.stepBytes()
	if e.cluster != nil {
		e.cluster.configure(&cfg)
	}
	e.log, err = raftlog.Open(cfg)
	return err
}

func (e *Engine) openStore() error {
	kv, err := store.OpenPebble(store.PebbleConfig{
		FS: e.cfg.FS, Dir: e.dir.Store(), MemoryBytes: e.cfg.MemoryBytes / databaseShare, Logger: e.cfg.Logger, Failed: e.Fail,
		StepBytes: e.stepBytes(), Sparing: e.sparing, CompactionBegan: func() { e.compactions.floorBytes.Store(0) },
	})
	if err != nil {
		return err
	}
	e.kv = kv
	e.store, err = store.Open(kv, int(e.cfg.MemoryBytes/heldShare))
	return err
}

func (e *Engine) closeFiles() (err error) {
	if e.log != nil {
		err = e.log.Close()
	}
	if e.kv != nil {
		err = errors.Join(err, e.kv.Close())
	}
	if e.dir != nil {
		err = errors.Join(err, e.dir.Close())
	}
	return err
}

// BrokerID is the same on every node of a cluster, and after every restart.
func (e *Engine) BrokerID() string { return fmt.Sprintf("ID:keelmq-%016x", e.clusterID.Load()) }

// BrokerName is the name that clients are told.
func (e *Engine) BrokerName() string { return e.cfg.Core.BrokerName }

// Fail stops the node because of err. Nothing is confirmed after it. It never blocks.
func (e *Engine) Fail(err error) {
	if errors.Is(err, syscall.ENOSPC) {
		err = fmt.Errorf("the disk that holds %s is full (%w): free some space there and start again", e.cfg.Dir, err)
	}
	e.cancel(err)
}

// Done is closed once the node has failed or is being closed.
func (e *Engine) Done() <-chan struct{} { return e.ctx.Done() }

// Err returns why the node failed, or nil.
func (e *Engine) Err() error {
	if err := context.Cause(e.ctx); !errors.Is(err, ErrStopped) {
		return err
	}
	return nil
}

// How long Close waits for the log to take the last acknowledgements, and then
// for the files to close, after an orderly stop and after a failure.
const (
	settleTimeout      = 10 * time.Second
	closeTimeout       = 30 * time.Second
	failedCloseTimeout = time.Second
)

// Close drops the clients, commits what they had acknowledged and closes the
// files. It returns the node's failure, if it had one. If the disk is stuck it
// gives up, and the files close whenever the disk returns.
func (e *Engine) Close() error { return e.closeOnce() }

func (e *Engine) close() error {
	closed := make(chan error, 1)
	go func() {
		err := errors.New("internal error while stopping: see the log")
		defer func() { closed <- err }()
		defer e.failOnPanic()
		if e.cluster != nil {
			e.cluster.leave()
		}
		e.mu.Lock()
		t := e.term
		e.mu.Unlock()
		e.settle(t)
		e.cancel(ErrStopped)
		e.goroutines.Wait()
		var flushErr error
		if e.Err() == nil {
			flushErr = e.flushLast()
		}
		err = errors.Join(flushErr, e.closeFiles())
	}()
	defer e.paths.remove()
	select {
	case <-e.ctx.Done():
	case <-time.After(2 * settleTimeout):
		e.Fail(errors.New("core did not stop in time"))
	}
	timeout := closeTimeout
	if e.Err() != nil {
		timeout = failedCloseTimeout
	}
	select {
	case err := <-closed:
		return cmp.Or(e.Err(), err)
	case <-time.After(timeout):
		return cmp.Or(e.Err(), fmt.Errorf("the files in %s did not close within %s", e.cfg.Dir, timeout))
	}
}

// settle drops the clients of a term, if there is one, and commits what they had acknowledged.
func (e *Engine) settle(t *Term) {
	if e.ctx.Err() != nil {
		return
	}
	settled := make(chan struct{})
	if t == nil || !t.Turn(func(c *broker.Core) {
		t.stopping, t.settled = true, settled
		c.Stop(ErrStopped)
	}) {
		return
	}
	select {
	case <-settled:
	case <-t.ctx.Done():
	case <-time.After(settleTimeout):
	}
}

// flushLast leaves the next start nothing to replay.
func (e *Engine) flushLast() error {
	if err := e.applyEntries(e.inbox.entries); err != nil {
		return err
	}
	if err := errors.Join(e.store.WriteOut(), e.store.Flush()); err != nil {
		return err
	}
	return e.log.Release(e.store.Applied().Index)
}
