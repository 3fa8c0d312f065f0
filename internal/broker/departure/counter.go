// Package departure is the one way out of the broker. Every message that leaves, for whatever
// reason, passes through Counter.Depart, which counts it and logs the first discard of each kind.
package departure

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"strings"

	"github.com/keelmq/keelmq/internal/model"
)

// Counter counts the messages that have left each destination in this term.
// A destination's counts outlive it, so that an operator can see what its removal discarded.
type Counter struct {
	logger *slog.Logger
	exists func(model.Destination) bool
	byName map[model.Destination]*Account
	total  ByReason
	// dequeued counts what has left queues and durable subscriptions, as ActiveMQ counts it.
	dequeued uint64
	// pruneAt is the size at which the accounts of destinations that no longer exist are forgotten.
	pruneAt int
	// logged counts the discards logged since the last call of Maintain.
	logged int
}

// Account is the departures of one destination. A subscription's departures are counted under
// the destination that the subscriber named, which may have wildcards.
type Account struct {
	Destination model.Destination
	Counts      ByReason
	// logged is set for each reason whose first discard is in the log.
	logged    [reasonCount]bool
	forgotten bool
}

// Source is a queue as the counter sees it.
type Source struct {
	// Destination is what the queue's departures count under: its name, or the topics that feed it.
	// The broker's own queues have none.
	Destination model.Destination
	// Subscriber is set for the queue of a topic's subscriber.
	Subscriber Subscriber
	left       ByReason
	account    *Account
}

// Subscriber has a Subscription if it is durable, and otherwise an Address. An MQTT session has neither.
type Subscriber struct{ ClientID, Subscription, Address string }

// Left is the queue's departures in this term.
func (s *Source) Left() *ByReason { return &s.left }

const (
	minAccounts = 4096
	// maxDiscardLogs is how many first discards are logged in a second. The rest are logged when they happen again.
	maxDiscardLogs = 20
)

// NewCounter takes a function that reports whether a destination still exists.
func NewCounter(logger *slog.Logger, exists func(model.Destination) bool) *Counter {
	return &Counter{logger: logger, exists: exists, byName: map[model.Destination]*Account{}}
}

// Depart counts a message that leaves a destination. from is zero if the message has no destination,
// and queue is nil if the message never entered a queue.
func (c *Counter) Depart(from model.Destination, queue *Source, reason Reason) {
	c.DepartMany(from, queue, reason, 1)
}

// DepartMany is Depart for n messages, where n is at least 1.
func (c *Counter) DepartMany(from model.Destination, queue *Source, reason Reason, n uint64) {
	if queue != nil {
		queue.left[reason] += n
	}
	if from.IsZero() || reason == Internal {
		return
	}
	c.total[reason] += n
	if queue != nil && !queue.Destination.IsZero() && reasons[reason].dequeues && reason != Delivered {
		c.dequeued += n
	}
	a := c.accountOf(from, queue)
	if a.Counts[reason] += n; reason.Discards() && !a.logged[reason] && c.logged < maxDiscardLogs {
		a.logged[reason] = true
		c.logDiscard(from, queue, reason)
	}
}

func (c *Counter) logDiscard(from model.Destination, queue *Source, reason Reason) {
	c.logged++
	attrs := []slog.Attr{slog.String("destination", from.String()), slog.String("reason", reason.String()), slog.String("because", reasons[reason].discard)}
	if queue != nil && queue.Subscriber != (Subscriber{}) {
		s := &queue.Subscriber
		attrs = append(attrs, slog.String("client", s.ClientID))
		if s.Subscription != "" {
			attrs = append(attrs, slog.String("subscription", s.Subscription))
		} else if s.Address != "" {
			attrs = append(attrs, slog.String("address", s.Address))
		}
	}
	c.logger.LogAttrs(context.Background(), reasons[reason].level, "discarded a message; later ones for the same destination and reason are only counted", attrs...)
}

// accountOf returns the account of a destination. A queue of that destination remembers the account, which saves a lookup.
func (c *Counter) accountOf(name model.Destination, queue *Source) *Account {
	own := queue != nil && queue.Destination == name
	if own && queue.account != nil && !queue.account.forgotten {
		return queue.account
	}
	// Temporary and advisory names are unbounded in number, so each kind shares one account.
	switch {
	case name.IsTemporary():
		name.Name = "*"
	case model.IsAdvisory(name):
		name = model.AdvisoryTopic(">")
	case len(name.Name) > model.MaxNameBytes: // a composite
		name.Name, _, _ = strings.Cut(name.Name, ",")
	}
	a := c.byName[name]
	if a == nil {
		c.prune()
		name.Name = strings.Clone(name.Name)
		a = &Account{Destination: name}
		c.byName[name] = a
	}
	if own {
		queue.account = a
	}
	return a
}

func (c *Counter) prune() {
	if len(c.byName) < max(c.pruneAt, minAccounts) {
		return
	}
	maps.DeleteFunc(c.byName, func(name model.Destination, a *Account) bool {
		a.forgotten = !c.exists(name)
		return a.forgotten
	})
	c.pruneAt = 2 * len(c.byName)
}

// Maintain is called once a second, and lets more discards be logged.
func (c *Counter) Maintain() { c.logged = 0 }

// Accounts returns the accounts, in no order.
func (c *Counter) Accounts() []*Account { return slices.Collect(maps.Values(c.byName)) }

// Totals returns the departures of all destinations, and how many of them ActiveMQ would count as dequeued.
func (c *Counter) Totals() (all ByReason, dequeued uint64) { return c.total, c.dequeued }
