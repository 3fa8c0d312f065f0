package broker

import (
	"container/heap"
	"time"
)

// timer is embedded in whatever waits, so that a cancelled wait leaves nothing behind.
type timer struct {
	fire func()
	when time.Duration // of uptime
	slot int           // index in the heap plus one; zero if not set
}

func (t *timer) isSet() bool { return t.slot != 0 }

// timers is a heap, earliest first.
type timers []*timer

func (h *timers) set(t *timer, when time.Duration) {
	t.when = when
	if t.isSet() {
		heap.Fix(h, t.slot-1)
	} else {
		heap.Push(h, t)
	}
}

func (h *timers) stop(t *timer) {
	if t.isSet() {
		heap.Remove(h, t.slot-1)
	}
}

// due removes and returns a timer whose time has come, if there is one.
func (h *timers) due(now time.Duration) *timer {
	if len(*h) == 0 || (*h)[0].when > now {
		return nil
	}
	t := (*h)[0]
	heap.Pop(h)
	return t
}

func (h *timers) Len() int           { return len(*h) }
func (h *timers) Less(i, j int) bool { return (*h)[i].when < (*h)[j].when }

func (h *timers) Swap(i, j int) {
	s := *h
	s[i], s[j] = s[j], s[i]
	s[i].slot, s[j].slot = i+1, j+1
}

func (h *timers) Push(x any) {
	t := x.(*timer)
	*h = append(*h, t)
	t.slot = len(*h)
}

func (h *timers) Pop() any {
	last := len(*h) - 1
	t := (*h)[last]
	(*h)[last], *h, t.slot = nil, (*h)[:last], 0
	return t
}
