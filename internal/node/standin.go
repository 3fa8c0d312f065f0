package node

import (
	"time"

	"github.com/keelmq/keelmq/internal/node/sched"
)

// standIn ticks Raft while the log's goroutine waits for the broker's lock, so that no client's work delays a heartbeat.
// A leader keeps its leadership, because the next leader would meet the same work. A follower needs the stand-in too:
// a locked call can outlast its term, and the new leader may need this node for its majority.
//
// The stand-in needs log.owner, which the log's goroutine keeps while it waits for the disk. So a stalled disk still stops the heartbeats.
type standIn struct {
	*cluster
	// wake is due standInDelay after the next tick. Each tick moves it on, so the stand-in sleeps while the log is on time.
	wake sched.Signal

	// The rest is guarded by log.owner.

	// ledTerm is the term in which this node led at the last Advance, or 0.
	ledTerm uint64
	// ticked is set by the stand-in, and cleared by the log's goroutine.
	ticked bool
	// progress counts the work of the log and the broker. It was last seen to rise at progressedAt.
	progress     uint64
	progressedAt time.Time
}

// standInDelay is how late a tick may be.
const standInDelay = 10 * time.Millisecond

func (s *standIn) run() (err error) {
	for err == nil && s.wait(s.wake, s.Done()) {
		s.wake.NotifyAfter(standInDelay)
		if s.log.owner.TryLock() {
			err = s.tickIfDue()
		}
	}
	return err
}

// tickIfDue does the part of the log's step that does not need the broker, and unlocks log.owner.
func (s *standIn) tickIfDue() (err error) {
	defer s.log.owner.Unlock()
	if !s.log.tickDue() {
		return nil
	}
	s.ticked = true
	t, now := s.node.driver.serving.Load(), s.now()
	if s.voters > 1 && s.brokerStuckFor(now) > stuckElections*s.ElectionTimeout {
		s.resign(t, errBrokerStuck)
	}
	if s.resignIfEnded(t, now); !s.leaseExpired(now) {
		s.extendLease(now)
	}
	s.takeArrivals()
	if o := s.env.Observer; o != nil {
		o.Ticked()
	}
	var leadingTerm uint64
	if s.paths.sync.Do(func() { leadingTerm, err = s.log.raft.KeepAlive() }); err != nil {
		return err
	}
	if t != nil && t.number != leadingTerm {
		t.cancel(ErrNotLeader)
	}
	if s.ledTerm != 0 && s.ledTerm != leadingTerm {
		// The log's goroutine may be about to begin that term. An expired lease keeps the term from serving.
		s.leaseEnd.Store(s.uptime(s.started))
	}
	s.log.wake.Notify()
	return nil
}

func (s *standIn) brokerStuckFor(now time.Time) time.Duration {
	if progress := s.log.brokerWaits + s.node.driver.progress.Load(); progress != s.progress {
		s.progress, s.progressedAt = progress, now
	}
	return now.Sub(s.progressedAt)
}

// noteAdvance follows each Advance.
func (s *standIn) noteAdvance(leading bool, term uint64) {
	if s.ledTerm = 0; leading {
		s.ledTerm = term
	}
}
