package consumer

import (
	"math"

	"github.com/keelmq/keelmq/internal/broker/clock"
	"github.com/keelmq/keelmq/internal/broker/queue"
	"github.com/keelmq/keelmq/internal/model"
)

// retuning works out one consumer's limits again, from the policies of all its queues. That may take
// several locked calls, and the consumer keeps its old limits meanwhile. Among several queues, the strictest policy counts.
type retuning struct {
	consumer       *Consumer
	maxUnsettled   int
	strictPrefetch bool
	watched        bool
	slow           model.SlowConsumerPolicy
}

func (r *retuning) include(q *queue.Queue) {
	if limit := q.Policy.MaxUnsettled; limit > 0 {
		r.maxUnsettled = min(r.maxUnsettled, limit)
	}
	r.strictPrefetch = r.strictPrefetch || q.Policy.StrictPrefetch
	if wantsWatch(q) {
		r.watched, r.slow = true, stricter(r.slow, q.Policy.Consumers.Slow)
	}
}

// noteAttached keeps a queue that a consumer gets during its retuning from being left out.
func (s *Set) noteAttached(c *Consumer, q *queue.Queue) {
	if s.retuning.consumer == c {
		s.retuning.include(q)
	}
}

// Retune adds the steps that give the consumer the present policies of its queues. The destinations have them already.
func (c *Consumer) Retune(w *clock.Walk) (work int) {
	if c.closed {
		return 0
	}
	if c.binding != nil {
		work = c.binding.RefreshPolicy()
	}
	r := &c.Client.set.retuning
	*r = retuning{consumer: c, maxUnsettled: math.MaxInt}
	clock.Visit(w, c.attachments.Snapshot(), func(a *queue.Attachment) int {
		if !ended(a) {
			r.include(a.Queue())
		}
		return 0
	})
	w.Then(func() {
		if r.consumer = nil; !c.closed && !c.halted() {
			c.retune(r)
		}
	})
	return work
}

func (c *Consumer) retune(r *retuning) {
	c.maxUnsettled, c.strictPrefetch = r.maxUnsettled, r.strictPrefetch
	switch {
	case !r.watched:
		c.stopWatching()
	case c.watched == nil || c.watched.policy != r.slow:
		// The time for which the consumer has been slow counts from now.
		c.stopWatching()
		c.watch(r.slow)
	}
	// A client cannot be made to start or stop pulling while it waits for a message.
	if asked := int(c.askedPrefetch); asked > 0 && c.prefetch > 0 {
		c.prefetch = max(c.Client.set.routes.PolicyOf(c.members[0]).Consumers.PrefetchFor(&c.Spec, asked), 1)
	}
	c.ResumeIfReady()
}

// FollowPolicy has later changes of policy resize the window, as for a new consumer that asks for so many messages. SetPrefetch ends that.
func (c *Consumer) FollowPolicy(askedPrefetch int) { c.askedPrefetch = int32(askedPrefetch) }
