package core

import "time"

// The disk runs short in two stages. First clients' sends wait. If the disk goes on filling, the
// broker stops its own copying too. Whatever only removes messages goes on in both.

// pausedCopies is the work that waits until the broker may copy again.
type pausedCopies struct {
	paused bool
	// queues have a job that waits.
	queues set[*queue]
	// lateCommits counts the transactions that were confirmed before all their messages were in their queues.
	lateCommits int
}

// SetDiskFull makes sends wait, and then fail with reason, until it is called with nil.
func (c *Core) SetDiskFull(reason error) {
	c.roomFreed = c.roomFreed || c.diskFull != nil && reason == nil
	c.diskFull = reason
}

// PauseCopying stops or resumes the copying that the broker does by itself: dead letters, messages that
// fall due, and the routing of large commits. It is for a disk that is fuller still than SetDiskFull says.
func (c *Core) PauseCopying(paused bool) {
	resumed := c.copies.paused && !paused
	if c.copies.paused = paused; !resumed {
		return
	}
	for _, q := range c.copies.queues.items {
		c.wake(q)
	}
	c.copies.queues = set[*queue]{}
	c.resumeFailures()
	c.runSchedule()
}

// diskPatience is how long a confirmation waits for the disk to have room.
const diskPatience = 30 * time.Second

// confirmOnceRouted returns the function to call once a committed transaction's messages are in their
// queues, which calls confirm. If the disk holds that up for long, confirm is called sooner: the commit
// is durable already. Sends then wait for the transaction, so that none overtakes it.
func (c *Core) confirmOnceRouted(confirm func()) (routed func()) {
	patience := new(timer)
	patience.fire = func() {
		if !c.copies.paused {
			c.timers.set(patience, c.uptime+housekeepingPeriod)
			return
		}
		c.copies.lateCommits++
		confirm()
	}
	c.timers.set(patience, c.uptime+diskPatience)
	return func() {
		if !patience.isSet() {
			c.copies.lateCommits--
			c.roomFreed = true
			return
		}
		c.timers.stop(patience)
		confirm()
	}
}
