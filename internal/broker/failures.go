package broker

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/keelmq/keelmq/internal/storage/record"
)

// failures is the messages that clients have poisoned or found expired. Dispatch
// let go of their bodies, so they are read back, a page per commit.
type failures struct {
	list    []failure
	working bool
	// parked wait until the broker may copy again. A failure is parked only once
	// maxPausedCopyBytes have been copied during the pause, which copiedBytes counts.
	parked                   []failure
	parkedBytes, copiedBytes int
}

type failure struct {
	delivery
	// The failure counts against the window of consumer, which may be nil once the failure is parked.
	consumer  *Consumer
	conn      *Conn
	cause     string
	attempts  int32
	expired   bool
	duplicate bool
}

const (
	maxCauseBytes = 4096
	// failureBytes is about the size of a failure without its cause.
	failureBytes = 128
	// maxPausedCopyBytes is how much may be rejected while copying is paused, so that a few bad messages stop nobody from draining the disk.
	maxPausedCopyBytes = 4 << 20
)

func (c *Core) addFailure(consumer *Consumer, d delivery, ack Ack) {
	f := failure{
		delivery: d, consumer: consumer, conn: consumer.conn,
		expired: ack.Kind == AckExpired, duplicate: ack.Duplicate, attempts: max(ack.Attempts, d.redeliveries+1),
	}
	f.cause = strings.Clone(strings.ToValidUTF8(ack.Cause[:min(len(ack.Cause), maxCauseBytes)], ""))
	d.keepUnderMark()
	consumer.failing++
	consumer.conn.unfinished++
	c.failures.list = append(c.failures.list, f)
	if !c.failures.working {
		c.readFailures()
	}
}

func (c *Core) readFailures() {
	fs := &c.failures
	if fs.working = len(fs.list) > 0; !fs.working {
		return
	}
	l := fs.list[0].lane
	window := min(len(fs.list), maxPagePending)
	r := record.Read{Lane: l.id, MaxBytes: pageBytes}
	for _, f := range fs.list[:window] {
		if f.lane == l {
			r.Only = append(r.Only, f.position)
		}
	}
	slices.Sort(r.Only)
	c.read(r, func(page record.Page) {
		var handled, rest []failure
		for _, f := range fs.list[:window] {
			if f.lane == l && f.position < page.Next.Position {
				handled = append(handled, f)
			} else {
				rest = append(rest, f)
			}
		}
		fs.list = fs.list[window-len(rest):]
		copy(fs.list, rest)
		for _, f := range handled {
			i, ok := slices.BinarySearchFunc(page.Entries, f.position, func(e record.Entry, p record.Position) int {
				return cmp.Compare(e.Position, p)
			})
			if !ok {
				panic("core: an unsettled message is not in the store")
			}
			c.handleFailure(f, page.Entries[i].Message)
		}
		c.whenCommitted(c.readFailures)
	})
}

func (c *Core) handleFailure(f failure, m *record.Message) {
	if fs := &c.failures; c.copies.paused {
		bytes := c.bytesToCopy(f, m)
		if fs.copiedBytes+bytes > maxPausedCopyBytes {
			c.park(f)
			return
		}
		fs.copiedBytes += bytes
	}
	c.beginGroup()
	if f.expired {
		c.expire(f.delivery, m)
	} else {
		c.remove(f.delivery, c.reject(f, m))
	}
	c.endGroup(nil, nil)
	f.freeWindow()
	f.conn.finishedOne()
}

// bytesToCopy is about how much disk the dead letter or the redelivery of a failure takes.
func (c *Core) bytesToCopy(f failure, m *record.Message) int {
	q := f.lane.queue
	switch {
	case f.expired && !c.expiryWaits(q, m), q.condemned, !q.policy.DeadLetter.keeps(m) && q.policy.Redelivery.Max == 0:
		return 0
	case f.blob != 0 && !f.scratch: // the copy refers to the same content
		return m.Bytes() - len(m.Content)
	}
	return m.Bytes()
}

// removeParked deletes a queue's parked failures, which may be what fills the disk, and returns how many there were.
func (c *Core) removeParked(q *queue, reason Reason) (removed int64) {
	fs, parked := &c.failures, c.failures.parked
	fs.parked = nil
	for _, f := range parked {
		if f.lane.queue != q {
			fs.parked = append(fs.parked, f)
			continue
		}
		removed++
		fs.parkedBytes -= failureBytes + len(f.cause)
		c.remove(f.delivery, reason)
		f.freeWindow()
		f.conn.finishedOne()
	}
	return removed
}

// park lets the consumer go on, so that it can drain the disk, until the parked failures fill their share of memory.
func (c *Core) park(f failure) {
	fs := &c.failures
	if fs.parkedBytes += failureBytes + len(f.cause); fs.parkedBytes <= c.cfg.Limits.CacheBytes/8 {
		f.freeWindow()
	}
	fs.parked = append(fs.parked, f)
}

func (c *Core) resumeFailures() {
	fs := &c.failures
	fs.list, fs.parked, fs.parkedBytes, fs.copiedBytes = append(fs.list, fs.parked...), nil, 0, 0
	if !fs.working {
		c.readFailures()
	}
}

func (f *failure) freeWindow() {
	consumer := f.consumer
	if f.consumer = nil; consumer == nil {
		return
	}
	if consumer.failing--; !consumer.closed {
		consumer.creditChanged()
	}
}

var errRejectionsWait = errors.New("the broker's disk has no room for the dead letters of this connection, so its acknowledgements cannot be confirmed: " +
	"consume or purge messages, or free some space")

// endWaitsForParked drops the connections that have long waited for a confirmation that parked failures hold up.
func (c *Core) endWaitsForParked() {
	for _, f := range c.failures.parked {
		if conn := f.conn; len(conn.whenFinished) > 0 && c.uptime-conn.waitingSince >= diskPatience {
			conn.whenFinished = nil
			conn.evict(errRejectionsWait)
		}
	}
}
