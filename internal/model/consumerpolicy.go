package model

import (
	"fmt"
	"time"
)

// ConsumerPolicy is the part of a Policy that governs consumers.
type ConsumerPolicy struct {
	// Prefetch, DurablePrefetch and BrowserPrefetch, if not nil, replace the prefetch of a consumer that asks for the default.
	Prefetch, DurablePrefetch, BrowserPrefetch *int
	// Exclusive makes every consumer of a queue exclusive.
	Exclusive bool
	Slow      SlowConsumerPolicy
}

// SlowConsumerPolicy says when the broker aborts a consumer. A zero duration means never.
type SlowConsumerPolicy struct {
	// AbortAfter is how long a consumer may be behind without a break.
	AbortAfter time.Duration
	// AckTimeout is how long a consumer may hold messages and acknowledge none.
	// With AbortIdle, the timeout also applies to a consumer that holds none.
	AckTimeout time.Duration
	AbortIdle  bool
	// CloseConnection ends the consumer's whole connection.
	CloseConnection bool
}

// The prefetches that ActiveMQ's clients ask for unless they are told otherwise.
const (
	DefaultQueuePrefetch   = 1000
	DefaultTopicPrefetch   = 32767
	DefaultDurablePrefetch = 100
	DefaultBrowserPrefetch = 500
	// optimizedDurablePrefetch is the default with Java's optimizeAcknowledge.
	optimizedDurablePrefetch = 1000
)

// PrefetchFor returns the prefetch of a consumer that asks for so many messages. No protocol
// says whether the application chose the number, so any number but the default counts as chosen.
func (p *ConsumerPolicy) PrefetchFor(spec *ConsumerSpec, asked int) int {
	set, isDefault := p.Prefetch, asked == DefaultTopicPrefetch
	switch {
	case spec.Browser:
		set, isDefault = p.BrowserPrefetch, asked == DefaultBrowserPrefetch
	case spec.Subscription != "":
		set, isDefault = p.DurablePrefetch, asked == DefaultDurablePrefetch || asked == optimizedDurablePrefetch
	case spec.Destination.IsQueue():
		isDefault = asked == DefaultQueuePrefetch
	}
	if set == nil || !isDefault {
		return asked
	}
	return *set
}

// Advisories is a set of the advisories that a destination publishes only if its policy asks for them.
type Advisories uint8

// The optional advisories.
const (
	AdviseNoConsumer Advisories = 1 << iota
	AdviseSlowConsumer
	AdviseFull
	AdviseDiscarded
	AdviseDelivered
	AdviseConsumed
)

// Has reports whether the set has any of some advisories.
func (a Advisories) Has(some Advisories) bool { return a&some != 0 }

// AbortedError is why the broker has closed a consumer.
type AbortedError struct {
	Consumer       Handle
	Destination    Destination
	Why            string
	EndsConnection bool
	// Revoked is set if the consumer has lost its right. Otherwise it was slow.
	Revoked bool
}

// Code implements Refusal.
func (e *AbortedError) Code() Code {
	if e.Revoked {
		return Denied
	}
	return Refused
}

// Error starts with words that the Go client looks for, to tell that the connection is still good.
func (e *AbortedError) Error() string {
	if e.Revoked {
		return fmt.Sprintf("the broker closed a consumer of %.200s: %s", e.Destination, e.Why)
	}
	if e.EndsConnection {
		return fmt.Sprintf("the broker closed the connection of a slow consumer of %.200s: %s", e.Destination, e.Why)
	}
	return fmt.Sprintf("the broker aborted a slow consumer of %.200s: %s", e.Destination, e.Why)
}
