// Package send sends messages outside transactions. It bounds the unconfirmed messages, times them out, and
// resends them after a failover in a way that lets the broker drop the duplicates.
package send

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/keelmq/keelmq/internal/client/brokerurl"
	"github.com/keelmq/keelmq/internal/client/conn"
	"github.com/keelmq/keelmq/internal/client/failover"
	"github.com/keelmq/keelmq/internal/client/wait"
	"github.com/keelmq/keelmq/internal/codec/openwire"
)

// A Sender keeps the unconfirmed sends, oldest first, and resends them when a connection is replaced.
type Sender struct {
	config    *brokerurl.Config
	connector *failover.Connector
	ctx       context.Context // ends when the client has closed
	// hooks run on goroutines of their own. On the connection's reading goroutine, a hook that called the
	// client would wait for an answer that only that goroutine can read.
	hooks    sync.WaitGroup
	watchers sync.WaitGroup // one resendAfterLoss for each connection

	mu           sync.Mutex
	conn         *conn.Conn // every pending send is queued on it, unless the send's producer is blocked
	producers    map[openwire.Destination]*producer
	first, last  *Pending
	pendingBytes int
	closed       bool
	freed        wait.Event // a send has ended
	timer        *time.Timer
	timerAt      time.Time // zero while the timer is not set
}

// A producer numbers the messages for one destination.
//
// If a resent message has a lower number than the last one that ActiveMQ stored for its producer, ActiveMQ
// confirms the message and drops it. That would lose a message which a full queue had held back while a later
// one was stored. So each destination has its own producer, and for ActiveMQ a producer has only one
// persistent message on the wire at a time.
type producer struct {
	id           openwire.ProducerID
	sequence     int64
	confirmed    int64 // the highest sequence number confirmed
	pendingBytes int
	openOn       *conn.Conn
	blockedBy    *Pending // later messages wait for the answer to this one; always nil on KeelMQ
}

const (
	maxProducers = 1024 // beyond this, idle producers are closed
	// All unconfirmed sends together may take this many send windows. So a few full destinations do not stop
	// the sends to others.
	windowsInAll = 4
)

// New returns a sender that uses the connector's connections until ctx ends.
func New(ctx context.Context, config *brokerurl.Config, connector *failover.Connector) *Sender {
	s := &Sender{config: config, connector: connector, ctx: ctx, producers: map[openwire.Destination]*producer{}}
	s.timer = time.AfterFunc(wait.Forever, s.expire)
	s.timer.Stop()
	return s
}

// Start sends a message, whose outcome p will hold. It waits only for a connection and for room. If it returns
// an error, nothing was sent. Otherwise hook, if it is not nil, is later called with the outcome.
//
// encode fills in the message, apart from its ids. It may use scratch as the buffer for the content.
func (s *Sender) Start(ctx context.Context, p *Pending, to openwire.Destination, encode func(m *openwire.Message, scratch []byte) error, hook func(error)) error {
	out := outgoingPool.Get().(*outgoing)
	*p = Pending{sender: s, to: to, out: out, hook: hook}
	err := encode(&out.wire, out.scratch)
	if err == nil {
		p.bytes = conn.Footprint(&out.wire)
		err = s.queue(ctx, p)
	}
	if err != nil {
		out.release()
	}
	return conn.Failed("send to", to, err)
}

// queue waits for a connection and for room, and adds p to the pending sends.
func (s *Sender) queue(ctx context.Context, p *Pending) error {
	var timeout <-chan time.Time
	for {
		c, err := s.connector.Await(ctx)
		if err != nil {
			return err
		}
		if p.deadline.IsZero() {
			p.deadline = time.Now().Add(s.config.SendTimeout)
		}
		cork := c.Cork()
		s.mu.Lock()
		room, err := s.tryQueue(c, p)
		s.mu.Unlock()
		cork.Release()
		if room == nil && !conn.IsLost(err) {
			return err
		}
		if timeout == nil {
			timeout = time.After(time.Until(p.deadline))
		}
		var reason error
		select {
		case <-room:
			continue
		case <-c.Done():
			if time.Now().Before(p.deadline) {
				continue
			}
			return c.Err()
		case <-timeout:
			reason = s.config.AnswerLimit()
		case <-ctx.Done():
			reason = wait.ContextError(ctx)
		}
		return fmt.Errorf("%w: %v has not taken the sends before this one", reason, c.Endpoint)
	}
}

// tryQueue adds p to the pending sends. If there is no room, it returns a channel that closes when there may be.
func (s *Sender) tryQueue(c *conn.Conn, p *Pending) (room <-chan struct{}, err error) {
	if s.closed {
		return nil, conn.ErrClosed
	}
	if !s.switchTo(c) {
		return nil, c.Err()
	}
	producer, window := s.producerFor(p.to), s.config.SendWindowBytes
	if producer.pendingBytes >= window || s.pendingBytes/windowsInAll >= window {
		return s.freed.Wait(), nil
	}
	if room := c.Room(); room != nil {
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

func (s *Sender) producerFor(to openwire.Destination) *producer {
	if to.IsTemporary() {
		to = openwire.Destination{} // they share a producer, since each is used once and none survives a failover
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
			if delete(s.producers, key); idle.openOn == s.conn {
				s.conn.CleanUp(&openwire.RemoveInfo{ObjectID: idle.id})
			}
		}
	}
	p = &producer{id: s.conn.NewProducerID()}
	s.producers[to] = p
	return p
}

func (s *Sender) transmit(p *Pending) error {
	if p.producer.openOn != s.conn {
		if err := s.conn.Post(&openwire.ProducerInfo{ProducerID: p.producer.id}); err != nil {
			return err
		}
		p.producer.openOn = s.conn
	}
	if err := s.conn.Request(&p.out.wire, p); err != nil {
		return err
	}
	p.resent, p.conn = p.conn != nil, s.conn
	if !s.conn.IsKeelMQ && p.out.wire.Persistent && !p.to.IsTemporary() {
		p.producer.blockedBy = p
	}
	return nil
}

// transmitWaiting queues p on the current connection, unless p is already there or its producer is blocked.
func (s *Sender) transmitWaiting(p *Pending) {
	switch {
	case p.conn == s.conn || p.producer.blockedBy != nil:
	case p.id.ProducerSequenceID < p.producer.confirmed:
		s.giveUp(p, errOvertaken)
	default:
		if err := s.transmit(p); err != nil && !conn.IsLost(err) {
			s.giveUp(p, err)
		}
	}
}

// resume transmits a producer's waiting messages, from p on, until the producer is blocked again.
func (s *Sender) resume(producer *producer, p *Pending) {
	for p != nil && producer.blockedBy == nil && producer.pendingBytes > 0 && s.conn.Working() {
		next := p.next
		if p.producer == producer {
			s.transmitWaiting(p)
		}
		p = next
	}
}

// resumeAll transmits every waiting message whose producer is not blocked.
func (s *Sender) resumeAll() {
	for p := s.first; p != nil; {
		next := p.next
		s.transmitWaiting(p)
		p = next
	}
}

var errOvertaken = errors.New("the connection was lost after a later message was confirmed, so a broker could take a resend for a duplicate")

// switchTo makes c the current connection, and resends the pending messages on it before any new one.
// It reports false if c has failed.
func (s *Sender) switchTo(c *conn.Conn) bool {
	if !c.Working() {
		return false
	}
	if c == s.conn {
		return true
	}
	s.conn = c
	for _, producer := range s.producers {
		producer.blockedBy = nil
	}
	s.resumeAll()
	s.watchers.Go(func() { s.resendAfterLoss(c) })
	return true
}

// resendAfterLoss waits for a connection to fail. It then resends the pending messages on the next
// connection, or gives them up if none comes in time.
func (s *Sender) resendAfterLoss(old *conn.Conn) {
	<-old.Done()
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.conn == old && s.first != nil {
		s.mu.Unlock()
		c, err := s.connector.Await(s.ctx)
		s.mu.Lock()
		if err == nil {
			s.switchTo(c)
		}
		for err != nil && s.conn == old && s.first != nil {
			s.giveUp(s.first, err)
		}
	}
}

func (s *Sender) expireAt(deadline time.Time) {
	if s.timerAt.IsZero() || deadline.Before(s.timerAt) {
		s.timerAt = deadline
		s.timer.Reset(time.Until(deadline))
	}
}

// expire gives up the sends that have waited for the send timeout. One timer serves them all.
func (s *Sender) expire() {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	s.timerAt = time.Time{}
	soonest := now.Add(10 * time.Millisecond) // so that deadlines close together share one pass over the list
	for p := s.first; p != nil; {
		next := p.next
		switch {
		case !p.deadline.After(now):
			s.giveUp(p, s.unconfirmed(s.config.AnswerLimit()))
		case p.deadline.Before(soonest):
			s.expireAt(soonest)
		default:
			s.expireAt(p.deadline)
		}
		p = next
	}
	s.resumeAll()
}

func (s *Sender) unconfirmed(reason error) error {
	if !s.conn.Working() {
		return fmt.Errorf("%w: %w", reason, s.conn.Err())
	}
	return fmt.Errorf("%w: %v has not confirmed the message; the broker may be stuck or the destination full", reason, s.conn.Endpoint)
}

// giveUp ends a pending send, unless it has ended. The outcome is unknown if the message was ever queued.
func (s *Sender) giveUp(p *Pending, reason error) {
	if p.out == nil {
		return
	}
	if p.conn != nil {
		p.conn.Forget(p.out.wire.CommandID)
		reason = conn.OutcomeUnknown(reason)
	}
	s.finish(p, reason)
}

func (s *Sender) finish(p *Pending, err error) {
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
	s.freed.Fire()
	p.out.release()
	p.out, p.prev, p.next, p.producer, p.conn = nil, nil, nil, nil, nil
	p.err = conn.Failed("send to", p.to, err)
	p.finished.Fire()
	if p.hook != nil {
		s.hooks.Go(func() { p.hook(p.err) })
	}
}

// Drain refuses new sends and waits for the pending ones until ctx ends. It returns how many it gave up.
func (s *Sender) Drain(ctx context.Context) (abandoned int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	s.freed.Fire()
	for s.first != nil && ctx.Err() == nil {
		freed := s.freed.Wait()
		s.mu.Unlock()
		select {
		case <-freed:
		case <-ctx.Done():
		}
		s.mu.Lock()
	}
	for ; s.first != nil; abandoned++ {
		s.giveUp(s.first, conn.ErrClosed)
	}
	s.timer.Stop()
	return abandoned
}

// HooksDone returns a channel that closes when no hook is running. Call it after Drain.
func (s *Sender) HooksDone() <-chan struct{} { return wait.Done(&s.hooks) }

// Done returns a channel that closes when the sender's own goroutines have ended. Call it after Drain.
func (s *Sender) Done() <-chan struct{} { return wait.Done(&s.watchers) }
