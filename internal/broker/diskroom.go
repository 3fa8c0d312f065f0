package broker

import (
	"time"

	"github.com/keelmq/keelmq/internal/storage/record"
)

// The disk runs short in two stages. First clients' sends wait. If the disk goes on filling, the
// broker stops its own copying too. Consuming, purging and deleting go on in both.

// pausedCopies is the work that waits until the broker may copy again.
type pausedCopies struct {
	paused bool
	// jobs has the views of the jobs that wait.
	jobs set[*view]
	// lateCommits counts the transactions that were confirmed before all their messages were in their queues.
	lateCommits int
}

// SetDiskFull makes sends wait, and then fail with reason, until it is called with nil.
func (c *Core) SetDiskFull(reason error) {
	if c.diskFull != nil && reason == nil {
		c.freeRoom()
	}
	c.diskFull = reason
}

// diskRoom is how much may be accepted before the disk is looked at again.
type diskRoom struct {
	known bool
	bytes int64
	// wantedBytes is the size of the smallest send that waits for more, or zero.
	wantedBytes int64
}

// SetDiskRoom makes sends wait once they add up to more than bytes, until the next call. One large
// message, or many that have waited, could otherwise fill a disk that SetDiskFull had not yet called full.
func (c *Core) SetDiskRoom(bytes int64) {
	r := &c.diskRoom
	if r.known, r.bytes = true, bytes; r.wantedBytes > 0 && bytes >= r.wantedBytes {
		r.wantedBytes = 0
		c.freeRoom()
	}
}

// manyPropertiesBytes is the size from which the copies of a message's properties are worth counting.
const manyPropertiesBytes = 4 << 10

// diskBytesOf estimates a message's size on disk. Its copies share the content, but each has the properties.
func (c *Core) diskBytesOf(m *record.Message) int64 {
	bytes := int64(m.Bytes())
	if len(m.Properties) >= manyPropertiesBytes {
		for _, d := range c.appendTargets(nil, m) {
			bytes += int64(len(m.Properties)) * int64(1+d.stored.len()+d.live.len())
		}
	}
	return bytes
}

// outgrowsDisk returns why a message must wait although the disk is not full.
func (c *Core) outgrowsDisk(m *record.Message) error {
	r := &c.diskRoom
	if !r.known || c.diskFull != nil {
		return nil
	}
	bytes := c.diskBytesOf(m)
	if bytes <= r.bytes {
		return nil
	}
	if r.wantedBytes == 0 || bytes < r.wantedBytes {
		r.wantedBytes = bytes
	}
	return Refuse(LimitReached, "the broker's disk is full for a message that takes %d bytes: consume or purge messages, or free some space", bytes)
}

// PauseCopying stops or resumes the copying that the broker does by itself: dead letters, messages that
// fall due, and the routing of large commits. It is for a disk that is fuller still than SetDiskFull says.
func (c *Core) PauseCopying(paused bool) {
	resumed := c.copies.paused && !paused
	if c.copies.paused = paused; !resumed {
		return
	}
	for _, v := range c.copies.jobs.items {
		c.wake(v.queue)
	}
	c.copies.jobs = set[*view]{}
	c.resumeFailures()
	c.runSchedule()
}

// awaitCopying stops a job until copying resumes. The job lets go of its messages, since consumers need that memory to drain the disk.
func (c *Core) awaitCopying(v *view) {
	c.copies.jobs.add(v)
	for _, cur := range v.cursors {
		c.shed(cur, 0)
	}
}

// diskPatience is how long a confirmation waits for the disk to have room.
const diskPatience = 30 * time.Second

// confirmOnceRouted is for a committed transaction. The caller calls routed when the messages are in
// their queues, and routed calls confirm. If the disk holds the messages up for diskPatience, confirm is
// called sooner, since the commit is durable already. Sends then wait, so that none overtakes the transaction.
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
			c.freeRoom()
			return
		}
		c.timers.stop(patience)
		confirm()
	}
}
