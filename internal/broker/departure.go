package broker

import (
	"context"
	"maps"
	"strings"

	"github.com/keelmq/keelmq/internal/storage/record"
)

// departures counts the messages that have left each destination in this term.
// A destination's counts outlive it, so that an operator can see what its removal discarded.
type departures struct {
	byName map[record.Destination]*account
	// pruneAt is the size at which the counts of destinations that no longer exist are forgotten.
	pruneAt int
	// logged counts the discards logged since the last housekeeping.
	logged int
}

// account is the departures of one destination.
type account struct {
	name   record.Destination
	counts ByReason
	// logged is set for each reason whose first discard is in the log.
	logged    [reasonCount]bool
	forgotten bool
}

const (
	minAccounts = 4096
	// maxDiscardLogs is how many first discards are logged in a second. The rest are logged when they happen again.
	maxDiscardLogs = 20
)

// depart is the one way out of the broker: every message that leaves, for whatever reason, is counted here.
// from is the destination that the message leaves, or zero if it has none. q is the queue that it
// had entered, or nil.
func (c *Core) depart(from record.Destination, q *queue, reason Reason) {
	if q != nil {
		q.countDeparture(reason)
	}
	if from.IsZero() || reason == reasonInternal {
		return
	}
	c.totals.countDeparture(reason, q != nil && !q.source.IsZero())
	a := c.accountOf(from, q)
	if a.counts[reason]++; reason.Discards() && !a.logged[reason] && c.departures.logged < maxDiscardLogs {
		a.logged[reason] = true
		c.logDiscard(from, q, reason)
	}
}

func (q *queue) countDeparture(reason Reason) {
	q.left[reason]++
	if reasons[reason].dequeues {
		q.counts.Dequeued++
	}
	if reason == ReasonSlowSubscriber || reason == ReasonDiskFull {
		q.counts.Dropped++
	}
}

func (t *Totals) countDeparture(reason Reason, fromQueue bool) {
	t.Departures[reason]++
	switch {
	case reason == ReasonSlowSubscriber, reason == ReasonDiskFull:
		t.Dropped++
	case reason == ReasonDuplicate:
		t.Duplicates++
	case fromQueue && reasons[reason].dequeues && reason != ReasonDelivered:
		t.Dequeued++
	}
}

func (c *Core) logDiscard(from record.Destination, q *queue, reason Reason) {
	c.departures.logged++
	attrs := []any{"destination", from.String(), "reason", reason.String(), "because", reasons[reason].discard}
	if q != nil && q.subscription != nil {
		attrs = append(attrs, "client", q.subscription.row.ClientID, "subscription", q.subscription.row.Name)
	} else if q != nil && q.feed != nil && q.feed.subscriber != nil {
		info := &q.feed.subscriber.conn.info
		attrs = append(attrs, "client", info.ClientID, "address", info.Address)
	}
	c.cfg.Logger.Log(context.Background(), reasons[reason].level, "discarded a message; later ones for the same destination and reason are only counted", attrs...)
}

// accountOf returns the account of a destination, and has a queue of that destination remember it.
func (c *Core) accountOf(name record.Destination, q *queue) *account {
	own := q != nil && q.source == name
	if own && q.account != nil && !q.account.forgotten {
		return q.account
	}
	// Temporary and advisory names are unbounded in number, so each kind shares one account.
	if name.IsTemporary() {
		name.Name = "*"
	} else if isAdvisory(name) {
		name = advisoryTopic(">")
	} else if len(name.Name) > MaxNameBytes { // a composite
		name.Name, _, _ = strings.Cut(name.Name, ",")
	}
	a := c.departures.byName[name]
	if a == nil {
		c.pruneAccounts()
		name.Name = strings.Clone(name.Name)
		a = &account{name: name}
		c.departures.byName[name] = a
	}
	if own {
		q.account = a
	}
	return a
}

func (c *Core) pruneAccounts() {
	d := &c.departures
	if len(d.byName) < max(d.pruneAt, minAccounts) {
		return
	}
	maps.DeleteFunc(d.byName, func(name record.Destination, a *account) bool {
		a.forgotten = c.byName[name] == nil
		return a.forgotten
	})
	d.pruneAt = 2 * len(d.byName)
}

// Departures is the messages that have left a destination in this term. A subscription's departures
// are counted under the destination that the subscriber named, which may have wildcards.
type Departures struct {
	Destination record.Destination
	Counts      ByReason
}

// Departures lists, in no order, the departures of the destinations that the user may read.
func (o *Operator) Departures(done func([]Departures, error)) {
	accounts := make([]*account, 0, len(o.core.departures.byName))
	for _, a := range o.core.departures.byName {
		accounts = append(accounts, a)
	}
	var list []Departures
	inTurns(o, accounts, func(a *account) int {
		if o.may(Read, a.name) == nil {
			list = append(list, Departures{a.name, a.counts})
		}
		return 0
	}, func() { done(list, nil) })
}

// Balance is what a queue has counted in this term. Entered is always Left plus what the queue holds.
type Balance struct {
	Queue record.QueueID
	// Entered includes the messages that the queue held when the term began.
	Entered, Left uint64
}

// Balances returns the balance of every queue, the broker's own too.
func (c *Core) Balances() []Balance {
	balances := make([]Balance, len(c.queues.items))
	for i, q := range c.queues.items {
		balances[i] = Balance{q.id, q.recovered + q.counts.Enqueued, q.left.Total()}
	}
	return balances
}
