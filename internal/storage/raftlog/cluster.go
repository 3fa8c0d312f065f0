package raftlog

import (
	"errors"
	"fmt"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
)

// ErrNotReady means that the same request may succeed later.
var ErrNotReady = errors.New("the cluster is not ready for that")

// AddLearner proposes a new member without a vote.
func (l *Log) AddLearner(m Member) error {
	return l.proposeChange(func() (membership, error) {
		if old, ok := l.membership.find(m.ID); ok {
			return membership{}, fmt.Errorf("node %x is already a member, named %q", m.ID, old.Name)
		}
		m.Learner = true
		return l.membership.with(m), nil
	})
}

// Promote proposes to give a learner a vote. It is refused until the learner has caught up.
func (l *Log) Promote(id uint64) error {
	return l.proposeChange(func() (membership, error) {
		m, err := l.memberStatus(id)
		switch {
		case err != nil:
			return membership{}, err
		case !m.Learner:
			return membership{}, fmt.Errorf("node %q is already a voter", m.Name)
		case !m.CaughtUp:
			return membership{}, fmt.Errorf("%w: node %q has not caught up", ErrNotReady, m.Name)
		}
		m.Learner = false
		return l.membership.with(m.Member), nil
	})
}

// UpdateMember proposes a new name and address for a member.
func (l *Log) UpdateMember(id uint64, name, address string) error {
	return l.proposeChange(func() (membership, error) {
		m, err := l.memberStatus(id)
		m.Name, m.Address = name, address
		return l.membership.with(m.Member), err
	})
}

// Remove proposes to remove a member for good. It is refused for the leader,
// and if the voters in touch would not be a majority of those left.
func (l *Log) Remove(id uint64) error {
	return l.proposeChange(func() (membership, error) {
		m, err := l.memberStatus(id)
		if err != nil {
			return membership{}, err
		}
		if id == l.config.ID {
			return membership{}, fmt.Errorf("node %q is the leader: move leadership before removing it", m.Name)
		}
		voters, active := 0, 0
		for _, other := range l.Status().Members {
			if other.ID != id && !other.Learner {
				voters++
				if other.Active {
					active++
				}
			}
		}
		if 2*active <= voters {
			return membership{}, fmt.Errorf("%w: without node %q only %d of %d voters would be in touch", ErrNotReady, m.Name, active, voters)
		}
		return l.membership.without(id), nil
	})
}

// proposeChange allows one change at a time, so each is made from the membership it replaces.
func (l *Log) proposeChange(edit func() (membership, error)) error {
	return l.guard(func() error {
		if !l.leading() {
			return ErrNotLeader
		}
		if l.changingTerm == l.state.Term {
			return fmt.Errorf("%w: another change of membership is under way", ErrNotReady)
		}
		next, err := edit()
		if err != nil {
			return err
		}
		change, err := next.change()
		if err != nil {
			return err
		}
		if l.node.ProposeConfChange(change) != nil {
			return ErrNotLeader
		}
		l.changingTerm = l.state.Term
		return nil
	})
}

// adopt brings Raft to a committed membership. Only a forced one differs by more
// than one member; additions come first so that there is always a voter.
func (l *Log) adopt(next membership) {
	apply := func(kind pb.ConfChangeType, id uint64) {
		l.node.ApplyConfChange(&pb.ConfChange{Type: kind.Enum(), NodeId: new(id)})
	}
	for _, m := range next.Members {
		if old, ok := l.membership.find(m.ID); ok && old.Learner == m.Learner {
			continue
		}
		if m.Learner {
			apply(pb.ConfChangeAddLearnerNode, m.ID)
		} else {
			apply(pb.ConfChangeAddNode, m.ID)
		}
	}
	for _, m := range l.membership.Members {
		if _, ok := next.find(m.ID); !ok {
			apply(pb.ConfChangeRemoveNode, m.ID)
			delete(l.heardAt, m.ID)
		}
	}
	l.membership, l.changingTerm = next, 0
}

// TransferLeadership hands leadership to a voter, or with id 0 to the one that is
// furthest ahead. This node stops Leading at once. If the other has not taken
// over within an election timeout, this one stands again in a new term.
func (l *Log) TransferLeadership(id uint64) error {
	return l.guard(func() error {
		if !l.leading() || l.node.BasicStatus().RaftState != raft.StateLeader {
			return ErrNotLeader
		}
		if id != raft.None {
			m, err := l.memberStatus(id)
			if err != nil {
				return err
			}
			if m.Learner || id == l.config.ID {
				return fmt.Errorf("node %q cannot take over: choose a voter other than the leader", m.Name)
			}
		}
		var best MemberStatus
		for _, m := range l.Status().Members {
			if (id == raft.None || id == m.ID) && m.ID != l.config.ID && !m.Learner && m.CaughtUp && m.Match > best.Match {
				best = m
			}
		}
		if best.ID == raft.None {
			return fmt.Errorf("%w: the next leader must be a voter that is in touch and has caught up", ErrNotReady)
		}
		l.spentTerm = l.state.Term
		l.node.TransferLeader(best.ID)
		return nil
	})
}

// endFailedTransfer starts a new term after Raft has given up a transfer. To
// carry on in the old one would accept proposals made after others were dropped.
// The message is the one a transfer ends with, so voters do not wait out their lease.
func (l *Log) endFailedTransfer() error {
	if l.spentTerm != l.state.Term || l.role.RaftState != raft.StateLeader {
		return nil
	}
	status := l.node.BasicStatus()
	if status.RaftState != raft.StateLeader || status.LeadTransferee != raft.None {
		return nil
	}
	return l.node.Step(&pb.Message{Type: pb.MsgTimeoutNow.Enum(), From: new(l.config.ID), Term: new(l.state.Term + 1)})
}
