package backup_test

import (
	"bytes"
	"errors"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/keelmq/keelmq/internal/storage/backup"
)

func TestRestoreEndsWhereverTheDiskFills(t *testing.T) {
	t.Parallel()
	b := start(t, t.TempDir())
	b.fill("orders", 0, 20, 1000)
	stream := b.backUp()
	for room := int64(0); ; room++ {
		var writes atomic.Int64
		fs := errorfs.Wrap(vfs.NewMem(), errorfs.InjectorFunc(func(op errorfs.Op) error {
			if (op.Kind == errorfs.OpFileWrite || op.Kind == errorfs.OpFileWriteAt) && writes.Add(1) > room {
				return syscall.ENOSPC
			}
			return nil
		}))
		done := make(chan error, 1)
		go func() {
			_, err := backup.Restore(t.Context(), bytes.NewReader(stream), fs, "/data", nil)
			done <- err
		}()
		select {
		case err := <-done:
			if err == nil && room > 0 && writes.Load() <= room {
				return
			} else if !errors.Is(err, syscall.ENOSPC) {
				t.Fatalf("with room for %d writes the restore gave %v", room, err)
			}
		case <-time.After(20 * time.Second):
			t.Fatalf("with room for %d writes the restore did not end", room)
		}
	}
}
