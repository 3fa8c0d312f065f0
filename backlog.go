package keelmq

import (
	"container/heap"
	"slices"
	"time"

	"github.com/keelmq/keelmq/internal/codec/openwire"
)

// A delivery is a message that a consumer holds, from its arrival until it is settled.
type delivery struct {
	*openwire.MessageDispatch
	feed     *feed
	order    int64 // of arrival
	bytes    int
	arrived  time.Time
	lane     *lane
	attempt  int       // the current or next one
	tried    bool      // it has been put back after a handler had it
	expired  bool      // when it was last taken
	due      time.Time // when a retry may start; zero for at once
	maxBatch int       // 0 for no limit of its own
}

// A lane holds the unsettled deliveries of one group, in order. Only its first can be scheduled, and a
// batch that takes the first may take those behind it.
type lane struct {
	group      string
	deliveries fifo
	running    int // how many at the front a handler has
}

// A backlog is what a consumer holds, and decides what is handled next. It has no lock and reads no
// clock. Each delivery is in one state: in fresh, again or waiting; parked in a lane; or running.
type backlog struct {
	ordered    bool // all messages share one lane
	byPriority bool

	fresh   fifo      // never tried, and free to go
	again   fifo      // tried, and free to go
	waiting retryHeap // tried, and not yet due
	lanes   map[string]*lane
	tried   map[*delivery]struct{}

	arrivals              int64
	parked                int
	count, bytes          int // in every state
	untried, untriedBytes int // fresh or parked, and never tried
}

func newBacklog(ordered, byPriority bool) backlog {
	return backlog{ordered: ordered, byPriority: byPriority, lanes: map[string]*lane{}, tried: map[*delivery]struct{}{}}
}

// held counts the deliveries that wait for something other than a worker.
func (b *backlog) held() int { return len(b.waiting) + b.again.len() + b.parked }

func (b *backlog) add(d *delivery) {
	b.arrivals++
	d.order = b.arrivals
	b.count++
	b.bytes += d.bytes
	b.untried++
	b.untriedBytes += d.bytes
	if group := d.Message.GroupID; group != "" || b.ordered {
		if b.ordered {
			group = ""
		}
		if d.lane = b.lanes[group]; d.lane == nil {
			d.lane = &lane{group: group}
			b.lanes[group] = d.lane
		}
		if d.lane.deliveries.push(d); d.lane.deliveries.len() > 1 {
			b.parked++
			return
		}
	}
	b.schedule(d)
}

func (b *backlog) schedule(d *delivery) {
	switch {
	case !d.due.IsZero():
		heap.Push(&b.waiting, d)
	case d.tried:
		b.again.push(d)
	case b.byPriority:
		b.fresh.pushByPriority(d)
	default:
		b.fresh.push(d)
	}
}

// wake frees the retries that are due, and returns when the next one is, or the zero time.
func (b *backlog) wake(now time.Time) time.Time {
	for len(b.waiting) > 0 {
		if due := b.waiting[0].due; due.After(now) {
			return due
		}
		d := heap.Pop(&b.waiting).(*delivery)
		d.due = time.Time{}
		b.again.push(d)
	}
	return time.Time{}
}

// take appends a batch from the front of queue to batch, which is empty. The first delivery always fits.
func (b *backlog) take(batch []*delivery, queue *fifo, maxCount, maxBytes int) []*delivery {
	bytes := 0
	accept := func(d *delivery) bool {
		limit := maxCount
		if d.maxBatch > 0 {
			limit = min(limit, d.maxBatch)
		}
		if len(batch) > 0 && (len(batch) >= limit || bytes+d.bodyBytes() > maxBytes) {
			return false
		}
		batch, bytes, maxCount = append(batch, d), bytes+d.bodyBytes(), limit
		if !d.tried {
			b.untried--
			b.untriedBytes -= d.bytes
		}
		return true
	}
	for queue.len() > 0 && accept(queue.at(0)) {
		if l := queue.pop().lane; l != nil {
			for l.running = 1; l.running < l.deliveries.len() && accept(l.deliveries.at(l.running)); l.running++ {
				b.parked--
			}
		}
	}
	return batch
}

func (d *delivery) bodyBytes() int { return len(d.Message.Content) }

// remove forgets a running delivery. The deliveries of a batch are all removed or all put back, in order.
func (b *backlog) remove(d *delivery) {
	b.count--
	b.bytes -= d.bytes
	if d.tried {
		delete(b.tried, d)
	}
	if l := d.lane; l != nil {
		l.deliveries.pop()
		b.leave(l)
	}
}

// putBack keeps a running delivery for another try, at d.due.
func (b *backlog) putBack(d *delivery) {
	d.tried, b.tried[d] = true, struct{}{}
	if d.lane == nil {
		b.schedule(d)
		return
	}
	if d != d.lane.deliveries.at(0) {
		d.due = time.Time{} // it waits for the first in any case
	}
	b.parked++
	b.leave(d.lane)
}

func (b *backlog) leave(l *lane) {
	switch l.running--; {
	case l.running > 0:
	case l.deliveries.len() == 0:
		delete(b.lanes, l.group)
	default:
		b.parked--
		b.schedule(l.deliveries.at(0))
	}
}

// reset forgets all but the running deliveries. Those keep their lanes, so that a group's redelivered
// messages wait for a handler that is still at work on the old ones.
func (b *backlog) reset(running []*delivery) {
	lanes := b.lanes
	*b = newBacklog(b.ordered, b.byPriority)
	for group, l := range lanes {
		if l.running > 0 {
			l.deliveries = fifo{items: slices.Clone(l.deliveries.items[l.deliveries.head:][:l.running])}
			b.lanes[group] = l
		}
	}
	for _, d := range running {
		b.count++
		b.bytes += d.bytes
	}
}

type fifo struct {
	items []*delivery
	head  int
}

func (f *fifo) len() int           { return len(f.items) - f.head }
func (f *fifo) at(i int) *delivery { return f.items[f.head+i] }

func (f *fifo) push(d *delivery) {
	if len(f.items) == cap(f.items) && f.head >= f.len() {
		f.items, f.head = slices.Delete(f.items, 0, f.head), 0
	}
	f.items = append(f.items, d)
}

func (f *fifo) pushByPriority(d *delivery) {
	f.push(d)
	for i := len(f.items) - 1; i > f.head && f.items[i-1].Message.Priority < d.Message.Priority; i-- {
		f.items[i-1], f.items[i] = d, f.items[i-1]
	}
}

func (f *fifo) pop() *delivery {
	d := f.items[f.head]
	f.items[f.head] = nil
	f.head++
	return d
}

type retryHeap []*delivery

func (h retryHeap) Len() int      { return len(h) }
func (h retryHeap) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h *retryHeap) Push(d any)   { *h = append(*h, d.(*delivery)) }

func (h retryHeap) Less(i, j int) bool {
	if h[i].due.Equal(h[j].due) {
		return h[i].order < h[j].order
	}
	return h[i].due.Before(h[j].due)
}

func (h *retryHeap) Pop() any {
	last := len(*h) - 1
	d := (*h)[last]
	*h = slices.Delete(*h, last, last+1)
	return d
}
