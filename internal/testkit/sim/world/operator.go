package world

import (
	"slices"
	"time"

	"github.com/keelmq/keelmq/internal/storage/raftlog"
)

// The operator follows docs/clustering.md, and makes one change to the members at a time.

const maxNodes = 5

var (
	nodesAdded   = feat("operator: node added")
	nodesRemoved = feat("operator: node removed")
	nodesRebuilt = feat("operator: damaged node rebuilt")
	filesMended  = feat("operator: damaged files put back")
)

// wanted is the machines that the operator wants in the cluster.
func (w *world) wanted() []*machine {
	return slices.DeleteFunc(slices.Clone(w.machines), func(m *machine) bool { return m.leaving })
}

func (w *world) isMember(id uint64) bool {
	return slices.ContainsFunc(w.replicas.members, func(m raftlog.Member) bool { return m.ID == id })
}

// steady reports whether the members are as wanted, all vote, and all know that.
func (w *world) steady() bool {
	r, wanted := w.replicas, w.wanted()
	return len(wanted) == len(r.members) && !slices.ContainsFunc(r.members, func(m raftlog.Member) bool { return m.Learner }) &&
		!slices.ContainsFunc(wanted, func(m *machine) bool { return !w.isMember(m.ID) || m.known < r.membersIndex || m.refetching })
}

// canSpareOne reports whether a majority would be left if any one node were gone for good.
func (w *world) canSpareOne() bool { return w.steady() && len(w.replicas.members) >= 3 }

// repair deals with a node that has stopped on damage.
func (w *world) repair(m *machine) {
	if w.canSpareOne() && !m.leaving {
		w.count(nodesRebuilt)
		w.rebuild(m)
		return
	}
	w.count(filesMended)
	m.disk.mend()
	m.db.damaged = ""
}

// rebuild starts an empty directory in a node's place. The caller ends the old process.
func (w *world) rebuild(m *machine) {
	w.trace("operator: rebuilds %s", m.Name)
	m.leaving, m.retired = true, true
	w.addMachine(m.Name, false)
}

// operate brings the members to what is wanted, through any node that claims to lead.
func (w *world) operate() {
	for {
		w.sleep(100 * time.Millisecond)
		if p := w.anyLeader(); p != nil && !w.steady() {
			p.logTasks = append(p.logTasks, p.changeMembers)
			p.wake()
		}
	}
}

// changeMembers goes by the log's own view. If the log refuses, the operator asks again.
func (p *process) changeMembers() {
	t, members := p.serving(), p.log.Status().Members
	if t == nil {
		return
	}
	for _, m := range p.machines {
		member := slices.ContainsFunc(members, func(s raftlog.MemberStatus) bool { return s.ID == m.ID })
		switch {
		case m.leaving && m == p.machine:
			p.spawn(&p.life, p.transfer)
		case m.leaving && member:
			if p.log.Remove(m.ID) == nil {
				p.count(nodesRemoved)
			}
		case !m.leaving && !member:
			if p.log.AddLearner(m.Member) == nil {
				p.count(nodesAdded)
			}
		}
	}
}

// transfer looks before it drops the clients.
func (p *process) transfer() {
	if t := p.serving(); t != nil && !t.stopping && slices.ContainsFunc(p.view.Members, func(m raftlog.MemberStatus) bool {
		return m.ID != p.view.ID && !m.Learner && m.CaughtUp
	}) {
		p.trace("%s: is asked to hand over", p.machine.Name)
		p.handOver(t)
	}
}

// anyLeader returns a process that serves clients, rightly or not, if there is one.
func (w *world) anyLeader() *process {
	var leaders []*process
	for _, m := range w.machines {
		if p := m.process; p != nil && p.serving() != nil && !p.term.stopping {
			leaders = append(leaders, p)
		}
	}
	if leaders == nil {
		return nil
	}
	return pick(w.scheduler, leaders...)
}
