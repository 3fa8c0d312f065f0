package raftlog

import (
	"slices"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
)

// haste is an election that does not wait for the timeout. The voters stand in
// turn, so that they do not split the vote, until one of them starts a new term.
type haste struct {
	term        uint64
	since       int64 // in ticks
	turn, turns int64
}

const ticksPerTurn = 2

// Leader returns the leader's id as of the last Advance, or 0 if none is known.
func (l *Log) Leader() uint64 { return l.role.Lead }

// ReportHungUp says that a member has closed its connection. If that is the leader,
// this node stands without waiting out the election timeout. A false alarm does no
// harm: voters that still hear the leader refuse. Follow it with Advance.
func (l *Log) ReportHungUp(id uint64) {
	_ = l.guard(func() error {
		status := l.node.BasicStatus()
		if status.RaftState != raft.StateFollower || status.Lead != id {
			return nil
		}
		_ = l.node.ForgetLeader() // a follower never refuses
		voters := slices.DeleteFunc(l.membership.confState().GetVoters(), func(voter uint64) bool { return voter == id })
		if turn := slices.Index(voters, l.config.ID); turn >= 0 {
			l.haste = haste{term: status.GetTerm(), since: l.ticks, turn: int64(turn), turns: int64(len(voters))}
		}
		return nil
	})
}

// standIfDue is called at each tick. The first turn comes a tick late, by when the others have noticed too.
func (l *Log) standIfDue() {
	h := l.haste
	if h.term == 0 {
		return
	}
	status, elapsed := l.node.BasicStatus(), l.ticks-h.since-1
	if status.GetTerm() != h.term || status.Lead != raft.None || elapsed >= int64(l.config.ElectionTicks) {
		l.haste = haste{}
	} else if elapsed%(h.turns*ticksPerTurn) == h.turn*ticksPerTurn {
		_ = l.node.Campaign() // it reports nothing
	}
}

// Resign makes a leader a follower, and reports whether this node was one. Unlike a
// transfer it cannot unseat a leader that has been elected meanwhile. Follow it with Advance.
func (l *Log) Resign() (resigned bool) {
	_ = l.guard(func() error {
		status := l.node.BasicStatus()
		if resigned = status.RaftState == raft.StateLeader; !resigned {
			return nil
		}
		// Raft has no call for this, but any word of a later term will do.
		return l.fail(l.node.Step(&pb.Message{Type: pb.MsgAppResp.Enum(), From: new(l.config.ID), Term: new(status.GetTerm() + 1)}))
	})
	return resigned
}
