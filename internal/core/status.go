package core

import "github.com/keelmq/keelmq/internal/record"

// DestinationStatus is a destination's figures. A topic's depth is that of its
// subscribers' backlogs together.
type DestinationStatus struct {
	Name record.Destination
	Counts
	Depth, Bytes                    int64
	Unsettled, Consumers, Producers int
	Paused                          bool
}

func (c *Core) statusOf(d *destination) DestinationStatus {
	s := DestinationStatus{Name: d.name, Producers: c.audiences[audienceKey{d.name, true}]}
	if d.queue != nil {
		s.add(d.queue)
		s.Enqueued, s.Paused = d.queue.counts.Enqueued, d.queue.paused
		return s
	}
	s.Enqueued = d.published
	for _, f := range append(d.stored.snapshot(), d.live.items...) {
		if f.queue.name.IsZero() {
			s.add(f.queue)
		}
	}
	return s
}

func (s *DestinationStatus) add(q *queue) {
	s.Dequeued += q.counts.Dequeued
	s.Dispatched += q.counts.Dispatched
	s.Expired += q.counts.Expired
	s.Dropped += q.counts.Dropped
	s.Depth += q.depth
	s.Bytes += q.bytes
	s.Consumers += q.subs.len()
	for _, sub := range q.subs.items {
		s.Unsettled += sub.consumer.unsettledFrom(q)
	}
}

func (consumer *Consumer) unsettledFrom(q *queue) (n int) {
	if consumer.subs.len() == 1 {
		return consumer.unsettled.live
	}
	for _, d := range consumer.unsettled.list {
		if !d.settled && d.lane != nil && d.lane.queue == q {
			n++
		}
	}
	return n
}
