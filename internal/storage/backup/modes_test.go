//go:build unix

package backup_test

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/keelmq/keelmq/internal/storage/backup"
)

// volume returns an empty directory that every user can enter.
func volume(t *testing.T) string {
	dir := t.TempDir()
	must(t, os.Chmod(dir, 0o755))
	return dir
}

// wantPrivate allows other users only the files that say nothing of any message.
func wantPrivate(t *testing.T, when, dir string) {
	t.Helper()
	entries, err := os.ReadDir(dir)
	must(t, err)
	for _, entry := range entries {
		info, err := entry.Info()
		must(t, err)
		if info.Mode()&0o077 != 0 && !slices.Contains([]string{"FORMAT", "IDENTITY", "LOCK"}, entry.Name()) {
			t.Errorf("%s, %s has the mode %v", when, entry.Name(), info.Mode())
		}
	}
	if info, err := os.Stat(dir); err != nil || info.Mode() != fs.ModeDir|0o755 {
		t.Errorf("%s, the volume itself is %v, %v", when, info.Mode(), err)
	}
}

func TestOtherUsersCanReadNoMessageInAnOpenDirectory(t *testing.T) {
	t.Parallel()
	b := start(t, volume(t))
	b.fill("q", 0, 3, 1000)
	stream := b.backUp()
	wantPrivate(t, "after a backup", b.dir)
	b.stop()

	dir := volume(t)
	_, err := backup.Restore(t.Context(), bytes.NewReader(stream), vfs.Default, dir, func(_, _ int64) { wantPrivate(t, "during a restore", dir) })
	must(t, err)
	wantPrivate(t, "after a restore", dir)

	salvaged := volume(t)
	_, err = backup.Check(t.Context(), b.dir, salvaged, nil)
	must(t, err)
	wantPrivate(t, "after a salvage", salvaged)

	for _, name := range []string{"store", "journal"} {
		must(t, os.Chmod(filepath.Join(dir, name), 0o755))
	}
	start(t, dir)
	wantPrivate(t, "after a start on a copy that others could read", dir)
}
