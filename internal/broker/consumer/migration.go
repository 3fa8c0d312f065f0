package consumer

import "github.com/keelmq/keelmq/internal/model"

// borrowSubscription lets a migration consume or browse another client's durable subscription.
// Unlike openSubscription, it never creates or replaces one, and leaves the owner as it is.
func (c *Consumer) borrowSubscription() error {
	cl, spec := c.Client, &c.Spec
	s := cl.set.routes.Subscription(spec.SubscriptionOf, spec.Subscription)
	if s == nil || s.Row().Topic != spec.Destination {
		return model.NoSubscriptionError{ClientID: spec.SubscriptionOf, Name: spec.Subscription}
	}
	if err := cl.User.MayMigrate(s); err != nil {
		return err
	}
	if s.Row().Sharing != model.Unshared {
		return model.Refuse(model.Refused, "%s cannot be migrated: let its consumers empty it", s.Queue)
	}
	if spec.Browser {
		c.browser = cl.set.queues.NewBrowser(nil, c, c.endPull)
		c.browser.Add(s.Queue)
		c.browser.Start()
		return nil
	}
	if err := cl.User.MayChange(s); err != nil {
		return err
	}
	c.subscription = s
	s.Resume(c, *s.Row())
	c.attach(s.Queue, nil)
	return nil
}
