package route

import (
	"slices"

	"github.com/keelmq/keelmq/internal/broker/queue"
	"github.com/keelmq/keelmq/internal/model"
)

// AdviseFull is for a send that has to wait for room. It announces each full destination whose policy asks for that.
func (p *Plan) AdviseFull() {
	adviser, targets := p.table.queues.Adviser, p.targets()
	isFull := func(q *queue.Queue) bool { return q.Policy.Advisories.Has(model.AdviseFull) && q.Full() != nil }
	for i := range targets {
		d := &targets[i]
		if d.Queue != nil {
			if isFull(d.Queue) {
				adviser.SendBlocked(d.Name, d.Queue)
			}
			continue
		}
		queues := p.storedQueues(d)
		// However many of a topic's subscriptions are full, the topic is announced once.
		if i := slices.IndexFunc(queues, func(q *queue.Queue) bool { return q.Kind == queue.Durable && isFull(q) }); i >= 0 {
			adviser.SendBlocked(d.Name, queues[i])
		}
		for _, q := range queues {
			if q.Kind == queue.Named && isFull(q) {
				adviser.SendBlocked(q.Name, q)
			}
		}
	}
}
