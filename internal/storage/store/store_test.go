package store

import (
	"bytes"
	"errors"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/storage/record"
)

// The broker's tests drive the store through crashes and random workloads. These pin
// what only the store can see.

type testStore struct {
	*Store
	t     *testing.T
	db    *Pebble
	index uint64
}

var testLane = record.Level{Queue: 7, Priority: 4}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openTestStore(t *testing.T, fs vfs.FS) *testStore {
	t.Helper()
	db, err := OpenPebble(PebbleConfig{FS: fs, Dir: "store", MemoryBytes: 24 << 20, Logger: slog.New(slog.DiscardHandler), Failed: func(err error) { t.Error(err) }})
	must(t, err)
	s, err := Open(db, 1<<20)
	must(t, err)
	return &testStore{Store: s, t: t, db: db, index: s.Applied().Index}
}

func (s *testStore) close() { must(s.t, s.db.Close()) }

func (s *testStore) commit(ops ...record.Op) {
	s.index++
	must(s.t, s.Apply(Applied{Index: s.index, Term: 1}, record.Record(ops).Encode()))
}

func (s *testStore) flush() { must(s.t, errors.Join(s.WriteOut(), s.Flush())) }

func (s *testStore) positions(r record.Read) (positions []model.Position, page record.Page) {
	r.Level = testLane
	page, err := s.Read(r)
	must(s.t, err)
	for _, e := range page.Entries {
		positions = append(positions, e.Position)
	}
	return positions, page
}

func slotAt(p model.Position) record.Slot {
	return record.Slot{Level: testLane, Place: record.Place{Position: p}}
}

func putAt(p model.Position) *record.Put {
	return &record.Put{Slots: []record.Slot{slotAt(p)}, Header: record.EncodeHeader(new(model.Header)), Content: []byte("body"), Bytes: 10}
}

func removeAt(p model.Position) *record.Remove {
	return &record.Remove{Ref: record.Ref{Slot: slotAt(p), Bytes: 10}}
}

var wholeLane = record.Read{To: record.Place{Position: 1 << 40}, MaxBytes: 1 << 30}

func TestEntryRemovedWhileHeldNeverReachesTheDatabase(t *testing.T) {
	s := openTestStore(t, vfs.NewMem())
	defer s.close()
	s.commit(putAt(1), putAt(2))
	s.commit(removeAt(1))
	must(t, s.WriteOut())
	if got := s.Usage(); got != (Usage{LiveBytes: 10}) {
		t.Errorf("got %+v", got)
	}
	s.commit(removeAt(2))
	if got := s.Usage(); got != (Usage{DeletedBytes: 10}) {
		t.Errorf("got %+v", got)
	}
}

func TestPagesMergeUnloggedEntriesAndEndAtTheirBounds(t *testing.T) {
	s := openTestStore(t, vfs.NewMem())
	defer s.close()
	const last = maxScanEntries + 10
	for p := model.Position(1); p < last; p += 2 {
		s.commit(putAt(p))
		must(t, s.ApplyUnlogged([]record.Op{putAt(p + 1)}))
	}
	for name, c := range map[string]struct {
		read record.Read
		want []model.Position
		next model.Position
	}{
		"a range":      {record.Read{From: record.Place{Position: 2}, To: record.Place{Position: 5}, MaxBytes: 1 << 20}, []model.Position{2, 3, 4}, 5},
		"one at least": {record.Read{To: wholeLane.To}, []model.Position{1}, 2},
		"a list":       {record.Read{Only: []model.Position{2, 7, last, last + 5}, MaxBytes: 1 << 20}, []model.Position{2, 7, last}, last + 6},
		"a search":     {record.Read{To: wholeLane.To, MaxBytes: 1, Filter: func(*model.Header, model.Position) bool { return false }}, nil, maxScanEntries + 1},
	} {
		if got, page := s.positions(c.read); !slices.Equal(got, c.want) || page.Next.Position != c.next {
			t.Errorf("%s: got %v up to %d, want %v up to %d", name, got, page.Next.Position, c.want, c.next)
		}
	}
	_, err := s.Load()
	must(t, err)
	if got, _ := s.positions(wholeLane); len(got) != last/2 || got[1] != 3 {
		t.Errorf("a new term finds %d entries, starting with %v", len(got), got[:2])
	}
}

func TestUnloggedEntriesGoEvenIfThisNodeNeverLeadsAgain(t *testing.T) {
	for name, end := range map[string]func(*testStore, vfs.FS) *testStore{
		"another node's term": func(s *testStore, _ vfs.FS) *testStore {
			must(t, s.Apply(Applied{Index: 2, Term: 2}, nil))
			return s
		},
		"a restart or a snapshot": func(s *testStore, fs vfs.FS) *testStore {
			s.flush()
			s.close()
			return openTestStore(t, fs)
		},
	} {
		fs := vfs.NewMem()
		s := openTestStore(t, fs)
		s.commit(putAt(1))
		must(t, s.ApplyUnlogged([]record.Op{putAt(2)}))
		s = end(s, fs)
		must(t, s.WriteOut())
		k := entryKey(unlogged, testLane, slotAt(2).Place)
		if value, err := s.db.Get(k[:]); value != nil || err != nil || s.Usage().LiveBytes != 10 {
			t.Errorf("after %s the database has %q (%v), and the usage is %+v", name, value, err, s.Usage())
		}
		s.close()
	}
}

func TestBlobGoesWithItsLastReference(t *testing.T) {
	s := openTestStore(t, vfs.NewMem())
	defer s.close()
	s.commit(&record.Part{Blob: 9, Content: []byte("one ")}, &record.Part{Blob: 9, Number: 1, Content: []byte("two")})
	state, err := s.Load()
	if must(t, err); !slices.Equal(state.LooseBlobs, []record.BlobID{9}) {
		t.Errorf("the loose blobs are %v", state.LooseBlobs)
	}
	s.commit(&record.Put{Slots: []record.Slot{slotAt(1), slotAt(2)}, Header: record.EncodeHeader(new(model.Header)), Blob: 9})
	s.commit(&record.Remove{Ref: record.Ref{Slot: slotAt(1), Blob: 9}})
	if _, page := s.positions(wholeLane); len(page.Entries) != 1 || !bytes.Equal(page.Entries[0].Message.Content, []byte("one two")) {
		t.Fatalf("got %+v", page.Entries)
	}
	s.commit(&record.Remove{Ref: record.Ref{Slot: slotAt(2), Blob: 9}})
	must(t, s.WriteOut())
	for _, k := range []key{partKey(logged, 9, 0), partKey(logged, 9, 1), refsKey(logged, 9)} {
		if value, err := s.db.Get(k[:]); value != nil || err != nil {
			t.Errorf("key %q is still there: %v", k, err)
		}
	}
}

func TestStoreReopensAtItsFlushedIndex(t *testing.T) {
	fs := vfs.NewMem()
	s := openTestStore(t, fs)
	s.commit(putAt(1))
	s.flush()
	s.commit(putAt(2), removeAt(1))
	must(t, s.WriteOut())
	flushed, err := s.FlushedIndex()
	must(t, err)
	s.close()
	s = openTestStore(t, fs)
	defer s.close()
	if got, _ := s.positions(wholeLane); flushed != 1 || s.Applied().Index != 1 || !slices.Equal(got, []model.Position{1}) {
		t.Errorf("flushed to %d, and reopened at %d with %v", flushed, s.Applied().Index, got)
	}
}

func TestPowerCutDuringAStartLeavesTheStoreWhole(t *testing.T) {
	disk, random := vfs.NewCrashableMem(), rand.New(rand.NewPCG(1, 1))
	s := openTestStore(t, disk)
	s.commit(putAt(1))
	s.flush()
	s.close()
	var mu sync.Mutex
	var images []vfs.FS
	openTestStore(t, errorfs.Wrap(disk, errorfs.InjectorFunc(func(op errorfs.Op) error {
		mu.Lock()
		defer mu.Unlock()
		for i := 0; i < 12 && op.Kind == errorfs.OpFileSync; i++ {
			images = append(images, disk.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: 50, RNG: random}))
		}
		return nil
	}))).close()
	if len(images) == 0 {
		t.Fatal("the start synced nothing")
	}
	for _, image := range images {
		s := openTestStore(t, image)
		if got, _ := s.positions(wholeLane); len(got) != 1 {
			t.Errorf("got %v", got)
		}
		s.close()
	}
}

func TestSharedContentCountsOnce(t *testing.T) {
	const blob, bytes, copies = 1000, 100_000, 50
	s := openTestStore(t, vfs.NewMem())
	defer s.close()
	put := &record.Put{Header: record.EncodeHeader(new(model.Header)), Blob: blob, Bytes: bytes}
	for p := range model.Position(copies) {
		put.Slots = append(put.Slots, slotAt(p+1))
	}
	s.commit(&record.Part{Blob: blob, Content: make([]byte, bytes)}, put)
	for _, slot := range put.Slots {
		if live := s.Usage().LiveBytes; live != bytes {
			t.Fatalf("%d bytes count as %d", bytes, live)
		}
		s.commit(&record.Remove{Ref: record.Ref{Slot: slot, Blob: blob, Bytes: bytes}})
	}
	if live := s.Usage().LiveBytes; live != 0 {
		t.Errorf("an empty store counts %d bytes", live)
	}
}

func TestDroppedBlobCountsAsGarbage(t *testing.T) {
	s := openTestStore(t, vfs.NewMem())
	defer s.close()
	s.commit(&record.Part{Blob: 1, Content: make([]byte, record.PartBytes)})
	s.flush()
	s.commit(&record.DropBlob{Blob: 1})
	if deleted := s.Usage().DeletedBytes; deleted != record.PartBytes {
		t.Errorf("%d bytes count as deleted", deleted)
	}
}
