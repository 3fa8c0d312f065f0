package store

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
)

func configIn(dir string) PebbleConfig {
	return PebbleConfig{FS: vfs.Default, Dir: dir, MemoryBytes: 24 << 20, Logger: slog.New(slog.DiscardHandler), Failed: func(error) {}}
}

var (
	storedKey   = []byte("key")
	storedValue = bytes.Repeat([]byte("v"), 1000)
)

// closedStore returns a directory with one table and one file of values.
func closedStore(t *testing.T) string {
	dir := t.TempDir()
	db, err := OpenPebble(configIn(dir))
	must(t, err)
	batch := db.NewBatch(0)
	must(t, errors.Join(batch.Set(storedKey, storedValue), batch.Commit(), db.Flush(), db.Close()))
	return dir
}

func onlyFile(t *testing.T, dir, pattern string) string {
	t.Helper()
	files, err := filepath.Glob(filepath.Join(dir, pattern))
	if err != nil || len(files) != 1 {
		t.Fatalf("want one %s, got %v, %v", pattern, files, err)
	}
	return files[0]
}

func wantDamage(t *testing.T, err error, place string) {
	t.Helper()
	if !errors.Is(err, ErrDamaged) || !strings.Contains(err.Error(), place) || !strings.Contains(err.Error(), "keelmq check") {
		t.Errorf("got %v, want damage in %s and its remedy", err, place)
	}
}

func TestStoreThatHasLostAFileIsRefusedAndLeftAsItIs(t *testing.T) {
	cut := func(path string) error { return os.Truncate(path, 100) }
	for _, c := range []struct {
		pattern, harm string
		do            func(path string) error
		named         bool
	}{
		{"*.blob", "removed", os.Remove, true},
		{"*.blob", "cut", cut, true},
		{"*.sst", "removed", os.Remove, true},
		{"*.sst", "cut", cut, true},
		{"MANIFEST-*", "removed", os.Remove, true},
		{"marker.manifest.*", "removed", os.Remove, false},
		{"marker.format-version.*", "removed", os.Remove, false},
	} {
		t.Run(c.pattern+" "+c.harm, func(t *testing.T) {
			dir := closedStore(t)
			path, place := onlyFile(t, dir, c.pattern), dir
			if must(t, c.do(path)); c.named {
				place = path
			}
			names := func() []string {
				list, err := vfs.Default.List(dir)
				must(t, err)
				return slices.Sorted(slices.Values(list))
			}
			before := names()

			db, err := OpenPebble(configIn(dir))
			if err == nil {
				must(t, db.Close())
			}
			wantDamage(t, err, place)
			if after := names(); !slices.Equal(after, before) {
				t.Fatalf("the files were %q and are %q", before, after)
			}
			_, err = Inspect(t.Context(), vfs.Default, dir)
			wantDamage(t, err, place)

			// The refusal recommends keelmq check, which must agree with it.
			r, err := OpenReader(vfs.Default, dir)
			found := fmt.Sprint(err)
			if err == nil {
				found = fmt.Sprint(r.Damage())
				must(t, r.Close())
			}
			if c.named && !strings.Contains(found, path) || !c.named && !strings.Contains(found, "marker") {
				t.Errorf("a reader finds %s", found)
			}
		})
	}
}

func TestFileThatVanishesFromAnOpenStoreIsDamage(t *testing.T) {
	dir := closedStore(t)
	db, err := OpenPebble(configIn(dir))
	must(t, err)
	defer db.Close()
	path := onlyFile(t, dir, "*.blob")
	must(t, os.Remove(path))
	_, err = db.Get(storedKey)
	wantDamage(t, err, path)
}

// readLog notes which files are opened.
type readLog struct {
	vfs.FS
	opened *[]string
}

func (fs readLog) Open(path string, options ...vfs.OpenOption) (vfs.File, error) {
	*fs.opened = append(*fs.opened, path)
	return fs.FS.Open(path, options...)
}

func TestLookingForLostFilesReadsNoMessage(t *testing.T) {
	var opened []string
	must(t, checkStore(readLog{vfs.Default, &opened}, closedStore(t)))
	if len(opened) == 0 || slices.ContainsFunc(opened, holdsData) {
		t.Errorf("it opened %q", opened)
	}
}

// Pebble never goes back to an earlier version, so a new one is a new data format.
func TestPebbleFormatIsPinned(t *testing.T) {
	db, err := OpenPebble(configIn(closedStore(t)))
	must(t, err)
	defer db.Close()
	if got := db.db.FormatMajorVersion(); got != 24 {
		t.Errorf("the format major version is %d, and docs/format.md promises 24", got)
	}
}
