package journal

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
)

const testSegmentBytes = 8 * sectorBytes

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func config(fs vfs.FS) Config { return Config{FS: fs, Dir: "j", SegmentBytes: testSegmentBytes} }

func open(t testing.TB, c Config) *Journal {
	t.Helper()
	j, err := Open(c)
	must(t, err)
	return j
}

// put appends one batch of term 1.
func put(t testing.TB, j *Journal, data ...[]byte) {
	t.Helper()
	var entries []Entry
	for i, d := range data {
		entries = append(entries, Entry{Index: j.Last() + 1 + uint64(i), Term: 1, Data: d})
	}
	must(t, j.Append(State{Term: 1}, entries))
}

func readAll(t testing.TB, j *Journal) []Entry {
	t.Helper()
	entries, err := j.Entries(j.First(), j.Last()+1, math.MaxInt)
	must(t, err)
	return entries
}

func sameEntries(a, b []Entry) bool {
	return slices.EqualFunc(a, b, func(x, y Entry) bool {
		return x.Index == y.Index && x.Term == y.Term && x.Kind == y.Kind && bytes.Equal(x.Data, y.Data)
	})
}

// files lists the segments and spares whose names end in suffix.
func files(t testing.TB, fs vfs.FS, suffix string) (paths []string, size int64) {
	t.Helper()
	names, err := fs.List("j")
	must(t, err)
	slices.Sort(names)
	for _, name := range names {
		if strings.HasSuffix(name, suffix) && name != highWaterName {
			info, err := fs.Stat("j/" + name)
			must(t, err)
			paths, size = append(paths, "j/"+name), size+info.Size()
		}
	}
	return paths, size
}

func readFile(t testing.TB, fs vfs.FS, path string) []byte {
	t.Helper()
	f, err := fs.Open(path)
	must(t, err)
	data, err := io.ReadAll(f)
	must(t, errors.Join(err, f.Close()))
	return data
}

func writeFile(t testing.TB, fs vfs.FS, path string, data []byte) {
	t.Helper()
	f, err := fs.Create(path, writeCategory)
	must(t, err)
	_, err = f.Write(slices.Clone(data))
	must(t, errors.Join(err, f.Sync(), f.Close()))
}

// durable copies what is synced.
func durable(fs *vfs.MemFS) *vfs.MemFS { return fs.CrashClone(vfs.CrashCloneCfg{}) }

func TestAnyRangeReadsBackWithinItsByteLimit(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	c := Config{FS: vfs.NewMem(), Dir: "j", SegmentBytes: 1 << 20}
	j := open(t, c)
	var want []Entry
	for term := range uint64(60) {
		want = want[:len(want)-random.IntN(min(len(want), 15)+1)]
		from := len(want)
		for range 1 + random.IntN(30) {
			data := bytes.Repeat([]byte{byte(random.Uint32()), byte(term), 7}, random.IntN(5000))
			want = append(want, Entry{Index: uint64(len(want) + 1), Term: term, Kind: byte(term), Data: data})
		}
		must(t, j.Append(State{}, want[from:]))
	}
	for range 2 {
		for range 300 {
			lo := random.IntN(len(want))
			hi, limit := lo+1+random.IntN(len(want)-lo), random.IntN(200<<10)
			got, err := j.Entries(uint64(lo+1), uint64(hi+1), limit)
			must(t, err)
			end := lo
			for left := limit; end < hi; end++ {
				if left -= len(want[end].Data) + EntryOverheadBytes; left < 0 && end > lo {
					break
				}
			}
			if !sameEntries(got, want[lo:end]) {
				t.Fatalf("entries %d to %d within %d bytes: got %d, want %d, or they differ", lo+1, hi, limit, len(got), end-lo)
			}
		}
		must(t, j.Close())
		j = open(t, c)
	}
}

func TestEntryMayStartAnywhereInASector(t *testing.T) {
	for gap := -20; gap <= 20; gap++ {
		c := Config{FS: vfs.NewMem(), Dir: "j", SegmentBytes: 128 << 10}
		j := open(t, c)
		put(t, j, make([]byte, 17*payloadBytes-preambleBytes-entryHeaderBytes+gap), []byte("marked"))
		for range 2 {
			got, err := j.Entries(2, 3, 0)
			if err != nil || string(got[0].Data) != "marked" || len(j.index.locators) != 2 {
				t.Fatalf("%d bytes from a boundary: got %v, %v with %d marks", gap, got, err, len(j.index.locators))
			}
			must(t, j.Close())
			j = open(t, c)
		}
	}
}

func TestHugeBatchTakesOneSyncAndABoundedBuffer(t *testing.T) {
	syncs := 0
	c := Config{Dir: t.TempDir(), SegmentBytes: 1 << 20, FS: errorfs.Wrap(vfs.Default, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if op.Kind == errorfs.OpFileSyncData {
			syncs++
		}
		return nil
	}))}
	j := open(t, c)
	data := bytes.Repeat([]byte("keel!"), 1<<20)
	must(t, j.Restart(State{Term: 1}, 0, 0)) // a new term also syncs the high-water mark
	syncs = 0
	put(t, j, data, data, data, data)
	if syncs != 1 || cap(j.writer.buf) > maxWriteBytes*3/2 {
		t.Errorf("%d syncs and a buffer of %d bytes", syncs, cap(j.writer.buf))
	}
	must(t, j.Close())
	j = open(t, c)
	if got := readAll(t, j); len(got) != 4 || !bytes.Equal(got[3].Data, data) {
		t.Errorf("read back %d entries, or the last differs", len(got))
	}
	must(t, j.Close())
}

func TestMemoryDoesNotFollowTheNumberOfEntries(t *testing.T) {
	j := open(t, Config{FS: vfs.NewMem(), Dir: "j"})
	for range 100 {
		put(t, j, make([][]byte, 1000)...)
	}
	if locators := len(j.index.locators); locators > 30 || len(j.index.terms) != 1 {
		t.Errorf("%d entries take %d marks and %d term runs", j.Last(), locators, len(j.index.terms))
	}
}

func TestRestartsDoNotPileUpSegments(t *testing.T) {
	fs := vfs.NewCrashableMem()
	for i := range 100 {
		j := open(t, Config{FS: fs, Dir: "j"})
		if got := readAll(t, j); len(got) != i {
			t.Fatalf("start %d finds %d entries", i, len(got))
		}
		put(t, j, []byte("a new term"))
		if i%2 == 0 {
			must(t, j.Close())
		}
		fs = durable(fs)
	}
	if paths, size := files(t, fs, ""); len(paths) != 1 || size > 300<<10 {
		t.Errorf("%d bytes in %v", size, paths)
	}
}

func TestReleaseRecyclesAFewSegmentsAndGivesBackTheRest(t *testing.T) {
	fs := vfs.NewMem()
	j := open(t, config(fs))
	for range 100 {
		put(t, j, make([]byte, 5000))
	}
	must(t, j.Release(50))
	if j.First() > 51 || j.First() < 48 {
		t.Errorf("after releasing 50 the journal starts at %d", j.First())
	}
	if after := j.BytesAfter(50); after < 50*2*sectorBytes || after > 60*3*sectorBytes {
		t.Errorf("50 entries of two sectors count as %d bytes", after)
	}
	if i := j.IndexWithin(100 << 10); j.BytesAfter(i) > 100<<10 || j.BytesAfter(i-1) <= 100<<10 {
		t.Errorf("entry %d is not where the last 100 KiB start", i)
	}
	must(t, j.Release(100))
	if paths, _ := files(t, fs, ""); len(paths) != 1+maxSpares || j.BytesAfter(100) != 0 {
		t.Errorf("%d bytes are unreleased, in %v", j.BytesAfter(100), paths)
	}
	for range 6 {
		put(t, j, make([]byte, 5000))
	}
	if paths, _ := files(t, fs, ""); len(paths) != 1+maxSpares {
		t.Errorf("spares were not reused: %v", paths)
	}
	must(t, errors.Join(j.Release(j.Last()), j.Shrink()))
	if paths, size := files(t, fs, ""); size > testSegmentBytes {
		t.Errorf("an idle journal keeps %d bytes in %v", size, paths)
	}
}

func TestSmallBatchesRarelyGrowAYoungFile(t *testing.T) {
	fs := vfs.NewMem()
	j := open(t, Config{FS: fs, Dir: "j"})
	sizes := map[int64]bool{}
	for range 640 {
		put(t, j, make([]byte, 1024))
		_, size := files(t, fs, "")
		sizes[size] = true
	}
	if len(sizes) > 11 {
		t.Errorf("640 syncs grew the file %d times", len(sizes))
	}
}

func TestMisplacedEntriesAreRefusedWithoutHarm(t *testing.T) {
	j := open(t, config(vfs.NewMem()))
	put(t, j, []byte("one"))
	for name, entries := range map[string][]Entry{
		"gap": {{Index: 3}}, "index 0": {{}}, "gap within": {{Index: 2}, {Index: 4}},
		"too long": {{Index: 2, Data: make([]byte, MaxEntryBytes+1)}},
	} {
		if j.Append(State{}, entries) == nil {
			t.Errorf("%s: accepted", name)
		}
	}
	put(t, j, []byte("two"))
	if got := readAll(t, j); len(got) != 2 {
		t.Errorf("the journal holds %v", got)
	}
}

// BenchmarkAppend measures synced batches of 1 KiB entries on the real disk,
// in files that are new and in files that are recycled.
func BenchmarkAppend(b *testing.B) {
	for _, count := range []int{1, 32, 1000} {
		for _, age := range []string{"young", "recycled"} {
			b.Run(fmt.Sprintf("%d/%s", count, age), func(b *testing.B) {
				j := open(b, Config{FS: vfs.Default, Dir: b.TempDir()})
				batch := slices.Repeat([][]byte{bytes.Repeat([]byte{1}, 1024)}, count)
				for age == "recycled" && len(j.segments) < 3 {
					put(b, j, make([]byte, 1<<20))
				}
				if age == "recycled" {
					must(b, j.Release(j.Last()))
					for number := j.newest().number; j.newest().number == number; {
						put(b, j, make([]byte, 1<<20))
					}
					must(b, j.Release(j.Last()))
				}
				b.SetBytes(int64(count) * 1024)
				for b.Loop() {
					put(b, j, batch...)
					if age == "recycled" {
						must(b, j.Release(j.Last()))
					}
				}
				must(b, j.Close())
			})
		}
	}
}
