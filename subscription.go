package keelmq

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/keelmq/keelmq/internal/openwire"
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
	return s.ackOf(d.Destination, d.Message.MessageID, kind)
}

func (s *subscription) ackOf(from openwire.Destination, id openwire.MessageID, kind openwire.AckType) openwire.MessageAck {
	// Without a first id, ActiveMQ would apply the ack to every earlier message too.
	return openwire.MessageAck{
		Destination: from, ConsumerID: s.id, AckType: kind, FirstMessageID: id, LastMessageID: id, MessageCount: 1,
	}
}

func (s *subscription) poison(d *openwire.MessageDispatch, cause error) openwire.MessageAck {
	ack := s.ack(d, openwire.AckPoison)
	ack.PoisonCause = &openwire.Throwable{Class: openwire.ClassThrowable, Message: cause.Error()}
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

// A puller is a subscription whose messages one goroutine takes one at a time.
type puller struct {
	*subscription
	arrived   chan *openwire.MessageDispatch
	ended     chan struct{}
	pullsOnly atomic.Bool // the broker has set the window to 0
	onExpiry  openwire.AckType
	pulling   bool // a pull has not been answered
}

func (c *conn) openPuller(ctx context.Context, from Destination, cfg *consumeConfig, window int) (*puller, error) {
	p := &puller{
		subscription: c.newSubscription(from),
		arrived:      make(chan *openwire.MessageDispatch, window+4), // with room for end markers
		ended:        make(chan struct{}, 1),
	}
	p.pullsOnly.Store(window == 0)
	if p.onExpiry = openwire.AckExpired; cfg.use == forBrowse {
		p.onExpiry = openwire.AckStandard // a browser only moves its window
	}
	if err := p.open(ctx, cfg, window, p); err != nil {
		p.drop(noneSeen)
		return nil, err
	}
	return p, nil
}

func (p *puller) dispatch(d *openwire.MessageDispatch) {
	select {
	case p.arrived <- d:
	default:
		p.conn.fail(errors.New("the broker sent more messages than were asked for"))
	}
}

func (p *puller) control(c *openwire.ConsumerControl) {
	if c.Close {
		signal(p.ended)
	} else if c.Prefetch == 0 {
		p.pullsOnly.Store(true)
	}
}

// next returns the next message that has not expired. It waits until ctx ends and, unless until is zero,
// has the broker give up at that time: a timer of our own could fire with a message on its way.
func (p *puller) next(ctx context.Context, until time.Time) (*openwire.MessageDispatch, error) {
	client := p.conn.link.client
	for {
		var overdue <-chan time.Time
		var timeout int64 // for ever
		if !until.IsZero() {
			wait := max(time.Until(until), 0)
			if overdue, timeout = time.After(wait+client.sendTimeout), -1; wait > 0 {
				timeout = ceilMilliseconds(wait)
			}
		}
		if p.pullsOnly.Load() && len(p.arrived) == 0 && (!p.pulling || timeout != 0) {
			if err := p.conn.post(&openwire.MessagePull{ConsumerID: p.id, Destination: p.from.wire, Timeout: timeout}); err != nil {
				return nil, err
			}
			p.pulling = true
		}
		select {
		case d := <-p.arrived:
			switch p.pulling = false; {
			case d.Message == nil && until.IsZero():
				continue // the end of an earlier, timed pull
			case d.Message == nil:
				return nil, ErrNoMessage
			case !client.expired(d):
				return d, nil
			}
			if err := p.conn.post(new(p.ack(d, p.onExpiry))); err != nil {
				return nil, err
			}
		case <-p.ended:
			return nil, errEndedByBroker
		case <-overdue:
			return nil, p.conn.unanswered(client.answerLimit())
		case <-p.conn.ctx.Done():
			return nil, p.conn.err
		case <-ctx.Done():
			return nil, fmt.Errorf("%w: %w", ErrNoMessage, contextError(ctx))
		}
	}
}
