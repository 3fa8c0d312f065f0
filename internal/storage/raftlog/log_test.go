package raftlog

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got error %v, want one containing %q", err, text)
	}
}

// lone is a single voter and what its store would hold.
type lone struct {
	*Log
	t       testing.TB
	applied Applied
	data    [][]byte
	term    uint64
}

func loneConfig(fs vfs.FS, applied Applied) Config {
	return Config{FS: fs, Dir: "journal", ID: 7, Name: "a", Applied: applied, SegmentBytes: 64 << 10}
}

func openLone(t testing.TB, c Config) *lone {
	t.Helper()
	l, err := Open(c)
	must(t, err)
	n := &lone{Log: l, t: t, applied: c.Applied}
	p := n.advance()
	for p.More {
		p = n.advance()
	}
	if !p.Leading {
		t.Fatal("a lone voter does not lead after its start")
	}
	n.term = p.Term
	return n
}

func (n *lone) advance() Progress {
	n.t.Helper()
	p, err := n.Advance()
	must(n.t, err)
	for _, e := range p.Committed {
		if e.Index != n.applied.Index+1 {
			n.t.Fatalf("entry %d follows %d", e.Index, n.applied.Index)
		}
		n.applied = n.applied.after(e)
		if len(e.Data) > 0 {
			n.data = append(n.data, e.Data)
		}
	}
	if p.Leading && n.applied.Term != p.Term {
		n.t.Fatalf("leading in term %d with only term %d applied", p.Term, n.applied.Term)
	}
	return p
}

func (a Applied) after(e Entry) Applied {
	a.Index, a.Term = e.Index, e.Term
	if e.Membership != nil {
		a.Membership = e.Membership
	}
	return a
}

func (n *lone) put(data []byte) {
	n.t.Helper()
	must(n.t, n.Propose(n.term, data))
	if p := n.advance(); len(p.Committed) != 1 || !bytes.Equal(p.Committed[0].Data, data) || p.More {
		n.t.Fatalf("one Advance returned %d entries, More %v", len(p.Committed), p.More)
	}
}

func TestLoneProposalCostsOneSyncAndAWriteEachToSegmentAndMark(t *testing.T) {
	var ops []errorfs.OpKind
	c := loneConfig(errorfs.Wrap(vfs.NewMem(), errorfs.InjectorFunc(func(op errorfs.Op) error {
		ops = append(ops, op.Kind)
		return nil
	})), Applied{})
	c.SegmentBytes = 0
	n := openLone(t, c)
	for i := range 100 {
		ops = nil
		n.put(make([]byte, 100+i/99*3<<20))
		n.Tick()
		n.advance()
		if !slices.Equal(ops, []errorfs.OpKind{errorfs.OpFileWriteAt, errorfs.OpFileSyncData, errorfs.OpFileWriteAt}) {
			t.Fatalf("proposal %d cost the operations %v", i, ops)
		}
	}
}

func TestRestartReturnsWhatTheStoreLacks(t *testing.T) {
	fs := vfs.NewCrashableMem()
	n := openLone(t, loneConfig(fs, Applied{}))
	n.put([]byte("one"))
	flushed := n.applied
	n.put([]byte("two"))
	for want, applied := range map[string]Applied{"[one two]": {}, "[two]": flushed, "[]": n.applied} {
		again := openLone(t, loneConfig(fs.CrashClone(vfs.CrashCloneCfg{}), applied))
		if got := fmt.Sprintf("%s", again.data); got != want || again.term <= n.term || again.applied.Membership == nil {
			t.Errorf("from entry %d: got %s in term %d with membership %s", applied.Index, got, again.term, again.applied.Membership)
		}
		if err := again.Propose(n.term, []byte("stale")); !errors.Is(err, ErrNotLeader) {
			t.Errorf("a proposal of the old term got %v", err)
		}
	}
}

func TestBacklogComesInBoundedSlicesBeforeLeading(t *testing.T) {
	c := loneConfig(vfs.NewMem(), Applied{})
	n := openLone(t, c)
	drain := func() {
		t.Helper()
		for more := true; more; {
			p, size := n.advance(), 0
			for _, e := range p.Committed {
				size += len(e.Data)
			}
			if more = p.More; size > maxCommittedBytes || n.storage.tailBytes > n.storage.maxTailBytes {
				t.Fatalf("one Advance returned %d bytes and cached %d", size, n.storage.tailBytes)
			}
		}
		for i := range 20 {
			if len(n.data) != 20 || !bytes.Equal(n.data[i], bytes.Repeat([]byte{byte(i)}, 1<<20)) {
				t.Fatalf("proposal %d of %d came back changed", i, len(n.data))
			}
		}
	}
	for i := range 20 {
		must(t, n.Propose(n.term, bytes.Repeat([]byte{byte(i)}, 1<<20)))
	}
	drain()
	must(t, n.Close())
	l, err := Open(c)
	must(t, err)
	n = &lone{Log: l, t: t}
	drain()
}

func TestReleaseAndIdlenessGiveTheDiskBack(t *testing.T) {
	fs := vfs.NewMem()
	n := openLone(t, loneConfig(fs, Applied{}))
	for range 100 {
		n.put(make([]byte, 10_000))
	}
	if n.Bytes() < 1_000_000 {
		t.Errorf("a million bytes count as %d", n.Bytes())
	}
	wantError(t, n.Release(n.applied.Index+1), "cannot release")
	must(t, n.Release(n.applied.Index))
	for range idleElections * n.config.ElectionTicks {
		n.Tick()
		n.advance()
	}
	// What is left is one segment and the high-water mark.
	if names, err := fs.List("journal"); err != nil || len(names) != 2 || n.Bytes() != 0 {
		t.Errorf("%d bytes are unreleased, in %v, %v", n.Bytes(), names, err)
	}
}

func TestJournalAndStoreThatDoNotMeetStopTheStart(t *testing.T) {
	fs := vfs.NewCrashableMem()
	n := openLone(t, loneConfig(fs, Applied{}))
	backup, early := fs.CrashClone(vfs.CrashCloneCfg{}), n.applied
	for range 20 {
		n.put(make([]byte, 10_000))
	}
	must(t, errors.Join(n.Release(n.applied.Index), n.Close()))
	stranger, otherTerm := loneConfig(fs, n.applied), n.applied
	stranger.ID++
	otherTerm.Term++
	for _, c := range []struct {
		config Config
		want   string
	}{
		{loneConfig(fs, Applied{}), "the store is missing or out of date"},
		{loneConfig(fs, early), "the store is missing or out of date"},
		{loneConfig(vfs.NewMem(), n.applied), `the journal "journal" is missing or out of date`},
		{loneConfig(backup, n.applied), `the journal "journal" is missing or out of date`},
		{loneConfig(fs, otherTerm), "disagree"},
		{stranger, "belongs to node 7"},
	} {
		_, err := Open(c.config)
		wantError(t, err, c.want)
	}
	openLone(t, loneConfig(fs, n.applied)).put([]byte("unharmed"))
}

func TestFailedSyncCommitsNothingEverAgain(t *testing.T) {
	var broken error
	n := openLone(t, loneConfig(errorfs.Wrap(vfs.NewMem(), errorfs.InjectorFunc(func(op errorfs.Op) error {
		if op.Kind == errorfs.OpFileSyncData {
			return broken
		}
		return nil
	})), Applied{}))
	must(t, n.Propose(n.term, []byte("doomed")))
	broken = errors.New("input/output error")
	for range 2 {
		p, err := n.Advance()
		wantError(t, err, "input/output error")
		if len(p.Committed) > 0 || p.Leading {
			t.Fatalf("a failed log returned %+v", p)
		}
		broken = nil
		n.Tick()
		wantError(t, n.Propose(n.term, []byte("later")), "input/output error")
	}
}

func TestFailedReadInsideRaftIsAnErrorNotAPanic(t *testing.T) {
	fs := vfs.NewMem()
	n := openLone(t, loneConfig(fs, Applied{}))
	n.put([]byte("one"))
	must(t, n.Close())
	l, err := Open(loneConfig(fs, Applied{}))
	must(t, errors.Join(err, fs.RemoveAll("journal")))
	_, err = l.Advance()
	wantError(t, err, "read the journal")
}

func TestBadProposalIsRefusedWithoutHarm(t *testing.T) {
	n := openLone(t, loneConfig(vfs.NewMem(), Applied{}))
	wantError(t, n.Propose(n.term, nil), "outside the limits")
	wantError(t, n.Propose(n.term, make([]byte, maxProposalBytes+1)), "outside the limits")
	n.put([]byte("fine"))
}

// BenchmarkLoneProposal is the cost of one synced proposal on the real disk.
func BenchmarkLoneProposal(b *testing.B) {
	n := openLone(b, Config{FS: vfs.Default, Dir: b.TempDir(), ID: 1})
	data := make([]byte, 1024)
	b.ReportAllocs()
	for b.Loop() {
		must(b, n.Propose(n.term, data))
		p, err := n.Advance()
		must(b, errors.Join(err, n.Release(p.Committed[0].Index)))
	}
	must(b, n.Close())
}
