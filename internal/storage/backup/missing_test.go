package backup_test

import (
	"bytes"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/keelmq/keelmq/internal/storage/backup"
	"github.com/keelmq/keelmq/server"
)

// refusal returns why a broker does not start on a directory.
func refusal(t *testing.T, dir string) error {
	t.Helper()
	s, err := server.Start(t.Context(), server.Config{DataDir: dir, OpenWire: "127.0.0.1:0", Logger: slog.New(slog.DiscardHandler)})
	if err == nil {
		t.Errorf("a broker started (closing it: %v)", s.Close())
	}
	return err
}

func TestRestoredOrSalvagedDirectoryThatLosesAPartIsRefused(t *testing.T) {
	t.Parallel()
	b := start(t, t.TempDir())
	b.fill("q", 0, 20, 1000)
	stream := b.backUp()
	b.stop()
	fresh, salvaged, served := t.TempDir(), t.TempDir(), restored(t, stream)
	served.stop()
	_, err := backup.Restore(t.Context(), bytes.NewReader(stream), vfs.Default, fresh, nil)
	must(t, err)
	_, err = backup.Check(t.Context(), b.dir, salvaged, nil)
	must(t, err)

	for origin, original := range map[string]string{"Restored": fresh, "Salvaged": salvaged, "RestoredAndServed": served.dir} {
		for _, part := range []string{"store", "store/*", "store/MANIFEST*", "store/marker.*", "store/*.sst", "store/*.blob", "journal", "journal/*.seg"} {
			t.Run(origin+"/"+part, func(t *testing.T) {
				dir := copyOf(t, original)
				for _, path := range files(t, dir, part) {
					must(t, os.RemoveAll(path))
				}
				if f := check(t, dir); len(f.Damage) == 0 {
					t.Errorf("the findings are %+v", f)
				}
				tables, _ := filepath.Glob(filepath.Join(dir, "store", "*.sst"))
				for range 2 {
					wantError(t, refusal(t, dir), strings.Split(part, "/")[0])
				}
				// A store that is whole may be compacted before the journal is missed. Putting the journal back shows that nothing has gone.
				if strings.HasPrefix(part, "journal") {
					must(t, os.RemoveAll(filepath.Join(dir, "journal")))
					must(t, os.CopyFS(filepath.Join(dir, "journal"), os.DirFS(filepath.Join(original, "journal"))))
					if f := check(t, dir); len(f.Damage) > 0 || !slices.Equal(f.Holdings, check(t, original).Holdings) {
						t.Errorf("after the refused starts, the findings are %+v", f)
					}
					return
				}
				for _, path := range tables {
					if _, err := os.Stat(path); err != nil {
						t.Errorf("a refused start removed data: %v", err)
					}
				}
			})
		}
	}
}
