package store

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
)

func TestDamageIsCalledDamageWhereverItIsRead(t *testing.T) {
	key := []byte("key")
	reads := map[string]func(*Pebble) error{
		"Get":        func(db *Pebble) error { _, err := db.Get(key); return err },
		"GetFlushed": func(db *Pebble) error { _, err := db.GetFlushed(key); return err },
		"Inspect":    func(db *Pebble) error { _, err := Inspect(t.Context(), vfs.Default, db.dir+"/../copy"); return err },
		"Iterate": func(db *Pebble) error {
			it, err := db.Iterate(key, []byte("z"))
			if err != nil {
				return err
			}
			if it.SeekGE(key) {
				_, err = it.ValueAndErr()
			}
			return errors.Join(err, it.Close())
		},
	}
	for name, read := range reads {
		for _, extension := range []string{".sst", ".blob"} {
			for _, atEnd := range []bool{false, true} {
				t.Run(fmt.Sprint(name, extension, " at end ", atEnd), func(t *testing.T) {
					root, told := t.TempDir(), make(chan error, 100)
					dir := filepath.Join(root, "store")
					cfg := PebbleConfig{FS: vfs.Default, Dir: dir, MemoryBytes: 24 << 20, Logger: slog.New(slog.DiscardHandler), Failed: func(err error) { told <- err }}
					db, err := OpenPebble(cfg)
					must(t, err)
					batch := db.NewBatch(0)
					must(t, errors.Join(batch.Set(key, bytes.Repeat([]byte("v"), 1000)), batch.Commit(), db.Flush(), db.Close()))
					flipBit(t, dir, extension, atEnd)
					must(t, os.CopyFS(filepath.Join(root, "copy"), os.DirFS(dir)))

					if db, err = OpenPebble(cfg); err == nil {
						err = read(db)
						must(t, db.Close())
					}
					// The broker stops with the first that it hears.
					told <- cmp.Or(err, errors.New("no error"))
					if text := (<-told).Error(); !strings.Contains(text, "damaged") || !strings.Contains(text, root) || !strings.Contains(text, "keelmq check") {
						t.Errorf("the error lacks the cause, the place or the remedy: %s", text)
					}
				})
			}
		}
	}
}

func flipBit(t *testing.T, dir, extension string, atEnd bool) {
	path := onlyFile(t, dir, "*"+extension)
	data, err := os.ReadFile(path)
	must(t, err)
	at := 10
	if atEnd {
		at = len(data) - 1
	}
	data[at] ^= 1
	must(t, os.WriteFile(path, data, 0o600))
}
