package commit

import "github.com/keelmq/keelmq/internal/container"

// delays is the publications that go on over several locked calls, oldest first.
type delays struct {
	list []*delay
	// begun counts the calls of Delay.
	begun uint64
}

// delay stays in the list until it and all earlier ones have ended.
type delay struct {
	ended bool
	then  []func()
}

// Delay is for an Audience whose Publish goes on in later locked calls. The change is confirmed only after end
// has been called, and so are the later changes that follow the same tracker.
func (l *Log) Delay() (end func()) {
	all, d := &l.delays, new(delay)
	all.list = append(all.list, d)
	all.begun++
	return func() {
		// The first delay stays in the list while its functions run, so that a function which they add runs after them.
		for d.ended = true; len(all.list) > 0 && all.list[0].ended; {
			if first := all.list[0]; len(first.then) > 0 {
				container.PopFront(&first.then)()
			} else {
				container.PopFront(&all.list)
			}
		}
	}
}

// Delays counts the calls of Delay. If the count rises during some work, that work has published something which is still under way.
func (l *Log) Delays() uint64 { return l.delays.begun }

// AfterDelays calls f once the publications that are under way have ended, which may be at once. Callbacks run in the order of the calls.
func (l *Log) AfterDelays(f func()) {
	if list := l.delays.list; len(list) > 0 {
		last := list[len(list)-1]
		last.then = append(last.then, f)
	} else {
		f()
	}
}

// WhenPublished calls f once all that is written so far has committed and has reached its audience. delays is what Delays returned
// before the caller's changes. If no Delay has begun since, f does not wait for the earlier publications of others.
func (l *Log) WhenPublished(delays uint64, f func()) {
	l.WhenCommitted(func() { l.afterDelaysIf(l.Delays() > delays, f) })
}

// WhenPublished is Log.WhenPublished for the changes that called Follow.
func (t *Tracker) WhenPublished(f func()) {
	t.log.WhenCommitted(func() { t.log.afterDelaysIf(t.delayed > 0, f) })
}

func (l *Log) afterDelaysIf(delayed bool, f func()) {
	if delayed {
		l.AfterDelays(f)
	} else {
		f()
	}
}

// confirmAfterDelays takes a tracker and a function that may each be nil.
func (l *Log) confirmAfterDelays(t *Tracker, done func(error)) {
	if t != nil {
		t.delayed++
	}
	l.AfterDelays(func() {
		if t != nil {
			t.delayed--
		}
		if done != nil {
			done(nil)
		}
	})
}
