package broker

import "github.com/keelmq/keelmq/internal/storage/record"

// DestinationStatus is a destination's figures. Apart from Enqueued, a topic's are
// those of its present subscribers together, so they fall when one leaves.
type DestinationStatus struct {
	Name record.Destination
	Counts
	// Depth includes Unsettled.
	Depth, Bytes                    int64
	Unsettled, Consumers, Producers int
	Paused                          bool
	// MaxMessages and MaxBytes are the quota, or zero.
	MaxMessages, MaxBytes int64
	// OldestArrival is when the oldest message came, in Unix milliseconds, or zero
	// if there is none. Only an Operator fills it in.
	OldestArrival int64
}

func (c *Core) statusOf(d *destination) DestinationStatus {
	s := DestinationStatus{
		Name: d.name, Producers: c.audiences[audienceKey{d.name, true}], Counts: Counts{Enqueued: d.published},
		MaxMessages: d.policy.MaxMessages, MaxBytes: d.policy.MaxBytes,
	}
	if d.queue != nil {
		s.Enqueued, s.Paused = d.queue.counts.Enqueued, d.queue.paused
	}
	for _, q := range d.backlogs() {
		s.add(q)
	}
	return s
}

// backlogs returns the queues whose messages count as the destination's.
func (d *destination) backlogs() []*queue {
	if d.queue != nil {
		return []*queue{d.queue}
	}
	var queues []*queue
	for _, feeds := range [][]*feed{d.stored.items, d.live.items} {
		for _, f := range feeds {
			if f.queue.name.IsZero() {
				queues = append(queues, f.queue)
			}
		}
	}
	return queues
}

func (s *DestinationStatus) add(q *queue) {
	s.Dequeued += q.counts.Dequeued
	s.Dispatched += q.counts.Dispatched
	s.Expired += q.counts.Expired
	s.Dropped += q.counts.Dropped
	s.Depth += q.depth
	s.Bytes += q.bytes
	s.Consumers += q.subs.len()
	s.Unsettled += q.unsettled
	if q.feed != nil && q.feed.subscriber != nil {
		// A plain subscriber's messages leave its backlog when they are dispatched.
		s.Unsettled += q.feed.subscriber.unsettled.live
	}
}
