package raftlog

import (
	"fmt"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
)

// A member whose journal has a damaged end starts without that end, and fetches the entries again.
// The cluster may have counted on this node's copy to commit them. Until the log has reached the
// last lost entry again, the node therefore keeps three rules:
//
//  1. It votes only for a candidate whose log reaches that entry, as it would have before the damage.
//  2. It does not stand for election, since its own log does not reach that entry.
//  3. It starts in the next term. The leader of the old term believes that this node has the entries,
//     and Raft never lowers that belief within a term. The higher term makes that leader step down,
//     and the next leader asks each follower where its log ends.

// mayRefetch reports whether another node could supply entries that this node's journal has lost.
func (c Config) mayRefetch() bool {
	m, err := parseMembership(c.Applied.Membership)
	// A store that has applied nothing knows no membership. If the node turns out to be alone, checkRefetch stops
	// it.
	return c.Send != nil && (err != nil || !m.isOnlyVoter(c.ID))
}

func (l *Log) lostEntries() bool {
	index, _ := l.journal.Lost()
	return index != 0
}

// beginRefetch enforces rule 3.
func (l *Log) beginRefetch() {
	if l.refetching = l.lostEntries(); !l.refetching {
		return
	}
	l.state.Term, l.state.Vote = l.state.Term+1, raft.None
	lost, _ := l.journal.Lost()
	l.logger.Warn("this node has lost entries to damage, and cannot lead until it has fetched them from another node",
		"last_index", l.journal.Last(), "lost_index", lost)
}

// ignores reports whether an incoming message must be dropped under rule 1 or 2. Log.send enforces rule 2 for
// outgoing messages.
func (l *Log) ignores(m *pb.Message) bool {
	if !l.refetching {
		return false
	}
	if m.GetType() == pb.MsgVote || m.GetType() == pb.MsgPreVote {
		index, term := l.journal.Lost()
		return m.GetLogTerm() < term || m.GetLogTerm() == term && m.GetIndex() < index
	}
	return m.GetType() == pb.MsgTimeoutNow || m.GetType() == pb.MsgPreVoteResp
}

// checkRefetch notices when the lost entries are back. It fails if the node becomes a candidate before that. Rule
// 2 stops the messages of an election, so only a node that is the only voter can get that far.
func (l *Log) checkRefetch() error {
	switch lost, _ := l.journal.Lost(); {
	case !l.refetching:
	case lost == 0:
		l.refetching = false
		l.logger.Info("this node has fetched the entries that it had lost", "last_index", l.journal.Last())
	case l.role.RaftState == raft.StateCandidate || l.role.RaftState == raft.StateLeader:
		return fmt.Errorf("damage to the journal %q has taken the entries up to %d, and no other node votes that could supply them: restore the data directory from a backup, or copy out what is intact with keelmq check --salvage",
			l.config.Dir, lost)
	}
	return nil
}
