package broker

import (
	"slices"
	"time"

	"github.com/keelmq/keelmq/internal/storage/record"
)

// Overview is the figures of the whole broker. They name nothing, so any user may see them.
type Overview struct {
	Totals
	Limits Limits
	Format record.Format
	// Since is when the term began, and with it the running counts.
	Since                                    time.Time
	Connections, Destinations, Subscriptions int
	Scheduled                                int64
	BlockedProducers                         int
	DiskFull                                 bool
}

// Overview returns the figures of the whole broker.
func (o *Operator) Overview(done func(Overview, error)) {
	c := o.core
	done(Overview{
		Totals: c.totals, Limits: c.cfg.Limits, Format: c.format, Since: c.started,
		Connections: c.conns.len(), Destinations: c.destinations.len(), Subscriptions: len(c.subscriptions),
		Scheduled: c.schedule.lane.depth, BlockedProducers: c.blocked.len(), DiskFull: c.diskFull != nil,
	}, nil)
}

// Destinations lists, in no order, the queues and topics that the user may read.
func (o *Operator) Destinations(done func([]DestinationStatus, error)) {
	o.statusesOf(o.core.destinations.snapshot(), done)
}

// Destination returns the figures of one queue or topic.
func (o *Operator) Destination(name record.Destination, done func(DestinationStatus, error)) {
	d, err := o.find(Read, name)
	if err != nil {
		done(DestinationStatus{}, err)
		return
	}
	o.statusesOf([]*destination{d}, func(list []DestinationStatus, _ error) {
		if len(list) == 0 {
			done(DestinationStatus{}, notFound("%s", name))
			return
		}
		done(list[0], nil)
	})
}

func (o *Operator) statusesOf(destinations []*destination, done func([]DestinationStatus, error)) {
	c := o.core
	var readable []*destination
	var queues []*queue
	var list []DestinationStatus
	gather := func(d *destination) int {
		if o.may(Read, d.name) != nil {
			return 0
		}
		backlogs := d.backlogs()
		readable, queues = append(readable, d), append(queues, backlogs...)
		return len(backlogs)
	}
	describe := func(d *destination) int {
		if c.byName[d.name] != d {
			return 0
		}
		s, backlogs := c.statusOf(d), d.backlogs()
		for _, q := range backlogs {
			s.OldestArrival = record.Earlier(s.OldestArrival, q.oldestArrival())
		}
		list = append(list, s)
		return len(backlogs)
	}
	inTurns(o, destinations, gather, func() {
		o.findOldest(queues, func() {
			inTurns(o, readable, describe, func() { done(list, nil) })
		})
	})
}

// SubscriptionStatus is a durable subscription's figures. Name is its topic.
type SubscriptionStatus struct {
	DestinationStatus
	ClientID, Subscription, Selector string
	// User owns it, if any does.
	User    string
	NoLocal bool
	// Offline is how long it has had no consumer, in this term.
	Offline time.Duration
}

// Subscriptions lists the durable subscriptions to topics that the user may read.
func (o *Operator) Subscriptions(done func([]SubscriptionStatus, error)) {
	var queues []*queue
	var list []SubscriptionStatus
	gather := func(q *queue) int {
		if s := q.subscription; s != nil && o.may(Read, s.row.Topic) == nil {
			queues = append(queues, q)
		}
		return 0
	}
	describe := func(q *queue) int {
		if q.condemned {
			return 0
		}
		row := &q.subscription.row
		s := SubscriptionStatus{ClientID: row.ClientID, Subscription: row.Name, Selector: row.Selector, User: row.User, NoLocal: row.NoLocal}
		s.Name, s.Enqueued, s.OldestArrival = row.Topic, q.counts.Enqueued, q.oldestArrival()
		s.MaxMessages, s.MaxBytes = q.policy.MaxMessages, q.policy.MaxBytes
		if s.add(q); q.subscription.consumer == nil {
			s.Offline = o.core.uptime - q.subscription.offlineSince
		}
		list = append(list, s)
		return len(q.lanes)
	}
	inTurns(o, o.core.queues.snapshot(), gather, func() {
		o.findOldest(queues, func() {
			inTurns(o, queues, describe, func() { done(list, nil) })
		})
	})
}

// ConnectionStatus is a client's connection.
type ConnectionStatus struct {
	ConnInfo
	Age                                time.Duration
	Consumers, Producers, Transactions int
	// BlockedBytes is the size of its sends that wait for room.
	BlockedBytes int
	// Congested is set while the client does not take what is written to it.
	Congested bool
}

// Connections lists the user's own connections, or all if the user may read every queue.
func (o *Operator) Connections(done func([]ConnectionStatus, error)) {
	all := o.conn.allowed(Read, everyQueue)
	var list []ConnectionStatus
	inTurns(o, o.core.conns.snapshot(), func(conn *Conn) int {
		if !conn.closed && (all || conn.info.User == o.conn.info.User) {
			list = append(list, ConnectionStatus{
				ConnInfo: conn.info, Age: o.core.uptime - conn.since,
				Consumers: conn.consumers.len(), Producers: conn.producers.len(), Transactions: conn.transactions.len(),
				BlockedBytes: conn.blockedBytes, Congested: conn.congested,
			})
		}
		return 0
	}, func() { done(list, nil) })
}

// ConsumerStatus is a consumer. Its Prefetch is the present one.
type ConsumerStatus struct {
	ConsumerSpec
	Conn       ConnInfo
	Dispatched uint64
	Unsettled  int
	// Holding is how long it has had unsettled messages without settling any.
	Holding time.Duration
}

func (consumer *Consumer) status() ConsumerStatus {
	s := ConsumerStatus{
		ConsumerSpec: consumer.spec, Conn: consumer.conn.info,
		Dispatched: consumer.unsettled.nextSerial, Unsettled: consumer.unsettled.live,
	}
	if s.Prefetch = consumer.prefetch; s.Unsettled > 0 {
		s.Holding = consumer.conn.core.uptime - consumer.lastSettled
	}
	return s
}

// Consumers lists the consumers of a destination or, if that is zero, of all that the user may read.
func (o *Operator) Consumers(of record.Destination, done func([]ConsumerStatus, error)) {
	wanted := func(consumer *Consumer) bool { return o.may(Read, consumer.spec.Destination) == nil }
	if !of.IsZero() {
		d, err := o.find(Read, of)
		if err != nil {
			done(nil, err)
			return
		}
		wanted = func(consumer *Consumer) bool { return consumer.wants(d) }
	}
	var consumers []*Consumer
	var list []ConsumerStatus
	gather := func(conn *Conn) int {
		consumers = append(consumers, conn.consumers.items...)
		return 0
	}
	describe := func(consumer *Consumer) int {
		if !consumer.closed && wanted(consumer) {
			list = append(list, consumer.status())
		}
		return len(consumer.members)
	}
	inTurns(o, o.core.conns.snapshot(), gather, func() {
		inTurns(o, consumers, describe, func() { done(list, nil) })
	})
}

// TransactionStatus is a transaction that is open, prepared and so in doubt, or decided by an operator and not yet forgotten.
type TransactionStatus struct {
	ID               TxID
	Connection, User string
	Prepared         bool
	// Heuristic is set if an operator has decided it, and Committed then says how.
	Heuristic, Committed bool
	// Age counts from the start of the term for one that is older.
	Age         time.Duration
	Sends, Acks int64
}

// Transactions lists the user's own transactions, or all if the user may read every queue.
func (o *Operator) Transactions(done func([]TransactionStatus, error)) {
	all := o.conn.allowed(Read, everyQueue)
	var list []TransactionStatus
	describe := func(tx *transaction) int {
		if !all && tx.row.User != o.conn.info.User {
			return 0
		}
		s := TransactionStatus{
			ID: tx.id, Connection: tx.row.Connection, User: tx.row.User, Prepared: tx.state == txPrepared,
			Age: o.core.uptime - tx.since, Sends: int64(len(tx.sends)), Acks: int64(tx.acks),
		}
		if tx.staging != nil {
			s.Sends += tx.staging.depth
		}
		if tx.state == txDecided {
			s.Heuristic, s.Committed = true, tx.outcome.Committed
		}
		list = append(list, s)
		return 0
	}
	decided := o.core.heuristics.all.snapshot()
	o.eachTransaction(describe, func() {
		inTurns(o, decided, describe, func() { done(list, nil) })
	})
}

// eachTransaction visits those that are open or prepared.
func (o *Operator) eachTransaction(visit func(*transaction) int, done func()) {
	var found set[*transaction]
	gather := func(conn *Conn) int {
		for _, tx := range conn.transactions.items {
			found.add(tx)
		}
		return conn.transactions.len()
	}
	inTurns(o, o.core.conns.snapshot(), gather, func() {
		staged := slices.DeleteFunc(o.core.staged.snapshot(), found.has)
		inTurns(o, append(staged, found.items...), func(tx *transaction) int {
			if tx.state != txOpen && tx.state != txPrepared {
				return 0
			}
			return visit(tx)
		}, done)
	})
}
