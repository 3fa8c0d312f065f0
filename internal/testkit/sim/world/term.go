package world

import (
	"errors"
	"time"

	"github.com/keelmq/keelmq/internal/broker"
	"github.com/keelmq/keelmq/internal/storage/record"
)

// term is one stretch of leadership, with its core.
type term struct {
	p      *process
	number uint64
	core   *broker.Core
	// cause is set once the term is over.
	cause            error
	stopping         bool
	uncommittedBytes int
	sockets          []*socket
	holdings         holdings

	// wall is the clock of the turn under way, in Unix milliseconds.
	wall int64
	// reads and requests are those that core has not had an answer to, and has not answered.
	reads, requests int
	// congested counts the sockets that core has been told are full.
	congested  int
	lastSendAt time.Duration
	stall      stall
}

// stall is what core last said of a queue that makes no progress.
type stall struct {
	queue    string
	progress uint64
	since    time.Duration
}

var (
	termsBegun      = feat("cluster: term begun")
	formatsSwitched = feat("cluster: switch of the data format proposed")
	staleTurns      = feat("cluster: a replaced leader took a turn")
)

func (p *process) beginTerm(number uint64) {
	p.replicas.checkLeader(p.machine, number)
	p.term, p.inbox.load = &term{p: p, number: number}, true
	p.notify(&p.wakeStore)
}

func (p *process) startCore(t *term, state *record.State) {
	cfg := p.plan.core
	cfg.Logger = p.logger(p.machine.Name)
	c := broker.New(cfg, t.number, state, p.clock())
	if p.term != t {
		return
	}
	p.trace("%s: serves term %d", p.machine.Name, t.number)
	p.count(termsBegun)
	t.core, p.latestTerm = c, max(p.latestTerm, t.number)
	t.holdings = holdingsOf(state)
	t.turn(p.reportDisk)
	if p.now >= p.plan.upgradeAt && c.Format() < record.NewestFormat {
		p.count(formatsSwitched)
		t.turn(func(c *broker.Core) { c.SwitchFormat(func() {}) })
	}
}

func (p *process) endTerm() {
	p.term.cancel(errNotLeader)
	p.term.core, p.term = nil, nil
	p.inbox.scratch, p.inbox.reads, p.inbox.load = nil, nil, false
}

func (t *term) cancel(cause error) {
	if t.cause != nil {
		return
	}
	t.p.trace("%s: term %d ends: %v", t.p.machine.Name, t.number, cause)
	if t.cause = cause; errors.Is(cause, errLeaseExpired) {
		t.p.count(leasesExpired)
	} else if errors.Is(cause, errStoreStuck) {
		t.p.count(storesStuck)
	}
	t.dropClients(true)
}

func (t *term) dropClients(tellThem bool) {
	for _, s := range t.sockets {
		if tellThem {
			s.closeAtBroker()
		} else {
			s.sever()
		}
	}
	t.sockets = nil
}

func (t *term) mayPropose() bool {
	return t.uncommittedBytes == 0 || t.uncommittedBytes >= t.p.plan.pipelineBytes
}

func (t *term) turn(f func(*broker.Core)) bool {
	p, c := t.p, t.core
	if c == nil || t.cause != nil {
		return false
	}
	if p.leaseExpired() {
		t.cancel(errLeaseExpired)
		return false
	}
	if t.number < p.latestTerm {
		p.count(staleTurns)
	}
	now := p.clock()
	t.wall = now.UnixMilli()
	p.ledger.readClock(t.wall)
	c.Begin(now)
	f(c)
	c.End()
	t.handOff(now)
	t.checkTurn()
	return true
}

func (t *term) handOff(now time.Time) {
	p, c, in := t.p, t.core, &t.p.inbox
	if c.HasRecords() && t.mayPropose() {
		p.wake()
	}
	queued, asked := len(in.scratch), len(in.reads)
	in.scratch, in.reads = c.TakeStoreWork(in.scratch, in.reads)
	t.holdings.apply(in.scratch[queued:])
	for _, op := range in.scratch[queued:] {
		p.addToInbox(op.Size())
	}
	if t.reads += len(in.reads) - asked; len(in.reads) > 0 {
		p.notify(&p.wakeStore)
	}
	if at := p.now + c.Deadline().Sub(now); p.alarmAt == 0 || at < p.alarmAt {
		p.alarmAt = at
		p.after(at-p.now, &p.life, func() {
			if p.alarmAt == at {
				p.ringAlarm()
			}
		})
	}
}

func (p *process) ringAlarm() {
	if p.alarmAt = 0; p.term != nil {
		p.term.turn(func(*broker.Core) {})
	}
}

// stallLimit lets core look at a stalled queue twice more.
const stallLimit = 2500 * time.Millisecond

// checkTurn sees a hang as it begins: if core waits for neither the log, the store
// nor room, then nothing will ever make it answer what it has not answered.
func (t *term) checkTurn() {
	p, c := t.p, t.core
	totals, idle := c.Totals(), c.Settled() && t.reads == 0
	if c.Settled() {
		t.checkBalances()
	}
	switch {
	case idle && totals.BlockedBytes == 0 && !p.copyingPaused() && t.requests > 0:
		p.violate(Hung, "node %s has nothing left to do, and %d requests to answer", p.machine.Name, t.requests)
	case totals.BlockedBytes > 0 && p.uptime()-t.lastSendAt > fullTimeout:
		p.violate(Hung, "node %s keeps a send waiting for room for more than %s", p.machine.Name, fullTimeout)
	case totals.TransactionBytes > p.plan.core.Limits.CacheBytes/2:
		p.violate(Bloated, "node %s has %d bytes of transactions in memory", p.machine.Name, totals.TransactionBytes)
	}
	queue, progress := c.Stall()
	if queue == "" || !idle || queue != t.stall.queue || progress != t.stall.progress {
		t.stall = stall{queue, progress, p.uptime()}
	} else if p.uptime()-t.stall.since > stallLimit && p.alarmAt != 0 && p.life.frozenUntil+stallLimit < p.now {
		p.violate(Hung, "%s has a message to deliver and a consumer with credit, and does not move", queue)
	}
}

// hasRoom is the engine's gate for a single send.
func (t *term) hasRoom() bool {
	return t.cause != nil || t.core.UncommittedBytes()+t.p.storeBytes <= t.p.plan.backlogBytes*3/2
}
