// Package broker wires together the parts that make a leader's decisions, and keeps its connections.
// Each part is a package below this one, and owns its own state.
//
// The broker has no goroutine, clock or I/O. The node calls it under one lock: first Begin, then any
// methods of the broker and its parts, and then End. That is a locked call, and it never waits.
// What the call produces has gone to a connection's peer, or waits in TakeRecords and TakeStoreWork.
//
// Clients do not call the broker themselves. They go through package session.
package broker

import (
	"time"

	"github.com/keelmq/keelmq/internal/broker/bulk"
	"github.com/keelmq/keelmq/internal/broker/clock"
	"github.com/keelmq/keelmq/internal/broker/commit"
	"github.com/keelmq/keelmq/internal/broker/consumer"
	"github.com/keelmq/keelmq/internal/broker/deadletter"
	"github.com/keelmq/keelmq/internal/broker/dedup"
	"github.com/keelmq/keelmq/internal/broker/departure"
	"github.com/keelmq/keelmq/internal/broker/memory"
	"github.com/keelmq/keelmq/internal/broker/queue"
	"github.com/keelmq/keelmq/internal/broker/rights"
	"github.com/keelmq/keelmq/internal/broker/room"
	"github.com/keelmq/keelmq/internal/broker/route"
	"github.com/keelmq/keelmq/internal/broker/schedule"
	"github.com/keelmq/keelmq/internal/broker/txn"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/storage/record"
)

// Broker is the state of a leader for one term.
type Broker struct {
	Config Config

	Clock        *clock.Clock
	Log          *commit.Log
	Memory       *memory.Budget
	Disk         *room.Disk
	Waiters      *room.Waiters
	Meters       *model.Meters
	Departures   *departure.Counter
	Queues       *queue.Set
	Routes       *route.Table
	Rights       *rights.Checker
	Dedup        *dedup.Index
	Scheduler    *schedule.Scheduler
	Consumers    *consumer.Set
	DeadLetters  *deadletter.Handler
	Transactions *txn.Manager
	Operations   *bulk.Operations
	Extension    Extension

	connections connections
	producers   int
	// recovering is set while destinations are added whose queues do not yet know what they hold.
	recovering  bool
	maintenance clock.Timer
}

// New builds the broker of a term from the store's state. The caller then calls End.
func New(cfg Config, term uint64, state *record.State, now time.Time) *Broker {
	limits := &cfg.Limits
	b := &Broker{Config: cfg, Clock: clock.New(now), Waiters: new(room.Waiters), Meters: new(model.Meters)}
	b.Meters.Locked.Progress, b.Meters.Read.Progress = cfg.LockedProgress, cfg.ReadProgress
	b.Extension = cfg.Extension(b)
	b.Log = commit.NewLog(b.Clock, cfg.BrokerID, term, state)
	b.Memory = memory.NewBudget(limits.CacheBytes, limits.Unsettled, b.Clock)
	b.Disk = room.NewDisk(b.Waiters)
	b.Departures = departure.NewCounter(cfg.Logger, func(d model.Destination) bool { return b.Routes.Lookup(d) != nil })
	b.Dedup = dedup.NewIndex(b.Log, limits.DedupKeys)
	b.Queues = queue.NewSet(b.Log, b.Clock, b.Memory, b.Disk, b.Waiters, b.Departures, b.Meters)
	b.Routes = route.NewTable(route.Config{
		Policy: cfg.Policy, VirtualTopics: cfg.VirtualTopics, MaxDestinations: limits.Destinations,
		Clustered: cfg.Clustered, HasUsers: cfg.Access != nil, Logger: cfg.Logger,
	}, b.Log, b.Clock, b.Memory, b.Disk, b.Queues, b.Departures, b.Meters, routeObserver{b})
	b.Rights = &rights.Checker{Access: cfg.Access, Routes: b.Routes}
	b.Scheduler = schedule.NewScheduler(b.Log, b.Clock, b.Disk, b.Queues, b.Routes, b.Departures, cfg.Location, state)
	b.Consumers = consumer.NewSet(limits.Consumers, b.Log, b.Clock, b.Memory, b.Queues, b.Routes, b.Departures, b.Extension)
	b.DeadLetters = deadletter.NewHandler(b.Log, b.Clock, b.Memory, b.Disk, b.Routes, b.Scheduler, b.Rights, b.Extension)
	b.Queues.SetHandler(b.DeadLetters)
	b.Transactions = txn.NewManager(txn.Config{MaxTransactions: limits.Transactions, Clustered: cfg.Clustered, Logger: cfg.Logger},
		b.Log, b.Clock, b.Memory, b.Disk, b.Waiters, b.Queues, b.Routes, b.Dedup, b.Consumers, b)
	b.Operations = bulk.NewOperations(b.Log, b.Clock, b.Routes, b.Scheduler, b.DeadLetters, b.Meters, cfg.Logger)
	b.connections = newConnections(b.Log, b.Clock)
	b.recover(state)
	b.maintenance.Fire = b.maintain
	b.Clock.Set(&b.maintenance, time.Second)
	return b
}

// recover gives each part its rows, and takes up the work that the last leader left. It reads no message.
func (b *Broker) recover(state *record.State) {
	b.recovering = true
	b.Routes.Recover(state)
	b.Transactions.Recover(state)
	garbage := b.Queues.Recover(state.Levels)
	b.recovering = false
	b.Transactions.RecoverAcks(state.Holds)
	for _, q := range garbage {
		q.Delete()
	}
	for _, id := range state.LooseBlobs {
		b.Log.Atomic(func(ch *commit.Change) { ch.Write(&record.DropBlob{Blob: id}) })
	}
	b.Dedup.Recover(state)
	b.connections.reserved.recover(state.Connections)
	b.Transactions.Resume()
	b.Scheduler.Run()
}

// maintain runs once a second.
func (b *Broker) maintain() {
	b.Clock.Set(&b.maintenance, time.Second)
	b.Departures.Maintain()
	b.Memory.Large.Maintain()
	b.Scheduler.Maintain()
	b.DeadLetters.Maintain()
	b.Queues.Maintain()
	b.Routes.Maintain()
}

// Route sends an accepted message on its way. It cannot fail. If done is not nil, it is
// called once the message is stored, or once the request that the message makes has been carried out.
func (b *Broker) Route(ch *commit.Change, plan *route.Plan, body *commit.Body, done func(error)) {
	m := plan.Message
	if model.IsService(m.Destination) {
		b.Extension.Serve(ch, m, done)
		return
	}
	ch.AfterCommit(done)
	switch {
	case m.Target != 0:
		// A migrated message goes to the queue of its name, since the queue that it was bound to may have been deleted since.
		migrated := new(*m)
		migrated.Target = 0
		b.Routes.Enqueue(ch, b.Routes.Ensure(m.Destination).Queue, migrated, body)
	case !b.Dedup.AddKey(ch, m):
		b.Departures.Depart(m.Destination, nil, departure.Duplicate)
		// The duplicate is confirmed only after the original has committed.
		ch.WaitForLog()
	case !b.Scheduler.Postpone(ch, m, body):
		plan.Deposit(ch, body)
	}
}

// routeObserver passes the routing table's events on to the parts above it.
type routeObserver struct{ *Broker }

func (b routeObserver) DestinationAdded(d *route.Destination) {
	if b.recovering {
		return
	}
	if d.Queue != nil {
		b.Consumers.QueueAdded(d)
	}
	b.Extension.DestinationAdded(d)
}

func (b routeObserver) DestinationRemoved(d *route.Destination) {
	if d.Owner != nil {
		b.Scheduler.TemporaryRemoved()
	} else if d.Queue != nil {
		b.Scheduler.QueueRemoved(d.Queue)
	}
	b.Extension.DestinationRemoved(d)
}

func (b routeObserver) SubscriptionRemoved(s *route.Subscription) {
	b.Scheduler.QueueRemoved(s.Queue)
	b.Extension.SubscriptionRemoved(s)
}
