package raftlog

import (
	"bytes"
	"errors"
	"fmt"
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

func TestLoneProposalCostsOneWriteAndOneSync(t *testing.T) {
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
		if len(ops) != 2 || ops[0] != errorfs.OpFileWriteAt || ops[1] != errorfs.OpFileSyncData {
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
