package watchdog

import (
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func stuckHere(t *testing.T) { <-t.Context().Done() }
func waitsHere(t *testing.T) { <-t.Context().Done() }

// wantStuckFirst checks that the dump starts with the given number of goroutines in stuckHere,
// and holds the others too.
func wantStuckFirst(t *testing.T, dump string, stuck, atLeast int) {
	t.Helper()
	stacks := strings.Split(dump, "\n\ngoroutine ")[1:]
	if len(stacks) < atLeast {
		t.Fatalf("the dump has %d goroutines, want at least %d", len(stacks), atLeast)
	}
	for i, stack := range stacks[:stuck] {
		if !strings.Contains(stack, "watchdog.stuckHere(") {
			t.Errorf("goroutine %d of the dump is not a stuck one:\n%s", i, stack)
		}
	}
}

func TestDumpStartsWithTheStuckWorkersAmongIdenticalOnes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, nil)
		c := r.Add("consumer")
		for i := range 200 {
			p := c.Path("worker")
			go p.Do(func() {
				if i == 77 || i == 150 {
					stuckHere(t)
				}
				for t.Context().Err() == nil {
					p.Progress()
					select {
					case <-t.Context().Done():
					case <-time.After(time.Second):
					}
				}
			})
		}
		synctest.Wait()
		r.expect(t, 12*time.Second, "stall:consumer", "stall:consumer")
		wantStuckFirst(t, r.dump.take(), 2, 200)
	})
}

func TestDumpStartsWithTheHolderOfALock(t *testing.T) {
	// The lock is a channel because synctest's clock stands still while anyone waits for a mutex.
	type guarded func(lock chan struct{}, p *Path, work func())
	acquire := func(lock chan struct{}, p *Path) {
		lock <- struct{}{}
		p.Enter()
	}
	for name, call := range map[string]guarded{
		"Do": func(lock chan struct{}, p *Path, work func()) {
			lock <- struct{}{}
			p.Do(work)
			<-lock
		},
		"Enter": func(lock chan struct{}, p *Path, work func()) {
			lock <- struct{}{}
			p.Enter()
			work()
			p.Leave()
			<-lock
		},
		"Enter in a helper": func(lock chan struct{}, p *Path, work func()) {
			acquire(lock, p)
			work()
			p.Leave()
			<-lock
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t, nil)
				p := r.Add("broker").Path("call")
				lock := make(chan struct{}, 1)
				for i := range 40 { // 20 come and go, one sticks, and the rest wait for the lock
					go func() {
						call(lock, p, func() {
							if i == 20 {
								stuckHere(t)
							}
						})
						waitsHere(t)
					}()
					synctest.Wait()
				}
				r.expect(t, 11*time.Second, "stall:broker")
				wantStuckFirst(t, r.dump.take(), 1, 40)
			})
		})
	}
}

func TestDumpIsWholeWhenStacksAreDeep(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, nil)
		var descend func(int, func(*testing.T))
		descend = func(depth int, bottom func(*testing.T)) {
			if depth == 0 {
				bottom(t)
				return
			}
			descend(depth-1, bottom)
		}
		var started sync.WaitGroup
		for range 300 {
			started.Go(func() { go descend(200, waitsHere) })
		}
		started.Wait()
		go r.Add("broker").Path("call").Do(func() { descend(200, stuckHere) })
		r.expect(t, 12*time.Second, "stall:broker")
		wantStuckFirst(t, r.dump.take(), 1, 301)
	})
}
