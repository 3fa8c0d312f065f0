package raftlog

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	pb "go.etcd.io/raft/v3/raftpb"
)

func wantIs(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got error %v, want %v", err, want)
	}
}

func TestLeaderCutOffCommitsNothingAndStepsDown(t *testing.T) {
	w := newNetwork(t, 1, 3, Config{})
	w.write(3, 100)
	old := w.leader()
	term := old.progress.Term
	wantIs(t, w.follower(1).Propose(term, []byte("x")), ErrNotLeader)
	w.isolate(old)
	must(t, w.propose(old, 100))
	w.ticks(20)
	if old.progress.Leading {
		t.Fatal("it still leads after two election timeouts")
	}
	w.write(3, 100)
	clear(w.cut)
	w.converge()
	if w.committed[term] != 3 {
		t.Errorf("%d proposals of the old term committed, want 3", w.committed[term])
	}
}

func TestLeaderSendsBeforeItsSyncAndFollowerAnswersAfterItsOwn(t *testing.T) {
	w := newNetwork(t, 1, 3, Config{})
	w.write(1, 100)
	w.converge()
	leader, follower := w.leader(), w.follower(1)
	w.inFlight = nil
	leader.changesLeft, follower.changesLeft = 2, 2 // the write succeeds and the sync does not
	must(t, w.propose(leader, 100))
	w.advance(leader)
	if len(w.inFlight) != 2 || leader.Log != nil {
		t.Fatalf("the leader sent %d messages before its sync failed", len(w.inFlight))
	}
	w.deliver()
	if len(w.inFlight) != 1 || w.inFlight[0].From() == follower.id {
		t.Fatalf("%d answers, want one from the follower whose sync succeeded", len(w.inFlight))
	}
}

func TestCommitCostsNoMessageAndFollowersLearnOfItFromHeartbeats(t *testing.T) {
	w := newNetwork(t, 1, 3, Config{})
	w.write(1, 100)
	w.converge()
	leader, follower := w.leader(), w.follower(1)
	w.inFlight = nil
	before := leader.store.Index
	must(t, w.propose(leader, 100))
	w.advance(leader)
	w.deliver() // the appends
	w.deliver() // their answers
	if leader.store.Index != before+1 || len(w.inFlight) != 0 {
		t.Fatalf("the leader committed %d entries and then sent %d messages, want 1 and none", leader.store.Index-before, len(w.inFlight))
	}
	w.ticks(2)
	if follower.store.Index != before+1 {
		t.Errorf("the follower has applied entry %d, want %d", follower.store.Index, before+1)
	}
}

func TestVoteIsSyncedBeforeItIsSentAndKeptAfterACrash(t *testing.T) {
	w := newNetwork(t, 1, 3, Config{})
	voter := w.nodes[0]
	granted := func(candidate uint64) bool {
		w.inFlight = nil
		must(t, voter.Step(Message{raft: &pb.Message{
			Type: pb.MsgVote.Enum(), From: &candidate, To: &voter.id, Term: new(uint64(5)), Index: new(uint64(1)), LogTerm: new(uint64(1)),
		}}))
		w.advance(voter)
		return len(w.inFlight) == 1 && !w.inFlight[0].raft.GetReject()
	}
	// The term is saved first, so that the vote is the only change.
	must(t, voter.Step(Message{raft: &pb.Message{Type: pb.MsgAppResp.Enum(), From: new(uint64(2)), To: &voter.id, Term: new(uint64(5))}}))
	w.advance(voter)
	voter.changesLeft = 1
	if granted(2) {
		t.Fatal("a vote was sent although its write failed")
	}
	w.start(voter)
	if !granted(2) {
		t.Fatal("the first candidate got no vote")
	}
	w.crash(voter)
	w.start(voter)
	if granted(3) {
		t.Fatal("two candidates got a vote in one term")
	}
}

func TestLoneBrokerGrowsIntoACluster(t *testing.T) {
	w := newNetwork(t, 1, 1, Config{})
	w.write(3, 100)
	w.change(func(leader *node) error { return leader.UpdateMember(1, "first", "there") })
	w.grow()
	w.grow()
	w.converge()
	for _, n := range w.nodes {
		w.crash(n)
	}
	w.start(w.nodes[1])
	w.start(w.nodes[2])
	w.write(3, 100)
	if got := memberNames(w.leader()); got != "first@there n2@peer2 n3@peer3 " || w.installs != 2 {
		t.Errorf("the members are %q after %d snapshots", got, w.installs)
	}
}

func TestJoinerThatHeardNothingMayStillFound(t *testing.T) {
	c := loneConfig(vfs.NewMem(), Applied{})
	c.Join = true
	l, err := Open(c)
	must(t, err)
	if s := l.Status(); s.Term != 0 || len(s.Members) != 0 {
		t.Fatalf("a new joiner has the status %+v", s)
	}
	must(t, l.Close())
	c.Join = false
	openLone(t, c).put([]byte("founded"))
}

func TestUnsafeMembershipChangesAreRefused(t *testing.T) {
	w := newNetwork(t, 1, 3, Config{})
	w.write(1, 100)
	leader, dead, live := w.leader(), w.follower(1), w.follower(2)
	wantIs(t, live.Remove(dead.id), ErrNotLeader)
	wantError(t, leader.Remove(leader.id), "move leadership")
	wantError(t, leader.Remove(99), "not a member")
	wantError(t, leader.UpdateMember(99, "x", "y"), "not a member")
	wantError(t, leader.Promote(live.id), "already a voter")
	wantError(t, leader.AddLearner(memberNamed(live.id)), "already a member")
	wantError(t, leader.AddLearner(Member{ID: 9, Name: "n1"}), "already named")
	wantError(t, leader.AddLearner(Member{ID: 9, Name: "x", Address: "peer1"}), "already has the address")
	wantError(t, leader.AddLearner(Member{Name: "x"}), "Raft reserves it")
	w.crash(dead)
	w.ticks(10)
	wantIs(t, leader.Remove(live.id), ErrNotReady)
	must(t, leader.Remove(dead.id))
	wantIs(t, leader.AddLearner(memberNamed(4)), ErrNotReady)
	w.converge()
	wantError(t, leader.AddLearner(memberNamed(dead.id)), "cannot be used again")
	wantIs(t, leader.Step(Message{raft: &pb.Message{Type: pb.MsgVote.Enum(), From: &dead.id, To: &leader.id, Term: new(uint64(99))}}), ErrRemoved)

	absent := w.add(true)
	w.isolate(absent)
	w.change(func(leader *node) error { return leader.AddLearner(memberNamed(absent.id)) })
	wantIs(t, leader.Promote(absent.id), ErrNotReady)
	wantError(t, leader.TransferLeadership(absent.id), "choose a voter")
	w.write(1, 100)
}

func TestWipedNodeStopsInsteadOfServingAsItsFormerSelf(t *testing.T) {
	w := newNetwork(t, 1, 3, Config{})
	w.write(3, 100)
	w.converge()
	leader, wiped := w.leader(), w.follower(1)
	wiped.disk, wiped.flushed, w.inFlight = vfs.NewCrashableMem(), replica{}, nil
	w.start(wiped)
	leader.Tick()
	w.advance(leader)
	heartbeat := w.inFlight[slices.IndexFunc(w.inFlight, func(m Message) bool { return m.To() == wiped.id })]
	wantError(t, wiped.Step(heartbeat), "add it again with an empty data directory")
	_, err := wiped.Advance()
	wantError(t, err, "but once held")
}

func TestLeadershipMovesWithoutATimeoutAndKeepsEarlierProposals(t *testing.T) {
	w := newNetwork(t, 1, 3, Config{})
	w.write(1, 100)
	w.converge()
	old, next := w.leader(), w.follower(2)
	term := old.progress.Term
	must(t, errors.Join(w.propose(old, 100), old.TransferLeadership(next.id)))
	wantIs(t, w.propose(old, 100), ErrNotLeader)
	w.ticks(3)
	if w.newestLeader() != next || w.committed[term] != 2 {
		t.Fatalf("node %d leads, and %d proposals committed", next.Status().Leader, w.committed[term])
	}
	w.crash(old)
	w.ticks(12)
	wantIs(t, next.TransferLeadership(old.id), ErrNotReady)
	must(t, next.TransferLeadership(0))
	w.ticks(3)
	if leader := w.newestLeader(); leader == nil || leader == next {
		t.Fatal("the remaining voter did not take over")
	}
}

func TestFailedTransferResumesInANewTerm(t *testing.T) {
	w := newNetwork(t, 1, 3, Config{})
	w.write(1, 100)
	w.converge()
	leader, next := w.leader(), w.follower(1)
	term := leader.progress.Term
	w.crash(next)
	must(t, leader.TransferLeadership(next.id))
	if w.advance(leader); leader.progress.Leading {
		t.Fatal("it is Leading during the transfer")
	}
	w.ticks(12)
	if !leader.progress.Leading || leader.progress.Term == term {
		t.Fatalf("after a failed transfer in term %d: %+v", term, leader.progress)
	}
}

func TestLaggingFollowerNeedsNoSnapshotEvenFromANewLeader(t *testing.T) {
	w := newNetwork(t, 1, 3, Config{})
	w.write(1, 100)
	leader, lagging := w.leader(), w.follower(1)
	w.crash(lagging)
	w.write(30, 10_000)
	if leader.Bytes() != 0 {
		t.Errorf("entries kept for a follower ask for a flush of %d bytes", leader.Bytes())
	}
	w.crash(leader)
	w.start(lagging)
	w.converge()
	w.start(leader)
	w.converge()
	w.write(1, 100)
	w.ticks(3)
	for _, n := range w.nodes {
		if s := n.Status(); w.installs > 0 || s.FirstIndex < 25 {
			t.Errorf("after %d snapshots node %d keeps entries %d to %d", w.installs, n.id, s.FirstIndex, s.LastIndex)
		}
	}
}

func TestDeadFollowerCostsBoundedDiskAndCatchesUpUnderTraffic(t *testing.T) {
	w := newNetwork(t, 1, 3, Config{RetainBytes: 200 << 10})
	leader, lagging := w.leader(), w.follower(1)
	w.crash(lagging)
	w.write(60, 10_000)
	if kept := leader.journal.BytesAfter(0); kept > 240<<10 {
		t.Errorf("the leader keeps %d bytes", kept)
	}
	w.holdStreams = true
	w.start(lagging)
	w.write(10, 10_000)
	if status, err := leader.memberStatus(lagging.id); err != nil || !status.NeedsSnapshot || len(w.snapshots) != 1 {
		t.Fatalf("%d snapshots were requested for %+v, %v", len(w.snapshots), status, err)
	}
	first := w.snapshots[0]
	w.holdStreams = false
	w.converge()
	w.stream(first)
	if w.installs != 1 {
		t.Errorf("%d snapshots were installed", w.installs)
	}
}

func TestCrashAtAnyPointOfASnapshotInstallRecovers(t *testing.T) {
	outcomes := map[string]bool{}
	for point, crashed := 1, true; crashed; point++ {
		w := newNetwork(t, 1, 3, Config{RetainBytes: 1})
		w.write(2, 100)
		lagging := w.follower(1)
		w.crash(lagging)
		w.write(8, 10_000)
		w.holdStreams = true
		w.start(lagging)
		w.until("request", func() bool { return len(w.snapshots) > 0 })
		lagging.changesLeft, w.holdStreams = point, false
		w.deliver()
		if crashed = lagging.Log == nil; !crashed {
			w.crash(lagging)
		}
		w.start(lagging)
		outcomes[fmt.Sprintf("crashed %v, replaced %v", crashed, w.installs == 1)] = true
		w.write(1, 100)
		w.converge()
	}
	if len(outcomes) != 3 {
		t.Errorf("want crashes before and after the store is replaced, and none; got %v", outcomes)
	}
}

func TestSilentFollowerIsSentBoundedBytes(t *testing.T) {
	const limit = 50_000
	w := newNetwork(t, 1, 3, Config{InflightBytes: limit})
	w.write(1, 100)
	w.converge()
	leader, silent := w.leader(), w.follower(1)
	w.cut[[2]int{int(silent.id), int(leader.id)}] = true
	before := silent.Status().LastIndex
	w.write(30, 10_000)
	if got := (silent.Status().LastIndex - before) * 10_000; got == 0 || got > limit+10_000 {
		t.Errorf("%d bytes were sent without an answer", got)
	}
	if status, err := leader.memberStatus(silent.id); err != nil || status.Active || status.CaughtUp || status.LagBytes < 300_000 {
		t.Errorf("its status is %+v, %v", status, err)
	}
	clear(w.cut)
	w.converge()
}

func TestSurvivorForcedAloneKeepsItsLogAndGrowsAgain(t *testing.T) {
	w := newNetwork(t, 1, 3, Config{})
	w.write(3, 100)
	leader, survivor := w.leader(), w.follower(1)
	term := leader.progress.Term
	w.crash(w.follower(2))
	w.cut[[2]int{int(survivor.id), int(leader.id)}] = true
	must(t, errors.Join(w.propose(leader, 100), leader.AddLearner(memberNamed(4))))
	w.add(true)
	w.ticks(2)
	for _, n := range w.nodes {
		w.crash(n)
	}
	w.inFlight = nil
	w.config.ForceAlone = true
	w.start(survivor)
	w.config.ForceAlone = false
	w.crash(survivor)
	w.start(survivor)
	w.advance(survivor)
	if want := fmt.Sprintf("n%d@peer%[1]d ", survivor.id); !survivor.progress.Leading || w.committed[term] != 4 || memberNames(survivor) != want {
		t.Fatalf("%d proposals survived, with the status %+v", w.committed[term], survivor.Status())
	}
	wantError(t, survivor.AddLearner(memberNamed(4)), "cannot be used again")
	w.grow()
	w.write(1, 100)
	w.converge()
}

// disturb does something, perhaps nothing, to a random node.
func (w *network) disturb() {
	n := w.nodes[w.random.IntN(len(w.nodes))]
	switch choice := w.random.IntN(100); {
	case n.Log == nil:
		if choice < 50 {
			n.changesLeft = w.random.IntN(2) * w.random.IntN(20)
			w.start(n)
		}
	case choice < 4:
		n.changesLeft = 1 + w.random.IntN(10)
	case choice < 5:
		for _, n := range w.nodes {
			w.crash(n)
		}
	case choice < 8:
		w.isolate(n)
	case choice < 12:
		w.cut[[2]int{int(n.id), 1 + w.random.IntN(len(w.nodes))}] = true
	case choice < 18:
		clear(w.cut)
	case choice < 50:
		w.flush(n)
	case choice < 75:
		w.administer(n)
	}
}

// administer asks the leader for something about n, which it may refuse.
func (w *network) administer(n *node) {
	leader := w.newestLeader()
	if leader == nil {
		return
	}
	switch choice := w.random.IntN(10); {
	case choice == 0 && len(w.nodes) < 7:
		_ = leader.AddLearner(memberNamed(w.add(true).id))
	case choice == 1:
		_ = leader.Remove(n.id)
	case choice == 2:
		_ = leader.TransferLeadership(n.id)
	default:
		_ = leader.Promote(n.id)
	}
}

func runFaults(t *testing.T, seed uint64) *network {
	w := newNetwork(t, seed, 1+int(seed%3)*2, Config{RetainBytes: 64 << 10, InflightBytes: 16 << 10, ElectionTicks: 5})
	w.lossPercent = 5
	for range 300 {
		w.disturb()
		for _, n := range w.nodes {
			for n.progress.Leading && w.chance(50) {
				if err := w.propose(n, w.random.IntN(3000)); !errors.Is(err, ErrNotLeader) {
					must(t, err)
				}
			}
		}
		w.tick()
	}
	w.lossPercent = 0
	clear(w.cut)
	for _, n := range w.nodes {
		if n.changesLeft = 0; n.Log == nil {
			w.start(n)
		}
	}
	w.ticks(20)
	w.converge()
	w.write(1, 100)
	w.converge()
	return w
}

func TestReplicasAgreeThroughRandomFaultsAndThenHeal(t *testing.T) {
	var entries, terms, installs int
	for seed := range uint64(21) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			w := runFaults(t, seed)
			entries, terms, installs = entries+len(w.sums), terms+len(w.leaders), installs+w.installs
		})
	}
	t.Logf("%d entries, %d leaders, %d snapshots", entries, terms, installs)
}

func TestSeedReplaysExactly(t *testing.T) {
	a, b := runFaults(t, 4), runFaults(t, 4)
	if last := uint64(len(a.sums)); len(a.sums) != len(b.sums) || a.sums[last] != b.sums[last] || a.random.Uint64() != b.random.Uint64() {
		t.Errorf("two runs differ, with %d and %d entries", len(a.sums), len(b.sums))
	}
}

// If the removed node alone knew of the commit and had the longer log, it would neither stand nor vote.
func TestLeaderThatCrashesAsItsOnlyFollowerIsRemovedLeadsAgain(t *testing.T) {
	w := newNetwork(t, 1, 2, Config{})
	w.write(1, 100)
	w.converge()
	leader, removed := w.leader(), w.follower(1)
	w.inFlight = nil
	must(t, leader.Remove(removed.id))
	w.advance(leader)
	w.deliver()
	for _, m := range w.inFlight {
		must(t, leader.Step(m))
	}
	w.inFlight, leader.changesLeft = nil, 1
	must(t, w.propose(leader, 100))
	w.advance(leader)
	w.deliver()
	w.start(leader)
	w.ticks(50)
	w.converge()
}
