package keelmq

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/keelmq/keelmq/internal/codec/openwire"
)

// Send sends a message and waits for the broker to confirm it. There are three outcomes:
//
//   - nil: the message is stored;
//   - an error that matches [ErrOutcomeUnknown]: it may be stored, so repeat it only with a DedupKey;
//   - any other error: it is not stored.
//
// If the connection fails, Send repeats the message on the next one in a way that lets the broker drop
// the duplicate. It never does so after it has returned, but it cannot recall what is on its way: a
// message of unknown outcome may yet be stored later. Sends from many goroutines share writes.
func (c *Client) Send(ctx context.Context, to Destination, m *Message) error {
	m, done := c.beforeSend(ctx, to, m)
	confirmation, err := c.beginSend(ctx, to, m, nil)
	if err == nil {
		err = confirmation.Wait(ctx)
	}
	if done != nil {
		done(err)
	}
	return err
}

// SendAsync is [Client.Send] without the wait for the confirmation, so that one goroutine can keep many
// messages in flight, in order. It waits only while there is no connection, or while 8 MiB for this
// destination is unconfirmed (jms.producerWindowSize). If it returns an error, the message is not
// stored. ctx bounds this call and not the confirmation.
func (c *Client) SendAsync(ctx context.Context, to Destination, m *Message) (*Confirmation, error) {
	m, done := c.beforeSend(ctx, to, m)
	confirmation, err := c.beginSend(ctx, to, m, done)
	if err != nil && done != nil {
		done(err)
	}
	return confirmation, err
}

// beginSend queues a message. Unless that fails, done gets the outcome, if it is not nil.
func (c *Client) beginSend(ctx context.Context, to Destination, m *Message, done func(error)) (*Confirmation, error) {
	out := outgoingPool.Get().(*outgoing)
	p := &Confirmation{sender: &c.sender, to: to, out: out, hook: done}
	err := c.encode(&out.wire, to, m, out.scratch)
	if err == nil {
		p.bytes = footprint(&out.wire)
		err = c.sender.admit(ctx, p)
	}
	if err != nil {
		out.release()
		return nil, failed("send to", to, err)
	}
	return p, nil
}

// A Confirmation is the outcome, to come, of [Client.SendAsync].
type Confirmation struct {
	sender *sender
	to     Destination
	id     openwire.MessageID
	bytes  int
	hook   func(error)

	// The sender's mutex guards the rest.
	out        *outgoing // nil once the outcome is known
	producer   *producer
	prev, next *Confirmation
	deadline   time.Time
	conn       *conn // where the message was last queued; nil if it has never left the sender
	resent     bool
	err        error
	finished   event
}

// ID returns the JMSMessageID of the message.
func (p *Confirmation) ID() string { return p.id.String() }

// Wait returns the outcome of the send, as [Client.Send] does. If ctx ends first, the client gives the
// send up and its outcome is unknown. Wait can be called more than once.
func (p *Confirmation) Wait(ctx context.Context) error {
	s := p.sender
	s.mu.Lock()
	if p.out != nil {
		finished := p.finished.wait()
		s.mu.Unlock()
		select {
		case <-finished:
			return p.err
		case <-ctx.Done():
		}
		s.mu.Lock()
		next, producer := p.next, p.producer
		s.giveUp(p, s.unconfirmed(contextError(ctx)))
		s.resume(producer, next)
	}
	defer s.mu.Unlock()
	return p.err
}

func (p *Confirmation) answer(err error) {
	s := p.sender
	s.mu.Lock()
	defer s.mu.Unlock()
	if p.out == nil {
		return
	}
	// A refusal says nothing of an earlier copy, nor of the other members of a composite.
	partial := errors.Is(err, ErrFull) && strings.Contains(p.to.Name(), ",")
	if err = sendError(p.to, err); err != nil && (p.resent || partial || !isRefusal(err)) {
		err = outcomeUnknown(err)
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
