package inspect

import (
	"slices"
	"strings"
	"time"

	"github.com/keelmq/keelmq/internal/broker"
	"github.com/keelmq/keelmq/internal/broker/consumer"
	"github.com/keelmq/keelmq/internal/broker/txn"
	"github.com/keelmq/keelmq/internal/container"
	"github.com/keelmq/keelmq/internal/model"
)

// ConnectionStatus is a client's connection.
type ConnectionStatus struct {
	model.ConnInfo
	Age                                time.Duration
	Consumers, Producers, Transactions int
	// BlockedBytes is the size of its sends that wait for room.
	BlockedBytes int
	// Congested is set while the client does not take what is written to it.
	Congested bool
}

// Connections lists the user's own connections, or all if the user may monitor every queue.
func (in *Inspector) Connections(done func([]ConnectionStatus, error)) {
	all := in.seesAll()
	var list []ConnectionStatus
	inSlices(in, slices.Clone(in.broker.Conns()), func(conn *broker.Conn) int {
		if !conn.Closed() && (all || conn.Info.User == in.user.Name) {
			list = append(list, ConnectionStatus{
				ConnInfo: conn.Info, Age: conn.Age(),
				Consumers: len(conn.Consumers()), Producers: len(conn.Producers()), Transactions: len(conn.Transactions.Open()),
				BlockedBytes: conn.WaitingBytes, Congested: conn.Congested(),
			})
		}
		return 0
	}, func() { done(list, nil) })
}

// ConsumerStatus is a consumer. Its Prefetch is the present one.
type ConsumerStatus struct {
	model.ConsumerSpec
	Conn       model.ConnInfo
	Dispatched uint64
	Unsettled  int
	// Backlog is the messages that wait for a subscriber that is not durable.
	Backlog int64
	// Holding is how long the consumer has had unsettled messages without settling any.
	Holding time.Duration
}

// Consumers lists the consumers of a destination. If that is zero, it lists those of all destinations that the user may monitor.
func (in *Inspector) Consumers(of model.Destination, done func([]ConsumerStatus, error)) {
	wanted := func(c *consumer.Consumer) bool { return in.user.Monitors(c.Spec.Destination) }
	if !of.IsZero() {
		d, err := in.Find(model.Monitor, of)
		if err != nil {
			done(nil, err)
			return
		}
		wanted = func(c *consumer.Consumer) bool { return c.Wants(d) }
	}
	var consumers []*consumer.Consumer
	var list []ConsumerStatus
	gather := func(conn *broker.Conn) int {
		consumers = append(consumers, conn.Consumers()...)
		return 0
	}
	describe := func(c *consumer.Consumer) int {
		if window := c.Window(); !c.Closed() && wanted(c) {
			s := ConsumerStatus{ConsumerSpec: c.Spec, Conn: c.Client.Info, Dispatched: c.Dispatched(), Unsettled: window.Unsettled, Backlog: c.Backlog()}
			if s.Prefetch = c.Prefetch(); s.Unsettled > 0 {
				s.Holding = window.SinceSettled
			}
			list = append(list, s)
		}
		return 1 + strings.Count(c.Spec.Destination.Name, ",")
	}
	inSlices(in, slices.Clone(in.broker.Conns()), gather, func() {
		inSlices(in, consumers, describe, func() { done(list, nil) })
	})
}

// Transactions lists those that are open, prepared, or decided by an operator and not yet forgotten.
// It lists the user's own, or all if the user may monitor every queue.
func (in *Inspector) Transactions(done func([]txn.Status, error)) {
	all, decided := in.seesAll(), in.broker.Transactions.Decided()
	var list []txn.Status
	describe := func(tx *txn.Tx) int {
		if s := tx.Status(); all || s.User == in.user.Name {
			list = append(list, s)
		}
		return 0
	}
	in.eachTransaction(describe, func() {
		inSlices(in, decided, describe, func() { done(list, nil) })
	})
}

// eachTransaction visits those that are open or prepared.
func (in *Inspector) eachTransaction(visit func(*txn.Tx) int, done func()) {
	var open container.Set[*txn.Tx]
	gather := func(p *txn.Party) int {
		for _, tx := range p.Open() {
			open.Add(tx)
		}
		return len(p.Open())
	}
	inSlices(in, in.broker.Transactions.Parties(), gather, func() {
		// A transaction may have been prepared since it was gathered.
		staged := slices.DeleteFunc(in.broker.Transactions.Staged(), open.Has)
		inSlices(in, append(staged, open.Items()...), func(tx *txn.Tx) int {
			if tx.State() != txn.Open && tx.State() != txn.Prepared {
				return 0
			}
			return visit(tx)
		}, done)
	})
}
