// Package broker makes the leader's decisions: routing, subscriptions, dispatch
// and transactions.
//
// It has no goroutine, clock or I/O. Its driver calls it in turns, one at a time:
// Begin, then any methods of the Core and of what it handed out, then End. What
// a turn produces waits in TakeRecords and TakeStoreWork, or has gone to a Sink.
//
// Core changes its view when it proposes and never undoes that. If a proposal
// is dropped, the driver discards the Core and builds another from the store.
package broker

import (
	"container/list"
	"time"

	"github.com/keelmq/keelmq/internal/storage/record"
)

// Core is the state of a leader for one term.
type Core struct {
	cfg     Config
	started time.Time
	// format is the data format that core writes.
	format record.Format
	// now is the wall clock in Unix milliseconds, for expiry and schedules.
	// Everything that only measures a wait uses uptime, which never jumps.
	now          int64
	uptime       time.Duration
	lastPosition record.Position
	// self is the producer of the messages that the broker writes.
	self         record.Handle
	selfSequence int64

	log    proposals
	group  group
	store  storeWork
	timers timers
	// inRead is the one part of core that the filters of reads change.
	inTurn, inRead effort

	conns        set[*Conn]
	connsByID    map[string]*Conn
	connsByName  map[string]*Conn
	destinations set[*destination]
	byName       map[record.Destination]*destination
	temporaries  set[*destination]
	// patternFeeds and patternConsumers are attached to destinations as they appear.
	patternFeeds     set[*feed]
	patternConsumers set[*Consumer]
	queues           set[*queue]
	queuesByID       map[record.QueueID]*queue
	subscriptions    map[subscriptionKey]*subscription
	branches         map[record.XID]*transaction
	// staged is the transactions that have a row in the store.
	staged     set[*transaction]
	rosters    rosters
	heuristics heuristics

	ledger     ledger
	dedup      dedupWindow
	schedule   schedule
	replays    retainedReplays
	reserved   reservedIDs
	failures   failures
	large      largeMessages
	audiences  map[audienceKey]int
	departures departures
	// operations is what operators have ordered lately, oldest first.
	operations []*operation

	// What End has to look at.
	dirtyQueues []*queue
	polls       set[*Consumer]
	blocked     set[*Producer]
	roomFreed   bool
	// retries counts the times that the blocked producers were tried again.
	retries int

	restoring    bool
	diskFull     error
	diskRoom     diskRoom
	copies       pausedCopies
	housekeeping timer
	stalled      *view
	served       uint64
	totals       Totals
}

// Totals is the broker's running counts and what it holds in memory.
type Totals struct {
	Enqueued, Dequeued, Dispatched, Expired, DeadLettered, Dropped, Duplicates uint64
	Departures                                                                 ByReason

	Consumers, Producers, Transactions int
	// Unsettled is the messages dispatched and not yet acknowledged.
	Unsettled int

	CacheBytes, TransactionBytes, RetainedBytes, BlockedBytes int
}

// termBits is how far a term is shifted to make its first position. Starting
// each term afresh keeps the positions of messages that were never logged from
// being used again, so a stale acknowledgement cannot name a new message.
const termBits = 40

// New builds the core of a term from the store's state. The caller then calls End.
func New(cfg Config, term uint64, state *record.State, now time.Time) *Core {
	c := &Core{
		cfg:           cfg,
		started:       now,
		format:        state.Format(),
		lastPosition:  max(state.LastPosition, record.Position(term<<termBits)),
		self:          record.Handle{Connection: cfg.BrokerID, Session: int64(term)},
		connsByID:     map[string]*Conn{},
		connsByName:   map[string]*Conn{},
		byName:        map[record.Destination]*destination{},
		queuesByID:    map[record.QueueID]*queue{},
		subscriptions: map[subscriptionKey]*subscription{},
		branches:      map[record.XID]*transaction{},
		audiences:     map[audienceKey]int{},
		reserved:      reservedIDs{byID: map[record.Digest]*reservedID{}, ended: map[string]*list.List{}},
		departures:    departures{byName: map[record.Destination]*account{}},
	}
	c.inTurn.progress, c.inRead.progress = cfg.TurnProgress, cfg.ReadProgress
	c.log.lazy.fire = c.hurry
	c.large.timer.fire = c.allowOverdraft
	c.housekeeping.fire = c.keepHouse
	c.Begin(now)
	c.recover(state)
	c.timers.set(&c.housekeeping, c.uptime+housekeepingPeriod)
	return c
}

// Begin starts a turn.
func (c *Core) Begin(now time.Time) {
	c.now, c.uptime = now.UnixMilli(), now.Sub(c.started)
}

// End finishes a turn: it fires what is due and dispatches what can be.
func (c *Core) End() {
	for t := c.timers.due(c.uptime); t != nil; t = c.timers.due(c.uptime) {
		t.fire()
	}
	for len(c.dirtyQueues) > 0 || c.roomFreed || c.large.moved {
		if c.large.moved {
			c.resumeLarge()
		}
		for i := 0; i < len(c.dirtyQueues); i++ {
			q := c.dirtyQueues[i]
			c.dirtyQueues[i], q.dirty = nil, false
			c.dispatch(q)
		}
		c.dirtyQueues = c.dirtyQueues[:0]
		if c.roomFreed {
			c.retryBlocked()
		}
	}
	c.answerPolls()
}

// Deadline is when the next turn is due even if nothing happens.
func (c *Core) Deadline() time.Time { return c.started.Add(c.timers[0].when) }

// Totals returns the current figures.
func (c *Core) Totals() Totals { return c.totals }

// Stop closes every connection and lowers the dispatch marks to what consumers
// may have seen. The driver goes on until Settled, and then discards the core.
func (c *Core) Stop(reason error) {
	c.Disconnect(reason)
	for _, q := range c.queues.items {
		for _, l := range q.lanes {
			if l.markAsked > l.seen {
				c.setMark(l, l.seen)
			}
		}
	}
	c.hurry()
}

// Disconnect drops every connection.
func (c *Core) Disconnect(reason error) {
	// None of them may be given what the others return.
	for _, conn := range c.conns.items {
		conn.congested = true
	}
	for _, conn := range c.conns.snapshot() {
		conn.evict(reason)
	}
}

// Settled reports whether every acknowledgement received so far is in the log.
func (c *Core) Settled() bool { return c.log.last() == nil && !c.failures.working }

func (c *Core) nextPosition() record.Position {
	c.lastPosition++
	return c.lastPosition
}

func (c *Core) nextMessageID() record.MessageID {
	c.selfSequence++
	return record.MessageID{Producer: c.self, Sequence: c.selfSequence}
}
