package store

import (
	"bytes"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/storage/record"
)

// countingFS counts the bytes that are read from its files.
type countingFS struct {
	vfs.FS
	readBytes *atomic.Int64
}

func (fs countingFS) Open(name string, options ...vfs.OpenOption) (vfs.File, error) {
	file, err := fs.FS.Open(name, options...)
	if err != nil {
		return nil, err
	}
	return countingFile{file, fs.readBytes}, nil
}

type countingFile struct {
	vfs.File
	readBytes *atomic.Int64
}

func (f countingFile) ReadAt(p []byte, offset int64) (int, error) {
	f.readBytes.Add(int64(len(p)))
	return f.File.ReadAt(p, offset)
}

func bodyAt(p model.Position, size int) []byte { return bytes.Repeat([]byte{byte(p)}, size) }

func putWithBody(p model.Position, headerBytes, bodyBytes int) *record.Put {
	header := record.EncodeHeader(&model.Header{Type: strings.Repeat("h", headerBytes)})
	return &record.Put{Slots: []record.Slot{slotAt(p)}, Header: header, Content: bodyAt(p, bodyBytes), Bytes: uint32(len(header) + bodyBytes)}
}

func removalOf(put *record.Put) *record.Remove {
	return &record.Remove{Ref: record.Ref{Slot: put.Slots[0], Bytes: put.Bytes}}
}

func (s *testStore) countKeys(t table) (n int) {
	must(s.t, s.WriteOut())
	must(s.t, s.scan(t, func(_, _ []byte) error { n++; return nil }))
	return n
}

func TestScanReadsNoBodies(t *testing.T) {
	const count, wanted = 1000, 700
	// Pebble keeps the longer headers in value files too.
	for _, size := range []struct{ header, body int }{{50, 1024}, {50, 8000}, {700, 8000}} {
		t.Run(fmt.Sprintf("%+v", size), func(t *testing.T) {
			fs := countingFS{vfs.NewMem(), new(atomic.Int64)}
			s := openTestStore(t, fs)
			s.commit(record.Format2.SwitchRecord()...)
			for p := range model.Position(count) {
				s.commit(putWithBody(p+1, size.header, size.body))
			}
			s.flush()
			must(t, s.db.Compact(t.Context(), Range{[]byte{0}, []byte{0xff}})) // so that no compaction reads later
			s.close()
			s = openTestStore(t, fs)
			defer s.close()

			fs.readBytes.Store(0)
			search := wholeLane
			search.Filter = func(_ *model.Header, p model.Position) bool { return p == wanted }
			if _, page := s.positions(search); len(page.Entries) != 1 || !bytes.Equal(page.Entries[0].Message.Content, bodyAt(wanted, size.body)) {
				t.Fatalf("the search found %d entries, or a wrong body", len(page.Entries))
			}
			listing := wholeLane
			listing.HeadersOnly = true
			if got, _ := s.positions(listing); len(got) != count {
				t.Fatalf("the listing has %d entries", len(got))
			}
			const slackBytes = 160 << 10 // the blocks around the one body, and indexes
			if got, limit := fs.readBytes.Load(), int64(count*(size.header+64)+slackBytes); got > limit || got < int64(count*size.header) {
				t.Errorf("%d bytes were read, and the headers take at most %d", got, limit)
			}
		})
	}
}

func TestBodiesAreKeptApartOnlyAfterTheSwitchAndGoWithTheirEntries(t *testing.T) {
	fs := vfs.NewMem()
	s := openTestStore(t, fs)
	sizes := []int{2000, 2000, minBodyBytes - 1, minBodyBytes, 2000}
	var puts []*record.Put
	for i, size := range sizes {
		puts = append(puts, putWithBody(model.Position(i+1), 10, size))
		if s.commit(puts[i]); i > 0 {
			continue
		}
		if n := s.countKeys(bodyTable); n != 0 {
			t.Errorf("format 1 has %d bodies apart", n)
		}
		s.commit(record.Format2.SwitchRecord()...)
	}
	s.flush()
	s.close()
	s = openTestStore(t, fs)
	defer s.close()
	if n := s.countKeys(bodyTable); n != 3 {
		t.Errorf("%d bodies are apart, want 3", n)
	}
	_, page := s.positions(wholeLane)
	for i, put := range puts {
		if !bytes.Equal(page.Entries[i].Message.Content, put.Content) {
			t.Errorf("entry %d has the wrong body", i+1)
		}
		s.commit(removalOf(put))
	}
	if n := s.countKeys(bodyTable) + s.countKeys(entryTable); n != 0 {
		t.Errorf("%d keys are left", n)
	}
}

func TestHugeBlobIsReadInSteps(t *testing.T) {
	const parts = 3*maxScanBytes/record.PartBytes - 1
	s := openTestStore(t, vfs.NewMem())
	defer s.close()
	var want []byte
	for n := range model.Position(parts) {
		want = append(want, bodyAt(n, record.PartBytes)...)
		s.commit(&record.Part{Blob: 9, Number: uint64(n), Content: bodyAt(n, record.PartBytes)})
	}
	s.commit(putAt(1), &record.Put{Slots: []record.Slot{slotAt(2)}, Header: record.EncodeHeader(new(model.Header)), Blob: 9, Bytes: uint32(len(want))})
	r := wholeLane
	got, page := s.positions(r)
	if len(got) != 1 || page.Next.Position != 2 || page.Partial.Content != nil {
		t.Fatalf("the first page has %v, and ends at %d", got, page.Next.Position)
	}
	r.From = page.Next
	for step := 1; step <= 2; step++ {
		if got, page = s.positions(r); got != nil || len(page.Partial.Content) != step*maxScanBytes {
			t.Fatalf("step %d has %v, and %d bytes of the blob", step, got, len(page.Partial.Content))
		}
		r.Partial = page.Partial
	}
	if got, page = s.positions(r); len(got) != 1 || !page.Done || !bytes.Equal(page.Entries[0].Message.Content, want) {
		t.Errorf("the last step has %v, or the wrong content", got)
	}
}

func TestExportCopiesBodiesAndCountsAMissingOneAsLost(t *testing.T) {
	fs := vfs.NewMem()
	s := openTestStore(t, fs)
	s.commit(record.Format2.SwitchRecord()...)
	s.commit(record.SaveRow(&record.QueueRow{ID: testLane.Queue, Name: "orders"}), putWithBody(1, 10, 2000), putWithBody(2, 10, 2000), putWithBody(3, 10, 2000))
	must(t, s.WriteOut())
	s.buffer.delete(entryKey(logged, testLane, slotAt(2).Place).body())
	s.flush()
	s.close()

	r, err := OpenReader(fs, "store")
	must(t, err)
	defer r.Close()
	contents, err := r.Export(false, func(op record.Op) error {
		if put, ok := op.(*record.Put); ok && !bytes.Equal(put.Content, bodyAt(put.Slots[0].Position, 2000)) {
			t.Errorf("position %d has the wrong body", put.Slots[0].Position)
		}
		return nil
	})
	if must(t, err); len(contents.Holdings) != 1 || contents.Holdings[0].Intact != 2 || contents.Holdings[0].Lost != 1 || len(r.Damage()) == 0 {
		t.Errorf("the export found %+v, and the damage %q", contents, r.Damage())
	}
}
