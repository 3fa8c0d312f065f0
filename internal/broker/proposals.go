package broker

import (
	"time"

	"github.com/keelmq/keelmq/internal/storage/record"
)

const (
	// recordBytes is the size at which a record is closed, at the next point
	// where that splits nothing atomic.
	recordBytes = 1 << 20
	// numbersSlice is the count of producers' rows that closes one too.
	numbersSlice = 1024
	// lazyDelay is how long a change that nobody waits for may wait for company.
	lazyDelay = 5 * time.Millisecond
)

// proposals is the records on their way through the log, oldest first.
type proposals struct {
	taken  []*batch
	sealed []*batch
	open   *batch
	bytes  int
	// urgent is set if something waits for the open batch.
	urgent bool
	lazy   timer
}

// batch is a record, and what happens once it is committed.
type batch struct {
	ops     record.Record
	bytes   int
	waiters []func()
	// A producer's row and a lane's mark change with every send, so each is
	// written once, when the batch is sealed.
	producers []*producerEntry
	marks     []*lane
	committed bool
}

func (p *proposals) last() *batch {
	switch {
	case p.open != nil:
		return p.open
	case len(p.sealed) > 0:
		return p.sealed[len(p.sealed)-1]
	case len(p.taken) > 0:
		return p.taken[len(p.taken)-1]
	}
	return nil
}

func (p *proposals) add(b *batch, op record.Op) {
	size := op.Size()
	b.ops = append(b.ops, op)
	b.bytes += size
	p.bytes += size
}

func (c *Core) openBatch() *batch {
	if c.log.open == nil {
		c.log.open = new(batch)
		c.timers.set(&c.log.lazy, c.uptime+lazyDelay)
	}
	return c.log.open
}

// propose adds an operation to the log. Outside a group it stands alone.
func (c *Core) propose(op record.Op) {
	if record.FormatOf(op) > c.format {
		panic("core: an operation needs a newer data format than the broker has switched to")
	}
	c.log.add(c.openBatch(), op)
	if c.group.depth > 0 {
		c.group.logged = true
	} else {
		c.sealIfFull()
	}
}

// proposeAhead gives a part of a large blob a record of its own, before the open
// one. That keeps records small without splitting the group that is under way.
func (c *Core) proposeAhead(op *record.Part) {
	b := new(batch)
	c.log.add(b, op)
	c.log.sealed = append(c.log.sealed, b)
}

func (c *Core) sealIfFull() {
	if b := c.log.open; b != nil && (b.bytes >= recordBytes || len(b.producers) >= numbersSlice) {
		c.seal()
	}
}

func (c *Core) seal() {
	b := c.log.open
	for _, p := range b.producers {
		if p.dirty {
			p.dirty, p.saved = false, true
			c.log.add(b, record.SaveRow(&p.ProducerRow))
		}
	}
	for _, l := range b.marks {
		position := l.markAsked
		l.markDirty = false
		c.log.add(b, &record.Mark{Lane: l.id, Position: position})
		b.waiters = append(b.waiters, func() {
			l.mark = position
			c.wake(l.queue)
		})
	}
	b.producers, b.marks = nil, nil
	c.log.sealed = append(c.log.sealed, b)
	c.log.open, c.log.urgent = nil, false
	c.timers.stop(&c.log.lazy)
}

// setMark proposes a lane's dispatch mark.
func (c *Core) setMark(l *lane, p record.Position) {
	l.markAsked = p
	if !l.markDirty {
		l.markDirty = true
		b := c.openBatch()
		b.marks = append(b.marks, l)
	}
	c.hurry()
}

func (c *Core) hurry() { c.log.urgent = c.log.open != nil }

// whenCommitted calls f once all that is proposed so far is committed, in the
// order of the calls. It must not be called inside a group that may yet propose.
func (c *Core) whenCommitted(f func()) {
	c.hurry()
	c.eventually(f)
}

// eventually is whenCommitted for what is not worth a sync of its own.
func (c *Core) eventually(f func()) {
	if b := c.log.last(); b != nil {
		b.waiters = append(b.waiters, f)
	} else {
		f()
	}
}

// HasRecords reports whether TakeRecords has something that should not wait.
func (c *Core) HasRecords() bool { return len(c.log.sealed) > 0 || c.log.urgent }

// TakeRecords returns the next records to propose, in order: about maxBytes at
// most. It may be called between turns.
func (c *Core) TakeRecords(maxBytes int) []record.Record {
	if c.log.open != nil && c.HasRecords() {
		c.seal()
	}
	var records []record.Record
	for len(c.log.sealed) > 0 && maxBytes > 0 {
		b := popFront(&c.log.sealed)
		c.log.taken = append(c.log.taken, b)
		records = append(records, b.ops)
		maxBytes -= b.bytes
		b.ops = nil
	}
	return records
}

// Committed says that the next n records are committed, and that every page
// read from now on will reflect them.
func (c *Core) Committed(n int) {
	for range n {
		// The batch stays in place while its waiters run, so that what they wait
		// for in turn lines up behind the rest of them.
		b := c.log.taken[0]
		for i := 0; i < len(b.waiters); i++ {
			b.waiters[i]()
		}
		b.waiters, b.committed = nil, true
		c.log.bytes -= b.bytes
		popFront(&c.log.taken)
	}
}

// UncommittedBytes is the size of what is proposed and not yet committed.
func (c *Core) UncommittedBytes() int { return c.log.bytes }
