package store

import (
	"errors"
	"log/slog"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
)

func TestOpenAndCloseReturnWhenTheManifestCannotBeWritten(t *testing.T) {
	for _, fullAtOpen := range []bool{true, false} {
		var full atomic.Bool
		full.Store(fullAtOpen)
		fs := errorfs.Wrap(vfs.NewMem(), errorfs.InjectorFunc(func(op errorfs.Op) error {
			if full.Load() && op.Kind == errorfs.OpFileWrite && strings.Contains(op.Path, "MANIFEST") {
				return syscall.ENOSPC
			}
			return nil
		}))
		done := make(chan error, 1)
		go func() {
			kv, err := OpenPebble(PebbleConfig{
				FS: fs, Dir: "store", MemoryBytes: 8 << 20, Logger: slog.New(slog.DiscardHandler), Failed: func(error) {},
			})
			if err == nil {
				full.Store(true)
				batch := kv.NewBatch(0)
				err = errors.Join(batch.Set([]byte("k"), []byte("v")), batch.Commit(), kv.Flush(), kv.Close())
			}
			done <- err
		}()
		select {
		case err := <-done:
			if !errors.Is(err, syscall.ENOSPC) {
				t.Errorf("full at open: %v: got %v", fullAtOpen, err)
			}
		case <-time.After(10 * time.Second):
			t.Errorf("full at open: %v: the store hangs", fullAtOpen)
		}
	}
}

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
