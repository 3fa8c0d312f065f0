// Package node runs one broker: it connects package broker, which only decides, to the Raft log, the store, the disk
// and the other nodes of a cluster.
//
// The broker has no goroutine of its own. A goroutine that has input for the broker takes one lock and calls it:
// a connection with the requests that it has decoded, the log with what has committed, the store with a page.
// Such a locked call never waits. This spares every message two hand-overs between goroutines.
//
// The package reads the clock, starts goroutines and waits only through a sched.Scheduler, so the simulation can run it.
package node

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/keelmq/keelmq/internal/broker"
	"github.com/keelmq/keelmq/internal/storage/datadir"
	"github.com/keelmq/keelmq/internal/storage/raftlog"
	"github.com/keelmq/keelmq/internal/storage/store"
	"github.com/keelmq/keelmq/watchdog"
)

// Config is a node's settings.
type Config struct {
	// FS is the real file system if nil.
	FS  vfs.FS
	Dir string
	// MemoryBytes is the broker's memory setting, of which the node takes its shares.
	MemoryBytes int64
	// Core needs no BrokerID, Clustered or Logger: the node sets them.
	Core   broker.Config
	Logger *slog.Logger
	// Watchdog may be nil.
	Watchdog *watchdog.Watchdog
	// Cluster is nil for a lone broker.
	Cluster *ClusterConfig
	// Cancel, if it is closed while Open waits for the disk, makes Open return ErrStopped. It may be nil.
	Cancel <-chan struct{}
	// Environment is nil except in the simulation.
	Environment *Environment
}

// ErrStopped is the cause of a term's end when the broker is closed.
var ErrStopped = errors.New("the broker is stopping")

// Engine is a running node. It owns the data directory, and starts and stops the parts that do the work.
type Engine struct {
	*runner
	cfg Config
	dir *datadir.Dir
	// identity is as it was at the start. clusterID changes when the node enters a cluster.
	identity  datadir.Identity
	clusterID atomic.Uint64

	driver *driver
	log    *logLoop
	store  *storeLoop
	disk   *disk
	// cluster is nil on a lone broker.
	cluster *cluster

	closing atomic.Bool
	// closed is closed once closeErr is set.
	closed   chan struct{}
	closeErr error
}

// paths is the work that the watchdog watches. Each component comes before those that wait for it.
type paths struct {
	components                                []*watchdog.Component
	start, sync, apply, flush, call, dispatch *watchdog.Path
}

func newPaths(w *watchdog.Watchdog) paths {
	journal, broker, store, queues := w.Add("journal"), w.Add("broker"), w.Add("store"), w.Add("queues")
	return paths{
		components: []*watchdog.Component{journal, broker, store, queues},
		start:      store.Path("open"),
		sync:       journal.Path("sync"),
		call:       broker.Path("call"),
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

// newEngine opens no file and starts no goroutine.
func newEngine(cfg Config) *Engine {
	if cfg.FS == nil {
		cfg.FS = vfs.Default
	}
	if cfg.Environment == nil {
		cfg.Environment = productionEnvironment(cfg)
	}
	e := &Engine{runner: newRunner(cfg), cfg: cfg, closed: make(chan struct{})}
	e.cfg.FS = watchedFS{cfg.FS, e}
	e.driver, e.log, e.store, e.disk = newDriver(e), newLogLoop(e), newStoreLoop(e), newDisk(e.runner, e.cfg.FS)
	if cfg.Cluster != nil {
		e.cluster = newCluster(e)
	}
	return e
}

// Open locks the data directory and starts the node. Recovery goes on in the background, and Lead waits for it.
func Open(cfg Config) (*Engine, error) {
	e := newEngine(cfg)
	if err := e.awaitFiles(); err != nil {
		e.paths.remove()
		if cfg.Cluster != nil && cfg.Cluster.Listener != nil {
			err = errors.Join(err, cfg.Cluster.Listener.Close())
		}
		return nil, err
	}
	if e.cluster != nil {
		e.cluster.start()
	}
	e.spawn(e.log.run)
	e.spawn(e.store.run)
	e.spawn(e.store.runFlusher)
	e.spawn(e.store.runReclaimer)
	e.spawn(e.driver.runAlarm)
	e.spawn(e.runDiskWatch)
	e.spawn(e.disk.runBallast)
	return e, nil
}

// awaitFiles opens the files on another goroutine, so that a disk that hangs cannot hold the caller.
// After an error the files are closed, or will be whenever the disk returns.
func (e *Engine) awaitFiles() error {
	opened, accepted, closed := e.newSignal(), e.newSignal(), make(chan struct{})
	var inUse atomic.Bool
	e.goroutines.start(func() {
		defer close(closed)
		e.paths.start.Do(func() {
			defer e.failOnPanic()
			if err := e.openFiles(); err != nil {
				e.Fail(err)
			}
		})
		opened.Notify()
		if e.wait(accepted); !inUse.Load() {
			_ = e.closeFiles() // the failure to open them says more
		}
	})
	if !e.wait(opened, e.cfg.Cancel, e.Done()) {
		e.cancel(ErrStopped)
	}
	err := context.Cause(e.ctx)
	inUse.Store(err == nil)
	if accepted.Notify(); err != nil {
		e.sleep(failedCloseTimeout, closed)
	}
	return err
}

func (e *Engine) openFiles() error {
	e.disk.dropBallast(e.disk.measure())
	// Refuse a full disk before Pebble meets it. Pebble cannot be closed after it has
	// failed to write its manifest, so the program could not try again.
	if m := e.disk.measure(); m.freeBytes < min(minStartBytes, m.reserveBytes/stepShare) {
		return syscall.ENOSPC
	}
	if err := e.openDir(); err != nil {
		return err
	}
	if err := e.checkIdentity(); err != nil {
		return err
	}
	if err := e.store.open(); err != nil {
		return err
	}
	// A restore writes FORMAT last. If a crash prevented that, this start has
	// written a FORMAT file for format 1, while the store may have a newer format.
	format, err := store.FormatOf(e.store.db)
	if err == nil {
		err = e.raiseFormat(format)
	}
	if err != nil {
		return err
	}
	// Only a new lone broker founds its log here. A log that exists keeps its format until Upgrade.
	return e.log.open(raftlog.Config{FirstProposal: firstProposal(e.env.Tuning.FoundingFormat)})
}

func (e *Engine) openDir() (err error) {
	if e.dir, err = datadir.Open(e.cfg.FS, e.cfg.Dir); err != nil {
		return err
	}
	e.disk.latest.Store(e.disk.measure())
	e.identity, err = e.dir.Identity(e.cfg.Core.BrokerName, rand.Reader)
	e.clusterID.Store(e.identity.ClusterID)
	return err
}

func (e *Engine) closeFiles() (err error) {
	if e.log.raft != nil {
		err = e.log.raft.Close()
	}
	if e.store.db != nil {
		err = errors.Join(err, e.store.db.Close())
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

const (
	// settleTimeout is how long a term that stops waits for the log to commit the last acknowledgements.
	settleTimeout = 10 * time.Second
	// closeTimeout is how long Close waits for the files to close, and failedCloseTimeout how long after a failure.
	closeTimeout       = 30 * time.Second
	failedCloseTimeout = time.Second
)

// Close drops the clients, commits what they had acknowledged and closes the files. It returns the node's
// failure, if there was one. If the disk is stuck, Close gives up, and the files close whenever the disk returns.
func (e *Engine) Close() error {
	if e.closing.Swap(true) {
		e.wait(nil, e.closed)
		return e.closeErr
	}
	defer close(e.closed)
	defer e.paths.remove()
	stopErr, stopped := errors.New("internal error while stopping: see the log"), make(chan struct{})
	e.env.Scheduler.Go(func() {
		e.Guard(func() { stopErr = e.stop() })
		close(stopped)
	})
	if e.sleep(2*settleTimeout, e.Done()) {
		e.Fail(errors.New("the broker did not stop in time"))
	}
	timeout := closeTimeout
	if e.Err() != nil {
		timeout = failedCloseTimeout
	}
	if e.sleep(timeout, stopped) {
		e.closeErr = cmp.Or(e.Err(), fmt.Errorf("the files in %s did not close within %s", e.cfg.Dir, timeout))
	} else {
		e.closeErr = cmp.Or(e.Err(), stopErr)
	}
	return e.closeErr
}

// stop is the work of Close, in order.
func (e *Engine) stop() (err error) {
	if e.cluster != nil {
		e.cluster.leave()
	}
	if t := e.driver.currentTerm(); t != nil {
		t.settle()
	}
	e.cancel(ErrStopped)
	e.goroutines.wait()
	// A backup runs on its caller's goroutine, and may still be taking its checkpoint.
	e.store.users.lock()
	defer e.store.users.unlock()
	if e.Err() == nil {
		err = e.flushLast()
	}
	return errors.Join(err, e.closeFiles())
}

// flushLast leaves the next start nothing to replay.
func (e *Engine) flushLast() error {
	s := e.store
	if err := s.applyEntries(e.driver.takeStoreWork(storeWork{}).entries); err != nil {
		return err
	}
	if err := errors.Join(s.state.WriteOut(), s.state.Flush()); err != nil {
		return err
	}
	return e.log.raft.Release(s.state.Applied().Index)
}
