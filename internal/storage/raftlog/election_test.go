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
