package world

import (
	"errors"
	"slices"
	"time"

	"github.com/keelmq/keelmq/internal/broker"
	"github.com/keelmq/keelmq/internal/node"
	"github.com/keelmq/keelmq/internal/node/peer"
	"github.com/keelmq/keelmq/internal/node/sched"
	"github.com/keelmq/keelmq/internal/storage/raftlog"
	"github.com/keelmq/keelmq/internal/storage/record"
	"github.com/keelmq/keelmq/internal/storage/store"
)

// This file implements node.Observer. The checks keep their own counts, and do not trust the node's.

var (
	termsBegun         = counter("cluster: term begun")
	staleCalls         = counter("cluster: a replaced leader called its broker")
	endsMended         = counter("cluster: damaged end of a journal fetched again")
	snapshotsToNew     = counter("cluster: snapshot installed by a new node")
	snapshotsToLagging = counter("cluster: snapshot installed by a lagging node")
	busyTicks          = counter("cluster: a leader ticked while its broker was busy")
	busyFollowerTicks  = counter("cluster: a follower ticked while its broker was busy")
	readerSteps        = counter("node: a reader ran the log's step")
	logHeldBack        = counter("node: log waited for the store")
	pagesRead          = counter("node: page read from the store")
	storesStalled      = counter("node: store stalled")
)

func (p *process) Pause(place node.Place) {
	if place == node.LogNeedsBroker {
		if busy := p.brokerBusyUntil - p.now; busy > 0 {
			p.sleep(busy)
			p.checkTicks(p.now - busy)
		}
		return
	}
	if stall := p.machine.storeStalledUntil - p.now; stall > 0 && place == node.StoreBeginsStep {
		p.count(storesStalled)
		p.sleep(stall)
	}
	if p.oneIn(4) {
		p.sleep(p.upTo(p.plan.pauseTime))
	}
}

// checkTicks ends a wait for the broker's lock. Only the disk or a frozen process may have delayed the ticks meanwhile.
func (p *process) checkTicks(began time.Duration) {
	disk, silence := p.machine.disk, p.now-max(began, p.tickedAt)
	if p.plan.clustered && !anyClosed(&sched.Channels{p.node.Done()}) && silence > tickPeriod*3/2+10*p.plan.syncTime &&
		max(disk.StalledUntil, disk.SlowUntil, p.life.frozenUntil)+2*time.Second < p.now {
		p.violate(Hung, "node %s has not ticked for %s while its broker was busy", p.machine.Name, silence)
	}
}

func (p *process) Ticked() {
	if p.ticks, p.tickedAt = p.ticks+1, p.now; p.now < p.brokerBusyUntil && p.serving() != nil {
		p.count(busyTicks)
	} else if p.now < p.brokerBusyUntil {
		p.count(busyFollowerTicks)
	}
}

func (p *process) ReaderSteps() { p.count(readerSteps) }

// tookMessages is called in each round of the log.
func (p *process) tookMessages(messages []raftlog.Message) {
	for _, m := range messages {
		p.heardAt[m.From()] = p.ticks
	}
	if p.term != nil && p.leaseExpired() {
		p.term.lapsed = true
	}
	if p.leaseEnd = 0; p.voters > 1 {
		p.leaseEnd = p.uptime() + p.plan.electionTimeout()
	}
}

func (p *process) leaseExpired() bool { return p.leaseEnd != 0 && p.uptime() > p.leaseEnd }

func (p *process) StatusPublished(status raftlog.Status) {
	before, voters := p.status, 0
	for _, m := range status.Members {
		if !m.Learner {
			voters++
		}
	}
	if voters != p.voters {
		p.voters, p.votersChangedAt = voters, p.ticks
	}
	if p.status = status; p.machine.refetching && !status.Refetching {
		p.machine.refetching = false
		p.count(endsMended)
	}
	p.checkInTouch()

	following := status.Term == before.Term && before.Leader != 0 && before.Leader != status.ID
	if p.storeBehind && following && status.LastIndex > before.LastIndex {
		p.violate(Bloated, "node %s takes more entries while its store is %d bytes behind", p.machine.Name, p.unappliedBytes)
	}
	if p.storeBehind = p.storeBehindBy(followerBacklogs); p.storeBehind {
		p.count(logHeldBack)
	}
}

// A leader or a follower takes no more entries while its store is behind by more than so many backlogs.
const leaderBacklogs, followerBacklogs = 2, 4

func (p *process) storeBehindBy(backlogs int) bool {
	return p.unappliedBytes > backlogs*p.plan.tuning.BacklogBytes
}

// checkInTouch holds a leader to its promise to drop its clients within two election timeouts of losing
// its majority. A change of voters may take the majority away too, so it starts the count again.
func (p *process) checkInTouch() {
	t := p.serving()
	if t == nil || !p.status.Leading {
		return
	}
	inTouch := 0
	for _, m := range p.status.Members {
		if !m.Learner && (m.ID == p.status.ID || p.ticks-max(p.heardAt[m.ID], p.votersChangedAt) <= 2*p.plan.electionTicks+1) {
			inTouch++
		}
	}
	if 2*inTouch <= p.voters {
		p.violate(Stale, "node %s still serves term %d, having heard from only %d of %d voters for two election timeouts", p.machine.Name, t.number, inTouch, p.voters)
	}
}

func (p *process) MessageRefused(err error) {
	if errors.Is(err, raftlog.ErrBadMessage) && !errors.Is(err, raftlog.ErrRemoved) {
		p.violate(Stopped, "node %s refuses what a member sent: %v", p.machine.Name, err)
	}
}

func (p *process) Proposing(t *node.Term, records []record.Record) {
	if len(records) > 0 && p.storeBehindBy(leaderBacklogs) {
		p.violate(Bloated, "node %s proposes more entries while its store is %d bytes behind", p.machine.Name, p.unappliedBytes)
	}
	for _, r := range records {
		p.termOf(t).holdings.apply(r)
	}
}

func (p *process) Committing(entries []raftlog.Entry) {
	p.replicas.checkEntries(p.machine, entries)
	for _, e := range entries {
		if p.unappliedBytes += len(e.Data); len(e.Data) > 0 && record.EncodedFormat(e.Data) > p.node.DataFormat() {
			p.violate(Diverged, "node %s has stored entry %d in a directory that an older release would open", p.machine.Name, e.Index)
		}
	}
}

func (p *process) StoreOpened(s *store.Store) {
	switch {
	case p.store == nil:
	case p.machine.known == 0:
		p.count(snapshotsToNew)
	default:
		p.count(snapshotsToLagging)
	}
	p.store, p.committed = s, s.Applied().Index
	p.machine.learn(p.committed)
	p.replicas.checkStore(p.machine, p.machine.disk.DB.Live())
}

func (p *process) Applying(e raftlog.Entry) {
	if applied := p.store.Applied().Index; e.Index != applied+1 {
		p.violate(Diverged, "node %s applies entry %d to a store that is at entry %d", p.machine.Name, e.Index, applied)
	}
	p.unappliedBytes -= len(e.Data)
	p.storeBehind = p.storeBehind && p.storeBehindBy(followerBacklogs)
}

func (p *process) PageRead(t *node.Term) {
	p.count(pagesRead)
	p.termOf(t).reads--
}

func (p *process) termOf(handle *node.Term) *term {
	return p.terms[slices.IndexFunc(p.terms, func(t *term) bool { return t.handle == handle })]
}

func (p *process) TermBegan(handle *node.Term, number uint64) {
	p.replicas.checkLeader(p.machine, number)
	p.term = &term{p: p, handle: handle, number: number}
	p.terms = append(p.terms, p.term)
	p.spawn(&p.life, p.term.watch)
}

func (p *process) BrokerStarted(handle *node.Term, c *broker.Broker, state *record.State) {
	t := p.termOf(handle)
	p.trace("%s: serves term %d", p.machine.Name, t.number)
	p.count(termsBegun)
	t.broker, t.holdings, p.latestTerm = c, holdingsOf(state), max(p.latestTerm, t.number)
}

func (p *process) CallBegan(handle *node.Term, now time.Time, fullest peer.Disk) {
	t := p.termOf(handle)
	if t.lapsed || p.leaseExpired() {
		p.violate(Stale, "node %s goes on in term %d after its log was silent for more than an election timeout", p.machine.Name, t.number)
	}
	if t.number < p.latestTerm {
		p.count(staleCalls)
	}
	t.wall, t.fullest = now.UnixMilli(), fullest
	if p.ledger.readClock(t.wall); fullest == peer.DiskCritical {
		p.ledger.latestWallWithoutRoom = max(p.ledger.latestWallWithoutRoom, t.wall)
	}
}

func (p *process) CallEnded(handle *node.Term, unlogged []record.Op, reads int) {
	t := p.termOf(handle)
	t.holdings.apply(unlogged)
	t.reads += reads
	t.checkCall()
}
