package broker

import (
	"cmp"
	"time"

	"github.com/keelmq/keelmq/internal/model/selector"
	"github.com/keelmq/keelmq/internal/storage/record"
)

type subscriptionKey struct{ clientID, name string }

// subscription is a durable subscription: a queue that topics feed, with at most one consumer.
type subscription struct {
	row      record.SubscriptionRow
	topics   []record.Destination
	queue    *queue
	consumer *Consumer
	// offlineSince starts again with each term: downtime is not age.
	offlineSince time.Duration
	// saved is false while a new subscription waits for its retained messages. A crash
	// then leaves no subscription, and the client's next try gets them all.
	saved bool
}

func (s *subscription) key() subscriptionKey { return subscriptionKey{s.row.ClientID, s.row.Name} }

func selectorText(s *selector.Selector) string {
	if s == nil {
		return ""
	}
	return s.String()
}

func (consumer *Consumer) openSubscription() error {
	conn, c, spec := consumer.conn, consumer.conn.core, &consumer.spec
	if err := checkName(Refused, "the subscription's name", spec.Subscription); err != nil {
		return err
	}
	row := record.SubscriptionRow{
		ClientID: conn.info.ClientID, Name: spec.Subscription,
		Topic: spec.Destination, Selector: selectorText(spec.Selector), NoLocal: spec.NoLocal,
	}
	if row.NoLocal {
		row.Connection = conn.info.ID
	}
	if c.cfg.Access != nil {
		row.User = conn.info.User
	}
	s := c.subscriptions[subscriptionKey{row.ClientID, row.Name}]
	if s == nil {
		if err := c.roomForDestination(); err != nil {
			return err
		}
	} else if err := conn.mayChange(s); err != nil {
		return err
	}
	fresh := s == nil || s.row.Topic != row.Topic || s.row.Selector != row.Selector || s.row.NoLocal != row.NoLocal
	if fresh {
		if err := consumer.roomForRetained(); err != nil {
			return err
		}
	}
	c.beginGroup()
	if fresh {
		if s != nil {
			c.removeSubscription(s)
		}
		consumer.startSubscription(row)
	} else {
		consumer.resumeSubscription(s, row)
	}
	c.endGroup(nil, nil)
	// An earlier connection may have made the subscription a moment ago.
	conn.wrote()
	return nil
}

// startSubscription delivers nothing until the subscription has its retained messages and is saved.
func (consumer *Consumer) startSubscription(row record.SubscriptionRow) {
	c := consumer.conn.core
	row.ID = record.QueueID(c.nextPosition())
	s := c.addSubscription(row, consumer.members, consumer.spec.Selector)
	s.consumer, consumer.subscription = consumer, s
	consumer.conn.replayRetained(s.queue.feed, consumer.spec.Retroactive, func() {
		if c.saveSubscription(s); !consumer.closed {
			consumer.attach(s.queue, nil)
		}
	})
}

// resumeSubscription takes from row what the consumer would have made the subscription with.
func (consumer *Consumer) resumeSubscription(s *subscription, row record.SubscriptionRow) {
	if !s.saved || s.row.Connection != row.Connection || s.row.User == "" && row.User != "" {
		s.row.Connection, s.queue.feed.notFrom = row.Connection, row.Connection
		s.row.User = cmp.Or(s.row.User, row.User)
		consumer.conn.core.saveSubscription(s)
	}
	s.consumer, consumer.subscription = consumer, s
	consumer.attach(s.queue, nil)
}

func (c *Core) saveSubscription(s *subscription) {
	if s.saved = true; !s.queue.condemned {
		c.saveRow(&s.row)
	}
}

// mayChange refuses to resume, replace or remove a subscription that is in use, or another user's.
func (conn *Conn) mayChange(s *subscription) error {
	for _, topic := range s.topics {
		if err := conn.may(Read, topic); err != nil {
			return err
		}
		if s.row.User != "" && s.row.User != conn.info.User && !conn.allowed(Admin, topic) {
			return Refuse(Denied, "%s belongs to another user, and user %q may not administer %s", s.queue, conn.info.User, topic)
		}
	}
	if s.consumer != nil {
		return Refuse(Refused, "Durable consumer is in use for client: %s and subscriptionName: %s", s.row.ClientID, s.row.Name)
	}
	return nil
}

func (c *Core) addSubscription(row record.SubscriptionRow, topics []record.Destination, sel *selector.Selector) *subscription {
	q := c.addQueue(row.ID, c.policyOf(topics[0]))
	s := &subscription{row: row, topics: topics, queue: q}
	q.subscription, q.source = s, row.Topic
	q.feed = c.addFeed(&feed{topics: topics, queue: q, selector: sel, notFrom: row.Connection, stored: true})
	c.subscriptions[s.key()] = s
	return s
}

func (c *Core) removeSubscription(s *subscription) {
	delete(c.subscriptions, s.key())
	c.propose(record.EraseRow(&s.row))
	c.condemn(s.queue)
	c.adviseSubscriptionRemoved(s)
}

// Unsubscribe deletes a durable subscription with its messages. An empty
// clientID is the connection's own.
func (conn *Conn) Unsubscribe(clientID, name string) error {
	if clientID == "" {
		clientID = conn.info.ClientID
	}
	s := conn.core.subscriptions[subscriptionKey{clientID, name}]
	if s == nil {
		return Refuse(DestinationInvalid, "No durable subscription exists for clientID: %s and subscriptionName: %s", clientID, name)
	}
	if err := conn.mayChange(s); err != nil {
		return err
	}
	if clientID != conn.info.ClientID {
		if err := conn.may(Admin, s.topics[0]); err != nil {
			return err
		}
	}
	conn.core.removeSubscription(s)
	conn.wrote()
	return nil
}
