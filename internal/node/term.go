package node

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/keelmq/keelmq/internal/broker"
	"github.com/keelmq/keelmq/internal/node/peer"
)

// ErrNotLeader is the cause of a term's end when another node takes over.
var ErrNotLeader = errors.New("this node is not the leader")

// Term is one stretch of leadership, with its own broker. Clients belong to a term and end with it.
type Term struct {
	driver *driver
	number uint64
	ctx    context.Context
	cancel context.CancelCauseFunc
	// uncommittedBytes is what has been proposed and has not committed. The log's goroutine changes it.
	uncommittedBytes atomic.Int64

	// The broker's lock guards the rest.

	broker   *broker.Broker
	stopping bool
	// shortage is what the broker was last told about the disks.
	shortage shortage
	// settled, if set, is closed once the broker has nothing left to commit.
	settled chan struct{}
	// stallProgress tells one stall of a queue from the next.
	stallProgress uint64
	callStarted   time.Time
}

// Lead waits until this node serves clients. In a cluster it waits only through
// an election that this node may win, and otherwise returns ErrNotLeader.
func (e *Engine) Lead(ctx context.Context) (*Term, error) {
	for d := e.driver; ; {
		if t := d.servingTerm(); t != nil {
			return t, nil
		}
		d.mu.Lock()
		t, ready := d.servingTerm(), d.termReady
		d.mu.Unlock()
		if t != nil {
			return t, nil
		}
		ports, changed := e.Door()
		switch {
		case ports == DoorShut:
			return nil, ErrNotLeader
		case e.ctx.Err() != nil:
			return nil, context.Cause(e.ctx)
		case ctx.Err() != nil:
			return nil, context.Cause(ctx)
		}
		e.wait(nil, ready, changed, e.Done(), ctx.Done())
	}
}

// Context ends with the term. Its cause says why.
func (t *Term) Context() context.Context { return t.ctx }

// Turn makes a locked call: it runs f while no other goroutine uses the broker. f must not wait for anything.
// Once the term is over or stopping, Turn returns false and does not run f.
func (t *Term) Turn(f func(*broker.Broker)) bool {
	t.driver.lockForCall()
	defer t.driver.unlockAfterCall()
	return !t.stopping && t.call(f)
}

// call is Turn for a caller that holds the lock. It also works while the term is stopping.
func (t *Term) call(f func(*broker.Broker)) bool {
	d, c := t.driver, t.broker
	if c == nil || t.ctx.Err() != nil {
		return false
	}
	now := d.now()
	if cluster := d.node.cluster; cluster != nil && cluster.leaseExpired(now) {
		t.cancel(ErrLeaseExpired)
		return false
	}
	t.callStarted = now
	d.progress.Add(1)
	defer d.failOnPanic()
	if o := d.env.Observer; o != nil {
		o.CallBegan(t, now, d.shortage.state)
	}
	d.paths.call.Do(func() {
		c.Begin(now)
		t.reportDisk(c)
		f(c)
		c.End()
	})
	t.handOff()
	return true
}

// reportDisk starts each locked call, so that the broker knows how much room the previous call has left.
func (t *Term) reportDisk(c *broker.Broker) {
	if s := t.driver.shortage; s != t.shortage {
		t.shortage = s
		c.Disk.SetFull(s.err())
		c.PauseCopying(s.state == peer.DiskCritical)
	}
	// A message is in the journal and in the store at once, so it takes twice its size.
	disk := t.driver.node.disk
	m := disk.latest.Load()
	c.Disk.SetFreeBytes((disk.roomBytes(m) - m.reserveBytes/compactionShare) / 2)
}

// handOff passes on what a locked call has produced: records for the log, work for the store, and the next timer.
func (t *Term) handOff() {
	d, c, in := t.driver, t.broker, &t.driver.inbox
	if c.HasRecords() && t.mayPropose() {
		d.node.log.wake.Notify()
	}
	queued, asked := len(in.unlogged), len(in.reads)
	in.unlogged, in.reads = c.TakeStoreWork(in.unlogged, in.reads)
	for _, op := range in.unlogged[queued:] {
		d.addToInbox(op.Size())
	}
	if len(in.reads) > 0 {
		d.node.store.wake.Notify()
	}
	if deadline := c.Deadline(); d.alarmAt.IsZero() || deadline.Before(d.alarmAt) {
		d.alarmAt = deadline
		d.alarm.NotifyAfter(deadline.Sub(d.now()))
	}
	if t.settled != nil && c.Settled() {
		close(t.settled)
		t.settled = nil
	}
	d.updateThrottles()
	if o := d.env.Observer; o != nil {
		o.CallEnded(t, in.unlogged[queued:], len(in.reads)-asked)
	}
}

// mayPropose reports whether the next batch of records may go to the log now.
func (t *Term) mayPropose() bool {
	bytes := t.uncommittedBytes.Load()
	return bytes == 0 || bytes >= int64(t.driver.env.Tuning.PipelineBytes)
}

// settle drops the clients, and waits until what they had acknowledged is committed.
func (t *Term) settle() {
	settled := make(chan struct{})
	if t.ctx.Err() == nil && t.Turn(func(c *broker.Broker) {
		t.stopping, t.settled = true, settled
		c.Stop(ErrStopped)
	}) {
		t.driver.sleep(settleTimeout, settled, t.ctx.Done())
	}
}

// watchQueues tells the watchdog whether the same queue is still stalled.
func (t *Term) watchQueues(c *broker.Broker) {
	path := t.driver.paths.dispatch
	queue, progress := c.Queues.Stalled()
	if queue == nil || progress != t.stallProgress {
		path.Leave()
	}
	if t.stallProgress = progress; queue != nil {
		path.Enter()
	}
}

// longWork is the duration from which a locked call, or a run of the store's writes, counts as progress for the queues.
// Work that long keeps watchQueues from seeing the queues move. Shorter work must not hide a stalled queue.
const longWork = 100 * time.Millisecond

// noteProgress is called by the broker during a long locked call.
func (t *Term) noteProgress() {
	d := t.driver
	d.paths.call.Progress()
	d.progress.Add(1)
	if d.since(t.callStarted) >= longWork {
		d.paths.dispatch.Progress()
	}
}
