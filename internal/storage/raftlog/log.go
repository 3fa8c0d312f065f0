package raftlog

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/keelmq/keelmq/internal/storage/journal"
)

// Log is one node's copy of the replicated log. After a disk error or a broken
// invariant every call that can fail returns that error.
type Log struct {
	config  Config
	logger  *slog.Logger
	journal *journal.Journal
	storage *storage
	node    *raft.RawNode
	err     error

	state      journal.State // as Raft last gave it; the journal's commit index may lag
	role       raft.SoftState
	membership membership // as of storage.applied
	out        Progress   // gathered for the next Advance to return

	refetching   bool   // the journal has lost entries, and does not have them back yet
	spentTerm    uint64 // a term in which this node began to hand leadership over
	changingTerm uint64 // the term in which a membership change is pending

	released   uint64 // the store has flushed up to here
	everywhere uint64 // every member has the entries up to here, as far as is known

	ticks     int64
	tickedNow bool
	wroteAt   int64            // in ticks
	heardAt   map[uint64]int64 // in ticks, by member
	// answered is the members whose answer to a heartbeat has been taken since the last Advance.
	answered []uint64
	haste    haste
}

// Applied is what the store has applied. It is zero for a new store.
type Applied struct {
	Index, Term uint64
	Membership  []byte
}

// Entry is a committed entry. Nobody may change its bytes, and anybody may keep them.
type Entry struct {
	Index, Term uint64
	Data        []byte // empty for Raft's own entries
	Membership  []byte // set if the entry changes it; the store keeps the latest
}

// Progress is the outcome of one Advance.
type Progress struct {
	// Committed continues the entries returned before, by about 4 MiB at most.
	// The local journal has synced them.
	Committed []Entry
	// Leading says that this node may serve clients, and propose in Term, once
	// it has applied Committed.
	Leading bool
	Term    uint64
	// More says that Advance has more to do at once.
	More bool
	// Snapshots lists followers that have come to need one.
	Snapshots []SnapshotRequest
}

// maxProposalBytes is the longest data that Propose accepts.
const maxProposalBytes = journal.MaxEntryBytes

// idleElections is how many election timeouts pass without a write before spare disk is given back.
const idleElections = 5

var (
	// ErrNotLeader means that this node does not lead, or not in the given term.
	ErrNotLeader = errors.New("this node is not the leader")
	errClosed    = errors.New("the log is closed")
)

// Propose adds data to the log if the last Progress said Leading in that term and
// it still holds. The next Advance writes it. The caller bounds how much is
// proposed and not yet committed, all of which may be held in memory.
func (l *Log) Propose(term uint64, data []byte) error {
	return l.guard(func() error {
		if len(data) == 0 || len(data) > maxProposalBytes {
			return fmt.Errorf("a proposal of %d bytes is outside the limits of 1 to %d", len(data), maxProposalBytes)
		}
		if term != l.state.Term || !l.leading() {
			return ErrNotLeader
		}
		// Raft's own view is newer after a Step or Tick, and then it drops the proposal.
		if l.node.Propose(data) != nil {
			return ErrNotLeader
		}
		return nil
	})
}

// Tick advances Raft's clock. Follow it with Advance, which reports any failure.
func (l *Log) Tick() {
	_ = l.guard(func() error {
		l.ticks++
		l.tickedNow = true
		l.node.Tick()
		l.standIfDue()
		return nil
	})
}

// Advance writes and syncs what is pending, sends messages and returns what has
// been committed. A change of the commit index alone writes nothing, unless it
// commits a change of membership.
func (l *Log) Advance() (Progress, error) {
	if err := l.guard(func() error { return l.fail(l.advance()) }); err != nil {
		return Progress{}, err
	}
	p := l.out
	l.out, l.answered = Progress{}, l.answered[:0]
	p.Leading, p.Term = l.leading(), l.state.Term
	p.More = l.node.HasReady() || l.shouldCampaign()
	return p, nil
}

// Sustain is Advance for a leader whose caller cannot take a Progress now: the next Advance returns
// what has gathered. It reports whether this node still leads in the given term.
func (l *Log) Sustain(term uint64) (leading bool, err error) {
	err = l.guard(func() error { return l.fail(l.advance()) })
	l.answered = l.answered[:0]
	return err == nil && l.leading() && l.state.Term == term, err
}

func (l *Log) advance() error {
	if err := l.endFailedTransfer(); err != nil {
		return err
	}
	for before := len(l.out.Committed); len(l.out.Committed) == before; {
		if !l.node.HasReady() && l.shouldCampaign() {
			if err := l.node.Campaign(); err != nil {
				return err
			}
		}
		if !l.node.HasReady() {
			break
		}
		if err := l.handle(l.node.Ready()); err != nil {
			return err
		}
	}
	if len(l.membership.Members) == 1 {
		l.storage.evictThrough(l.storage.applied.index)
	}
	if !l.tickedNow {
		return nil
	}
	l.tickedNow = false
	if err := l.trim(); err != nil {
		return err
	}
	// A whole tick has passed without a write, so this sync is unlikely to hold up a proposal.
	if l.ticks-l.wroteAt > 1 {
		if err := l.journal.Vouch(); err != nil {
			return err
		}
	}
	if l.ticks-l.wroteAt >= int64(idleElections*l.config.ElectionTicks) {
		return l.journal.Shrink()
	}
	return nil
}

// handle does the work of one Ready, other than a snapshot's.
func (l *Log) handle(rd raft.Ready) error {
	l.noteState(rd)
	if err := l.checkRefetch(); err != nil {
		return err
	}
	for _, e := range rd.Entries {
		if e.GetType() != pb.EntryNormal {
			continue
		}
		if err := l.beforeStoring(e.GetData()); err != nil {
			return err
		}
	}
	// A leader counts itself only after its sync, so followers may sync meanwhile.
	// Anything else that is sent may be a promise, and waits.
	// So does word that a change of members has committed. If the leader crashed and forgot that,
	// it could need the vote of a removed node, which has a longer log and no longer stands.
	commitsChange := l.commitsChange(rd)
	early := func(m *pb.Message) bool {
		return !commitsChange && (m.GetType() == pb.MsgApp || m.GetType() == pb.MsgHeartbeat) && m.GetTerm() == l.journal.State().Term
	}
	var late []*pb.Message
	for _, m := range rd.Messages {
		switch {
		case l.onlyAnnouncesCommit(rd, m):
		case early(m):
			l.send(m)
		default:
			late = append(late, m)
		}
	}
	if l.mustSave(rd) {
		l.wroteAt = l.ticks
		if err := l.storage.append(l.state, rd.Entries); err != nil {
			return err
		}
	}
	for _, m := range late {
		l.send(m)
	}
	for _, e := range rd.CommittedEntries {
		if err := l.commit(e); err != nil {
			return err
		}
	}
	l.node.Advance(rd)
	return l.checkRefetch()
}

func (l *Log) beforeStoring(proposal []byte) error {
	if l.config.BeforeStoring == nil || len(proposal) == 0 {
		return nil
	}
	return l.config.BeforeStoring(proposal)
}

// onlyAnnouncesCommit tells the messages that Raft sends, and has answered, for each commit of ordinary
// entries. The next append or heartbeat says as much. An empty append that follows the answer
// to a heartbeat may be what recovers a lost one.
func (l *Log) onlyAnnouncesCommit(rd raft.Ready, m *pb.Message) bool {
	return m.GetType() == pb.MsgApp && len(m.GetEntries()) == 0 && len(l.answered) == 0 && len(rd.CommittedEntries) > 0 &&
		!slices.ContainsFunc(rd.CommittedEntries, func(e *pb.Entry) bool { return e.GetType() != pb.EntryNormal || len(e.GetData()) == 0 })
}

// mustSave is Raft's MustSync, and also saves the commit of a membership change.
// Survivors that forgot it in a crash would wait for a majority of the old members.
func (l *Log) mustSave(rd raft.Ready) bool {
	saved := l.journal.State()
	return len(rd.Entries) > 0 || saved.Term != l.state.Term || saved.Vote != l.state.Vote || l.commitsChange(rd)
}

// commitsChange reports whether a change of membership has committed, and the journal does not say so yet.
func (l *Log) commitsChange(rd raft.Ready) bool {
	return slices.ContainsFunc(rd.CommittedEntries, func(e *pb.Entry) bool {
		return e.GetType() == pb.EntryConfChange && e.GetIndex() > l.journal.State().Commit
	})
}

func (l *Log) noteState(rd raft.Ready) {
	if hard := rd.HardState; !raft.IsEmptyHardState(hard) {
		l.state.Term, l.state.Vote, l.state.Commit = hard.GetTerm(), hard.GetVote(), hard.GetCommit()
	}
	if rd.SoftState == nil {
		return
	}
	if rd.Lead != l.role.Lead && len(l.membership.Members) > 1 {
		if leader, ok := l.membership.find(rd.Lead); ok {
			l.logger.Info("the cluster has a leader", "leader", leader.Name, "term", l.state.Term)
		} else if rd.Lead == raft.None {
			l.logger.Warn("this node knows of no leader", "term", l.state.Term)
		}
	}
	l.role = *rd.SoftState
}

func (l *Log) commit(e *pb.Entry) error {
	entry := Entry{Index: e.GetIndex(), Term: e.GetTerm()}
	l.storage.applied = entryID{entry.Index, entry.Term}
	if e.GetType() == pb.EntryNormal {
		entry.Data = e.GetData()
	} else {
		next, encoded, err := parseChange(e.GetData())
		if err != nil {
			return fmt.Errorf("entry %d: %w", entry.Index, err)
		}
		entry.Membership = encoded
		l.adopt(next)
	}
	l.out.Committed = append(l.out.Committed, entry)
	return nil
}

func (l *Log) leading() bool {
	return l.role.RaftState == raft.StateLeader && l.storage.applied.term == l.state.Term && l.spentTerm != l.state.Term
}

// shouldCampaign spares a lone voter the election timeout. It first catches up,
// because a committed entry may have added voters.
func (l *Log) shouldCampaign() bool {
	return l.role.RaftState != raft.StateLeader && l.storage.applied.index >= l.state.Commit && l.membership.isOnlyVoter(l.config.ID)
}

// Release says that the store has flushed everything up to index, and cuts the journal.
func (l *Log) Release(index uint64) error {
	return l.guard(func() error {
		if index > l.storage.applied.index {
			return fmt.Errorf("cannot release entry %d: only %d have been committed", index, l.storage.applied.index)
		}
		l.released = max(l.released, index)
		return l.fail(l.trim())
	})
}

// trim gives up what neither the store nor, within limits, another member needs.
func (l *Log) trim() error { return l.trimTo(l.config.RetainBytes) }

func (l *Log) trimTo(retainBytes int64) error {
	l.updateEverywhere()
	l.storage.evictThrough(min(l.everywhere, l.storage.applied.index))
	return l.journal.Release(min(l.released, max(l.everywhere, l.journal.IndexWithin(retainBytes))))
}

// Economize cuts the journal on a disk that is short of room. It keeps only retainBytes
// for members that lag, and no spare file.
func (l *Log) Economize(retainBytes int64) error {
	return l.guard(func() error {
		if err := l.trimTo(min(retainBytes, l.config.RetainBytes)); err != nil {
			return l.fail(err)
		}
		return l.fail(l.journal.Shrink())
	})
}

// Bytes returns how much of the journal waits for a Release. Entries kept only
// for other members do not count, since no flush would free them.
func (l *Log) Bytes() int64 { return l.journal.BytesAfter(l.released) }

// Close closes the journal. Proposals made since the last Advance are dropped.
func (l *Log) Close() error {
	if errors.Is(l.err, errClosed) {
		return nil
	}
	l.err = errClosed
	return l.journal.Close()
}
