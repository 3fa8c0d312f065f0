package raftlog

import (
	"fmt"
	"math"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
)

// SnapshotRequest asks the leader's node to send its store to a follower. The request is sent along with the
// snapshot.
type SnapshotRequest struct {
	From  uint64 `json:"from"`
	To    uint64 `json:"to"`
	Term  uint64 `json:"term"`  // the leader's
	Index uint64 `json:"index"` // the snapshot must have applied at least this entry
}

// ReportSnapshot tells the leader's log how a request ended. Until then the follower gets no entries.
func (l *Log) ReportSnapshot(r SnapshotRequest, delivered bool) {
	_ = l.guard(func() error {
		status := raft.SnapshotFailure
		if delivered {
			status = raft.SnapshotFinish
		}
		if r.Term == l.state.Term {
			l.node.ReportSnapshot(r.To, status)
		}
		return nil
	})
}

// InstallSnapshot offers a follower's log a snapshot that has arrived in full. applied is the snapshot's last
// entry. If Raft accepts the snapshot, InstallSnapshot calls replaceStore, which must durably make the snapshot
// the store. Otherwise the snapshot is stale or not needed, and the caller deletes it. In both cases the caller
// tells the sender that the snapshot was delivered.
//
// Follow it with Advance. An error that is not an ErrBadMessage means that the
// log has failed.
func (l *Log) InstallSnapshot(r SnapshotRequest, applied Applied, replaceStore func() error) (installed bool, err error) {
	err = l.guard(func() error {
		if err := l.checkRoute(r.From, r.To, r.Term); err != nil {
			return err
		}
		next, err := parseMembership(applied.Membership)
		if err != nil {
			return fmt.Errorf("%w: the snapshot: %w", ErrBadMessage, err)
		}
		if applied.Index < r.Index || applied.Term == 0 || applied.Term > r.Term {
			return fmt.Errorf("%w: a snapshot at entry %d of term %d does not answer a request for entry %d in term %d",
				ErrBadMessage, applied.Index, applied.Term, r.Index, r.Term)
		}
		if err := l.node.Step(&pb.Message{
			Type: pb.MsgSnap.Enum(), From: new(r.From), To: new(r.To), Term: new(r.Term),
			Snapshot: &pb.Snapshot{Metadata: &pb.SnapshotMetadata{Index: new(applied.Index), Term: new(applied.Term), ConfState: next.confState()}},
		}); err != nil {
			return fmt.Errorf("%w: %w", ErrBadMessage, err)
		}
		rd := l.node.Ready()
		if installed = !raft.IsEmptySnap(rd.Snapshot); installed {
			if err := l.install(rd, applied, replaceStore); err != nil {
				return l.fail(err)
			}
			l.membership = next
		}
		return l.fail(l.handle(rd))
	})
	return installed && err == nil, err
}

// install records in the journal that it is about to replace the store. If the node crashes and then finds its
// store ahead of its journal, that record shows that the cause is a snapshot, and not a journal that has lost its
// end.
func (l *Log) install(rd raft.Ready, applied Applied, replaceStore func() error) error {
	l.noteState(rd)
	intent := l.state
	intent.Commit, intent.Installing = l.journal.State().Commit, applied.Index
	if err := l.journal.Append(intent, nil); err != nil {
		return err
	}
	if err := replaceStore(); err != nil {
		return fmt.Errorf("install the snapshot at entry %d: %w", applied.Index, err)
	}
	if err := l.journal.Restart(l.state, applied.Index, applied.Term); err != nil {
		return err
	}
	l.storage.evictThrough(math.MaxUint64)
	l.storage.applied = entryID{applied.Index, applied.Term}
	l.released, l.out.Committed = applied.Index, nil
	l.logger.Info("installed a snapshot", "index", applied.Index)
	return nil
}
