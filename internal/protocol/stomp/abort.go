package stomp

import "github.com/keelmq/keelmq/internal/model"

// tellAborted ends a subscription whose consumer the broker has closed, with an ERROR that names the subscription.
func (c *connection) tellAborted(reason *model.AbortedError) {
	f := errorFrame(reason, receipt{})
	if s := c.subscriptions[reason.Consumer.Value]; s != nil {
		if s.hasID {
			f.Add("subscription", s.id)
		}
		s.stopped.Store(true)
		c.closeSubscription(s, false)
	}
	if reason.EndsConnection {
		c.stopAll()
	}
	c.answer(f)
}

// stopAll is for a connection that ends. Its ERROR need not wait behind messages that nobody can acknowledge any more.
func (c *connection) stopAll() {
	for _, s := range c.subscriptions {
		s.stopped.Store(true)
	}
}

// ExplainEviction implements transport.Explainer, for a client whose login has ended.
func (c *connection) ExplainEviction(reason error) bool {
	if model.CodeOf(reason) != model.Denied {
		return false
	}
	c.stopAll()
	c.answer(errorFrame(reason, receipt{}))
	return true
}
