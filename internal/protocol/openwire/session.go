package openwire

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	wire "github.com/keelmq/keelmq/internal/codec/openwire"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/session"
)

// jmsSession groups producers and consumers, so that they can be closed together. The broker does not know about it.
type jmsSession struct {
	producers map[int64]*producer
	consumers map[int64]*session.Receiver
}

type producer struct {
	*session.Sender
	id       wire.ProducerID
	windowed bool
}

const (
	// implicitSession comes with the connection, for Java's advisory consumer.
	implicitSession = -1
	maxSessions     = 10_000
	// sessionBytes is the memory of a jmsSession that has a producer and a consumer.
	sessionBytes = 512
)

func (c *connection) checkOwn(id wire.ConnectionID) error {
	if id != c.id {
		return illegalState("this socket is connection %s, not %.200s", c.id, id)
	}
	return nil
}

func (c *connection) findSession(id wire.SessionID) (*jmsSession, error) {
	if s := c.sessions[id.Value]; s != nil && id.ConnectionID == c.id {
		return s, nil
	}
	return nil, illegalState("session %.200s has not been registered", id)
}

func (c *connection) addSession(id wire.SessionID) error {
	if err := c.checkOwn(id.ConnectionID); err != nil || c.sessions[id.Value] != nil {
		return err
	}
	if len(c.sessions) > maxSessions {
		return model.Refuse(model.LimitReached, "a connection may have %d sessions: close some", maxSessions)
	}
	if err := c.Session.Memory().Reserve(sessionBytes); err != nil {
		return err
	}
	c.sessions[id.Value] = &jmsSession{}
	return nil
}

func (c *connection) producer(id wire.ProducerID) *producer {
	if s := c.sessions[id.SessionID]; s != nil && id.ConnectionID == c.id {
		return s.producers[id.Value]
	}
	return nil
}

func (c *connection) consumer(id wire.ConsumerID) *session.Receiver {
	if s := c.sessions[id.SessionID]; s != nil && id.ConnectionID == c.id {
		return s.consumers[id.Value]
	}
	return nil
}

func (c *connection) addProducer(info *wire.ProducerInfo) error {
	id := info.ProducerID
	s, err := c.findSession(id.Session())
	if err != nil || s.producers[id.Value] != nil {
		return err
	}
	p, err := c.Session.OpenSender(producerHandle(id), destinationOf(info.Destination))
	if err != nil {
		return err
	}
	if s.producers == nil {
		s.producers = map[int64]*producer{}
	}
	s.producers[id.Value] = &producer{Sender: p, id: id, windowed: info.WindowSize > 0}
	return nil
}

func (c *connection) addConsumer(info *wire.ConsumerInfo, r request) error {
	id := info.ConsumerID
	s, err := c.findSession(id.Session())
	if err = cmp.Or(err, r.err); err != nil || s.consumers[id.Value] != nil {
		return err
	}
	if info.NetworkSubscription {
		return errNetworkOfBrokers
	}
	spec := model.ConsumerSpec{
		Handle:       model.Handle{Connection: string(c.id), Session: id.SessionID, Value: id.Value},
		Destination:  destinationOf(info.Destination),
		Selector:     r.selector,
		Subscription: info.SubscriptionName,
		Prefetch:     int(info.PrefetchSize),
		MaxPending:   int(info.MaximumPendingMessageLimit),
		Priority:     int(info.Priority),
		Browser:      info.Browser,
		Exclusive:    info.Exclusive,
		NoLocal:      info.NoLocal,
		Retroactive:  info.Retroactive,
	}
	if spec.Subscription != "" && strings.HasPrefix(string(c.id), model.MigrationConnectionPrefix) {
		spec.SubscriptionOf = info.ClientID
	}
	asked := spec.Prefetch
	spec.Prefetch = c.prefetchFor(&spec, asked)
	c.Session.OnAbort(c.tellAborted)
	consumer, err := c.Session.OpenReceiver(spec)
	if err != nil {
		return err
	}
	if s.consumers == nil {
		s.consumers = map[int64]*session.Receiver{}
	}
	consumer.FollowPolicy(asked)
	s.consumers[id.Value] = consumer
	return nil
}

func (c *connection) seen(cmd *wire.RemoveInfo, highest bool) model.Seen {
	// Before version 5 a client cannot say what its application has seen.
	if last := cmd.LastDeliveredSequenceID; last != wire.LastDeliveredUnknown && c.version >= 5 {
		return model.Seen{Last: model.Position(max(last, 0)), Highest: highest}
	}
	return model.Seen{All: true}
}

func (c *connection) closesConsumer(cmd *wire.RemoveInfo) bool {
	switch id := cmd.ObjectID.(type) {
	case wire.ConsumerID:
		return true
	case wire.SessionID:
		s := c.sessions[id.Value]
		return s != nil && len(s.consumers) > 0
	}
	return false
}

func (c *connection) remove(cmd *wire.RemoveInfo) {
	switch id := cmd.ObjectID.(type) {
	case wire.ConnectionID:
		if id == c.id {
			removed := make(chan struct{})
			c.sessions, c.removed = nil, removed
			c.Session.Close(c.seen(cmd, true), func() {
				c.finish(cmd, nil)
				close(removed)
			})
			return
		}
	case wire.SessionID:
		if s, err := c.findSession(id); err == nil {
			delete(c.sessions, id.Value)
			c.Session.Memory().Add(-sessionBytes)
			senders := make([]*session.Sender, 0, len(s.producers))
			for _, p := range s.producers {
				senders = append(senders, p.Sender)
			}
			c.Session.CloseAll(slices.Collect(maps.Values(s.consumers)), c.seen(cmd, true), senders)
			c.confirmAcks(cmd)
			return
		}
	case wire.ConsumerID:
		if consumer := c.consumer(id); consumer != nil {
			delete(c.sessions[id.SessionID].consumers, id.Value)
			consumer.Close(c.seen(cmd, false))
			c.confirmAcks(cmd)
			return
		}
	case wire.ProducerID:
		if p := c.producer(id); p != nil {
			delete(c.sessions[id.SessionID].producers, id.Value)
			p.Close()
			c.finish(cmd, nil)
			return
		}
	}
	c.finish(cmd, illegalState("cannot remove %.200v, which has not been registered", cmd.ObjectID))
}
