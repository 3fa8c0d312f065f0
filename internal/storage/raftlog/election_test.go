package raftlog

import "testing"

func TestLeaderThatHangsUpIsReplacedBeforeAnElectionTimeout(t *testing.T) {
	// Either survivor may be the one that lacks the last entry, and so cannot win.
	for behind := range 3 {
		w := newNetwork(t, uint64(behind), 3, Config{ElectionTicks: 15})
		w.write(1, 10)
		w.converge()
		old, survivors := w.leader(), []*node{w.follower(1), w.follower(2)}
		if behind > 0 {
			w.isolate(survivors[behind-1])
			w.write(1, 10)
			clear(w.cut)
		}
		w.crash(old)
		w.inFlight = nil
		for _, n := range survivors {
			n.ReportDisconnected(old.id)
		}
		if w.ticks(7); w.newestLeader() == nil {
			t.Errorf("with survivor %d behind, there is no leader after half an election timeout", behind)
		}
	}
}

func TestFalseAlarmUnseatsNobody(t *testing.T) {
	w := newNetwork(t, 1, 3, Config{})
	w.write(1, 10)
	w.converge()
	leader, follower := w.leader(), w.follower(1)
	term := leader.progress.Term
	w.cut[[2]int{int(leader.id), int(follower.id)}] = true
	follower.ReportDisconnected(leader.id)
	if w.ticks(50); follower.Leader() != 0 || !leader.progress.Leading || leader.progress.Term != term {
		t.Errorf("the follower follows %d, and the leader has %+v after term %d", follower.Leader(), leader.progress, term)
	}
}

func TestResigningEndsTheTermAndSparesASuccessor(t *testing.T) {
	w := newNetwork(t, 1, 3, Config{})
	w.write(1, 10)
	first := w.leader()
	term := first.progress.Term
	if w.follower(1).Resign() || !first.Resign() {
		t.Fatal("only the leader can resign")
	}
	if err := first.Propose(term, []byte("late")); err == nil {
		t.Error("a proposal was accepted after the resignation")
	}
	w.advance(first)
	w.write(1, 10)

	// A leader that was paused resigns when it wakes, by when there is another.
	paused := w.leader()
	log := paused.Log
	paused.Log, paused.progress = nil, Progress{}
	successor := w.leader()
	term = successor.progress.Term
	paused.Log = log
	paused.Resign()
	if w.ticks(50); !successor.progress.Leading || successor.progress.Term != term || paused.Leader() != successor.id {
		t.Errorf("the successor has %+v after term %d, and the old leader follows %d", successor.progress, term, paused.Leader())
	}
}

func TestFollowerThatWakesIsSentItsEntriesOnce(t *testing.T) {
	w := newNetwork(t, 1, 3, Config{})
	w.write(1, 10)
	w.converge()
	leader, follower := w.leader(), w.follower(1)
	w.isolate(follower)
	w.write(1, 1000)
	leader.ReportUnreachable(follower.id)
	w.inFlight = nil
	for range 5 {
		leader.Tick()
		w.advance(leader)
	}
	relay := func(to *node) {
		messages := w.inFlight
		w.inFlight = nil
		for _, m := range messages {
			if m.To() == to.id {
				must(t, to.Step(m))
			}
		}
		w.advance(to)
	}
	relay(follower)
	relay(leader)
	appends := 0
	for _, m := range w.inFlight {
		appends += len(m.raft.GetEntries())
	}
	if appends != 1 {
		t.Errorf("five answers to heartbeats had the entry sent %d times", appends)
	}
}

func TestNodeThatIsOnlyKeptAliveVotesAndStartsNoElection(t *testing.T) {
	w := newNetwork(t, 1, 3, Config{})
	w.write(1, 10)
	w.converge()
	old, busy, other := w.leader(), w.follower(1), w.follower(2)
	w.crash(old)
	w.inFlight = nil
	keepAlive := func() {
		if term, err := busy.KeepAlive(); term != 0 || err != nil {
			t.Fatalf("the busy node leads term %d, with the error %v", term, err)
		}
	}
	for range 100 {
		if keepAlive(); len(w.inFlight) > 0 {
			t.Fatalf("the busy node sends %v", w.inFlight[0].raft)
		}
	}
	for range 100 {
		keepAlive()
		other.Tick()
		w.deliver()
	}
	if !other.progress.Leading {
		t.Error("the other node has not been elected")
	}
}

func TestEntriesThatCommitUnderKeepAliveAreCountedUntilTheNextAdvance(t *testing.T) {
	w := newNetwork(t, 1, 1, Config{})
	n := w.leader()
	must(t, w.propose(n, 1000))
	if term, err := n.KeepAlive(); term != n.progress.Term || err != nil || n.HeldBytes() < 1000 {
		t.Errorf("the node leads term %d and holds %d bytes, with the error %v", term, n.HeldBytes(), err)
	}
	before := n.store.Index
	if w.advance(n); n.store.Index != before+1 || n.HeldBytes() != 0 {
		t.Errorf("Advance returned %d entries and left %d bytes", n.store.Index-before, n.HeldBytes())
	}
}
