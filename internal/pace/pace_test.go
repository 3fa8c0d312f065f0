package pace

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestTasksStartInOrderAndStalledOnesHoldUpOneRound(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const lease = time.Second
		g := NewGate(2, lease)
		// Two tasks that stalled long ago delay nobody.
		stale := g.Enter(nil)
		g.Enter(nil)
		time.Sleep(10 * lease)

		var passes [7]Pass
		started := make(chan int, len(passes))
		for i := range passes {
			g.Go(func(p Pass) { passes[i] = p; started <- i })
		}
		want := func(after string, first, count int) {
			t.Helper()
			if synctest.Wait(); len(started) != count {
				t.Fatalf("after %s, %d tasks started, want %d", after, len(started), count)
			}
			for range count {
				if i := <-started; i < first || i >= first+count {
					t.Fatalf("after %s, task %d started", after, i)
				}
			}
		}
		want("a crowd", 0, 2)
		passes[0].Leave()
		passes[0].Leave()
		want("one has left", 2, 1)
		stale.Leave()
		want("a forgotten one has left", 3, 0)
		time.Sleep(lease)
		want("a round", 3, 2)
		time.Sleep(lease)
		want("another round", 5, 2)

		done := make(chan struct{})
		close(done)
		if g.Enter(done) != (Pass{}) {
			t.Error("a full gate gave a place")
		}
		passes[5].Leave()
		synctest.Wait()
		if began := time.Now(); g.Enter(nil) == (Pass{}) || time.Since(began) > 0 {
			t.Error("a task that had given up kept a place")
		}
		time.Sleep(lease)
	})
}
