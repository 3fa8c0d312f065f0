package conn

import (
	"context"
	"fmt"

	"github.com/keelmq/keelmq/internal/codec/openwire"
)

// A Subscription is one consumer on one connection. Acknowledgements go through it, so those for a lost
// connection cannot reach the connection that replaces it.
type Subscription struct {
	Conn *Conn
	ID   openwire.ConsumerID
	From openwire.Destination
	sent bool // the broker may know of the subscription
}

// A Sink takes what the broker sends to one subscription, on the reading goroutine.
type Sink interface {
	Dispatch(*openwire.MessageDispatch)
	// Control is a new window.
	Control(*openwire.ConsumerControl)
	// Ended says that the broker has closed the subscription. The reason matches ErrEndedByBroker.
	Ended(reason error)
}

// NoneSeen is the lastSeen of a subscription whose handlers have seen none of its unacknowledged messages.
const NoneSeen = openwire.LastDeliveredNone

func (c *Conn) NewSubscription(from openwire.Destination) *Subscription {
	return &Subscription{Conn: c, ID: c.NewConsumerID(), From: from}
}

// Open fills in the ids and the destination of info, and subscribes. Messages can reach the sink before Open
// returns. Call Close or Drop afterwards, even if Open fails.
func (s *Subscription) Open(ctx context.Context, info *openwire.ConsumerInfo, sink Sink) error {
	c := s.Conn
	info.ConsumerID, info.Destination, info.ClientID = s.ID, s.From, c.ClientID // Artemis reads the client id from here
	err := c.exchange(ctx, c.Config.AnswerLimit(), func() error {
		c.sinks[s.ID.Value] = sink
		return nil
	}, info)
	s.sent = err == nil || InDoubt(info, err)
	return err
}

// Close ends the subscription and waits for the broker's answer, which also confirms the earlier
// acknowledgements. The broker takes back the unacknowledged messages, and flags those up to the sequence id
// lastSeen as redelivered.
func (s *Subscription) Close(ctx context.Context, lastSeen int64) error {
	if s.detach(); !s.sent {
		return nil
	}
	remove := &openwire.RemoveInfo{ObjectID: s.ID, LastDeliveredSequenceID: lastSeen}
	err := s.Conn.Call(ctx, remove)
	if remove.CommandID == 0 {
		s.Conn.CleanUp(remove)
	}
	return err
}

// Drop is Close without the wait.
func (s *Subscription) Drop(lastSeen int64) {
	if s.detach(); s.sent {
		s.Conn.CleanUp(&openwire.RemoveInfo{ObjectID: s.ID, LastDeliveredSequenceID: lastSeen})
	}
}

func (s *Subscription) detach() {
	s.Conn.mu.Lock()
	defer s.Conn.mu.Unlock()
	s.Conn.flushAcks()
	delete(s.Conn.sinks, s.ID.Value)
}

// Ack returns the acknowledgement of one delivery.
func Ack(d *openwire.MessageDispatch, kind openwire.AckType) openwire.MessageAck {
	id := d.Message.MessageID
	// Without a first id, ActiveMQ would apply the acknowledgement to every earlier message too.
	return openwire.MessageAck{
		Destination: d.Destination, ConsumerID: d.ConsumerID, AckType: kind, FirstMessageID: id, LastMessageID: id, MessageCount: 1,
	}
}

// PoisonAck returns the acknowledgement that sends a message to the dead-letter queue.
func (s *Subscription) PoisonAck(d *openwire.MessageDispatch, attempts int, cause error) openwire.MessageAck {
	ack := Ack(d, openwire.AckPoison)
	text := cause.Error()
	if s.Conn.IsKeelMQ {
		// An acknowledgement has no field for the attempts. KeelMQ reads them from this prefix, and removes it.
		text = fmt.Sprintf("Delivery[%d] failed: %s", attempts, text)
	}
	ack.PoisonCause = &openwire.Throwable{Class: openwire.ClassThrowable, Message: text}
	return ack
}

// An ackRange is the newest acknowledgement on a connection. It is not encoded until the next write or
// command. Until then, it grows to cover each following message that is acknowledged, so it saves frames
// without delaying any.
type ackRange struct {
	of   *Subscription // nil if there is no such acknowledgement
	last int64         // the arrival order of the last message in the range
	ack  openwire.MessageAck
}

// Acknowledge acknowledges a message. order counts the subscription's messages as they arrived.
func (s *Subscription) Acknowledge(d *openwire.MessageDispatch, order int64) {
	c := s.Conn
	c.mu.Lock()
	defer c.mu.Unlock()
	r := &c.acks
	// Only KeelMQ gets ranges. ActiveMQ refuses a whole range if one message in it has expired.
	if c.IsKeelMQ && r.of == s && order == r.last+1 && d.Destination == r.ack.Destination {
		r.last, r.ack.AckType, r.ack.LastMessageID = order, openwire.AckStandard, d.Message.MessageID
		r.ack.MessageCount++
		return
	}
	if c.flushAcks(); len(c.out) == 0 {
		c.wakeWriter()
	}
	*r = ackRange{of: s, last: order, ack: Ack(d, openwire.AckIndividual)}
}

// flushAcks queues the open ackRange. It needs mu. If the acknowledgement cannot be queued, the connection
// fails, because otherwise its messages would fill the broker's window for ever.
func (c *Conn) flushAcks() {
	if c.acks.of == nil {
		return
	}
	c.acks.of = nil
	if err := c.enqueue(&c.acks.ack, nil); err != nil {
		c.Fail(err)
	}
}
