package main

import (
	"os"
	"path/filepath"
	"testing"
)

func TestClusterNodeFetchesTheEndOfItsJournalAgain(t *testing.T) {
	s := newSite(t)
	s.start("abc", "abc")
	s.send("abc", "one")
	s.wantHeld('c', "one")
	s.stop("c")
	// After a crash the store is behind the journal. An earlier copy stands for that.
	store, earlier := filepath.Join(s.data('c'), "store"), filepath.Join(s.dir, "earlier")
	s.must(os.CopyFS(earlier, os.DirFS(store)))
	s.start("c", "abc")
	s.send("abc", "two")
	s.wantHeld('c', "one", "two")
	before := s.awaitVoters("abc").Members[2]
	s.stop("abc")
	s.must(os.RemoveAll(store))
	s.must(os.Rename(earlier, store))
	segments, err := filepath.Glob(filepath.Join(s.data('c'), "journal", "*.seg"))
	s.must(err)
	s.must(os.Remove(segments[len(segments)-1]))

	s.start("c", "abc")
	s.awaitProblem('c', "lost entries to damage")
	s.start("ab", "abc")
	if after := s.awaitVoters("abc").Members[2]; after.ID != before.ID {
		t.Errorf("node c had the id %s, and has %s", before.ID, after.ID)
	}
	s.wantHeld('c', "one", "two")
}

func TestNodeThatLosesTheStoreOfItsSnapshotIsRefused(t *testing.T) {
	s := newSite(t)
	s.start("a", "")
	s.send("a", "one")
	s.stop("a")
	s.start("ab", "ab")
	s.awaitVoters("ab")
	s.stop("ab")
	s.must(os.RemoveAll(filepath.Join(s.data('b'), "store")))
	check := newRootCommand()
	check.SetArgs([]string{"check", s.data('b')})
	check.SetOut(s.Output())
	check.SetErr(s.Output())
	s.wantError(check.ExecuteContext(t.Context()), "is damaged")
	s.wantError(s.try('b', "ab"), "the store is missing")
}
