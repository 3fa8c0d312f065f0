package broker

import (
	"slices"
	"time"
)

// maxPollWait bounds how long a pull that will not wait still waits for the
// store, as when its selector has a deep queue to search.
const maxPollWait = 5 * time.Second

// Pull asks for one message, for a consumer whose prefetch is zero. If none comes
// within the timeout, it gets a Delivery without a message. A timeout of zero
// never ends, and a negative one waits only for what is already queued.
func (consumer *Consumer) Pull(timeout time.Duration) {
	c := consumer.conn.core
	if consumer.prefetch > 0 {
		return
	}
	consumer.stopPulling()
	consumer.pulling = true
	if timeout < 0 {
		timeout, consumer.polling = maxPollWait, true
		c.polls.add(consumer)
	}
	if timeout > 0 && consumer.browser == nil {
		c.timers.set(&consumer.pullTimer, c.uptime+timeout)
	}
	consumer.creditChanged()
}

func (consumer *Consumer) stopPulling() {
	if !consumer.pulling {
		return
	}
	c := consumer.conn.core
	c.timers.stop(&consumer.pullTimer)
	if consumer.polling {
		c.polls.remove(consumer)
	}
	consumer.pulling, consumer.polling = false, false
}

func (consumer *Consumer) endPull() {
	consumer.stopPulling()
	consumer.conn.send(Delivery{Consumer: consumer.spec.Handle})
}

// answerPolls ends the pulls that were only waiting to learn that there is nothing.
func (c *Core) answerPolls() {
	for i := c.polls.len() - 1; i >= 0; i-- {
		consumer := c.polls.items[i]
		if consumer.browser == nil && !slices.ContainsFunc(consumer.subs.items, func(s *sub) bool { return s.view.expectsMore() }) {
			consumer.endPull()
		}
	}
}

// expectsMore reports whether the view is waiting for the store or the log.
func (v *view) expectsMore() bool {
	return v.cooling || v.large.waiting || slices.ContainsFunc(v.cursors, func(cur *cursor) bool {
		return cur.reading || len(cur.cache) > 0 && cur.lane.mark < cur.lane.markAsked
	})
}
