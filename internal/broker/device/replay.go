package device

import (
	"errors"

	"github.com/keelmq/keelmq/internal/broker/commit"
	"github.com/keelmq/keelmq/internal/broker/retained"
	"github.com/keelmq/keelmq/internal/model"
)

// replay gives a filter its retained messages.
type replay struct {
	retained.Replay
	// waiting is the subscribes that wait for the replay. A SUBSCRIBE may name a filter more than once.
	waiting []func(error)
}

// replayRetained calls done once the client may be told of the filter. A stored session has all the messages by then,
// since its client will not subscribe again after a failover. A clean session has the first page, and reads on as the client takes them.
func (c *Conn) replayRetained(f *filter, done func(error)) {
	s, q := c.session, c.session.Queue()
	f.stopReplay()
	r := &replay{waiting: []func(error){done}}
	r.Replay = retained.Replay{
		Queue: q, Topics: []model.Destination{f.Topic}, Live: !s.Stored(), Whole: s.Stored(),
		MayRead: func(topic model.Destination) bool { return !model.MQTTHides(f.Topic, topic) },
		Give: func(ch *commit.Change, m *model.Message) {
			if f.Admits(m, &s.inbox) {
				q.PutInFront(ch, m, &commit.Body{})
			}
		},
		Done: func(err error) {
			if !r.Running() {
				f.replay = nil
			}
			r.answer(err)
		},
	}
	f.replay = r
	s.all.routes.Retained.Start(&r.Replay)
}

func (r *replay) answer(err error) {
	waiting := r.waiting
	r.waiting = nil
	for _, done := range waiting {
		done(err)
	}
}

// awaitsReplay reports whether a subscribe waits for the filter's retained messages.
func (f *filter) awaitsReplay() bool { return f.replay != nil && f.replay.waiting != nil }

var errLostWhileSubscribing = errors.New("the connection ended before the subscription had its retained messages")

// stopReplay fails the subscribes that wait for the filter's retained messages. The copies made so far stay in the queue.
func (f *filter) stopReplay() {
	if r := f.replay; r != nil {
		f.replay = nil
		r.Cancel()
		r.answer(errLostWhileSubscribing)
	}
}
