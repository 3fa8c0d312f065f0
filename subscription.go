package keelmq

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/keelmq/keelmq/internal/codec/openwire"
)

// A subscription is one consumer on one conn. Acknowledgements go through it, so those for an earlier
// conn cannot reach a later one.
type subscription struct {
	conn *conn
	id   openwire.ConsumerID
	from Destination
	sent bool // the broker may know of it
}

func (c *conn) newSubscription(from Destination) *subscription {
	id := openwire.ConsumerID{ConnectionID: c.id(), SessionID: sessionID, Value: c.link.client.counter.Add(1)}
	return &subscription{conn: c, id: id, from: from}
}

// open subscribes. Messages can reach to before it returns. Whatever it returns, the subscription must
// be closed or dropped.
func (s *subscription) open(ctx context.Context, cfg *consumeConfig, window int, to sink) error {
	client := s.conn.link.client
	info := &openwire.ConsumerInfo{
		ConsumerID: s.id, Destination: s.from.wire, PrefetchSize: int32(window), Selector: cfg.selector,
		SubscriptionName: cfg.durable, ClientID: s.conn.link.clientID, // Artemis reads the client id from here
		Browser: cfg.use == forBrowse, Exclusive: cfg.exclusive && cfg.use&forConsume != 0,
		Retroactive: client.retroactive, MaximumPendingMessageLimit: int32(client.pendingLimit),
		DispatchAsync: true, // or a socket that we do not read would stop the broker's queue
	}
	err := s.conn.exchange(ctx, client.answerLimit(), func() error {
		s.conn.sinks[s.id.Value] = to
		return nil
	}, info)
	s.sent = err == nil || inDoubt(info, err)
	return err
}

func (s *subscription) ack(d *openwire.MessageDispatch, kind openwire.AckType) openwire.MessageAck {
	id := d.Message.MessageID
	// Without a first id, ActiveMQ would apply the ack to every earlier message too.
	return openwire.MessageAck{
		Destination: d.Destination, ConsumerID: s.id, AckType: kind, FirstMessageID: id, LastMessageID: id, MessageCount: 1,
	}
}

func (s *subscription) poison(d *openwire.MessageDispatch, attempts int, cause error) openwire.MessageAck {
	ack := s.ack(d, openwire.AckPoison)
	text := cause.Error()
	if s.conn.isKeelMQ {
		// An acknowledgement has no field for the attempts. KeelMQ reads them here, and removes the prefix.
		text = fmt.Sprintf("Delivery[%d] failed: %s", attempts, text)
	}
	ack.PoisonCause = &openwire.Throwable{Class: openwire.ClassThrowable, Message: text}
	return ack
}

// close ends the subscription and waits for the answer, which confirms the acknowledgements before it.
// The broker takes back the other messages, and flags those up to the sequence id lastSeen.
func (s *subscription) close(ctx context.Context, lastSeen int64) error {
	s.detach()
	if !s.sent {
		return nil
	}
	remove := &openwire.RemoveInfo{ObjectID: s.id, LastDeliveredSequenceID: lastSeen}
	err := s.conn.call(ctx, remove)
	if remove.CommandID == 0 {
		s.conn.tidy(remove)
	}
	return err
}

// drop is close without the wait.
func (s *subscription) drop(lastSeen int64) {
	if s.detach(); s.sent {
		s.conn.tidy(&openwire.RemoveInfo{ObjectID: s.id, LastDeliveredSequenceID: lastSeen})
	}
}

func (s *subscription) detach() {
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	s.conn.endRun()
	delete(s.conn.sinks, s.id.Value)
}

const noneSeen = openwire.LastDeliveredNone

var errEndedByBroker = errors.New("the broker ended the subscription")

func (s *settings) expired(d *openwire.MessageDispatch) bool {
	expiration := d.Message.Expiration
	return expiration > 0 && s.checkExpiry && time.Now().UnixMilli() > expiration
}
