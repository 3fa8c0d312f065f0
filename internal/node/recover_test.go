package node

import (
	"crypto/rand"
	"errors"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/keelmq/keelmq/internal/storage/datadir"
)

func TestRecoverEndsOnAFullDisk(t *testing.T) {
	t.Parallel()
	disk := vfs.NewMem()
	dir, err := datadir.Open(disk, "data")
	if err == nil {
		_, err = dir.Identity("a", rand.Reader)
		err = errors.Join(err, dir.SetCluster(1, "a"), dir.Close())
	}
	if err != nil {
		t.Fatal(err)
	}
	full := errorfs.Wrap(disk, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if op.Kind == errorfs.OpFileWrite && strings.Contains(op.Path, "MANIFEST") {
			return syscall.ENOSPC
		}
		return nil
	}))
	done := make(chan error, 1)
	go func() {
		_, err := Recover(full, "data", true)
		done <- err
	}()
	select {
	case err := <-done:
		if !errors.Is(err, syscall.ENOSPC) {
			t.Errorf("got %v", err)
		}
	case <-time.After(failedCloseTimeout + 10*time.Second):
		t.Error("the recovery hangs")
	}
}
