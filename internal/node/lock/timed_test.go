package lock

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/keelmq/keelmq/internal/node/sched"
)

func TestLongestHoldCoversThePresentHoldAndTheLastMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := NewTimed(sched.Real{})
		hold := func(d time.Duration) {
			l.Lock()
			time.Sleep(d)
			l.Unlock()
		}
		want := func(when string, longest time.Duration) {
			t.Helper()
			if got := l.Longest(); got != longest {
				t.Errorf("%s the longest hold is %s, want %s", when, got, longest)
			}
		}
		time.Sleep(time.Second)
		want("before any hold", 0)
		hold(time.Millisecond)
		hold(7 * time.Millisecond)
		hold(2 * time.Millisecond)
		want("after three holds", 7*time.Millisecond)

		time.Sleep(Window / 2)
		hold(3 * time.Millisecond)
		time.Sleep(Window / 2)
		want("at the end of the window", 7*time.Millisecond)
		time.Sleep(time.Second)
		want("a second later", 3*time.Millisecond)
		hold(time.Millisecond)
		want("after a hold that takes the place of the oldest", 3*time.Millisecond)

		l.Lock()
		time.Sleep(2 * Window)
		want("during a hold", 2*Window)
		l.Unlock()
		time.Sleep(Window)
		want("a window after its end", 2*Window)
		time.Sleep(time.Second)
		want("after an idle window", 0)
	})
}
