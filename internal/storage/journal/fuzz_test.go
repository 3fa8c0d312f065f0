package journal

import (
	"bytes"
	"errors"
	"slices"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/keelmq/keelmq/internal/testkit/testheap"
)

// FuzzOpen overwrites part of a good journal. With restamp the checksums are made
// right again, so that the parsers behind them are reached.
func FuzzOpen(f *testing.F) {
	fs, j := filled(f)
	want := readAll(f, j)
	must(f, j.Close())
	for _, at := range []uint16{0, 8, 16, 18, 20, 21, 29, 77, 4096 + 20, 4096 + 61, 4096 + 86} {
		f.Add(uint8(at), at, []byte{0xff, 0xff, 0xff, 0xff}, true)
		f.Add(uint8(3), at, []byte{1}, false)
	}
	f.Fuzz(func(t *testing.T, file uint8, at uint16, patch []byte, restamp bool) {
		damaged, s := durable(fs), j.segments[int(file)%len(j.segments)]
		data := readFile(t, damaged, s.path)
		copy(data[int(at)%len(data):], patch[:min(len(patch), sectorBytes)])
		for offset := int64(0); restamp && offset < s.end; offset += sectorBytes {
			le.PutUint32(data[offset:], checksum(data[offset:], s.number))
		}
		writeFile(t, damaged, s.path, data)
		// One write across the last batch and the closing one looks like a power cut.
		if got, opened := openOrRefuse(t, damaged); opened && !restamp && !sameEntries(got, want) && (len(patch) < 2 || !sameEntries(got, want[:len(want)-1])) {
			t.Fatal("damage changed the entries and was not noticed")
		}
	})
}

// FuzzBatches builds two segments whose checksums are all right, so that every byte of
// its input is one that a parser reads. Each sector is given as its flags, the step from
// the batch number before, the length of its payload, and the payload.
func FuzzBatches(f *testing.F) {
	batch := func(step byte, p preamble, entries ...Entry) []byte {
		w := writer{segment: &segment{}}
		w.begin(0)
		w.putPreamble(p)
		for _, e := range entries {
			w.putEntry(e)
		}
		return append([]byte{flagFirst | flagLast, step, byte(w.current.used)}, w.buf[sectorHeaderBytes:][:w.current.used]...)
	}
	one, two := Entry{Term: 1, Data: []byte("one")}, Entry{Term: 2, Kind: 1, Data: []byte("two")}
	older := slices.Concat(batch(1, preamble{kind: kindHeader}, one), batch(1, preamble{kind: kindOrdinary, previous: entryID{1, 1}}, one, one))
	superseding := batch(1, preamble{kind: kindOrdinary, previous: entryID{1, 1}, state: State{Term: 2}}, two)
	header := batch(3, preamble{kind: kindHeader, link: link{1, 2 * sectorBytes}, previous: entryID{3, 1}})
	split := slices.Concat([]byte{flagFirst, 1, 60}, superseding[3:63], []byte{flagLast, 0, superseding[2] - 60}, superseding[63:])
	f.Add(older, []byte(nil))
	f.Add(slices.Concat(older, split[:63]), []byte(nil))
	f.Add(slices.Concat(older, batch(1, preamble{kind: kindSeal, previous: entryID{3, 1}})), header)
	f.Add(older, slices.Concat(header, split))
	f.Add([]byte(nil), slices.Concat(header, superseding))
	f.Add(older, batch(3, preamble{kind: kindHeader, previous: entryID{9, 2}}, two))

	f.Fuzz(func(t *testing.T, first, second []byte) {
		j := &Journal{fs: vfs.NewMem(), dir: "j"}
		must(t, j.fs.MkdirAll(j.dir, 0o700))
		for i, spec := range [][]byte{first, second} {
			var file []byte
			for s := (sector{}); len(spec) > 3 && len(file) < testSegmentBytes; spec = spec[3+s.used:] {
				s = sector{flags: uint16(spec[0]), batch: s.batch + uint64(int8(spec[1])), used: min(int(spec[2]), len(spec)-3)}
				raw := make([]byte, sectorBytes)
				copy(raw[sectorHeaderBytes:], spec[3:][:s.used])
				s.stamp(raw, uint64(i+1), int64(len(file)))
				file = append(file, raw...)
			}
			if file != nil {
				writeFile(t, j.fs, j.path(uint64(i+1), segmentSuffix), file)
			}
		}
		openOrRefuse(t, j.fs)
	})
}

// openOrRefuse returns the entries of a journal that opens. That must be one in which Examine
// finds the same, and which can go on. Any other must be refused as damaged, and left alone.
func openOrRefuse(t *testing.T, fs vfs.FS) (entries []Entry, opened bool) {
	paths, size := files(t, fs, "")
	var remains *Report
	var j *Journal
	var err error
	testheap.Within(t, 2<<20+16*int(size), func() {
		remains, err = Examine(fs, "j", 0)
		must(t, err)
		j, err = Open(config(fs))
	})
	if err != nil {
		if after, _ := files(t, fs, ""); !errors.As(err, new(*DamageError)) || len(remains.Damage) == 0 || !slices.Equal(after, paths) {
			t.Fatalf("a start gave %v and left %v of %v, and Examine found %v", err, after, paths, remains.Damage)
		}
		return nil, false
	}
	entries = readAll(t, j)
	if len(remains.Damage) == 0 && !remains.Torn && !sameEntries(remains.Entries, entries) {
		t.Fatalf("Examine finds %d entries up to %d, and a start %d others up to %d", len(remains.Entries), remains.Last, len(entries), j.Last())
	}
	if j.Last() >= 1<<62 { // no log gets this far, so there need be no room after it
		return entries, true
	}
	put(t, j, []byte("next"))
	must(t, j.Close())
	if again := readAll(t, open(t, config(fs))); len(again) == 0 || !sameEntries(again[:len(again)-1], entries) || !bytes.Equal(again[len(again)-1].Data, []byte("next")) {
		t.Fatal("a second start finds other entries")
	}
	return entries, true
}
