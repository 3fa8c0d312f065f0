package consumer

import (
	"cmp"
	"math"
	"slices"

	"github.com/keelmq/keelmq/internal/broker/commit"
	"github.com/keelmq/keelmq/internal/broker/memory"
	"github.com/keelmq/keelmq/internal/broker/queue"
	"github.com/keelmq/keelmq/internal/broker/route"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/model/selector"
	"github.com/keelmq/keelmq/internal/storage/record"
)

// Subscribe adds a consumer. Its first messages are delivered at the end of the locked call,
// except that advisories and retained messages for a new subscriber come at once.
func (cl *Client) Subscribe(spec model.ConsumerSpec) (*Consumer, error) {
	s := cl.set
	if spec.Credited {
		// A browser's messages stay in their queue, so its client has nothing to settle.
		spec.Prefetch, spec.Presettled = 0, spec.Presettled || spec.Browser
	}
	c := &Consumer{Client: cl, Spec: spec, prefetch: max(spec.Prefetch, 0), maxUnsettled: math.MaxInt}
	c.pullTimer.Fire = c.endPull
	if s.Len() >= s.limit && spec.Sharing != model.SharedGroup {
		return nil, model.OverLimit("consumers", s.limit, "consumers")
	}
	if err := cmp.Or(s.Memory.Pool.Check(memory.Consumers, memory.ConsumerBytes(&spec)), c.checkMembers(), c.checkSharing()); err != nil {
		return nil, err
	}
	if err := c.createMembers(); err != nil {
		return nil, err
	}
	switch {
	case spec.SubscriptionOf != "":
		if err := c.borrowSubscription(); err != nil {
			return nil, err
		}
	case spec.Subscription != "":
		if err := c.openSubscription(); err != nil {
			return nil, err
		}
	case spec.Browser:
		c.browseAll()
	default:
		c.attachAll()
	}
	cl.consumers.Add(c)
	s.count++
	s.Memory.Pool.Add(memory.Consumers, memory.ConsumerBytes(&c.Spec))
	s.observer.ConsumerAdded(c)
	return c, nil
}

func (c *Consumer) checkMembers() (err error) {
	user, durable := c.Client.User, c.Spec.Subscription != ""
	if c.members, err = model.AppendMembers(nil, c.Spec.Destination); err != nil {
		return err
	}
	for _, member := range c.members {
		switch {
		case !user.Allowed(c.Needs(), member):
			return user.Denial(c.Needs(), member)
		case durable && member.Kind != model.Topic:
			return model.Refuse(model.DestinationInvalid, "a %s needs a topic, and %s is not one", c.Spec.Sharing.Noun(), member)
		case durable && !user.Granted(model.Read, member):
			// The advisories that need no right are only for a subscriber that ends with its connection.
			return user.Denial(model.Read, member)
		case c.Spec.Browser && !member.IsQueue() && c.Spec.SubscriptionOf == "":
			return model.Refuse(model.DestinationInvalid, "only a queue can be browsed, and %s is not one", member)
		}
	}
	return nil
}

// createMembers creates the destinations that the consumer names. The right to browse creates none.
func (c *Consumer) createMembers() error {
	routes := c.Client.set.routes
	for _, member := range c.members {
		if model.HasWildcard(member) {
			c.hasPattern = true
			// A pattern is created as a queue only for a virtual topic's consumer, which needs a queue to collect in if none matches yet.
			if _, virtual := routes.VirtualTopicOf(member); !virtual || routes.HasMatch(member) {
				continue
			}
		}
		if c.Spec.Browser && !c.Client.User.Allowed(model.Read, member) {
			continue
		}
		if _, err := routes.Find(member); err != nil {
			return err
		}
		if _, virtual := routes.VirtualTopicOf(member); virtual {
			// Without its row, a virtual topic's queue would collect nothing after a crash.
			c.Client.Tracker.Cover()
		}
	}
	return nil
}

// Wants reports whether the consumer names or matches a destination, and may read it.
func (c *Consumer) Wants(d *route.Destination) bool {
	if c.outlet != nil {
		return c.outlet.Wants(d.Name)
	}
	named := slices.ContainsFunc(c.members, func(m model.Destination) bool {
		return m == d.Name || model.HasWildcard(m) && model.Matches(m, d.Name)
	})
	return named && c.MayRead(d.Name)
}

// searchQueues returns a search for the existing queues that the consumer names or matches. The search ends if the consumer closes.
func (c *Consumer) searchQueues(visit func(*route.Destination) (work int)) (step func() (more bool)) {
	queues := slices.DeleteFunc(slices.Clone(c.members), func(member model.Destination) bool { return !member.IsQueue() })
	search := c.Client.set.routes.Search(queues, visit)
	return func() bool { return !c.closed && search.Step() }
}

func (c *Consumer) browseAll() {
	s := c.Client.set
	c.browser = s.queues.NewBrowser(c.Spec.Selector, c, c.endBrowse)
	s.Clock.Repeat(c.searchQueues(func(d *route.Destination) int {
		if c.MayRead(d.Name) {
			c.browser.Add(d.Queue)
		}
		return 1
	}), 0, c.browser.Start)
}

// attachAll leaves the queues that appear from now on to Set.QueueAdded.
func (c *Consumer) attachAll() {
	s := c.Client.set
	c.attaching = true
	s.Clock.Repeat(c.searchQueues(func(d *route.Destination) int {
		if c.takesFrom(d.Name) {
			c.attach(d.Queue, c.Spec.Selector)
		}
		return 1
	}), 0, func() { c.attaching = false })
	for _, member := range c.members {
		if c.hasPattern && member.IsQueue() {
			s.patterns.Add(member, c)
		}
	}
	topics := slices.DeleteFunc(slices.Clone(c.members), model.Destination.IsQueue)
	if len(topics) == 0 {
		return
	}
	c.binding = s.routes.Subscribe(c, &c.Spec, topics, func(backlog *queue.Queue) { c.attach(backlog, nil) })
	s.observer.Subscribed(c, c.binding)
	c.replayRetained(c.binding, func() {})
}

// replayRetained gives a new binding its retained messages, and then calls done. MQTT's shared subscriptions get none.
func (c *Consumer) replayRetained(b *route.Binding, done func()) {
	if c.Spec.Sharing == model.SharedGroup {
		done()
		return
	}
	c.replaying = c.Spec.Credited
	b.ReplayRetained(c.Spec.Retroactive, &c.Client.Tracker, func() {
		if done(); c.replaying {
			c.Client.set.Log.WhenCommitted(func() { c.replaying = false })
		}
	})
}

// attach also applies the queue's policy. Among several queues, the strictest policy counts.
func (c *Consumer) attach(q *queue.Queue, sel *selector.Selector) {
	if limit := q.Policy.MaxUnsettled; limit > 0 {
		c.maxUnsettled = min(c.maxUnsettled, limit)
	}
	c.strictPrefetch = c.strictPrefetch || q.Policy.StrictPrefetch
	if !c.Spec.OneRequest && c.Client.set.routes.ConsumerAttached(q, sel) {
		// Without its stored selector, the queue would not collect for the consumer after a crash.
		c.Client.Tracker.Cover()
	}
	c.attachments.Add(q.Attach(c, sel, c.Spec.Priority, c.Spec.Exclusive))
	c.Client.set.noteAttached(c, q)
	c.watchFor(q)
	c.ResumeIfReady()
}

// openSubscription resumes a durable subscription, or joins a shared one. If there is none, or it was made with
// another topic or selector and has no consumer, openSubscription starts a new one.
func (c *Consumer) openSubscription() error {
	cl, routes, spec := c.Client, c.Client.set.routes, &c.Spec
	if err := model.CheckName(model.Refused, "the subscription's name", spec.Subscription); err != nil {
		return err
	}
	row := record.SubscriptionRow{
		ClientID: spec.SubscriberID(&cl.Info), Name: spec.Subscription, Sharing: spec.Sharing,
		Topic: spec.Destination, Selector: model.SelectorText(spec.Selector), NoLocal: spec.NoLocal,
	}
	if row.NoLocal {
		row.Connection = cl.Info.ID
	}
	// MQTT lets in every client that may subscribe to the filter, so a group has no owner.
	if cl.User.Checked() && spec.Sharing != model.SharedGroup {
		row.User = cl.User.Name
	}
	if spec.Sharing == model.SharedVolatile {
		return c.joinVolatile(row)
	}
	var err error
	old := routes.Subscription(row.ClientID, row.Name)
	if old == nil {
		err = routes.CheckLimit()
	} else {
		err = c.mayTakeOver(old, &row)
	}
	switch {
	case err != nil:
	case old != nil && old.IsDefinedAs(&row):
		c.subscription = old
		old.Resume(c, row)
		old.Select(spec.Selector)
		old.ReplayAgain(spec.Retroactive)
		c.attach(old.Queue, nil)
	default:
		err = c.startSubscription(old, row)
	}
	if err == nil {
		// Even if nothing was written now, an earlier connection may have made the subscription a moment ago.
		cl.Tracker.Cover()
	}
	return err
}

// startSubscription replaces old, which may be nil. The consumer gets nothing until the subscription has its retained messages and is saved.
func (c *Consumer) startSubscription(old *route.Subscription, row record.SubscriptionRow) error {
	s := c.Client.set
	if err := s.routes.CheckRoomForRetained(c.members, c.Spec.Retroactive); err != nil && row.Sharing != model.SharedGroup {
		return err
	}
	s.Log.Atomic(func(*commit.Change) {
		if old != nil {
			c.Client.auditRemoval(old, ", because its subscriber asked for another topic, selector or noLocal")
			old.Remove()
		}
		c.subscription = s.routes.AddSubscription(row, c.members, c.Spec.Selector, c)
		c.replayRetained(c.subscription.Binding, func() {
			if c.subscription.Save(); !c.closed {
				c.attach(c.subscription.Queue, nil)
			}
		})
	})
	return nil
}

// Unsubscribe deletes a durable subscription with its messages. An empty clientID is the connection's own.
func (cl *Client) Unsubscribe(clientID, name string) error {
	clientID = cmp.Or(clientID, cl.Info.ClientID)
	s := cl.set.routes.Subscription(clientID, name)
	if s == nil {
		return model.NoSubscriptionError{ClientID: clientID, Name: name}
	}
	if err := cl.User.MayChange(s); err != nil {
		return err
	}
	if global := clientID == model.GlobalClientID && s.Row().Sharing == model.SharedDurable; !global && clientID != cl.Info.ClientID {
		if err := cl.User.May(model.Admin, s.Topics()[0]); err != nil {
			return err
		}
	}
	cl.auditRemoval(s, "")
	s.Remove()
	cl.Tracker.Cover()
	return nil
}

func (cl *Client) auditRemoval(s *route.Subscription, because string) {
	cl.set.Audit.Record(cl.Info.Actor().Event(model.AuditUnsubscribe, s.Queue.String(), s.Holding()+because))
}
