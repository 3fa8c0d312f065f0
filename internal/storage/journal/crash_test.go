package journal

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
)

// model is what a journal should hold.
type model struct {
	state    State
	base     entryID
	entries  []Entry // from base on, released or not
	released uint64
}

func (m model) last() uint64 { return m.base.index + uint64(len(m.entries)) }

func (m model) matches(t testing.TB, j *Journal) bool {
	if j.State() != m.state || j.Last() != m.last() || j.First() <= m.base.index || j.First() > m.released+1 {
		return false
	}
	skipped, wantTerm := j.First()-1-m.base.index, m.base.term
	if skipped > 0 {
		wantTerm = m.entries[skipped-1].Term
	}
	term, _ := j.Term(j.First() - 1)
	return term == wantTerm && sameEntries(readAll(t, j), m.entries[skipped:])
}

// workload makes random calls. During one, a crash must leave before or after.
type workload struct {
	random        *rand.Rand
	before, after model
}

// run opens the journal and works until it has made so many calls or one fails.
func (w *workload) run(t testing.TB, fs vfs.FS, calls int) (*Journal, error) {
	j, err := Open(config(fs))
	if err != nil {
		return nil, err
	}
	switch {
	case w.after.matches(t, j):
	case w.before.matches(t, j):
		w.after = w.before
	default:
		t.Fatalf("recovered entries %d to %d and %+v, which is neither the old state (to %d, %+v) nor the new (to %d, %+v)",
			j.First(), j.Last(), j.State(), w.before.last(), w.before.state, w.after.last(), w.after.state)
	}
	for w.before = w.after; calls > 0; calls-- {
		if j, err = w.call(j, fs); err != nil {
			return j, err
		}
		w.before = w.after
	}
	return j, nil
}

func (w *workload) call(j *Journal, fs vfs.FS) (*Journal, error) {
	m := &w.after
	unreleased := m.last() - m.released
	switch n := w.random.IntN(40); {
	case n < 5:
		m.released += w.random.Uint64N(unreleased + 1)
		w.before.released = m.released
		return j, j.Release(m.released)
	case n < 7:
		if err := j.Close(); err != nil {
			return j, err
		}
		return Open(config(fs))
	case n == 7:
		m.state.Term++
		m.base, m.entries = entryID{m.last() + 10, m.state.Term}, nil
		m.released = m.base.index
		return j, j.Restart(m.state, m.base.index, m.base.term)
	case n == 8:
		return j, j.Shrink()
	case n < 14 && unreleased > 0:
		m.state.Term++
		m.entries = m.entries[:len(m.entries)-1-w.random.IntN(int(unreleased))]
		return j, w.append(j, 1+w.random.IntN(2))
	}
	return j, w.append(j, w.random.IntN(4))
}

func (w *workload) append(j *Journal, count int) error {
	m := &w.after
	m.state.Vote = w.random.Uint64()
	m.entries = slices.Clone(m.entries)
	for range count {
		data := bytes.Repeat([]byte{byte(w.random.Uint32()), 1}, w.random.IntN(3000))
		m.entries = append(m.entries, Entry{Index: m.last() + 1, Term: m.state.Term, Data: data})
	}
	return j.Append(m.state, m.entries[len(m.entries)-count:])
}

// beforeEachChange calls hook before every operation that changes the disk.
func beforeEachChange(fs vfs.FS, hook func() error) vfs.FS {
	return errorfs.Wrap(fs, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if op.Kind.ReadOrWrite() == errorfs.OpIsWrite && op.Kind != errorfs.OpFileClose {
			return hook()
		}
		return nil
	}))
}

// cutPower returns a copy with a random part of what was not synced. CrashClone
// undoes every unsynced removal, and a real disk may keep any of them.
func cutPower(t *testing.T, fs *vfs.MemFS, random *rand.Rand) *vfs.MemFS {
	survivor := fs.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: random.IntN(101), RNG: random})
	if _, err := survivor.Stat("j"); err != nil {
		return survivor
	}
	paths, _ := files(t, survivor, "")
	for _, path := range paths {
		if _, err := fs.Stat(path); err != nil && random.IntN(2) == 0 {
			must(t, errors.Join(survivor.Remove(path), syncDir(survivor, "j")))
		}
	}
	return survivor
}

// crashEverywhere runs the workload, and at each change cuts the power of a copy
// and carries on there, making the next number of calls.
func crashEverywhere(t *testing.T, fs *vfs.MemFS, w workload, calls []int, crashes *rand.Rand) (count int) {
	_, err := w.run(t, beforeEachChange(fs, func() error {
		if len(calls) > 1 {
			count += 1 + crashEverywhere(t, cutPower(t, fs, crashes), workload{crashes, w.before, w.after}, calls[1:], crashes)
		}
		return nil
	}), calls[0])
	must(t, err)
	return count
}

func TestCrashingTwiceAtEveryWriteAndSyncLosesNothing(t *testing.T) {
	for seed := range uint64(2) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			w := workload{random: rand.New(rand.NewPCG(seed, 1))}
			t.Log(crashEverywhere(t, vfs.NewCrashableMem(), w, []int{40, 1, 0}, rand.New(rand.NewPCG(seed, 2))), "crashes")
		})
	}
}

// The next process sees what the failed one left in the page cache. Whatever it
// accepts must then survive a power cut.
func TestFailureAtAnyWriteOrSyncStopsTheJournalAndTheNextStartRecovers(t *testing.T) {
	broken := errors.New("input/output error")
	for failAt := 1; ; failAt++ {
		fs, changes := vfs.NewCrashableMem(), 0
		w := workload{random: rand.New(rand.NewPCG(9, 1))}
		j, err := w.run(t, beforeEachChange(fs, func() error {
			if changes++; changes == failAt {
				return broken
			}
			return nil
		}), 40)
		if changes < failAt {
			return
		}
		if !errors.Is(err, broken) {
			t.Fatalf("change %d failed and the call returned %v", failAt, err)
		}
		if j != nil {
			_, readErr := j.Entries(j.First(), j.First(), 0)
			for i, err := range []error{readErr, j.Append(State{}, nil), j.Release(j.Last()), j.Restart(State{}, 1, 1), j.Shrink(), j.Close()} {
				if err == nil {
					t.Fatalf("call %d succeeded after change %d failed", i, failAt)
				}
			}
		}
		if changes != failAt {
			t.Fatalf("the disk was touched after change %d failed", failAt)
		}
		_, err = w.run(t, beforeEachChange(fs, func() error {
			early := w
			_, err := early.run(t, durable(fs), 0)
			return err
		}), 0)
		must(t, err)
		_, err = w.run(t, durable(fs), 0)
		must(t, err)
	}
}

func TestCrashDuringALongReleaseLeavesNoGap(t *testing.T) {
	fs, random := vfs.NewCrashableMem(), rand.New(rand.NewPCG(1, 1))
	releasing := false
	j := open(t, config(beforeEachChange(fs, func() error {
		if !releasing {
			return nil
		}
		_, err := Open(config(cutPower(t, fs, random)))
		return err
	})))
	for range 50 {
		put(t, j, make([]byte, 5000))
	}
	releasing = true
	must(t, j.Release(j.Last()))
}
