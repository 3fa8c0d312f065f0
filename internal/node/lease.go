package node

import (
	"context"
	"fmt"
	"time"
)

// This file decides when a leader gives up.
//
// A leader's heartbeats come from its log's goroutine. If that goroutine has not run for an election timeout,
// because the process was paused or the disk is stuck, the others may have elected a new leader. So each round
// of the log renews a lease of one election timeout, and a leader whose lease has expired ends its term.

// stuckElections is how many election timeouts a leader's store, broker or commits may go without progress.
const stuckElections = 12

// Causes of a term's end.
var (
	ErrLeaseExpired = fmt.Errorf("%w: it was paused, or stuck on its disk, for long enough that another may lead", ErrNotLeader)
	ErrStoreStuck   = fmt.Errorf("%w: its store is stuck", ErrNotLeader)
	errNoCommit     = fmt.Errorf("%w: too few members take its entries, because their disks are full or their stores are stuck", ErrNotLeader)
)

// leaseExpired is asked before every locked call, so a leader that wakes from a pause does nothing more.
func (c *cluster) leaseExpired(now time.Time) bool {
	end := c.leaseEnd.Load()
	return end != 0 && c.uptime(now) > end
}

// runLeaseWatch drops the clients of a leader whose log is stuck, and so cannot end its own term.
func (c *cluster) runLeaseWatch() error {
	return c.every(tickPeriod, c.newSignal(), func() error {
		if t := c.node.driver.serving.Load(); t != nil && c.leaseExpired(c.now()) {
			t.cancel(ErrLeaseExpired)
		}
		c.ports.update(func(*portFacts) {}) // the term or the time for holding clients may have ended
		return nil
	})
}

// renewLease first resigns if the lease or the term has ended. The term's broker is gone then, with records that
// it had not proposed. A new broker in the same Raft term would propose records that do not follow from the log.
func (c *cluster) renewLease() {
	now := c.now()
	if c.leaseExpired(now) {
		c.resign(ErrLeaseExpired)
	} else if t := c.node.driver.term; t != nil && t.ctx.Err() != nil {
		c.resign(context.Cause(t.ctx))
	}
	if c.voters > 1 {
		c.leaseEnd.Store(c.uptime(now) + int64(c.ElectionTimeout))
	} else {
		c.leaseEnd.Store(0)
	}
}

// resign is for the log's goroutine.
func (c *cluster) resign(cause error) {
	if t := c.node.driver.term; t != nil {
		t.cancel(cause)
	}
	if c.ctx.Err() == nil && c.log.raft.Resign() {
		c.logger.Warn("this node steps down", "reason", cause)
	}
}

// tick skips Raft's tick while the store is stuck. The node then neither leads nor starts an election.
func (c *cluster) tick() {
	c.publishDue = true
	switch {
	case c.voters > 1 && c.node.store.stuckFor() > stuckElections*c.ElectionTimeout:
		c.resign(ErrStoreStuck)
	case c.commitIsOverdue():
		c.resign(errNoCommit)
	default:
		c.log.tick()
	}
}

// commitIsOverdue is asked at each tick. Followers answer heartbeats even while they cannot take
// entries, so Raft would keep such a leader, and its clients would wait without end.
func (c *cluster) commitIsOverdue() bool {
	committed := c.log.committed.Load()
	if t := c.node.driver.term; t == nil || t.uncommittedBytes.Load() == 0 || committed != c.lastCommitted {
		c.lastCommitted, c.ticksWithoutCommit = committed, 0
	}
	c.ticksWithoutCommit++
	return time.Duration(c.ticksWithoutCommit)*tickPeriod > stuckElections*c.ElectionTimeout
}

// runStandIn keeps a leader's heartbeats going while the log's goroutine waits for the broker's lock,
// which costly selectors can hold for seconds. The next leader would meet the same selectors,
// so an election would gain nothing. A broker that makes no progress still loses the leadership.
func (c *cluster) runStandIn() error {
	var waits, progress uint64
	progressed := c.now()
	return c.every(tickPeriod, c.newSignal(), func() error {
		waitsBefore, progressBefore := waits, progress
		waits, progress = c.log.brokerWaits.Load(), c.node.driver.progress.Load()
		if waits != waitsBefore || progress != progressBefore {
			progressed = c.now()
		}
		if waits != waitsBefore || c.since(progressed) > stuckElections*c.ElectionTimeout || !c.log.owner.TryLock() {
			return nil
		}
		defer c.log.owner.Unlock()
		return c.standIn()
	})
}

// standIn does the part of the log's round that does not need the broker. What commits meanwhile
// stays in the log until the next Advance. The caller holds log.owner.
func (c *cluster) standIn() (err error) {
	t, now := c.node.driver.servingTerm(), c.now()
	if t == nil || c.voters <= 1 || c.leaseExpired(now) {
		return nil
	}
	c.leaseEnd.Store(c.uptime(now) + int64(c.ElectionTimeout))
	c.takeArrivals()
	c.log.tick()
	leading := false
	if c.paths.sync.Do(func() { leading, err = c.log.raft.KeepAlive(t.number) }); !leading && err == nil {
		t.cancel(ErrNotLeader)
	}
	c.log.wake.Notify()
	return err
}
