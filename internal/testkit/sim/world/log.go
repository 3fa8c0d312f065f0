package world

import (
	"errors"
	"slices"
	"time"

	"github.com/keelmq/keelmq/internal/broker"
	"github.com/keelmq/keelmq/internal/storage/raftlog"
)

const (
	tickPeriod          = 50 * time.Millisecond
	stuckStoreElections = 12
)

var (
	errNotLeader    = errors.New("this node is not the leader")
	errLeaseExpired = errors.New("this node's lease has expired")
	errStoreStuck   = errors.New("this node's store is stuck")
)

var (
	leasesExpired = feat("cluster: lease expired")
	storesStuck   = feat("cluster: term ended by a stuck store")
	promotions    = feat("cluster: learner promoted")
	handOvers     = feat("cluster: leadership handed over")
	endsMended    = feat("cluster: damaged end of a journal fetched again")
	logHeldBack   = feat("node: log waited for the store")
)

func (p *process) wake() {
	p.woken = true
	p.notify(&p.wakeLog)
}

func (p *process) runLog() {
	var released uint64
	for !p.logStopping {
		if p.plan.clustered {
			p.beforeAdvance()
		}
		p.propose()
		if p.flushed > released {
			released = p.flushed
			p.must(p.log.Release(released))
		}
		progress, err := p.log.Advance()
		p.must(err)
		if p.journalBytes = p.log.Bytes(); len(progress.Committed) > 0 {
			p.replicas.checkEntries(p.machine, progress.Committed)
			p.dawdle()
		}
		if p.commit(progress); p.plan.clustered {
			p.afterAdvance(progress)
		}
		for p.storeBytes > 4*p.plan.backlogBytes {
			p.count(logHeldBack)
			p.await(&p.storeMoved)
		}
		for p.woken = p.woken || progress.More; !p.woken && !p.tickDue; {
			p.await(&p.wakeLog)
		}
		if p.tickDue && (!p.woken || p.oneIn(2)) {
			p.tickDue = false
			p.tick()
		} else {
			p.woken = false
		}
	}
}

func (p *process) propose() {
	t := p.term
	if t == nil || t.core == nil || !t.mayPropose() || p.storeBytes > 2*p.plan.backlogBytes {
		return
	}
	records := t.core.TakeRecords(p.plan.syncBytes)
	for _, r := range records {
		t.holdings.apply(r)
	}
	for _, r := range records {
		p.dawdle()
		data := r.Encode()
		t.uncommittedBytes += len(data)
		err := p.log.Propose(t.number, data)
		if errors.Is(err, raftlog.ErrNotLeader) {
			return
		}
		p.must(err)
	}
}

func (p *process) commit(progress raftlog.Progress) {
	t, own := p.term, 0
	for _, entry := range progress.Committed {
		p.inbox.entries = append(p.inbox.entries, entry)
		p.addToInbox(len(entry.Data))
		p.committed = entry.Index
		if t != nil && entry.Term == t.number && len(entry.Data) > 0 {
			own++
			t.uncommittedBytes -= len(entry.Data)
		}
	}
	if own > 0 {
		t.turn(func(c *broker.Core) { c.Committed(own) })
	}
	if t != nil && (!progress.Leading || progress.Term != t.number) {
		p.endTerm()
	}
	if p.term == nil && progress.Leading {
		p.beginTerm(progress.Term)
	}
}

func (p *process) leaseExpired() bool { return p.lease != 0 && p.uptime() > p.lease }

func (p *process) watchLease() {
	if t := p.serving(); t != nil && p.leaseExpired() {
		t.cancel(errLeaseExpired)
	}
}

func (p *process) renewLease() {
	if p.leaseExpired() {
		p.resign(errLeaseExpired)
	} else if t := p.term; t != nil && t.cause != nil {
		p.resign(t.cause)
	}
	if p.lease = 0; p.voters > 1 {
		p.lease = p.uptime() + p.plan.electionTimeout()
	}
}

func (p *process) resign(cause error) {
	if p.term != nil {
		p.term.cancel(cause)
	}
	if p.log.Resign() {
		p.trace("%s: steps down: %v", p.machine.Name, cause)
	}
}

func (p *process) beforeAdvance() {
	p.renewLease()
	arrived := p.arrivals
	p.arrivals = arrivals{}
	for _, m := range arrived.messages {
		p.heardAt[m.From()] = p.ticks
		if err := p.log.Step(m); errors.Is(err, raftlog.ErrBadMessage) && !errors.Is(err, raftlog.ErrRemoved) {
			p.violate(Stopped, "node %s refuses what a member sent: %v", p.machine.Name, err)
		}
	}
	for _, id := range arrived.unreachable {
		p.log.ReportUnreachable(id)
	}
	for _, id := range arrived.hungUp {
		p.log.ReportHungUp(id)
	}
	for len(p.logTasks) > 0 {
		task := p.logTasks[0]
		p.logTasks = p.logTasks[1:]
		task()
	}
}

func (p *process) afterAdvance(progress raftlog.Progress) {
	if p.ticked || progress.Term != p.view.Term || progress.Leading != p.view.Leading || p.log.Leader() != p.view.Leader ||
		slices.ContainsFunc(progress.Committed, func(e raftlog.Entry) bool { return e.Membership != nil }) {
		p.publish()
	}
	for _, r := range progress.Snapshots {
		p.startSnapshot(r)
	}
	if p.ticked && progress.Leading {
		p.tendMembers()
	}
	p.ticked = false
}

func (p *process) tick() {
	p.ticked = true
	p.ticks++
	if p.voters > 1 && p.storeSince != 0 && p.uptime()-p.storeSince > stuckStoreElections*p.plan.electionTimeout() {
		p.resign(errStoreStuck)
	} else {
		p.log.Tick()
	}
}

func (p *process) publish() {
	before := p.voters
	p.view, p.voters = p.log.Status(), 0
	for _, m := range p.view.Members {
		if !m.Learner {
			p.voters++
		}
	}
	if p.voters != before {
		p.votersChangedAt = p.ticks
	}
	if p.machine.refetching && !p.view.Refetching {
		p.machine.refetching = false
		p.count(endsMended)
	}
	p.checkInTouch()
}

// checkInTouch holds a leader to its promise to drop its clients within two election timeouts of being cut off,
// which a change of voters may also bring about.
func (p *process) checkInTouch() {
	t := p.serving()
	if t == nil || !p.view.Leading {
		return
	}
	inTouch := 0
	for _, m := range p.view.Members {
		if !m.Learner && (m.ID == p.view.ID || p.ticks-max(p.heardAt[m.ID], p.votersChangedAt) <= 2*p.plan.electionTicks+1) {
			inTouch++
		}
	}
	if 2*inTouch <= p.voters {
		p.violate(Stale, "node %s still serves term %d, having heard from only %d of %d voters for two election timeouts", p.machine.Name, t.number, inTouch, p.voters)
	}
}

func (p *process) tendMembers() {
	for _, m := range p.view.Members {
		if m.Learner && m.CaughtUp && p.log.Promote(m.ID) == nil {
			p.count(promotions)
			p.wake()
		}
	}
}

// onLog runs f on the log's task, and waits for it.
func (p *process) onLog(f func()) {
	var done signal
	p.logTasks = append(p.logTasks, func() {
		f()
		p.notify(&done)
	})
	p.wake()
	p.await(&done)
}

func (p *process) handOver(t *term) {
	p.settle(t)
	err := t.cause
	if err == nil {
		p.onLog(func() { err = p.log.TransferLeadership(0) })
	}
	if err == nil && p.poll(5*time.Millisecond, 2*p.plan.electionTimeout(), func() bool { return p.view.Leader != 0 && p.view.Leader != p.view.ID }) {
		p.count(handOvers)
	}
	t.cancel(errNotLeader)
}
