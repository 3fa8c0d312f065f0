// Package sim drives a broker, its log and its store one step at a time, on the caller's goroutine and a clock of its own.
// The broker's tests use it to choose exactly what happens next. Package world runs whole nodes instead.
//
// It keeps the promises that a node makes to its broker, and no more: records commit in order, the store gets an entry before
// the broker hears of it, unlogged operations precede the reads that follow them, and reads are answered in order.
package sim

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/keelmq/keelmq/internal/broker"
	"github.com/keelmq/keelmq/internal/storage/raftlog"
	"github.com/keelmq/keelmq/internal/storage/record"
	"github.com/keelmq/keelmq/internal/storage/store"
)

// Epoch is where a clock starts unless told otherwise. It is a Monday.
var Epoch = time.Date(2024, 1, 1, 0, 0, 0, 0, time.UTC)

// Config describes a lone broker.
type Config struct {
	FS     vfs.FS
	Broker broker.Config
	Now    time.Time // default Epoch
	// HoldBytes is how much the store may hold back. With zero it holds nothing.
	HoldBytes    int
	SegmentBytes int64 // default 64 KiB
	// Fatal is told when the log or the store fails after Open. It must not return.
	Fatal func(...any)
}

// Node is a lone broker in one term.
type Node struct {
	// Held steps are not taken, as if a disk had stalled.
	Held map[Step]bool
	// Peak is the most that the node has had to hold so far.
	Peak Peak
	// Counts is the work that the node has done so far.
	Counts Counts

	cfg    Config
	broker *broker.Broker
	term   uint64
	log    *raftlog.Log
	kv     *store.Pebble
	store  *store.Store
	failed chan error
	pipes
}

// Peak is a node's high-water marks.
type Peak struct{ RecordBytes, UncommittedBytes, CacheBytes int }

// Counts measures work without timing it.
type Counts struct{ LogBytes, Reads, EntriesRead, EntriesFiltered int }

const (
	journalDir = "journal"
	storeDir   = "store"
)

// Open recovers what the file system holds and starts a term.
func Open(cfg Config) (*Node, error) {
	if cfg.Now.IsZero() {
		cfg.Now = Epoch
	}
	n := &Node{Held: map[Step]bool{}, cfg: cfg, failed: make(chan error, 1)}
	state, err := n.recover()
	if err != nil {
		return nil, errors.Join(err, n.Close())
	}
	n.broker = broker.New(cfg.Broker, n.term, state, cfg.Now)
	n.Call(func(*broker.Broker) {})
	return n, nil
}

func (n *Node) recover() (_ *record.State, err error) {
	n.kv, err = store.OpenPebble(store.PebbleConfig{
		FS: n.cfg.FS, Dir: storeDir, MemoryBytes: 24 << 20, Logger: slog.New(slog.DiscardHandler),
		Failed: func(err error) {
			select {
			case n.failed <- err:
			default:
			}
		},
	})
	if err != nil {
		return nil, err
	}
	if n.store, err = store.Open(n.kv, n.cfg.HoldBytes); err != nil {
		return nil, err
	}
	n.log, err = raftlog.Open(raftlog.Config{
		FS: n.cfg.FS, Dir: journalDir, ID: 1, Name: "sim",
		Applied: raftlog.Applied(n.store.Applied()), SegmentBytes: cmp.Or(n.cfg.SegmentBytes, 64<<10),
	})
	if err != nil {
		return nil, err
	}
	for {
		progress, err := n.log.Advance()
		if err != nil {
			return nil, err
		}
		for _, entry := range progress.Committed {
			if err := n.apply(entry); err != nil {
				return nil, err
			}
		}
		if progress.Leading {
			n.term = progress.Term
			return n.store.Load()
		}
		if !progress.More {
			return nil, errors.New("the lone voter does not come to lead")
		}
	}
}

func (n *Node) apply(e raftlog.Entry) error {
	return n.store.Apply(store.Applied{Index: e.Index, Term: e.Term, Membership: e.Membership}, e.Data)
}

func (n *Node) must(err error) {
	if err != nil {
		n.cfg.Fatal(err)
	}
}

// Now is the node's clock.
func (n *Node) Now() time.Time { return n.cfg.Now }

// Broker is for reading the broker's state between two locked calls.
func (n *Node) Broker() *broker.Broker { return n.broker }

// Call runs f with the broker, between Begin and End.
func (n *Node) Call(f func(*broker.Broker)) {
	n.broker.Begin(n.cfg.Now)
	f(n.broker)
	n.broker.End()
	n.Peak.UncommittedBytes = max(n.Peak.UncommittedBytes, n.broker.UncommittedBytes())
	n.Peak.CacheBytes = max(n.Peak.CacheBytes, n.broker.Memory.Cache.Used())
}

// Jump moves the clock and gives the broker one locked call, with no step in between.
func (n *Node) Jump(d time.Duration) {
	n.cfg.Now = n.cfg.Now.Add(d)
	n.Call(func(*broker.Broker) {})
}

// Wait moves the clock from one of the broker's deadlines to the next, settling at each.
func (n *Node) Wait(d time.Duration) {
	n.Settle()
	for end := n.cfg.Now.Add(d); n.cfg.Now.Before(end); n.Settle() {
		n.Jump(max(min(end.Sub(n.cfg.Now), n.broker.Deadline().Sub(n.cfg.Now)), 0))
	}
}

// Flush makes what the store has applied durable, and cuts the journal there.
func (n *Node) Flush() {
	n.must(errors.Join(n.store.WriteOut(), n.store.Flush()))
	index, err := n.store.FlushedIndex()
	n.must(err)
	n.must(n.log.Release(index))
}

// Stop ends the term in good order, and closes the files.
func (n *Node) Stop() {
	n.Call(func(c *broker.Broker) { c.Stop(errors.New("the broker is stopping")) })
	clear(n.Held)
	for end := n.cfg.Now.Add(time.Second); !n.broker.Settled(); {
		if n.cfg.Now.After(end) {
			n.must(errors.New("the broker does not settle after Stop"))
		}
		if !n.stepAny() {
			n.Jump(n.broker.Deadline().Sub(n.cfg.Now))
		}
	}
	for n.Step(Apply) {
	}
	n.Flush()
	n.must(n.Close())
}

// Close closes the files and keeps nothing that was not synced or flushed, like
// the end of a process. It may be called again.
func (n *Node) Close() (err error) {
	if n.log != nil {
		err = n.log.Close()
	}
	if n.kv != nil {
		err = errors.Join(err, n.kv.Close())
	}
	n.log, n.kv = nil, nil
	select {
	case failure := <-n.failed:
		return errors.Join(err, fmt.Errorf("in the background: %w", failure))
	default:
		return err
	}
}
