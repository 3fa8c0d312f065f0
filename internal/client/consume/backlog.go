package consume

import (
	"container/heap"
	"slices"
	"time"

	"github.com/keelmq/keelmq/internal/codec/openwire"
)

// A Delivery is a message that a consumer holds, from its arrival until it is acknowledged or given back.
type Delivery struct {
	*openwire.MessageDispatch
	Attempt int  // the current attempt, or the next one
	Tried   bool // a handler of this consumer has had the message and failed

	sub      *subscription
	order    int64 // of arrival
	bytes    int
	arrived  time.Time
	group    *group
	expired  bool      // it had expired when a worker last took it
	due      time.Time // when a retry may start; zero for at once
	maxBatch int       // the largest batch that it may be in; 0 for no limit
}

// A group holds the deliveries of one message group, in order. Only the first can be scheduled. A batch that
// takes the first may also take those behind it.
type group struct {
	name       string
	deliveries fifo
	running    int // how many at the front a handler has
}

// A backlog holds a consumer's deliveries, and decides which is handled next. It has no lock and reads no
// clock. A delivery is in exactly one place: in fresh, retries or delayed; blocked behind the first of its
// group; or running in a handler.
type backlog struct {
	ordered    bool // all messages count as one group
	byPriority bool

	fresh   fifo      // never tried, and available
	retries fifo      // tried, and available
	delayed retryHeap // tried, and not yet due
	groups  map[string]*group
	tried   map[*Delivery]struct{}

	arrivals              int64
	blocked               int
	count, bytes          int // of all deliveries
	untried, untriedBytes int // of those that no handler has had
}

func newBacklog(ordered, byPriority bool) backlog {
	return backlog{ordered: ordered, byPriority: byPriority, groups: map[string]*group{}, tried: map[*Delivery]struct{}{}}
}

// held counts the deliveries that wait for a retry or for an earlier message of their group.
func (b *backlog) held() int { return len(b.delayed) + b.retries.len() + b.blocked }

func (b *backlog) add(d *Delivery) {
	b.arrivals++
	d.order = b.arrivals
	b.count++
	b.bytes += d.bytes
	b.untried++
	b.untriedBytes += d.bytes
	if name := d.Message.GroupID; name != "" || b.ordered {
		if b.ordered {
			name = ""
		}
		if d.group = b.groups[name]; d.group == nil {
			d.group = &group{name: name}
			b.groups[name] = d.group
		}
		if d.group.deliveries.push(d); d.group.deliveries.len() > 1 {
			b.blocked++
			return
		}
	}
	b.schedule(d)
}

func (b *backlog) schedule(d *Delivery) {
	switch {
	case !d.due.IsZero():
		heap.Push(&b.delayed, d)
	case d.Tried:
		b.retries.push(d)
	case b.byPriority:
		b.fresh.pushByPriority(d)
	default:
		b.fresh.push(d)
	}
}

// releaseDue makes the retries that are due available. It returns when the next one is due, or the zero time.
func (b *backlog) releaseDue(now time.Time) time.Time {
	for len(b.delayed) > 0 {
		if due := b.delayed[0].due; due.After(now) {
			return due
		}
		d := heap.Pop(&b.delayed).(*Delivery)
		d.due = time.Time{}
		b.retries.push(d)
	}
	return time.Time{}
}

// take fills batch, which is empty, from the front of queue. The first delivery is taken whatever its size.
func (b *backlog) take(batch []*Delivery, queue *fifo, maxCount, maxBytes int) []*Delivery {
	bytes := 0
	accept := func(d *Delivery) bool {
		limit := maxCount
		if d.maxBatch > 0 {
			limit = min(limit, d.maxBatch)
		}
		if len(batch) > 0 && (len(batch) >= limit || bytes+d.bodyBytes() > maxBytes) {
			return false
		}
		batch, bytes, maxCount = append(batch, d), bytes+d.bodyBytes(), limit
		if !d.Tried {
			b.untried--
			b.untriedBytes -= d.bytes
		}
		return true
	}
	for queue.len() > 0 && accept(queue.at(0)) {
		if g := queue.pop().group; g != nil {
			for g.running = 1; g.running < g.deliveries.len() && accept(g.deliveries.at(g.running)); g.running++ {
				b.blocked--
			}
		}
	}
	return batch
}

func (d *Delivery) bodyBytes() int { return len(d.Message.Content) }

// remove forgets a running delivery. The deliveries of a batch are all removed or all put back, in order.
func (b *backlog) remove(d *Delivery) {
	b.count--
	b.bytes -= d.bytes
	if d.Tried {
		delete(b.tried, d)
	}
	if g := d.group; g != nil {
		g.deliveries.pop()
		b.finishOne(g)
	}
}

// putBack keeps a running delivery for another attempt at d.due.
func (b *backlog) putBack(d *Delivery) {
	d.Tried, b.tried[d] = true, struct{}{}
	if d.group == nil {
		b.schedule(d)
		return
	}
	if d != d.group.deliveries.at(0) {
		d.due = time.Time{} // only the group's first message has a due time, and the others wait behind it
	}
	b.blocked++
	b.finishOne(d.group)
}

// finishOne notes that one of a group's running deliveries has ended. After the last, the group's first
// remaining delivery can be scheduled.
func (b *backlog) finishOne(g *group) {
	switch g.running--; {
	case g.running > 0:
	case g.deliveries.len() == 0:
		delete(b.groups, g.name)
	default:
		b.blocked--
		b.schedule(g.deliveries.at(0))
	}
}

// reset forgets all deliveries but the running ones, when a subscription ends. The running ones stay in their
// groups. So if the broker redelivers a group's messages, they wait for the handler that still has the old ones.
func (b *backlog) reset(running []*Delivery) {
	groups := b.groups
	*b = newBacklog(b.ordered, b.byPriority)
	for name, g := range groups {
		if g.running > 0 {
			g.deliveries = fifo{items: slices.Clone(g.deliveries.items[g.deliveries.head:][:g.running])}
			b.groups[name] = g
		}
	}
	for _, d := range running {
		b.count++
		b.bytes += d.bytes
	}
}

type fifo struct {
	items []*Delivery
	head  int
}

func (s *fifo) len() int           { return len(s.items) - s.head }
func (s *fifo) at(i int) *Delivery { return s.items[s.head+i] }

func (s *fifo) push(d *Delivery) {
	if len(s.items) == cap(s.items) && s.head >= s.len() {
		s.items, s.head = slices.Delete(s.items, 0, s.head), 0
	}
	s.items = append(s.items, d)
}

func (s *fifo) pushByPriority(d *Delivery) {
	s.push(d)
	for i := len(s.items) - 1; i > s.head && s.items[i-1].Message.Priority < d.Message.Priority; i-- {
		s.items[i-1], s.items[i] = d, s.items[i-1]
	}
}

func (s *fifo) pop() *Delivery {
	d := s.items[s.head]
	s.items[s.head] = nil
	s.head++
	return d
}

type retryHeap []*Delivery

func (h retryHeap) Len() int      { return len(h) }
func (h retryHeap) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h *retryHeap) Push(d any)   { *h = append(*h, d.(*Delivery)) }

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
