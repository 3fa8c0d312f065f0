package broker

import (
	"container/heap"
	"slices"

	"github.com/keelmq/keelmq/internal/model/selector"
)

// sub is one consumer's attachment to one queue.
type sub struct {
	consumer *Consumer
	view     *view
	// served orders the consumers of equal priority, so that they take turns.
	served uint64
	// slot is the index in the view's ready heap plus one, or zero.
	slot     int
	resting  bool
	detached bool
}

func (s *sub) before(o *sub) bool {
	if a, b := s.consumer.spec.Priority, o.consumer.spec.Priority; a != b {
		return a > b
	}
	return s.served < o.served
}

func (s *sub) eligible() bool {
	exclusive := s.view.queue.exclusive
	return exclusive == nil || exclusive == s
}

// readySubs is a heap of the subs that had credit when last looked at.
type readySubs []*sub

// best returns the sub to serve next. It drops those that have run out of
// credit, which their consumer brings back when it has more.
func (h *readySubs) best() *sub {
	for len(*h) > 0 {
		s := (*h)[0]
		if s.eligible() && s.consumer.hasCredit() {
			return s
		}
		heap.Pop(h)
		if s.eligible() {
			s.rest()
		}
	}
	return nil
}

// rest has the sub's queue looked at again when its consumer has credit.
func (s *sub) rest() {
	if !s.resting {
		s.resting = true
		s.consumer.resting = append(s.consumer.resting, s)
	}
}

func (h *readySubs) Len() int           { return len(*h) }
func (h *readySubs) Less(i, j int) bool { return (*h)[i].before((*h)[j]) }

func (h *readySubs) Swap(i, j int) {
	s := *h
	s[i], s[j] = s[j], s[i]
	s[i].slot, s[j].slot = i+1, j+1
}

func (h *readySubs) Push(x any) {
	s := x.(*sub)
	*h = append(*h, s)
	s.slot = len(*h)
}

func (h *readySubs) Pop() any {
	last := len(*h) - 1
	s := (*h)[last]
	(*h)[last], *h, s.slot = nil, (*h)[:last], 0
	return s
}

func (c *Core) makeReady(s *sub) {
	if s.detached {
		return
	}
	if s.slot == 0 {
		heap.Push(&s.view.ready, s)
	}
	c.wake(s.view.queue)
}

func (consumer *Consumer) attach(q *queue, sel *selector.Selector) {
	c := consumer.conn.core
	i := slices.IndexFunc(q.views, func(v *view) bool {
		return v.job == nil && (v.selector == sel || v.selector != nil && sel != nil && v.selector.String() == sel.String())
	})
	var v *view
	if i >= 0 {
		v = q.views[i]
	} else {
		v = c.addView(q, sel, nil)
	}
	c.served++
	s := &sub{consumer: consumer, view: v, served: c.served}
	v.subs++
	q.subs.add(s)
	consumer.subs.add(s)
	consumer.obey(q.policy)
	if consumer.spec.Exclusive && (q.exclusive == nil || consumer.spec.Priority > q.exclusive.consumer.spec.Priority) {
		q.exclusive = s
	}
	c.makeReady(s)
}

func (c *Core) detach(s *sub) {
	v, q := s.view, s.view.queue
	s.detached = true
	if s.slot != 0 {
		heap.Remove(&v.ready, s.slot-1)
	}
	s.consumer.subs.remove(s)
	q.subs.remove(s)
	q.idleSince = c.uptime
	if v.subs--; v.subs == 0 {
		c.removeView(v)
	}
	if q.exclusive == s {
		q.exclusive = nil
		for _, heir := range q.subs.items {
			if heir.consumer.spec.Exclusive && (q.exclusive == nil || heir.before(q.exclusive)) {
				q.exclusive = heir
			}
			c.makeReady(heir)
		}
	}
	// Its message groups are free now. They still point at it, and must not keep its connection.
	s.consumer, s.view = nil, nil
	c.wake(q)
}
