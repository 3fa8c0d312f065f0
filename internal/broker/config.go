package broker

import (
	"log/slog"
	"time"

	"github.com/keelmq/keelmq/internal/model/selector"
	"github.com/keelmq/keelmq/internal/storage/record"
)

// Config is what a core is told. Every field but Access, Clustered and the two of progress is required.
type Config struct {
	BrokerName string
	// BrokerID is the same on every node and after every restart.
	BrokerID string
	// Clustered says that another node may have come to lead without this one's knowledge.
	Clustered bool
	// Policy is asked once for each destination, when it appears.
	Policy        func(record.Destination) Policy
	VirtualTopics []VirtualTopic
	// Access is nil if everyone may do everything.
	Access Access
	Limits Limits
	// MaxFrameBytes is the largest frame that clients are told to expect. A message must fit in one.
	MaxFrameBytes int64
	// Location is the time zone of cron schedules.
	Location *time.Location
	Logger   *slog.Logger
	// TurnProgress is called now and then while a turn evaluates selectors, and
	// ReadProgress while the filter of a read does, on the goroutine of that read.
	TurnProgress, ReadProgress func()
}

// DefaultConfig behaves as a stock ActiveMQ does, within memoryBytes.
func DefaultConfig(memoryBytes int64) Config {
	return Config{
		BrokerName:    "localhost",
		Policy:        func(record.Destination) Policy { return DefaultPolicy() },
		VirtualTopics: []VirtualTopic{{Topics: "VirtualTopic.>", QueuePrefix: "Consumer.*."}},
		Location:      time.UTC,
		Logger:        slog.New(slog.DiscardHandler),
		MaxFrameBytes: 100 << 20,
		Limits: Limits{
			CacheBytes:   int(memoryBytes / 8),
			Unsettled:    int(memoryBytes / 400),
			Destinations: 100_000,
			Consumers:    100_000,
			Producers:    200_000,
			Transactions: 100_000,
			DedupKeys:    250_000,
		},
	}
}

// Limits bound what the whole broker holds.
type Limits struct {
	// CacheBytes bounds the messages kept ready for consumers. Open transactions,
	// blocked sends and retained messages may each take half as much again.
	CacheBytes int
	// Unsettled bounds the messages dispatched and not acknowledged. Past it each
	// consumer is held to a hundred.
	Unsettled int
	// Destinations counts queues, topics and durable subscriptions.
	Destinations int
	Consumers    int
	Producers    int
	Transactions int
	// DedupKeys is how many of the latest deduplication keys are remembered.
	DedupKeys int
}

// Limits on the parts of a message or a request, set above real use.
const (
	// MaxNameBytes bounds a destination, a client id and a subscription's name.
	MaxNameBytes = 1024
	// MaxMembers bounds a composite destination.
	MaxMembers = 256
	// MaxHeaderBytes bounds each text header, so that every OpenWire encoding can carry it.
	MaxHeaderBytes = 16_000
	// MaxPropertiesBytes bounds a message's encoded properties.
	MaxPropertiesBytes = 1 << 20
)

// VirtualTopic copies what is sent to a topic matching Topics into every queue
// whose name is QueuePrefix followed by the topic's name.
type VirtualTopic struct {
	Topics string
	// QueuePrefix ends with a dot, and has "*" for the consumer's name.
	QueuePrefix string
}

// Policy is how one destination behaves. A topic's also governs its subscriptions.
// For the limits and the durations of removal, zero means none.
type Policy struct {
	// MaxBytes and MaxMessages are the quota of a queue or durable subscription.
	MaxBytes, MaxMessages int64
	// FullTimeout is how long a send waits for room.
	FullTimeout time.Duration
	// MaxPendingBytes bounds the backlog of a subscriber that is not durable.
	// Past it the oldest messages are dropped.
	MaxPendingBytes int64
	// MaxUnsettled caps a consumer's unsettled messages, whatever it asks for.
	MaxUnsettled int
	// StrictPrefetch keeps delivered acks from extending a consumer's window.
	StrictPrefetch bool
	PriorityOrder  bool
	// RetainLast keeps a topic's last message for subscribers that ask for it,
	// and AlwaysRetroactive gives it to those that do not.
	RetainLast, AlwaysRetroactive bool
	RemoveIdleAfter               time.Duration
	RemoveAbandonedAfter          time.Duration
	DeadLetter                    DeadLetterPolicy
	Redelivery                    RedeliveryPolicy
	// Forward sends each message on, and KeepCopy delivers it here as well.
	Forward  []Forward
	KeepCopy bool
}

// DefaultPolicy is the policy of a destination that has no other.
func DefaultPolicy() Policy {
	return Policy{
		FullTimeout:     30 * time.Second,
		MaxPendingBytes: 256 << 20,
		DeadLetter:      DeadLetterPolicy{Queue: "ActiveMQ.DLQ"},
		Redelivery:      RedeliveryPolicy{Delay: time.Second, Multiplier: 1},
	}
}

// DeadLetterPolicy says where failed and expired messages go.
type DeadLetterPolicy struct {
	// Queue is shared by all destinations, unless Prefix is set: then each has
	// its own, named by putting Prefix before its name.
	Queue, Prefix string
	// Discard drops every failed message, and DiscardExpired those that expired.
	Discard, DiscardExpired bool
	// NonPersistent dead-letters messages that would otherwise be dropped.
	NonPersistent bool
}

// RedeliveryPolicy has the broker schedule a poisoned message again before it
// becomes a dead letter.
type RedeliveryPolicy struct {
	// Max is the number of redeliveries: zero for none, and -1 for no end.
	Max             int
	Delay, MaxDelay time.Duration
	Multiplier      float64
}

// Forward is a destination that messages are sent on to, if they match Selector.
type Forward struct {
	To       record.Destination
	Selector *selector.Selector
}

// Action is what a user can be allowed to do with a destination.
type Action uint8

// The actions. Reading or writing creates a destination; Admin removes it.
const (
	Read Action = iota
	Write
	Admin
)

func (a Action) String() string { return [...]string{"read", "write to", "administer"}[a] }

// Access says who may do what. It is called for every send, inside the turn.
type Access interface {
	// Allows is given a queue or a topic, never a composite. If the name has
	// wildcards, the answer must hold for all that it matches.
	Allows(user string, action Action, d record.Destination) bool
}
