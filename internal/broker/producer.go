package broker

import (
	"time"

	"github.com/keelmq/keelmq/internal/storage/record"
)

// Producer sends messages, which keep their order.
type Producer struct {
	conn        *Conn
	handle      record.Handle
	destination record.Destination
	// blocked is its sends that wait for room, oldest first.
	blocked []send
	timer   timer
}

type send struct {
	message *record.Message
	tx      *transaction
	done    func(error)
	since   time.Duration
	ordered bool
	// step is its place in the connection's order, while an ordered send waits.
	step *step
}

// AddProducer adds a producer. With no destination, each message names its own.
func (conn *Conn) AddProducer(handle record.Handle, destination record.Destination) (*Producer, error) {
	c := conn.core
	if limit := c.cfg.Limits.Producers; c.totals.Producers >= limit {
		return nil, overLimit("producers", limit, "producers")
	}
	if handle.Connection != conn.info.ID {
		return nil, Refuse(Refused, "producer %s does not belong to connection %s", handle, conn.info.ID)
	}
	if !destination.IsZero() {
		if err := conn.prepareToSend(destination); err != nil {
			return nil, err
		}
	}
	p := &Producer{conn: conn, handle: handle, destination: destination}
	p.timer.fire = p.retry
	conn.producers.add(p)
	c.totals.Producers++
	c.adviseProducer(nil, record.ProducerAdded, p)
	return p, nil
}

// prepareToSend checks the right to send, and creates the destinations.
func (conn *Conn) prepareToSend(to record.Destination) error {
	var space [1]record.Destination
	members, err := appendMembers(space[:0], to)
	if err != nil {
		return err
	}
	for _, member := range members {
		action := Write
		if member == schedulerManagement {
			action = Admin
		}
		if err := conn.may(action, member); err != nil {
			return err
		}
	}
	for _, member := range members {
		if !isService(member) {
			if _, err := conn.core.find(member); err != nil {
				return err
			}
		}
	}
	return nil
}

// Close removes the producer. Sends that wait for room go on waiting.
func (p *Producer) Close() {
	c := p.conn.core
	p.conn.producers.remove(p)
	c.totals.Producers--
	c.adviseProducer(nil, record.ProducerRemoved, p)
}

// Send takes over the message. It calls done, perhaps at once, with nil when the
// message is stored or has joined the transaction, and otherwise with the refusal.
func (p *Producer) Send(m *record.Message, txID *TxID, done func(error)) {
	p.send(send{message: m, done: done}, txID)
}

// SendInOrder is Send for a client that goes on without the outcome. While the send waits for
// room, the connection's acknowledgements are held. They take effect after done returns, so
// after a refusal done must call Conn.Drop or Conn.DropHeld if they may rely on the send.
func (p *Producer) SendInOrder(m *record.Message, txID *TxID, done func(error)) {
	p.send(send{message: m, done: done, ordered: true}, txID)
}

func (p *Producer) send(s send, txID *TxID) {
	conn, c, m := p.conn, p.conn.core, s.message
	s.since, m.Arrival = c.uptime, c.now
	migrated := txID.migrates()
	if c.cfg.Access != nil && !migrated {
		m.UserID = conn.info.User
	}
	err := c.validate(m)
	if err == nil && !migrated {
		conn.dropForgedOrigin(m)
	}
	if err == nil {
		err = conn.prepareToSend(m.Destination)
	}
	if err == nil && migrated {
		err = conn.admitMigrated(m)
	}
	if err == nil {
		err = c.checkCopies(m)
	}
	if err == nil && isService(m.Destination) && !m.ReplyTo.IsZero() {
		err = conn.prepareToSend(m.ReplyTo)
	}
	if err == nil && txID != nil {
		s.tx, err = conn.workIn(*txID, false)
	}
	if err != nil {
		s.done(err)
		return
	}
	wait, full := p.obstacle(s)
	if full == nil && len(p.blocked) == 0 {
		p.accept(s)
		return
	}
	p.block(s, wait)
}

// obstacle returns why a send has to wait, and for how long it may.
func (p *Producer) obstacle(s send) (time.Duration, error) {
	if s.tx != nil && s.tx.state != txOpen {
		return 0, nil
	}
	c, m := p.conn.core, s.message
	wait, err := c.lackOfRoom(m)
	if err == nil && s.tx != nil && c.diskFull != nil {
		// Staging takes disk even for a message that no queue will keep.
		wait, err = c.policyOf(m.Destination).FullTimeout, Refuse(LimitReached, "%v", c.diskFull)
	}
	if err == nil {
		if err = c.outgrowsDisk(m); err != nil {
			wait = c.policyOf(m.Destination).FullTimeout
		}
	}
	switch {
	case err == nil, p.isResend(s), s.tx == nil && c.hasKey(m), s.ordered && p.conn.hasLentRoomFor(m):
		return 0, nil
	case s.tx != nil:
		if err := c.outgrown(s.tx, m); err != nil {
			return 0, err
		}
	}
	return wait, err
}

// numbered is false for a message that is relayed under another producer's id,
// whose sequence says nothing about resends.
func (p *Producer) numbered(m *record.Message) bool { return m.ID.Producer == p.handle }

func (p *Producer) isResend(s send) bool {
	id := s.message.ID
	return p.numbered(s.message) && (p.conn.core.ledger.has(p.conn.info.User, id) || s.tx != nil && s.tx.numbers[id.Producer].has(id.Sequence))
}

func (p *Producer) accept(s send) {
	c, m := p.conn.core, s.message
	p.conn.borrowDisk(m)
	c.diskRoom.bytes -= c.diskBytesOf(m)
	switch {
	case s.tx != nil && s.tx.state == txRolledBack:
		// It was blocked, and goes the way of the transaction's other sends.
		s.done(nil)
	case p.isResend(s):
		// This includes the replay of a prepared branch by a failover client.
		c.depart(m.Destination, nil, ReasonDuplicate)
		if s.tx != nil {
			s.tx.touched, s.tx.resent = true, true
		}
		c.whenCommitted(func() { s.done(nil) })
	case s.tx != nil && s.tx.state != txOpen:
		s.done(Refuse(TransactionState, "transaction %s takes no more messages", s.tx.id))
	case s.tx != nil:
		c.addToTransaction(s.tx, m, p.numbered(m))
		s.done(nil)
	default:
		scans := len(c.schedule.scans)
		c.beginGroup()
		c.route(m, &body{})
		if p.numbered(m) {
			c.noteNumbers(p.conn.info.User, m.ID.Producer, record.Span{First: m.ID.Sequence, Last: m.ID.Sequence})
		}
		if len(c.schedule.scans) == scans {
			c.endGroup(p.conn, s.done)
			return
		}
		// A request to the scheduler is confirmed once it has been carried out.
		c.schedule.scans[scans].done = func() { s.done(nil) }
		c.endGroup(p.conn, nil)
	}
}

func (p *Producer) block(s send, wait time.Duration) {
	c := p.conn.core
	if s.ordered {
		s.step = &step{waiting: true}
		p.conn.order.steps = append(p.conn.order.steps, s.step)
	}
	p.blocked = append(p.blocked, s)
	p.countBlocked(s, 1)
	if len(p.blocked) == 1 {
		c.blocked.add(p)
		c.timers.set(&p.timer, s.since+wait)
	}
}

func (p *Producer) countBlocked(s send, change int) {
	p.conn.blockedBytes += change * s.message.Bytes()
	p.conn.core.totals.BlockedBytes += change * s.message.Bytes()
	if s.tx != nil {
		s.tx.blocked += change
	}
}

func (c *Core) retryBlocked() {
	c.roomFreed = false
	// Whoever is first takes the room, so they take turns at being first.
	producers := c.blocked.snapshot()
	c.retries++
	for i := range producers {
		producers[(i+c.retries)%len(producers)].retry()
	}
}

func (c *Core) freeRoom() { c.roomFreed = c.roomFreed || c.blocked.len() > 0 }

// retry lets through the sends that now have room, and fails those out of time.
func (p *Producer) retry() {
	c := p.conn.core
	for len(p.blocked) > 0 {
		s := p.blocked[0]
		wait, full := p.obstacle(s)
		if full != nil && s.since+wait > c.uptime {
			c.timers.set(&p.timer, s.since+wait)
			return
		}
		p.unblock(full)
	}
}

// unblock accepts the oldest blocked send, or fails it with err.
func (p *Producer) unblock(err error) {
	c := p.conn.core
	s := popFront(&p.blocked)
	if len(p.blocked) == 0 {
		c.blocked.remove(p)
		c.timers.stop(&p.timer)
	}
	if err == nil {
		p.accept(s)
	} else {
		s.done(err)
	}
	p.countBlocked(s, -1)
	if s.tx != nil {
		s.tx.proceed()
	}
	if s.step != nil {
		s.step.waiting = false
		p.conn.runSteps()
	}
	p.conn.blockedChanged()
}
