package node

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/keelmq/keelmq/internal/node/peer"
	"github.com/keelmq/keelmq/internal/storage/raftlog"
	"github.com/keelmq/keelmq/internal/storage/store"
)

// snapshotRetryDelay is the pause before a failure is reported, since the log then asks again at once.
const snapshotRetryDelay = time.Second

// startSnapshot sends the store to a follower while the log carries on. It ends with the term.
func (c *cluster) startSnapshot(r raftlog.SnapshotRequest) {
	if stop := c.sending[r.To]; stop != nil {
		stop()
	}
	ctx, stop := context.WithCancel(c.ctx)
	c.sending[r.To] = stop
	c.snapshots++
	dir := c.cfg.FS.PathJoin(c.dir.Outgoing(), fmt.Sprint(c.snapshots))
	c.goroutines.Go(func() {
		defer c.failOnPanic()
		defer stop()
		_ = c.await(ctx, func(s raftlog.Status) bool {
			return s.Term != r.Term || s.Leader != s.ID || !isMember(s, peer.ID(r.To))
		}) // either way
	})
	c.goroutines.Go(func() {
		defer c.failOnPanic()
		defer stop()
		err := c.sendSnapshot(ctx, r, dir)
		if err != nil {
			select {
			case <-time.After(snapshotRetryDelay):
			case <-ctx.Done():
			}
		}
		_ = c.onLog(c.ctx, func() error { // it fails only if the node is stopping
			if ctx.Err() == nil { // or else the request is void, and a later one may be under way
				c.log.ReportSnapshot(r, err == nil)
				delete(c.sending, r.To)
			}
			return nil
		})
	})
}

func (c *cluster) sendSnapshot(ctx context.Context, r raftlog.SnapshotRequest, dir string) error {
	fs, began := c.cfg.FS, time.Now()
	node, _ := c.introduction(peer.ID(r.To))
	bytes, err := c.transport.SendSnapshot(ctx, r, fs, dir, func() error {
		c.cfg.Logger.Info("sending a snapshot", "peer", node.Name)
		return c.keepingStore(func() error {
			if err := c.withStore((*store.Store).WriteOut); err != nil {
				return err
			}
			return c.kv.Checkpoint(dir)
		})
	})
	if peer.CodeOf(err) == peer.Damaged {
		if _, err := store.Inspect(ctx, fs, dir); errors.Is(err, store.ErrDamaged) {
			c.Fail(fmt.Errorf("in %s %w", c.dir.Store(), err))
		}
	}
	if err = errors.Join(err, fs.RemoveAll(dir)); err == nil {
		c.cfg.Logger.Info("sent a snapshot", "peer", node.Name, "size", humanize.IBytes(uint64(bytes)), "took", time.Since(began).Round(time.Millisecond))
	} else if ctx.Err() == nil {
		c.cfg.Logger.Warn("a snapshot was not delivered", "peer", node.Name, "sent", humanize.IBytes(uint64(bytes)), "reason", err)
	}
	return err
}

// snapshotReceiver lets one snapshot in at a time. The newest wins, since the one before may be from a leader that is gone.
type snapshotReceiver struct {
	newest atomic.Pointer[peer.Snapshot]
	busy   sync.Mutex
}

func (c *cluster) receiveSnapshot(ctx context.Context, s *peer.Snapshot) (err error) {
	if term := c.view.Load().Term; s.Request.Term < term {
		return peer.Errorf(peer.Refused, "the snapshot is from term %d, and this is term %d", s.Request.Term, term)
	}
	if before := c.receiver.newest.Swap(s); before != nil {
		before.Abandon()
	}
	defer c.receiver.newest.CompareAndSwap(s, nil)
	c.receiver.busy.Lock()
	defer c.receiver.busy.Unlock()

	fs, dir := c.cfg.FS, c.dir.Incoming()
	defer func() {
		// A node that has failed may still be moving the directory. Its next start tidies up.
		if c.ctx.Err() == nil {
			err = errors.Join(err, fs.RemoveAll(dir))
		}
		if err != nil {
			c.cfg.Logger.Warn("gave up a snapshot", "reason", err)
		}
	}()
	c.cfg.Logger.Info("receiving a snapshot")
	if err := fs.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	if _, err := s.Save(fs, dir); err != nil {
		return err
	}
	applied, err := store.Inspect(ctx, fs, dir)
	if errors.Is(err, store.ErrDamaged) {
		return peer.Errorf(peer.Damaged, "%v", err)
	} else if err != nil {
		return err
	}
	format, err := store.FormatOfCheckpoint(fs, dir)
	if err != nil {
		return err
	}
	replaceStore := func() error {
		if err := c.raiseFormat(format); err != nil {
			return err
		}
		return c.replaceStore()
	}
	c.storeKept.Lock()
	defer c.storeKept.Unlock()
	return c.onLog(ctx, func() (err error) {
		c.paths.sync.Do(func() { _, err = c.log.InstallSnapshot(s.Request, raftlog.Applied(applied), replaceStore) })
		c.ticked = true // the members may have changed
		return err
	})
}

// replaceStore runs on the log's goroutine, while storeKept is locked.
func (c *cluster) replaceStore() error {
	c.mu.Lock()
	if c.term != nil {
		c.endTerm(ErrNotLeader)
	}
	c.mu.Unlock()
	return c.withStore(func(*store.Store) error {
		old := c.kv
		c.kv = nil
		err := old.Close()
		if err == nil {
			err = c.dir.ReplaceStore()
		}
		if err == nil {
			err = c.openStore()
		}
		if err != nil {
			c.Fail(err)
			return err
		}
		c.committed.Store(c.store.Applied().Index)
		c.flushed.Store(c.store.Applied().Index)
		return nil
	})
}
