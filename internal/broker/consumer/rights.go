package consumer

import (
	"github.com/keelmq/keelmq/internal/broker/clock"
	"github.com/keelmq/keelmq/internal/broker/queue"
	"github.com/keelmq/keelmq/internal/broker/route"
	"github.com/keelmq/keelmq/internal/model"
)

// CheckRights refuses a consumer that its user could not open now. It also returns how many rights it checked.
func (c *Consumer) CheckRights() (checked int, denial error) {
	user, spec := c.Client.User, &c.Spec
	if c.closed || !user.Checked() {
		return 0, nil
	}
	if checked, denial = len(c.members), c.checkMembers(); denial != nil {
		return checked, denial
	}
	switch {
	case spec.SubscriptionOf != "":
		if s := c.Client.set.routes.Subscription(spec.SubscriptionOf, spec.Subscription); s != nil {
			denial = user.MayMigrate(s)
		}
	case c.subscription != nil:
		denial = user.MayUse(c.subscription)
	case c.browser != nil:
		for q := range c.browser.Queues {
			if checked++; !c.MayRead(q.Name) {
				return checked, user.Denial(c.Needs(), q.Name)
			}
		}
	}
	return checked, denial
}

// Revoke closes a consumer that has lost its right, and tells its client. The messages that the consumer holds go back to their queues.
func (c *Consumer) Revoke(denial error) {
	cl := c.Client
	cl.set.Logger.Warn("closed a consumer that has lost its right", "destination", c.Spec.Destination.String(), "user", cl.Info.User,
		"client", cl.Info.ClientID, "address", cl.Info.Address, "unsettled", c.unsettled.live)
	c.aborted = true
	c.Close(model.Seen{All: true})
	cl.Peer.Aborted(&model.AbortedError{Consumer: c.Spec.Handle, Destination: c.Spec.Destination, Why: denial.Error(), Revoked: true})
}

// FollowRights adds the steps that give a consumer with a wildcard exactly the queues that its user may read now.
// The right to the pattern does not decide that, since a virtual topic's queue also takes the right to its topic.
func (c *Consumer) FollowRights(w *clock.Walk) (work int) {
	if c.closed || !c.hasPattern || c.browser != nil || c.subscription != nil {
		return 0
	}
	lacksQueues, attached := c.lacksQueues, map[*queue.Queue]bool{}
	clock.Visit(w, c.attachments.Snapshot(), func(a *queue.Attachment) int {
		switch q := a.Queue(); {
		case q == nil || q.Kind != queue.Named:
		case !c.takesFrom(q.Name):
			a.Detach()
		case lacksQueues:
			attached[q] = true
		}
		return 1
	})
	if !lacksQueues {
		return 0
	}
	w.Repeat(c.searchQueues(func(d *route.Destination) int {
		if attached[d.Queue] || c.attaching || !c.MayRead(d.Name) {
			return 1
		}
		// Another walk may have attached the consumer meanwhile.
		others := d.Queue.Attachments()
		for _, a := range others {
			if Of(a) == c {
				return len(others)
			}
		}
		c.attach(d.Queue, c.Spec.Selector)
		return len(others) + ClosingWork
	}))
	return 1
}

// takesFrom is MayRead for a queue that the consumer matches, and notes a queue that it has to leave out.
func (c *Consumer) takesFrom(queue model.Destination) bool {
	may := c.MayRead(queue)
	c.lacksQueues = c.lacksQueues || !may
	return may
}
