package send

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/keelmq/keelmq/internal/client/conn"
	"github.com/keelmq/keelmq/internal/client/wait"
	"github.com/keelmq/keelmq/internal/codec/openwire"
)

// A Pending is one send, from Sender.Start until its outcome is known.
type Pending struct {
	sender *Sender
	to     openwire.Destination
	id     openwire.MessageID
	bytes  int
	hook   func(error)

	// The sender's mutex guards the rest.
	out        *outgoing // nil once the outcome is known
	producer   *producer
	prev, next *Pending
	deadline   time.Time
	conn       *conn.Conn // where the message was last queued; nil if it has never left the sender
	resent     bool
	err        error
	finished   wait.Event
}

// ID returns the JMSMessageID of the message.
func (p *Pending) ID() string { return p.id.String() }

// Wait returns the outcome of the send. If ctx ends first, it gives the send up.
func (p *Pending) Wait(ctx context.Context) error {
	s := p.sender
	s.mu.Lock()
	if p.out != nil {
		finished := p.finished.Wait()
		s.mu.Unlock()
		select {
		case <-finished:
			return p.err
		case <-ctx.Done():
		}
		s.mu.Lock()
		next, producer := p.next, p.producer
		s.giveUp(p, s.unconfirmed(wait.ContextError(ctx)))
		s.resume(producer, next)
	}
	defer s.mu.Unlock()
	return p.err
}

// Answer is called by the connection.
func (p *Pending) Answer(_ openwire.Reply, err error) {
	s := p.sender
	s.mu.Lock()
	defer s.mu.Unlock()
	if p.out == nil {
		return
	}
	// A refusal does not prove that nothing was stored if the message was resent, since the first copy may have
	// been stored. Nor does it for a composite destination, of which only one member may be full.
	partial := errors.Is(err, conn.ErrFull) && strings.Contains(p.to.Name, ",")
	if err = conn.SendError(p.to, err); err != nil && (p.resent || partial || !conn.IsRefusal(err)) {
		err = conn.OutcomeUnknown(err)
	}
	if err == nil {
		p.producer.confirmed = max(p.producer.confirmed, p.id.ProducerSequenceID)
	}
	next, producer := p.next, p.producer
	blocked := producer.blockedBy == p
	if s.finish(p, err); blocked {
		s.resume(producer, next)
	}
}

// An outgoing is a message that may have to be sent again.
type outgoing struct {
	wire    openwire.Message
	scratch []byte
}

var outgoingPool = sync.Pool{New: func() any { return new(outgoing) }}

func (o *outgoing) release() {
	// Keep the buffer only if it is small and nearly full. The send window counts a message's length, so a
	// large buffer under a small message would use memory that nothing counts.
	if o.scratch = o.wire.Content; cap(o.scratch) > min(2*len(o.scratch), 16<<10) {
		o.scratch = nil
	}
	o.wire = openwire.Message{}
	outgoingPool.Put(o)
}
