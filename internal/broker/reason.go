package broker

import "log/slog"

// Reason is why a message left its destination.
type Reason uint8

// The reasons. A new one needs a line in reasons, and a row in docs/monitoring.md.
const (
	ReasonAcknowledged Reason = iota
	ReasonDelivered
	ReasonDeadLettered
	ReasonRedelivery
	ReasonMoved
	ReasonExpired
	ReasonRejected
	ReasonDeleted
	ReasonDestinationRemoved
	ReasonSubscriberClosed
	ReasonSlowSubscriber
	ReasonDiskFull
	ReasonUnrouted
	ReasonNoSubscriber
	ReasonDuplicate
	// reasonInternal is for a message that leaves one of the broker's own queues as planned: the schedule when
	// it falls due, a transaction when that ends, or the retained messages when a newer one replaces it.
	reasonInternal
	reasonCount
)

var reasons = [reasonCount]struct {
	name string
	// discard explains a reason that leaves the message nowhere, and level is how the first is logged.
	discard string
	level   slog.Level
	// dequeues is set if the reason counts towards Dequeued, as it does in ActiveMQ.
	dequeues bool
}{
	ReasonAcknowledged: {name: "acknowledged", dequeues: true},
	ReasonDelivered:    {name: "delivered", dequeues: true},
	ReasonDeadLettered: {name: "dead_lettered", dequeues: true},
	ReasonRedelivery:   {name: "redelivery"},
	ReasonMoved:        {name: "moved", dequeues: true},
	ReasonExpired: {
		name: "expired", dequeues: true, level: slog.LevelWarn,
		discard: "its time to live ran out, and no dead-letter queue takes it",
	},
	ReasonRejected: {
		name: "rejected", dequeues: true, level: slog.LevelWarn,
		discard: "a consumer rejected it, and no dead-letter queue takes it",
	},
	ReasonDeleted:            {name: "deleted", dequeues: true, discard: "it was purged or deleted on request"},
	ReasonDestinationRemoved: {name: "destination_removed", discard: "its destination or durable subscription was removed"},
	ReasonSubscriberClosed:   {name: "subscriber_closed", discard: "it waited for a subscriber that is not durable and has closed"},
	ReasonSlowSubscriber: {
		name: "slow_subscriber", level: slog.LevelWarn,
		discard: "a slow subscriber that is not durable is over max-pending-bytes or its own limit",
	},
	ReasonDiskFull: {
		name: "disk_full", level: slog.LevelWarn,
		discard: "the disk has no room for the backlog of a subscriber that is not durable, or for a listing of the schedule",
	},
	ReasonUnrouted:     {name: "unrouted", level: slog.LevelWarn, discard: "no forward of the destination takes it"},
	ReasonNoSubscriber: {name: "no_subscriber", discard: "no subscriber of the topic wants it"},
	ReasonDuplicate:    {name: "duplicate", discard: "the broker has accepted it before"},
	reasonInternal:     {name: "internal"},
}

func (r Reason) String() string { return reasons[r].name }

// Discards reports whether the message is gone without a consumer having handled it.
func (r Reason) Discards() bool { return reasons[r].discard != "" }

// Reasons returns the reasons that a destination's messages can leave for.
func Reasons() []Reason {
	all := make([]Reason, reasonInternal)
	for i := range all {
		all[i] = Reason(i)
	}
	return all
}

// ByReason counts departures.
type ByReason [reasonCount]uint64

// Total returns the sum over all reasons.
func (counts *ByReason) Total() (sum uint64) {
	for _, n := range counts {
		sum += n
	}
	return sum
}

// Discarded returns the sum over the reasons that discard.
func (counts *ByReason) Discarded() (sum uint64) {
	for reason, n := range counts {
		if Reason(reason).Discards() {
			sum += n
		}
	}
	return sum
}
