package consumer

import (
	"cmp"

	"github.com/keelmq/keelmq/internal/broker/memory"
	"github.com/keelmq/keelmq/internal/broker/route"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/storage/record"
)

// checkSharing refuses a subscription that cannot be shared as the consumer asks.
func (c *Consumer) checkSharing() error {
	spec := &c.Spec
	if spec.Sharing != model.Unshared && spec.Subscription == "" {
		return model.Refuse(model.Refused, "a shared subscription needs a name")
	}
	return c.Client.set.routes.CheckSharing(spec.Sharing, spec.NoLocal)
}

// mayTakeOver refuses a consumer that may neither resume nor join nor replace an existing subscription. row is what the consumer asks for.
func (c *Consumer) mayTakeOver(old *route.Subscription, row *record.SubscriptionRow) error {
	user, has := c.Client.User, old.Row().Sharing
	switch {
	case has != row.Sharing:
		// Replacing the subscription would discard its messages because of a mere clash of names.
		return cmp.Or(user.MayUse(old), model.Refuse(model.Refused,
			"%s is of the kind %s, and cannot be opened as %s: choose another name, or unsubscribe first", old.Queue, has, row.Sharing))
	case has != model.Unshared && old.IsDefinedAs(row):
		return user.MayUse(old)
	}
	return user.MayChange(old)
}

// joinVolatile joins a shared subscription that is not stored, and starts it if it has no consumer yet.
func (c *Consumer) joinVolatile(row record.SubscriptionRow) error {
	s := c.Client.set
	if old := s.routes.Volatile(row.ClientID, row.Name); old != nil {
		// The subscription has a consumer, so a request with another topic or selector is refused here.
		if err := c.mayTakeOver(old, &row); err != nil {
			return err
		}
		c.subscription = old
		old.Resume(c, *old.Row())
		c.attach(old.Queue, nil)
		return nil
	}
	if err := s.Memory.Pool.Check(memory.Consumers, memory.SubscriptionBytes(row.ClientID, row.Name, row.Topic, row.Selector)); err != nil {
		return err
	}
	c.subscription = s.routes.AddVolatile(row, c.members, c.Spec.Selector, c)
	c.attach(c.subscription.Queue, nil)
	c.replayRetained(c.subscription.Binding, func() {})
	return nil
}

// FindSubscription returns what a consumer must ask for to resume or join a durable subscription, shared or not.
func (cl *Client) FindSubscription(name string, global bool) (model.ConsumerSpec, error) {
	clientID := cl.Info.ClientID
	if global {
		clientID = model.GlobalClientID
	}
	s := cl.set.routes.Subscription(clientID, name)
	if s == nil || s.Row().Sharing == model.SharedGroup || global && s.Row().Sharing != model.SharedDurable {
		return model.ConsumerSpec{}, model.NoSubscriptionError{ClientID: clientID, Name: name}
	}
	if err := cl.User.MayUse(s); err != nil {
		return model.ConsumerSpec{}, cl.set.Audit.Denied(&cl.Info, model.AuditSubscribe, s.Queue.String(), err)
	}
	sel, err := s.SubscribersSelector()
	row := s.Row()
	return model.ConsumerSpec{Destination: row.Topic, Selector: sel, NoLocal: row.NoLocal, Subscription: name, Sharing: row.Sharing, Global: global}, err
}
