package openwire

import (
	wire "github.com/keelmq/keelmq/internal/codec/openwire"
	"github.com/keelmq/keelmq/internal/model"
)

// prefetchFor applies the destination's policy to the prefetch that a consumer asks for. Like ActiveMQ, it tells
// the client only of a prefetch of zero, since the client must then pull each message.
func (c *connection) prefetchFor(spec *model.ConsumerSpec, asked int) int {
	prefetch := c.Session.PrefetchFor(spec, asked)
	if prefetch == 0 && asked != 0 {
		c.answer(&wire.ConsumerControl{ConsumerID: consumerID(spec.Handle)})
	}
	return prefetch
}

func (c *connection) resize(cmd *wire.ConsumerControl) {
	consumer, prefetch := c.consumer(cmd.ConsumerID), int(cmd.Prefetch)
	if consumer == nil {
		return
	}
	// After a failover, Java subscribes with a prefetch of zero, and asks for its real one in this way.
	// Other clients size their window as they go, and only by chance ask for the default.
	if spec := consumer.Spec(); spec.Prefetch == 0 {
		consumer.SetPrefetch(c.prefetchFor(spec, prefetch))
		consumer.FollowPolicy(prefetch)
	} else {
		consumer.SetPrefetch(prefetch)
	}
}

// tellAborted gives the reason in a ConnectionError, since a ConsumerControl has no field for one. The reason goes
// first, because Java reads nothing more while it closes a consumer whose listener is stuck.
// The closed receiver stays registered until the client removes it.
func (c *connection) tellAborted(reason *model.AbortedError) {
	if reason.EndsConnection {
		c.answer(&wire.ConnectionError{Exception: &wire.Throwable{Class: wire.ClassIO, Message: reason.Error()}})
		return
	}
	c.answer(&wire.ConnectionError{Exception: c.throwable(reason)})
	c.answer(&wire.ConsumerControl{ConsumerID: consumerID(reason.Consumer), Close: true})
}

// ExplainEviction implements transport.Explainer. It tells a client whose login has ended. For any other reason the
// client only loses its socket, so that a failover client reconnects without troubling its application.
func (c *connection) ExplainEviction(reason error) bool {
	if model.CodeOf(reason) != model.Denied {
		return false
	}
	c.answer(&wire.ConnectionError{Exception: c.throwable(reason)})
	c.evicted = true
	if c.byToken {
		c.closeConsumers()
	}
	return true
}

// closeConsumers is for Java's failover transport, which would retry an expired token for ever while its consumers
// wait in silence. A closed consumer throws, and Spring's listener container then opens a new connection.
func (c *connection) closeConsumers() {
	for sessionID, s := range c.sessions {
		for value := range s.consumers {
			c.answer(&wire.ConsumerControl{ConsumerID: wire.ConsumerID{ConnectionID: c.id, SessionID: sessionID, Value: value}, Close: true})
		}
	}
}
