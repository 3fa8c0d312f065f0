package raftlog

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/keelmq/keelmq/internal/storage/journal"
)

// rewriteNewest replaces the journal's newest segment by what edit makes of it, or removes it for nil.
func rewriteNewest(t testing.TB, fs vfs.FS, edit func([]byte) []byte) {
	names, err := fs.List("journal")
	must(t, err)
	path := "journal/" + slices.Max(slices.DeleteFunc(names, func(name string) bool { return !strings.HasSuffix(name, ".seg") }))
	file, err := fs.Open(path)
	must(t, err)
	data, err := io.ReadAll(file)
	must(t, errors.Join(err, file.Close(), fs.Remove(path)))
	if data = edit(data); data != nil {
		file, err = fs.Create(path, vfs.WriteCategoryUnspecified)
		must(t, err)
		_, err = file.Write(data)
		must(t, errors.Join(err, file.Sync(), file.Close()))
	}
	dir, err := fs.OpenDir("journal")
	must(t, err)
	must(t, errors.Join(dir.Sync(), dir.Close()))
}

func cutToHeader(data []byte) []byte { return data[:4096] }
func removeFile([]byte) []byte       { return nil }

// flipLastProposal relies on the label with which each proposal starts.
func flipLastProposal(data []byte) []byte {
	data[bytes.LastIndex(data, []byte("/    "))] ^= 1
	return data
}

// commitUnflushed commits a proposal that no store flushes, and lets the nodes become idle.
func (w *network) commitUnflushed() {
	must(w.t, w.propose(w.leader(), 100))
	w.ticks(4)
}

func TestIdleLogVouchesOnceAndThenIsQuiet(t *testing.T) {
	disk := vfs.NewCrashableMem()
	var ops []errorfs.OpKind
	n := openLone(t, loneConfig(errorfs.Wrap(disk, errorfs.InjectorFunc(func(op errorfs.Op) error {
		ops = append(ops, op.Kind)
		return nil
	})), Applied{}))
	n.put([]byte("confirmed"))
	ops = nil
	tick := func(count int) {
		for range count {
			n.Tick()
			n.advance()
		}
	}
	tick(2)
	survivor := disk.CrashClone(vfs.CrashCloneCfg{})
	if tick(200); !slices.Equal(ops, []errorfs.OpKind{errorfs.OpFileSyncData}) {
		t.Errorf("an idle log did the operations %v, want one sync", ops)
	}
	rewriteNewest(t, survivor, func(data []byte) []byte { return bytes.Replace(data, []byte("confirmed"), []byte("cOnfirmed"), 1) })
	if _, err := Open(loneConfig(survivor, Applied{})); !errors.As(err, new(*journal.DamageError)) {
		t.Errorf("after a power cut and a flipped bit the start gave %v", err)
	}
}

func TestMemberWithADamagedEndFetchesItAgain(t *testing.T) {
	for name, damage := range map[string]func([]byte) []byte{"flipped bit": flipLastProposal, "cut": cutToHeader, "missing file": removeFile} {
		for _, flushed := range []int{0, 2, 21} {
			for nth, role := range []string{"leader", "follower"} {
				t.Run(fmt.Sprintf("%s/%d flushed/%s", name, flushed, role), func(t *testing.T) {
					w := newNetwork(t, 1, 3, Config{})
					w.write(flushed, 100)
					w.commitUnflushed()
					victim := w.follower(nth)
					w.crash(victim)
					rewriteNewest(t, victim.disk, damage)
					w.start(victim)
					w.ticks(30)
					w.converge()
					if w.leader() != victim {
						must(t, w.leader().TransferLeadership(victim.id))
					}
					w.until("leadership of the mended node", func() bool { return w.newestLeader() == victim })
					w.write(1, 100)
				})
			}
		}
	}
}

// The newest segment starts after entries that were never committed. What replaced those entries was in the end that is lost.
func TestMemberThatLostTheReplacementsOfOldEntriesFetchesThemAgain(t *testing.T) {
	for sectors := 1; sectors <= 3; sectors++ {
		w := newNetwork(t, 1, 3, Config{})
		w.write(2, 100)
		w.converge()
		victim := w.leader()
		w.isolate(victim)
		for range 2 { // with only one, the next segment would not start after it
			must(t, w.propose(victim, 100))
			w.ticks(1)
		}
		w.flush(victim)
		w.crash(victim)
		w.start(victim)
		// The victim hears of the election, and saves the new term ahead of the entries. It cannot stand itself.
		maps.DeleteFunc(w.cut, func(link [2]int, _ bool) bool { return link[1] == int(victim.id) })
		w.ticks(40)
		clear(w.cut)
		w.commitUnflushed()
		w.converge()
		must(t, victim.Release(victim.flushed.Index))
		w.ticks(4)
		w.crash(victim)
		rewriteNewest(t, victim.disk, func(data []byte) []byte { return data[:sectors*4096] })
		w.start(victim)
		w.ticks(30)
		w.converge()
		w.write(1, 100)
	}
}

func TestMemberWhoseStoreHasTheLostEntriesUnseatsNobody(t *testing.T) {
	w := newNetwork(t, 1, 3, Config{})
	w.commitUnflushed()
	victim, term := w.follower(1), w.leader().progress.Term
	w.flush(victim)
	w.crash(victim)
	rewriteNewest(t, victim.disk, flipLastProposal)
	w.start(victim)
	w.write(1, 100)
	if w.converge(); w.leader().progress.Term != term {
		t.Errorf("term %d gave way to term %d", term, w.leader().progress.Term)
	}
}

func TestMemberThatLostEntriesElectsNoLeaderThatLacksThem(t *testing.T) {
	for _, damage := range []func([]byte) []byte{flipLastProposal, cutToHeader, removeFile} {
		w := newNetwork(t, 1, 3, Config{})
		w.write(2, 100)
		w.converge()
		holder, victim, behind := w.leader(), w.follower(1), w.follower(2)
		w.crash(behind)
		w.commitUnflushed()
		w.crash(holder)
		w.crash(victim)
		w.inFlight = nil
		rewriteNewest(t, victim.disk, damage)
		w.start(behind)
		for range 2 { // the second start finds a whole journal, and must remember the loss
			w.start(victim)
			if w.ticks(100); w.newestLeader() != nil || !victim.Status().Refetching {
				t.Fatalf("a node leads without a committed entry, or the loss is forgotten: %+v", victim.Status())
			}
			w.crash(victim)
		}
		// The mended node's vote is needed, and goes to the node that has the entry.
		w.crash(behind)
		w.start(victim)
		w.start(holder)
		w.write(1, 100)
		w.converge()
	}
}

func TestOnlyVoterRefusesADamagedEnd(t *testing.T) {
	for flushed, want := range []string{"no other node votes", "is damaged"} {
		w := newNetwork(t, 1, 1, Config{})
		w.write(flushed, 100)
		w.commitUnflushed()
		n := w.nodes[0]
		w.crash(n)
		rewriteNewest(t, n.disk, flipLastProposal)
		for range 2 {
			l, err := Open(Config{FS: n.disk, Dir: "journal", ID: n.id, Applied: n.flushed.Applied, Send: func(Message) {}})
			for more := true; more && err == nil; {
				var p Progress
				p, err = l.Advance()
				more = p.More
			}
			wantError(t, err, want)
		}
	}
}
