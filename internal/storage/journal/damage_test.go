package journal

import (
	"bytes"
	"errors"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// filled returns a journal of several segments, the newest recycled and holding a few batches.
func filled(t testing.TB) (*vfs.MemFS, *Journal) {
	fs := vfs.NewCrashableMem()
	j := open(t, config(fs))
	for i := range 14 {
		put(t, j, bytes.Repeat([]byte{byte(i)}, 5000))
		must(t, j.Release(3))
	}
	return fs, j
}

func wantDamage(t *testing.T, fs vfs.FS, path string, offset int64) {
	t.Helper()
	before, _ := files(t, fs, "")
	_, err := Open(config(fs))
	if damage, ok := errors.AsType[*DamageError](err); !ok || damage.Path != path || damage.Offset != offset {
		t.Fatalf("got %v, want damage to %s at offset %d", err, path, offset)
	}
	if after, _ := files(t, fs, ""); !slices.Equal(before, after) {
		t.Fatalf("a refused start changed the files from %v to %v", before, after)
	}
}

func TestFlippedBitStopsTheStartWithFileAndOffset(t *testing.T) {
	fs, j := filled(t)
	want := readAll(t, j)
	ends := map[string]int64{} // the closing batch and the seals lie beyond, and hold nothing
	for _, s := range j.segments {
		ends[s.path] = s.end
	}
	must(t, j.Close())
	random := rand.New(rand.NewPCG(1, 1))
	paths, _ := files(t, fs, segmentSuffix)
	for _, path := range paths {
		data := readFile(t, fs, path)
		for at := 0; at < len(data); at++ {
			// Every byte of a sector's header, and a sample of the others.
			if at%sectorBytes >= sectorHeaderBytes && random.IntN(300) > 0 {
				continue
			}
			damaged, flipped := durable(fs), slices.Clone(data)
			flipped[at] ^= 1 << random.IntN(8)
			writeFile(t, damaged, path, flipped)
			if int64(at) < ends[path] {
				wantDamage(t, damaged, path, int64(at-at%sectorBytes))
			} else if !sameEntries(readAll(t, open(t, config(damaged))), want) {
				t.Fatalf("a flip in unused byte %d of %s changed the entries", at, path)
			}
		}
	}
}

func TestDamageIsNoticedWithoutACleanClose(t *testing.T) {
	fs, j := filled(t)
	path := j.newest().path
	data := readFile(t, fs, path)
	clear(data[sectorBytes : 3*sectorBytes]) // all of the batch before the last
	writeFile(t, fs, path, data)
	wantDamage(t, fs, path, sectorBytes)
}

func TestDamageAfterTheStartFailsTheRead(t *testing.T) {
	fs, j := filled(t)
	data := readFile(t, fs, j.segments[0].path)
	data[sectorBytes+200]++
	writeFile(t, fs, j.segments[0].path, data)
	if _, err := j.Entries(j.First(), j.Last(), 1<<20); !errors.As(err, new(*DamageError)) {
		t.Errorf("got %v, want damage", err)
	}
}

func TestMissingTruncatedOrSwappedSegmentStopsTheStart(t *testing.T) {
	fs, j := filled(t)
	for i, s := range j.segments[1:] {
		damaged := durable(fs)
		must(t, damaged.Remove(s.path))
		wantDamage(t, damaged, s.path, 0)
		writeFile(t, damaged, s.path, nil)
		wantDamage(t, damaged, s.path, 0)
		writeFile(t, damaged, s.path, readFile(t, fs, j.segments[i].path))
		wantDamage(t, damaged, s.path, 0)
	}
	path := j.segments[1].path
	writeFile(t, fs, path, readFile(t, fs, path)[:2*sectorBytes+1])
	wantDamage(t, fs, path, 2*sectorBytes)
}

// MemFS tears writes only at 4,096 bytes. A disk may do so at 512.
func TestTornTailIsCutLoggedAndStaysCut(t *testing.T) {
	fs, j := filled(t)
	want, path := readAll(t, j), j.newest().path
	old := readFile(t, fs, path)
	start := int(j.newest().end)
	put(t, j, bytes.Repeat([]byte("torn"), 2000))
	written := readFile(t, fs, path)
	random := rand.New(rand.NewPCG(1, 1))
	for range 100 {
		mixed := slices.Clone(written)
		for range 1 + random.IntN(8) {
			at := start + 512*(1+random.IntN(14))
			copy(mixed[at:at+512], old[at:])
		}
		torn := durable(fs)
		writeFile(t, torn, path, mixed)
		var log strings.Builder
		c := config(torn)
		c.Logger = slog.New(slog.NewTextHandler(&log, nil))
		for range 2 {
			if got := readAll(t, open(t, c)); !sameEntries(got, want) {
				t.Fatalf("got %d entries, want the %d before the torn batch", len(got), len(want))
			}
		}
		if strings.Count(log.String(), "cut the journal's last write") != 1 || !strings.Contains(log.String(), path) {
			t.Fatalf("two starts logged %q", log.String())
		}
	}
}

// After a failed sync Linux keeps the pages in its cache, marked clean: the next process
// reads the batch, no sync writes it, and a power cut takes it away.
func TestBatchThatOnlyThePageCacheHadSurvivesTheNextStart(t *testing.T) {
	fs := vfs.NewMem()
	j := open(t, config(fs))
	for range 3 {
		put(t, j, []byte("synced"))
	}
	path, start := j.newest().path, j.newest().end
	put(t, j, bytes.Repeat([]byte("cached"), 1000), []byte("too"))
	want := readAll(t, open(t, config(fs)))
	data := readFile(t, fs, path)
	clear(data[start:])
	writeFile(t, fs, path, data)
	if got := readAll(t, open(t, config(fs))); len(want) != 5 || !sameEntries(got, want) {
		t.Errorf("got %d entries, and the start before had %d", len(got), len(want))
	}
}

func TestOldContentsOfARecycledFileAreNotATornTail(t *testing.T) {
	fs := vfs.NewCrashableMem()
	j := open(t, config(fs))
	for range 40 {
		put(t, j, []byte("x"))
		must(t, j.Release(j.Last()))
		var log strings.Builder
		c := config(durable(fs))
		c.Logger = slog.New(slog.NewTextHandler(&log, nil))
		if last := open(t, c).Last(); last != j.Last() || log.Len() > 0 {
			t.Fatalf("recovered %d of %d entries and logged %q", last, j.Last(), log.String())
		}
	}
}

// The body holds a perfect later sector for the place where it will lie.
func TestMessageBodyCannotPassForALaterBatch(t *testing.T) {
	fs := vfs.NewCrashableMem()
	j := open(t, config(fs))
	put(t, j, []byte("kept"))
	s := *j.newest()
	forged := make([]byte, sectorBytes)
	sector{batch: j.batch + 2, used: 100, flags: flagFirst | flagLast}.stamp(forged, s.number, s.end+sectorBytes)
	for shift := -2 * sectorHeaderBytes; shift <= 2*sectorHeaderBytes; shift++ {
		w := writer{segment: &s}
		var err error
		torn := durable(fs)
		w.file, err = torn.OpenReadWrite(s.path, writeCategory)
		must(t, err)
		w.begin(j.batch + 1)
		w.put(append(make([]byte, payloadBytes+shift), forged...))
		_, err = w.finish()
		must(t, err)
		_, err = w.file.WriteAt(make([]byte, sectorBytes), s.end)
		must(t, err)
		if got := readAll(t, open(t, config(torn))); len(got) != 1 {
			t.Fatalf("shift %d: recovered %d entries", shift, len(got))
		}
	}
}
