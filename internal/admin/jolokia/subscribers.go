package jolokia

import (
	"cmp"
	"slices"

	"github.com/keelmq/keelmq/internal/broker/inspect"
	"github.com/keelmq/keelmq/internal/model"
)

// subscriber is a consumer, or a durable subscription with one of the consumers that it may have.
// Each consumer of a shared subscription is also a subscriber of its own.
type subscriber struct {
	name objectName
	// consumer has only the client id, the destination and the subscription's name if active is not set.
	consumer inspect.ConsumerStatus
	durable  *inspect.SubscriptionStatus
	active   bool
}

// subscribers is all that the user may see, in the order of their names.
type subscribers struct {
	all           []*subscriber
	byDestination model.NameTree[int]
}

func (r *registry) listSubscribers() (*subscribers, error) {
	consumers, err := r.source.Consumers(r.ctx)
	if err != nil {
		return nil, err
	}
	subscriptions, err := r.source.Subscriptions(r.ctx)
	if err != nil {
		return nil, err
	}
	if err := r.spend(subscriberBytes * (len(consumers) + len(subscriptions))); err != nil {
		return nil, err
	}
	found, durables := new(subscribers), map[[2]string]*subscriber{}
	for i := range subscriptions {
		d := &subscriptions[i]
		if d.Sharing == model.SharedVolatile {
			continue
		}
		s := &subscriber{durable: d}
		s.consumer.Conn.ClientID, s.consumer.Destination, s.consumer.Subscription, s.consumer.NoLocal = d.ClientID, d.Name, d.Subscription, d.NoLocal
		found.all, durables[[2]string{d.ClientID, d.Subscription}] = append(found.all, s), s
	}
	for _, c := range consumers {
		if c.Subscription == "" || c.Sharing != model.Unshared {
			found.all = append(found.all, &subscriber{consumer: c, active: true})
		}
		c.Conn.ClientID = c.SubscriberID(&c.Conn)
		if s := durables[[2]string{c.Conn.ClientID, c.Subscription}]; s != nil && s.durable.Sharing == c.Sharing {
			s.consumer, s.active = c, true
		}
	}
	for _, s := range found.all {
		c := &s.consumer
		id := encodePart(c.Handle.String())
		if s.durable != nil {
			id = "Durable(" + encodePart(c.Conn.ClientID+":"+c.Subscription) + ")"
		}
		s.name = r.nameOf(c.Destination).with(nameKey{"endpoint", "Consumer"}, nameKey{"clientId", encodePart(c.Conn.ClientID)}, nameKey{"consumerId", id})
	}
	slices.SortFunc(found.all, func(a, b *subscriber) int {
		return slices.CompareFunc(a.name.keys, b.name.keys, func(a, b nameKey) int { return cmp.Compare(a.value, b.value) })
	})
	for i, s := range found.all {
		members, _ := model.AppendMembers(nil, s.consumer.Destination) // the broker has accepted the name
		for _, member := range members {
			found.byDestination.Add(member, i)
		}
	}
	return found, nil
}

// subscriberNames is an attribute that lists the subscribers of one kind of destination.
func (r *registry) subscriberNames(kind model.DestinationKind, durable, active bool) deferred {
	return func() ([]any, error) {
		subscribers, err := r.subscribers()
		if err != nil {
			return nil, err
		}
		names := []any{}
		for _, s := range subscribers.all {
			if s.consumer.Destination.Kind == kind && (s.durable != nil) == durable && s.active == active {
				if names, err = r.appendName(names, s.name); err != nil {
					return nil, err
				}
			}
		}
		return names, nil
	}
}

// subscribersOf is an attribute that lists a destination's subscribers, with those that are offline or have a wildcard.
func (r *registry) subscribersOf(d model.Destination) deferred {
	return func() ([]any, error) {
		subscribers, err := r.subscribers()
		if err != nil {
			return nil, err
		}
		names := []any{}
		for _, i := range slices.Compact(slices.Sorted(subscribers.byDestination.Matching(d))) {
			if names, err = r.appendName(names, subscribers.all[i].name); err != nil {
				return nil, err
			}
		}
		return names, nil
	}
}

func (s *subscriber) bean() bean {
	b := bean{name: s.name, class: consumerClass, read: func() (attributes, error) { return s.attributes(), nil }}
	if s.durable != nil {
		b.class, b.target = durableClass, target{clientID: s.durable.ClientID, subscription: s.durable.Subscription}
	}
	return b
}

func (s *subscriber) attributes() attributes {
	c := &s.consumer
	selector, user, unsettled := model.SelectorText(c.Selector), c.Conn.User, int64(c.Unsettled)
	dispatched := int64(c.Dispatched)
	pending, enqueued, dequeued := c.Backlog, dispatched+c.Backlog, dispatched-unsettled
	if d := s.durable; d != nil {
		selector, user, unsettled = d.Selector, cmp.Or(user, d.User), int64(d.Unsettled)
		pending, enqueued, dequeued, dispatched = d.Depth-unsettled, int64(d.Enqueued), int64(d.Dequeued), int64(d.Dispatched)
	}
	a := attributes{
		"ClientId": c.Conn.ClientID, "ConnectionId": c.Conn.ID, "SessionId": c.Handle.Session, "SubscriptionId": c.Handle.Value,
		"SubscriptionName": orNull(c.Subscription), "UserName": orNull(user), "Selector": orNull(selector),
		"DestinationName": c.Destination.Name, "DestinationQueue": c.Destination.IsQueue(),
		"DestinationTopic": !c.Destination.IsQueue(), "DestinationTemporary": c.Destination.IsTemporary(),
		"Active": s.active, "Durable": s.durable != nil, "Network": false, "Exclusive": c.Exclusive, "NoLocal": c.NoLocal, "Retroactive": c.Retroactive,
		"PrefetchSize": c.Prefetch, "Priority": c.Priority, "MaximumPendingMessageLimit": c.MaxPending,
		"PendingQueueSize": int(pending), "DispatchedQueueSize": int(unsettled), "MessageCountAwaitingAcknowledge": int(unsettled),
		"EnqueueCounter": enqueued, "DispatchedCounter": dispatched, "DequeueCounter": dequeued,
	}
	if !s.active {
		a["ConnectionId"], a["SubscriptionId"] = "OFFLINE", int64(-1)
	}
	return a
}

// orNull is nil for an empty text, which Java has as null.
func orNull(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}
