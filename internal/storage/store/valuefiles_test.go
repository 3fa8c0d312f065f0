package store

import (
	"errors"
	"log/slog"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
)

func TestAnErrorAtTheEndOfAValueFileFailsTheFlushAndLeavesTheStoreWhole(t *testing.T) {
	for _, c := range []struct {
		kind   errorfs.OpKind
		err    error
		failed bool
	}{
		{errorfs.OpFileWrite, syscall.ENOSPC, true},
		{errorfs.OpFileSyncData, syscall.EIO, true},
		{errorfs.OpFileWrite, ErrStopCompaction, false},
	} {
		var injected atomic.Bool
		cfg := PebbleConfig{Dir: "store", MemoryBytes: 8 << 20, Logger: slog.New(slog.DiscardHandler), Failed: func(error) {}}
		cfg.FS = errorfs.Wrap(vfs.NewMem(), errorfs.InjectorFunc(func(op errorfs.Op) error {
			if op.Kind == c.kind && strings.HasSuffix(op.Path, valuesSuffix) && !injected.Swap(true) {
				return c.err
			}
			return nil
		}))
		kv, err := OpenPebble(cfg)
		if err != nil {
			t.Fatal(err)
		}
		batch := kv.NewBatch(0)
		err = errors.Join(batch.Set([]byte("k"), make([]byte, 1000)), batch.Commit(), kv.Flush(), kv.Close())
		if !injected.Load() || (err != nil) != c.failed || c.failed && !errors.Is(err, c.err) {
			t.Fatalf("after %v the flush gave %v (injected: %v)", c.err, err, injected.Load())
		}
		if kv, err = OpenPebble(cfg); err != nil {
			t.Fatal(err)
		}
		value, err := kv.Get([]byte("k"))
		if err = errors.Join(err, kv.Close()); err != nil || (len(value) == 1000) == c.failed {
			t.Errorf("after %v the store holds %d bytes: %v", c.err, len(value), err)
		}
	}
}
