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
	errBrokerStuck  = fmt.Errorf("%w: a call into its broker is stuck", ErrNotLeader)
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
	c.resignIfEnded(c.node.driver.term, now)
	c.extendLease(now)
}

// resignIfEnded takes the current term, or nil.
func (c *cluster) resignIfEnded(t *Term, now time.Time) {
	if c.leaseExpired(now) {
		c.resign(t, ErrLeaseExpired)
	} else if t != nil && t.ctx.Err() != nil {
		c.resign(t, context.Cause(t.ctx))
	}
}

func (c *cluster) extendLease(now time.Time) {
	if c.voters > 1 {
		c.leaseEnd.Store(c.uptime(now) + int64(c.ElectionTimeout))
	} else {
		c.leaseEnd.Store(0)
	}
}

// resign takes the current term, or nil. The caller holds log.owner.
func (c *cluster) resign(t *Term, cause error) {
	if t != nil {
		t.cancel(cause)
	}
	if c.ctx.Err() == nil && c.log.raft.Resign() {
		c.logger.Warn("this node steps down", "reason", cause)
	}
}

// tick follows each wait of the log's goroutine. If the stand-in has taken the last tick, it only makes that tick's checks.
// It skips Raft's tick while the store is stuck. The node then neither leads nor starts an election.
func (c *cluster) tick(due bool) {
	if !due && !c.standIn.ticked {
		return
	}
	c.publishDue, c.standIn.ticked = true, false
	switch t := c.node.driver.term; {
	case c.voters > 1 && c.node.store.stuckFor() > stuckElections*c.ElectionTimeout:
		c.resign(t, ErrStoreStuck)
	case c.commitIsOverdue():
		c.resign(t, errNoCommit)
	case due:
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
