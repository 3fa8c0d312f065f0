package raftlog

import (
	"slices"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
)

// earlyElection is an election that does not wait for the timeout. Each voter campaigns in its own time slot, so
// that the vote is not split. The slots repeat until a voter starts a new term.
type earlyElection struct {
	term        uint64
	since       int64 // in ticks
	slot, slots int64
}

const ticksPerSlot = 2

// Leader returns the leader's id as of the last Advance, or 0 if none is known.
func (l *Log) Leader() uint64 { return l.role.Lead }

// ReportDisconnected says that a member has closed its connection. If that member is the leader, this node campaigns
// without waiting for the election timeout. A false alarm does no harm, because voters that still hear the leader
// refuse their vote. Follow it with Advance.
func (l *Log) ReportDisconnected(id uint64) {
	_ = l.guard(func() error {
		status := l.node.BasicStatus()
		if status.RaftState != raft.StateFollower || status.Lead != id {
			return nil
		}
		_ = l.node.ForgetLeader() // a follower never refuses
		voters := slices.DeleteFunc(l.membership.confState().GetVoters(), func(voter uint64) bool { return voter == id })
		if slot := slices.Index(voters, l.config.ID); slot >= 0 {
			l.earlyElection = earlyElection{term: status.GetTerm(), since: l.ticks, slot: int64(slot), slots: int64(len(voters))}
		}
		return nil
	})
}

// campaignIfDue is called at each tick. The first slot starts one tick late, so that the other voters have also
// noticed that the leader is gone.
func (l *Log) campaignIfDue() {
	h := l.earlyElection
	if h.term == 0 {
		return
	}
	status, elapsed := l.node.BasicStatus(), l.ticks-h.since-1
	if status.GetTerm() != h.term || status.Lead != raft.None || elapsed >= int64(l.config.ElectionTicks) {
		l.earlyElection = earlyElection{}
	} else if elapsed%(h.slots*ticksPerSlot) == h.slot*ticksPerSlot {
		_ = l.node.Campaign() // it reports nothing
	}
}

// Resign makes a leader a follower, and reports whether this node was the leader. Unlike a transfer, it cannot
// depose a leader that has been elected meanwhile. Follow it with Advance.
func (l *Log) Resign() (resigned bool) {
	_ = l.guard(func() error {
		status := l.node.BasicStatus()
		if resigned = status.RaftState == raft.StateLeader; !resigned {
			return nil
		}
		// Raft has no call for stepping down, but a leader steps down on any message from a later term.
		return l.fail(l.node.Step(&pb.Message{Type: pb.MsgAppResp.Enum(), From: new(l.config.ID), Term: new(status.GetTerm() + 1)}))
	})
	return resigned
}
