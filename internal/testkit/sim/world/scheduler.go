package world

import (
	"container/heap"
	"iter"
	"math/rand/v2"
	"time"

	"github.com/keelmq/keelmq/internal/node/sched"
)

// scheduler is the world's time and its only source of chance. It runs one event at
// a time, so whatever an event does between two waits is atomic.
type scheduler struct {
	now     time.Duration
	random  *rand.Rand
	events  events
	serial  uint64
	tasks   []*task
	running *task
	// finished is set once the run is over, while the tasks are unwound.
	finished bool
}

// life owns events and tasks. Each process has one, and so has the world itself.
type life struct {
	over        bool
	frozenUntil time.Duration
	// watchers is the tasks that may be waiting for a channel.
	watchers []*task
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
		s.wakeWatchers(e.owner)
	}
}

// task stands for a goroutine. It is a coroutine, so it can wait in the middle of
// the product's code, as it does in a sync, and be killed there.
type task struct {
	owner        *life
	yield        func(struct{}) bool
	resume, stop func()

	// While waiting is set, the task waits for signal or channels. watching is whether owner.watchers has the task.
	waiting, watching bool
	signal            *signal
	channels          sched.Channels
}

// unwind is the panic that ends the tasks once the run is over.
type unwind struct{}

func (s *scheduler) spawn(owner *life, f func()) {
	s.checkRunning()
	t := &task{owner: owner}
	next, stop := iter.Pull(func(yield func(struct{}) bool) {
		defer func() {
			if r := recover(); r != nil && !s.finished {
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
	s.tasks = append(s.tasks, t)
	s.after(0, owner, t.resume)
}

func (s *scheduler) checkRunning() {
	if s.finished {
		panic(unwind{})
	}
}

func (s *scheduler) park() {
	s.checkRunning()
	s.running.yield(struct{}{})
	s.checkRunning()
}

// end stops a life, and does not return to a task of that life. Its tasks stay parked
// until finish, because a process that is killed does not run its deferred calls.
func (s *scheduler) end(l *life) {
	if l.over = true; s.running != nil && s.running.owner == l {
		s.park()
	}
}

// finish frees the tasks.
func (s *scheduler) finish() {
	s.finished = true
	for _, t := range s.tasks {
		t.stop()
	}
}

func (s *scheduler) sleep(d time.Duration) {
	s.checkRunning()
	s.after(d, s.running.owner, s.running.resume)
	s.park()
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

// signal wakes one task. Several notifications before the task looks count as one.
type signal struct {
	set    bool
	waiter *task
}

// wakeDelay is the longest that a task takes to run after it is woken.
const wakeDelay = 50 * time.Microsecond

func (s *scheduler) notify(sig *signal) {
	if sig.set = true; sig.waiter != nil {
		s.wake(sig.waiter)
	}
}

func (s *scheduler) wake(t *task) {
	t.stopWaiting()
	s.after(s.upTo(wakeDelay), t.owner, t.resume)
}

func (t *task) stopWaiting() {
	if t.waiting = false; t.signal != nil {
		t.signal.waiter = nil
	}
}

func (s *scheduler) await(sig *signal) { s.wait(sig, sched.Channels{}) }

// wait is sched.Scheduler's Wait. If the signal is set and a channel is closed, chance decides, as in a select.
func (s *scheduler) wait(sig *signal, channels sched.Channels) bool {
	s.checkRunning()
	if t := s.running; (sig == nil || !sig.set) && !anyClosed(&channels) {
		if t.waiting, t.signal, t.channels = true, sig, channels; sig != nil {
			sig.waiter = t
		}
		if !t.watching && channels != (sched.Channels{}) {
			t.watching, t.owner.watchers = true, append(t.owner.watchers, t)
		}
		s.park()
	}
	if sig == nil || !sig.set || anyClosed(&channels) && s.oneIn(2) {
		return false
	}
	sig.set = false
	return true
}

// wakeWatchers follows each event. Nothing announces that a channel was closed, so the scheduler has to look.
// It looks only in the life that has just run: code that closes a process's channels must run in that process.
func (s *scheduler) wakeWatchers(l *life) {
	kept := l.watchers[:0]
	for _, t := range l.watchers {
		if t.waiting && anyClosed(&t.channels) {
			s.wake(t)
		}
		if t.watching = t.waiting; t.watching {
			kept = append(kept, t)
		}
	}
	l.watchers = kept
}

func anyClosed(channels *sched.Channels) bool {
	for _, c := range channels {
		if c == nil {
			continue
		}
		select {
		case <-c:
			return true
		default:
		}
	}
	return false
}

func (s *scheduler) oneIn(n int) bool { return s.random.IntN(n) == 0 }

func (s *scheduler) upTo(d time.Duration) time.Duration {
	return time.Duration(s.random.Int64N(int64(d) + 1))
}

func pick[T any](s *scheduler, from ...T) T { return from[s.random.IntN(len(from))] }
