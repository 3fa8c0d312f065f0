package node

import (
	"errors"
	"time"

	"github.com/keelmq/keelmq/internal/broker"
	"github.com/keelmq/keelmq/internal/storage/raftlog"
	"github.com/keelmq/keelmq/internal/storage/record"
)

const (
	tickPeriod = 50 * time.Millisecond
	// syncBytes is the most that one sync takes from core.
	syncBytes = 4 << 20
	// pipelineBytes is the least that must be on its way to a majority for more to follow before it commits.
	// Below that, what a batch costs every node outweighs the wait, so the next one gathers meanwhile.
	pipelineBytes = 256 << 10
)

// runLog proposes, syncs and hands on what commits. Batches form by themselves:
// each sync takes whatever arrived during the one before.
func (e *Engine) runLog() error {
	cluster := e.cluster
	if cluster != nil {
		if err := cluster.form(); err != nil {
			return err
		}
	}
	e.logMu.Lock()
	defer e.logMu.Unlock()
	ticker := time.NewTicker(tickPeriod)
	defer ticker.Stop()
	var released uint64
	ticked, replayEnd := false, e.log.Status().LastIndex
	for {
		if cluster != nil {
			cluster.beforeAdvance()
		}
		if err := e.propose(); err != nil {
			return err
		}
		var progress raftlog.Progress
		var err error
		e.paths.sync.Do(func() {
			flushed := e.flushed.Load()
			cut := flushed > released
			if cut {
				released, err = flushed, e.log.Release(flushed)
			}
			if err == nil && (cut || ticked) && e.space.short() {
				err = e.log.Economize(e.space.latest.Load().reserveBytes / retainedShare)
			}
			if err == nil {
				progress, err = e.log.Advance()
			}
		})
		if err != nil {
			return err
		}
		e.journalBytes.Store(e.log.Bytes())
		e.withoutLog(func() { e.commit(progress) })
		if cluster != nil {
			cluster.afterAdvance(progress)
		}
		if e.committed.Load() < replayEnd && !e.awaitStore() {
			return nil
		}
		if progress.More {
			e.wakeLog.notify()
		}
		var storeMoved signal
		if cluster != nil && len(cluster.appends.messages) > 0 {
			storeMoved = e.storeMoved
		}
		ticked = false
		select {
		case <-e.wakeLog:
		case <-storeMoved:
		case <-ticker.C:
			if ticked = true; cluster != nil {
				cluster.tick()
			} else {
				e.log.Tick()
			}
		case <-e.ctx.Done():
			return nil
		}
	}
}

// How far the store may fall behind the log, in multiples of backlogLimit. A leader then stops
// proposing, and a follower puts off its leader's entries. Both go on ticking.
const (
	leaderBacklogs   = 2
	followerBacklogs = 4
)

// awaitStore keeps the replay at a start from reading the journal far ahead of the store. It reports false if the node is stopping.
func (e *Engine) awaitStore() bool {
	for e.unappliedBytes.Load() > followerBacklogs*int64(e.backlogLimit()) {
		select {
		case <-e.storeMoved:
		case <-e.ctx.Done():
			return false
		}
	}
	return true
}

// withoutLog runs f, which waits for core's lock. Meanwhile cluster.standIn may use the log.
func (e *Engine) withoutLog(f func()) {
	e.coreWaits.Add(1)
	e.logMu.Unlock()
	defer e.logMu.Lock()
	f()
}

func (e *Engine) propose() error {
	t := e.term
	if t == nil {
		return nil
	}
	var records []record.Record
	e.withoutLog(func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		if t.core != nil && t.mayPropose() && e.unappliedBytes.Load() <= leaderBacklogs*int64(e.backlogLimit()) {
			records = t.core.TakeRecords(syncBytes)
		}
	})
	for _, r := range records {
		data := r.Encode()
		t.uncommittedBytes.Add(int64(len(data)))
		if err := e.log.Propose(t.number, data); errors.Is(err, raftlog.ErrNotLeader) {
			return nil // the next Advance says so, and the term ends
		} else if err != nil {
			return err
		}
	}
	return nil
}

// mayPropose says whether the next batch may leave now.
func (t *Term) mayPropose() bool {
	bytes := t.uncommittedBytes.Load()
	return bytes == 0 || bytes >= pipelineBytes
}

// commit queues entries for the store before it tells core, so that any page
// that core asks for from then on reflects them.
func (e *Engine) commit(p raftlog.Progress) {
	e.lockForTurn()
	defer e.unlockAfterTurn()
	t, own := e.term, 0
	for _, entry := range p.Committed {
		e.inbox.entries = append(e.inbox.entries, entry)
		e.unappliedBytes.Add(int64(len(entry.Data)))
		e.space.journaled.Add(int64(len(entry.Data)) + sectorBytes)
		e.addToInbox(len(entry.Data))
		e.committed.Store(entry.Index)
		if t != nil && entry.Term == t.number && len(entry.Data) > 0 {
			own++
			t.uncommittedBytes.Add(-int64(len(entry.Data)))
		}
	}
	if own > 0 {
		t.turn(func(c *broker.Core) { c.Committed(own) })
	} else if len(p.Committed) > 0 {
		e.checkRoom()
	}
	if t != nil && (!p.Leading || p.Term != t.number) {
		e.endTerm(ErrNotLeader)
	}
	if e.term == nil && p.Leading {
		e.beginTerm(p.Term)
	}
}
