package route

import (
	"errors"
	"slices"
	"time"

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

// sessionFullError is the lack of room in an MQTT session. It also ends when the session stalls, which nothing announces.
type sessionFullError struct {
	error
	stallsIn time.Duration
}

func (e sessionFullError) Unwrap() error { return e.error }

// waitFor returns what LackOfRoom does for a full queue of a topic.
func waitFor(q *queue.Queue, full error, diskIsFull bool) (time.Duration, error) {
	if q.Keeper == nil || diskIsFull {
		return q.Policy.FullTimeout, full
	}
	wait, stallsIn := q.Keeper.Patience()
	return wait, sessionFullError{full, stallsIn}
}

// NextTry returns how soon a send should ask again, if it may wait for so much longer and LackOfRoom has returned full.
// A crowd of sessions may stall one after another, so the send asks at most once a second.
func NextTry(left time.Duration, full error) time.Duration {
	if e, ok := errors.AsType[sessionFullError](full); ok {
		return min(left, max(e.stallsIn, time.Second))
	}
	return left
}
