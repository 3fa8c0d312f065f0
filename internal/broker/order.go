package broker

import (
	"slices"

	"github.com/keelmq/keelmq/internal/storage/record"
)

// order holds back what a connection asks for behind a send that waits for room. A client
// that sends its result and then acknowledges its work, without waiting in between, would
// lose both if the acknowledgement took effect and the send then failed.
//
// Pausing the connection would be simpler, but it may be the only consumer of the queue or
// the disk that it waits for. So its consumers go on receiving, and the room that the held
// acknowledgements would free is lent to its own sends.
type order struct {
	// steps is oldest first. It is empty, or starts with a send that waits.
	steps []*step
	// freed is the room that the steps would free in each queue.
	freed map[*queue]claim
	// diskBytes is what the steps would free on the disk, less what sends have borrowed.
	diskBytes int64
}

// step is a send that waits, a run of acknowledgements, or another request.
type step struct {
	waiting bool
	// acks keeps acknowledged deliveries out of dispatch as an open transaction does, even if their consumer closes.
	acks *transaction
	// rejects is set if the acknowledgement is a poison one.
	rejects bool
	freed   map[*queue]claim
	run     func()
}

// maxSteps is how many steps a connection may have before the broker stops reading from it.
const maxSteps = 16384

// Waiting reports whether a send of SendInOrder waits for room.
func (conn *Conn) Waiting() bool { return len(conn.order.steps) > 0 }

// InOrder calls run once no earlier send of SendInOrder waits, which may be at once.
// After Drop or DropHeld, run is never called.
func (conn *Conn) InOrder(run func()) {
	if !conn.Waiting() {
		run()
		return
	}
	conn.order.steps = append(conn.order.steps, &step{run: run})
}

// CommitInOrder is InOrder for a function that commits the transaction.
func (conn *Conn) CommitInOrder(id TxID, commit func()) {
	if !conn.Waiting() {
		commit()
		return
	}
	s := &step{run: commit}
	conn.order.steps = append(conn.order.steps, s)
	if tx, err := conn.transaction(id); err == nil && tx.failure == nil {
		tx.eachHeld(func(_ *Consumer, d *delivery) { conn.lendRoom(s, d) })
		for i := range tx.orphans {
			conn.lendRoom(s, &tx.orphans[i])
		}
	}
}

// ConfirmAcks is Confirm, and also waits for the acknowledgements that are held.
func (conn *Conn) ConfirmAcks(done func()) {
	if conn.HoldsAcks() {
		conn.InOrder(func() { conn.Confirm(done) })
	} else {
		conn.Confirm(done)
	}
}

// HoldsAcks reports whether an acknowledgement is held behind a send.
func (conn *Conn) HoldsAcks() bool {
	return slices.ContainsFunc(conn.order.steps, func(s *step) bool { return s.acks != nil })
}

// HoldsMessages reports whether any message would return to a queue if the connection ended now.
func (conn *Conn) HoldsMessages() bool {
	return conn.HoldsAcks() || slices.ContainsFunc(conn.consumers.items, func(consumer *Consumer) bool {
		return slices.ContainsFunc(consumer.unsettled.list, func(d delivery) bool { return !d.settled && d.outlivesConn() })
	})
}

// outlivesConn is false for a message of a browser, a temporary queue or a subscriber that is not durable.
func (d *delivery) outlivesConn() bool { return d.lane != nil && !d.lane.queue.scratch }

// holdAck keeps the acknowledgement of one delivery until the sends before it have room.
func (conn *Conn) holdAck(consumer *Consumer, d *delivery, ack Ack) {
	c, o, rejects := conn.core, &conn.order, ack.Kind == AckPoison
	s := o.steps[len(o.steps)-1]
	if s.acks == nil || s.rejects || rejects {
		s = &step{acks: &transaction{}, rejects: rejects}
		s.run = func() {
			for _, d := range c.takeAcks(s.acks) {
				if rejects {
					c.addFailure(consumer, d, ack)
				} else {
					c.consume(d)
					conn.wrote()
				}
			}
		}
		o.steps = append(o.steps, s)
	}
	s.acks.acknowledge(consumer, d)
	consumer.extension++
	conn.lendRoom(s, d)
}

func (conn *Conn) lendRoom(s *step, d *delivery) {
	o, q, room := &conn.order, d.lane.queue, claim{messages: 1, bytes: int64(d.bytes)}
	if q.hasQuota() {
		if o.freed == nil {
			o.freed = map[*queue]claim{}
		}
		if s.freed == nil {
			s.freed = map[*queue]claim{}
		}
		o.freed[q], s.freed[q] = o.freed[q].plus(room), s.freed[q].plus(room)
	}
	if !s.rejects { // a dead letter stays on the disk
		o.diskBytes += room.bytes
	}
	conn.core.freeRoom()
}

// hasLentRoomFor reports whether the message would fit once the held acknowledgements had taken effect.
// On a full disk, they must free as much as the message takes.
func (conn *Conn) hasLentRoomFor(m *record.Message) bool {
	c, o := conn.core, &conn.order
	if o.diskBytes == 0 && len(o.freed) == 0 || c.diskFull != nil && (c.copies.paused || o.diskBytes < int64(m.Bytes())) {
		return false
	}
	return !slices.ContainsFunc(c.quotaQueues(m), func(q *queue) bool {
		quota, _ := q.quotaReached(q.claimed.plus(claim{q.depth, q.bytes}).minus(o.freed[q]))
		return quota > 0
	})
}

// borrowDisk counts a message that is accepted while the disk is full.
func (conn *Conn) borrowDisk(m *record.Message) {
	if conn.core.diskFull != nil {
		conn.order.diskBytes = max(conn.order.diskBytes-int64(m.Bytes()), 0)
	}
}

// runSteps runs the steps that no longer have a waiting send before them.
func (conn *Conn) runSteps() {
	o := &conn.order
	for len(o.steps) > 0 && !o.steps[0].waiting {
		s := popFront(&o.steps)
		for q, room := range s.freed {
			o.freed[q] = o.freed[q].minus(room)
		}
		if s.run != nil {
			s.run()
		}
	}
	if len(o.steps) == 0 {
		*o = order{}
	}
}

// DropHeld closes the connection's consumers and forgets the requests that are held behind
// its sends. Every message that it has received and not yet consumed returns to its queue.
func (conn *Conn) DropHeld() {
	c, steps := conn.core, conn.order.steps
	conn.order = order{}
	for _, consumer := range conn.consumers.snapshot() {
		consumer.Close(Seen{All: true})
	}
	for _, s := range steps {
		if s.acks == nil {
			continue
		}
		for i := range s.acks.orphans {
			s.acks.orphans[i].redeliveries++
		}
		c.totals.Unsettled -= len(s.acks.orphans)
		c.giveBack(s.acks.orphans)
	}
}
