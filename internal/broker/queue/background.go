package queue

import (
	"github.com/keelmq/keelmq/internal/broker/clock"
	"github.com/keelmq/keelmq/internal/container"
)

// background is the queues that wait for dispatch because thousands were woken at once, as by one message to a topic.
// They get their turns between other work, so a queue that is woken by itself does not wait behind them.
type background struct {
	// queues is oldest first. It may still list a queue that has been woken again since, and has had its turn.
	queues []*Queue
	// gathering is set while the queues that wake are to wait here.
	gathering bool
}

// wakefulness says whether Dispatch has to look at a queue.
type wakefulness uint8

const (
	asleep wakefulness = iota
	awake
	inBackground
)

// backgroundTurns is how many of those queues one locked call takes.
const backgroundTurns = clock.SliceWork / 2

// wake has Dispatch look at the queue.
func (q *Queue) wake() {
	switch s := q.set; {
	case q.state == awake:
	case s.background.gathering:
		q.wakeInBackground()
	default:
		q.state, q.wasInBackground = awake, false
		s.awake = append(s.awake, q)
		q.watch()
	}
}

func (q *Queue) wakeInBackground() {
	if q.state != asleep {
		return
	}
	s := q.set
	q.state, q.wasInBackground = inBackground, true
	if s.background.queues = append(s.background.queues, q); len(s.background.queues) == 1 {
		s.Clock.Later(s.takeFromBackground)
	}
	q.watch()
}

// inBackground runs work that wakes many queues.
func (s *Set) inBackground(work func()) {
	before := s.background.gathering
	s.background.gathering = true
	work()
	s.background.gathering = before
}

// takeFromBackground has this locked call dispatch some of the queues.
func (s *Set) takeFromBackground() {
	all := &s.background
	for n := len(s.awake); n < backgroundTurns && len(all.queues) > 0; n++ {
		if q := container.PopFront(&all.queues); q.state == inBackground {
			q.state, s.awake = awake, append(s.awake, q)
		}
	}
	if len(all.queues) > 0 {
		s.Clock.Later(s.takeFromBackground)
	} else {
		all.queues = nil
	}
}

// deferAwake is for a locked call that has no time left. It moves the awake queues to the background, if there are many.
func (s *Set) deferAwake() {
	if len(s.awake) <= backgroundTurns/2 {
		return
	}
	for _, q := range s.awake {
		q.state = asleep
		q.wakeInBackground()
	}
	s.awake = nil
}
