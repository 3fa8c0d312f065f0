package importconfig

import "github.com/keelmq/keelmq/internal/config"

// leastMemory is the smallest memoryUsage that is enough for all of KeelMQ.
const leastMemory = 512 << 20

func (c *converter) convertLimits(broker *element) {
	if !c.flag(broker, "schedulerSupport", true) {
		c.note(broker, "schedulerSupport is left out: the scheduler is always on")
	}
	var fullTimeout, abandonedAfter string
	for _, usage := range broker.find("systemUsage", "systemUsage") {
		if wait := c.number(usage, "sendFailIfNoSpaceAfterTimeout", 0); wait > 0 {
			fullTimeout = millis(wait)
		}
		if c.flag(usage, "sendFailIfNoSpace", false) {
			fullTimeout = millis(0)
		}
		for _, e := range usage.find("memoryUsage", "memoryUsage") {
			c.convertMemory(e)
		}
	}
	if after := c.number(broker, "offlineDurableSubscriberTimeout", -1); after > 0 {
		broker.raw("offlineDurableSubscriberTaskSchedule")
		abandonedAfter = millis(after)
	}
	c.addPolicy(policy{Target: target{Queue: ">"}, FullTimeout: fullTimeout})
	c.addPolicy(policy{Target: target{Topic: ">"}, FullTimeout: fullTimeout, RemoveAbandonedAfter: abandonedAfter})
}

func (c *converter) convertMemory(e *element) {
	text, ok := c.text(e, "limit")
	if !ok {
		return
	}
	var limit config.Size
	switch err := limit.UnmarshalText([]byte(text)); {
	case err != nil:
		c.refuse(e, "limit: %v", err)
	case limit < leastMemory:
		c.note(e, "limit is left out: it was for messages alone, and memory bounds the whole broker, at 512 MiB by default")
	default:
		c.out.Memory = limit.String()
	}
}
