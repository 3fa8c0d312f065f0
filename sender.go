package keelmq

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/keelmq/keelmq/internal/codec/openwire"
)

// A sender keeps the unconfirmed sends, oldest first, and carries them from one conn to the next.
type sender struct {
	client *Client
	// hooks run on goroutines of their own. On one of the client's, a hook that called the client would wait for itself.
	hooks sync.WaitGroup

	mu           sync.Mutex
	conn         *conn // every pending send has been queued on it, unless its producer is blocked
	producers    map[Destination]*producer
	first, last  *Confirmation
	pendingBytes int
	closed       bool
	shrunk       event
	timer        *time.Timer
	timerAt      time.Time // zero while the timer is not set
}

// An outgoing is a message that may have to be sent again.
type outgoing struct {
	wire    openwire.Message
	scratch []byte
}

var outgoingPool = sync.Pool{New: func() any { return new(outgoing) }}

func (o *outgoing) release() {
	// Scratch much larger than its last content would count for less than it holds.
	if o.scratch = o.wire.Content; cap(o.scratch) > min(2*len(o.scratch), 16<<10) {
		o.scratch = nil
	}
	o.wire = openwire.Message{}
	outgoingPool.Put(o)
}

// A producer numbers the messages for one destination. ActiveMQ drops, and confirms, a resent message
// whose number is below the highest that it has stored. With one series for all destinations, a message
// held back by a full queue would be lost because a later one had reached another queue.
type producer struct {
	id           openwire.ProducerID
	sequence     int64
	confirmed    int64 // the highest sequence number confirmed
	pendingBytes int
	knownTo      *conn
	// blockedBy is the message whose answer the producer's later messages wait for, or nil. Only a
	// broker other than KeelMQ needs that. ActiveMQ can set a message aside for lack of room and store a
	// later one. If the connection then failed, it would confirm the resend of the first and not store it.
	blockedBy *Confirmation
}

const (
	maxProducers = 1024 // beyond this, idle ones are closed
	// windowsInAll bounds all that is unconfirmed, while leaving room beside a few full destinations.
	windowsInAll = 4
)

func (s *sender) init(c *Client) {
	s.client, s.producers = c, map[Destination]*producer{}
	s.timer = time.AfterFunc(unbounded, s.expire)
	s.timer.Stop()
}

// admit waits for a connection and for room, and queues p.
func (s *sender) admit(ctx context.Context, p *Confirmation) error {
	var timeout <-chan time.Time
	for {
		conn, err := s.client.sends.await(ctx)
		if err != nil {
			return err
		}
		if p.deadline.IsZero() {
			p.deadline = time.Now().Add(s.client.sendTimeout)
		}
		s.mu.Lock()
		room, err := s.offer(conn, p)
		s.mu.Unlock()
		if room == nil && !isLost(err) {
			return err
		}
		if timeout == nil {
			timeout = time.After(time.Until(p.deadline))
		}
		var reason error
		select {
		case <-room:
			continue
		case <-conn.ctx.Done():
			if time.Now().Before(p.deadline) {
				continue
			}
			return conn.err
		case <-timeout:
			reason = s.client.answerLimit()
		case <-ctx.Done():
			reason = contextError(ctx)
		}
		return fmt.Errorf("%w: %v has not taken the sends before this one", reason, conn.endpoint)
	}
}

// offer queues p, or returns a channel that closes when there may be room for it.
func (s *sender) offer(conn *conn, p *Confirmation) (room <-chan struct{}, err error) {
	if s.closed {
		return nil, ErrClosed
	}
	if !s.adopt(conn) {
		return nil, conn.err
	}
	producer, window := s.producerFor(p.to), s.client.sendWindowBytes
	if producer.pendingBytes >= window || s.pendingBytes/windowsInAll >= window {
		return s.shrunk.wait(), nil
	}
	if room := conn.room(); room != nil {
		return room, nil
	}
	p.producer, p.id = producer, openwire.MessageID{ProducerID: producer.id, ProducerSequenceID: producer.sequence + 1}
	p.out.wire.ProducerID, p.out.wire.MessageID = producer.id, p.id
	if producer.blockedBy == nil {
		if err := s.transmit(p); err != nil {
			return nil, err
		}
	}
	producer.sequence++
	producer.pendingBytes += p.bytes
	s.pendingBytes += p.bytes
	if p.prev = s.last; s.last != nil {
		s.last.next = p
	} else {
		s.first = p
	}
	s.last = p
	s.expireAt(p.deadline)
	return nil, nil
}

func (s *sender) producerFor(to Destination) *producer {
	if to.wire.IsTemporary() {
		to = Destination{} // each is used once, and none survives a failover
	}
	p := s.producers[to]
	if p != nil {
		return p
	}
	if len(s.producers) >= maxProducers {
		for key, idle := range s.producers {
			if idle.pendingBytes > 0 {
				continue
			}
			if delete(s.producers, key); idle.knownTo == s.conn {
				s.conn.tidy(&openwire.RemoveInfo{ObjectID: idle.id})
			}
		}
	}
	p = &producer{id: s.conn.newProducerID()}
	s.producers[to] = p
	return p
}

func (s *sender) transmit(p *Confirmation) error {
	if p.producer.knownTo != s.conn {
		if err := s.conn.post(&openwire.ProducerInfo{ProducerID: p.producer.id}); err != nil {
			return err
		}
		p.producer.knownTo = s.conn
	}
	if err := s.conn.request(&p.out.wire, p); err != nil {
		return err
	}
	p.resent, p.conn = p.conn != nil, s.conn
	if !s.conn.isKeelMQ && p.out.wire.Persistent && !p.to.wire.IsTemporary() {
		p.producer.blockedBy = p
	}
	return nil
}

// transmitWaiting queues p on the current connection, unless p is already there or its producer is blocked.
func (s *sender) transmitWaiting(p *Confirmation) {
	switch {
	case p.conn == s.conn || p.producer.blockedBy != nil:
	case p.id.ProducerSequenceID < p.producer.confirmed:
		s.giveUp(p, errOvertaken)
	default:
		if err := s.transmit(p); err != nil && !isLost(err) {
			s.giveUp(p, err)
		}
	}
}

// resume transmits a producer's waiting messages, from p on, until the producer is blocked again.
func (s *sender) resume(producer *producer, p *Confirmation) {
	for p != nil && producer.blockedBy == nil && producer.pendingBytes > 0 && s.conn.working() {
		next := p.next
		if p.producer == producer {
			s.transmitWaiting(p)
		}
		p = next
	}
}

// resumeAll transmits every waiting message whose producer is not blocked.
func (s *sender) resumeAll() {
	for p := s.first; p != nil; {
		next := p.next
		s.transmitWaiting(p)
		p = next
	}
}

func (c *conn) newProducerID() openwire.ProducerID {
	return openwire.ProducerID{ConnectionID: c.id(), SessionID: sessionID, Value: c.link.client.counter.Add(1)}
}

var errOvertaken = errors.New("the connection was lost after a later message was confirmed, so a broker could take a resend for a duplicate")

// adopt makes conn the current one, and sends the pending messages on it before any new one. It reports
// false if conn has failed.
func (s *sender) adopt(conn *conn) bool {
	if !conn.working() {
		return false
	}
	if conn == s.conn {
		return true
	}
	s.conn = conn
	for _, producer := range s.producers {
		producer.blockedBy = nil
	}
	s.resumeAll()
	s.client.spawn(func() { s.carryOver(conn) })
	return true
}

// carryOver waits for old to fail, and then finds the pending sends a new conn or fails them.
func (s *sender) carryOver(old *conn) {
	<-old.ctx.Done()
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.conn == old && s.first != nil {
		s.mu.Unlock()
		conn, err := s.client.sends.await(s.client.alive)
		s.mu.Lock()
		if err == nil {
			s.adopt(conn)
		}
		for err != nil && s.conn == old && s.first != nil {
			s.giveUp(s.first, err)
		}
	}
}

func (s *sender) expireAt(deadline time.Time) {
	if s.timerAt.IsZero() || deadline.Before(s.timerAt) {
		s.timerAt = deadline
		s.timer.Reset(time.Until(deadline))
	}
}

// expire gives up the sends that have waited for the send timeout. One timer serves them all.
func (s *sender) expire() {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	s.timerAt = time.Time{}
	soonest := now.Add(10 * time.Millisecond) // keeps a run of deadlines from costing a pass each
	for p := s.first; p != nil; {
		next := p.next
		switch {
		case !p.deadline.After(now):
			s.giveUp(p, s.unconfirmed(s.client.answerLimit()))
		case p.deadline.Before(soonest):
			s.expireAt(soonest)
		default:
			s.expireAt(p.deadline)
		}
		p = next
	}
	s.resumeAll()
}

func (s *sender) unconfirmed(reason error) error {
	if !s.conn.working() {
		return fmt.Errorf("%w: %w", reason, s.conn.err)
	}
	return fmt.Errorf("%w: %v has not confirmed the message; the broker may be stuck or the destination full", reason, s.conn.endpoint)
}

// giveUp ends a pending send, unless it has ended. The outcome is unknown if the message was ever queued.
func (s *sender) giveUp(p *Confirmation, reason error) {
	if p.out == nil {
		return
	}
	if p.conn != nil {
		p.conn.forget(p.out.wire.CommandID)
		reason = outcomeUnknown(reason)
	}
	s.finish(p, reason)
}

func (s *sender) finish(p *Confirmation, err error) {
	if p.prev != nil {
		p.prev.next = p.next
	} else {
		s.first = p.next
	}
	if p.next != nil {
		p.next.prev = p.prev
	} else {
		s.last = p.prev
	}
	if p.producer.blockedBy == p {
		p.producer.blockedBy = nil
	}
	p.producer.pendingBytes -= p.bytes
	s.pendingBytes -= p.bytes
	s.shrunk.fire()
	p.out.release()
	p.out, p.prev, p.next, p.producer, p.conn = nil, nil, nil, nil, nil
	p.err = failed("send to", p.to, err)
	p.finished.fire()
	if p.hook != nil {
		s.hooks.Go(func() { p.hook(p.err) })
	}
}

// drain refuses new sends and waits for the pending ones until ctx ends. It returns how many it gave up.
func (s *sender) drain(ctx context.Context) (abandoned int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	s.shrunk.fire()
	for s.first != nil && ctx.Err() == nil {
		shrunk := s.shrunk.wait()
		s.mu.Unlock()
		select {
		case <-shrunk:
		case <-ctx.Done():
		}
		s.mu.Lock()
	}
	for ; s.first != nil; abandoned++ {
		s.giveUp(s.first, ErrClosed)
	}
	s.timer.Stop()
	return abandoned
}
