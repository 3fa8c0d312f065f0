package world

import (
	"container/heap"
	"iter"
	"math/rand/v2"
	"time"
)

// scheduler is the world's time and its only source of chance. It runs one event at
// a time, so whatever an event does between two waits is atomic.
type scheduler struct {
	now     time.Duration
	random  *rand.Rand
	events  events
	serial  uint64
	running *task
}

// life is what events and tasks belong to: a process, or the world itself.
type life struct {
	over        bool
	frozenUntil time.Duration
	tasks       []*task
}

type event struct {
	at     time.Duration
	serial uint64
	owner  *life
	run    func()
}

type events []*event

func (h *events) Len() int      { return len(*h) }
func (h *events) Swap(i, j int) { (*h)[i], (*h)[j] = (*h)[j], (*h)[i] }
func (h *events) Push(x any)    { *h = append(*h, x.(*event)) }

func (h *events) Less(i, j int) bool {
	a, b := (*h)[i], (*h)[j]
	return a.at < b.at || a.at == b.at && a.serial < b.serial
}

func (h *events) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}

// after runs f later, unless its owner has ended. Events of the same time keep their order.
func (s *scheduler) after(d time.Duration, owner *life, f func()) {
	s.serial++
	heap.Push(&s.events, &event{s.now + max(d, 0), s.serial, owner, f})
}

func (s *scheduler) step() {
	e := heap.Pop(&s.events).(*event)
	switch s.now = e.at; {
	case e.owner.over:
	case e.owner.frozenUntil > s.now:
		s.after(e.owner.frozenUntil-s.now+s.upTo(time.Millisecond), e.owner, e.run)
	default:
		e.run()
	}
}

// task stands for a goroutine. It is a coroutine, so it can wait in the middle of
// the product's code, as it does in a sync, and be ended there.
type task struct {
	owner        *life
	yield        func(struct{}) bool
	resume, stop func()
}

// ended is the panic that unwinds a task whose owner has ended.
type ended struct{}

func (s *scheduler) spawn(owner *life, f func()) {
	t := &task{owner: owner}
	next, stop := iter.Pull(func(yield func(struct{}) bool) {
		defer func() {
			if r := recover(); r != nil && r != (ended{}) {
				panic(violationOf(r))
			}
		}()
		t.yield = yield
		f()
	})
	t.stop, t.resume = stop, func() {
		s.running = t
		next()
		s.running = nil
	}
	owner.tasks = append(owner.tasks, t)
	s.after(0, owner, t.resume)
}

func (t *task) park() {
	if !t.yield(struct{}{}) {
		panic(ended{})
	}
}

// end does not return to a task of that life.
func (s *scheduler) end(l *life) {
	l.over = true
	for _, t := range l.tasks {
		if t != s.running {
			t.stop()
		}
	}
	if s.running != nil && s.running.owner == l {
		panic(ended{})
	}
}

func (s *scheduler) sleep(d time.Duration) {
	s.after(d, s.running.owner, s.running.resume)
	s.running.park()
}

// poll reports whether done came true within the limit.
func (s *scheduler) poll(period, limit time.Duration, done func() bool) bool {
	for end := s.now + limit; !done(); s.sleep(period) {
		if s.now >= end {
			return false
		}
	}
	return true
}

// signal wakes one task. Several calls before it looks count as one.
type signal struct {
	set    bool
	waiter *task
}

func (s *scheduler) notify(sig *signal) {
	sig.set = true
	if t := sig.waiter; t != nil {
		sig.waiter = nil
		s.after(s.upTo(50*time.Microsecond), t.owner, t.resume)
	}
}

func (s *scheduler) await(sig *signal) {
	if !sig.set {
		sig.waiter = s.running
		s.running.park()
	}
	sig.set = false
}

func (s *scheduler) oneIn(n int) bool { return s.random.IntN(n) == 0 }

func (s *scheduler) upTo(d time.Duration) time.Duration {
	return time.Duration(s.random.Int64N(int64(d) + 1))
}

func pick[T any](s *scheduler, from ...T) T { return from[s.random.IntN(len(from))] }
