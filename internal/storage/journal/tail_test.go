package journal

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// endDamage is the ways to damage the end of the newest segment, whose last batch starts at last.
var endDamage = map[string]func(data []byte, last int64) []byte{
	"a flipped bit":          func(data []byte, last int64) []byte { data[last+sectorBytes+100] ^= 1; return data },
	"a zeroed sector":        func(data []byte, last int64) []byte { clear(data[last:][:sectorBytes]); return data },
	"a zeroed batch":         func(data []byte, last int64) []byte { clear(data[last:]); return data },
	"a cut in the batch":     func(data []byte, last int64) []byte { return data[:last+100] },
	"a cut before it":        func(data []byte, last int64) []byte { return data[:last] },
	"a cut after the header": func(data []byte, _ int64) []byte { return data[:sectorBytes] },
	"an empty file":          func(data []byte, _ int64) []byte { return data[:0] },
	"a missing file":         func([]byte, int64) []byte { return nil },
}

// eachEndDamage gives test a copy of a journal that was never closed, for each kind of damage.
// The journal has one segment or several.
func eachEndDamage(t *testing.T, test func(t *testing.T, fs *vfs.MemFS, path string, entries []Entry)) {
	for name, damage := range endDamage {
		for _, batches := range []int{2, 8} {
			t.Run(name, func(t *testing.T) {
				fs := vfs.NewCrashableMem()
				j := open(t, config(fs))
				for i := range batches {
					put(t, j, bytes.Repeat([]byte{byte(i)}, 5000))
				}
				s := j.newest()
				if data := damage(readFile(t, fs, s.path), s.end-2*sectorBytes); data == nil {
					must(t, fs.Remove(s.path))
				} else {
					writeFile(t, fs, s.path, data)
				}
				must(t, syncDir(fs, "j"))
				test(t, fs, s.path, entriesOfBatches(batches))
			})
		}
	}
}

func entriesOfBatches(batches int) (entries []Entry) {
	for i := range batches {
		entries = append(entries, Entry{Index: uint64(i + 1), Term: 1, Data: bytes.Repeat([]byte{byte(i)}, 5000)})
	}
	return entries
}

func TestDamageToTheEndDoesNotPassForATornWrite(t *testing.T) {
	eachEndDamage(t, func(t *testing.T, fs *vfs.MemFS, path string, entries []Entry) {
		before, size := files(t, fs, "")
		_, err := Open(config(fs))
		if damage, ok := errors.AsType[*DamageError](err); !ok || damage.Path != path {
			t.Fatalf("got %v, want damage to %s", err, path)
		}
		if after, sizeAfter := files(t, fs, ""); !slices.Equal(before, after) || size != sizeAfter {
			t.Errorf("a refused start changed the files from %v to %v", before, after)
		}
		remains, err := Examine(fs, "j", 0)
		must(t, err)
		if len(remains.Damage) == 0 || remains.Torn || remains.Last != uint64(len(entries)) {
			t.Errorf("Examine finds the damage %v, a torn write: %v, and entries up to %d", remains.Damage, remains.Torn, remains.Last)
		}
	})
}

func mending(fs vfs.FS) Config {
	c := config(fs)
	c.TruncateDamagedEnd = true
	return c
}

func TestMendedJournalRemembersItsLossThroughAnyCrash(t *testing.T) {
	eachEndDamage(t, func(t *testing.T, fs *vfs.MemFS, _ string, entries []Entry) {
		random := rand.New(rand.NewPCG(1, 1))
		wantMended := func(j *Journal) {
			t.Helper()
			kept := readAll(t, j)
			if index, term := j.Lost(); index != uint64(len(entries)) || term != 1 || j.State().Term != 1 || !sameEntries(kept, entries[:len(kept)]) {
				t.Fatalf("it has %d of %d entries and the state %+v, and has lost up to %d of term %d", len(kept), len(entries), j.State(), index, term)
			}
		}
		// Only a mark that was synced is sure to survive a power cut.
		file, err := fs.OpenReadWrite("j/"+highWaterName, writeCategory)
		must(t, err)
		must(t, errors.Join(file.Sync(), file.Close()))
		starting := true
		j := open(t, mending(beforeEachChange(fs, func() error {
			if starting {
				wantMended(open(t, mending(cutPower(t, fs, random))))
			}
			return nil
		})))
		starting = false
		wantMended(j)
		if remains, err := Examine(fs, "j", 0); err != nil || remains.Unfetched != uint64(len(entries)) || len(remains.Damage) > 0 {
			t.Errorf("Examine finds %+v, %v", remains, err)
		}
		must(t, j.Append(j.State(), entries[j.Last():]))
		j = open(t, config(fs))
		if index, _ := j.Lost(); index != 0 || !sameEntries(readAll(t, j), entries) {
			t.Errorf("after the entries came back it has %d, and has lost up to %d", j.Last(), index)
		}
	})
}

func TestMendingKeepsAVoteThatWasCastJustBeforeAPowerCut(t *testing.T) {
	fs := vfs.NewCrashableMem()
	j := open(t, config(fs))
	put(t, j, []byte("one"))
	voted := State{Term: 1, Vote: 9}
	must(t, j.Append(voted, nil))
	fs = durable(fs)
	writeFile(t, fs, j.newest().path, readFile(t, fs, j.newest().path)[:2*sectorBytes])
	if got := open(t, mending(fs)).State(); got != voted {
		t.Errorf("the state is %+v, want %+v", got, voted)
	}
}

func TestMendingDestroysNoReadableBatch(t *testing.T) {
	fs, j := filled(t)
	for _, s := range j.segments {
		damaged := durable(fs)
		writeFile(t, damaged, "j/"+highWaterName, readFile(t, fs, "j/"+highWaterName))
		data := readFile(t, damaged, s.path)
		data[sectorBytes+200]++
		writeFile(t, damaged, s.path, data)
		if _, err := Open(mending(damaged)); !errors.As(err, new(*DamageError)) {
			t.Errorf("damage in the middle of %s gave %v", s.path, err)
		}
	}
}

// A release that keeps no mark leaves the file as it found it, whatever becomes of the segments.
func TestMarkThatWasLeftBehindRefusesNothing(t *testing.T) {
	fs, _ := filled(t)
	mark := readFile(t, fs, "j/"+highWaterName)
	for _, change := range []func(*Journal) error{
		func(*Journal) error { return nil },
		func(j *Journal) error { return j.Append(State{Term: 2}, []Entry{{Index: 10, Term: 2}}) },
		func(j *Journal) error { return j.Restart(State{Term: 3}, 5, 3) },
	} {
		j := open(t, config(fs))
		must(t, change(j))
		for _, content := range [][]byte{mark, nil, bytes.Repeat([]byte{7}, len(mark))} {
			writeFile(t, fs, "j/"+highWaterName, content)
			if again := open(t, config(fs)); again.Last() != j.Last() {
				t.Fatalf("the journal ends at %d, want %d", again.Last(), j.Last())
			}
		}
	}
}
