package store

import (
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
)

const manyFlushes = 2000

// flushNumber replaces the one value in a store.
func flushNumber(t *testing.T, db *Pebble, n uint64) {
	batch := db.NewBatch(0)
	must(t, errors.Join(batch.Set(storedKey, binary.BigEndian.AppendUint64(nil, n), storedValue), batch.Commit(), db.Flush()))
}

func TestManifestFollowsTheFilesAndNotTheirHistory(t *testing.T) {
	cfg := configIn("store")
	cfg.FS = vfs.NewMem()
	db, err := OpenPebble(cfg)
	must(t, err)
	for n := range uint64(manyFlushes) {
		flushNumber(t, db, n)
	}
	must(t, db.Close())

	names, err := cfg.FS.List(cfg.Dir)
	must(t, err)
	var total int64
	for _, name := range names {
		if strings.HasPrefix(name, "MANIFEST-") {
			info, err := cfg.FS.Stat(cfg.FS.PathJoin(cfg.Dir, name))
			must(t, err)
			total += info.Size()
		}
	}
	// Pebble keeps the one before, too.
	if total == 0 || total > 140<<10 {
		t.Errorf("the manifests of one value have %d bytes", total)
	}
}

func TestPowerCutWhileTheManifestIsReplacedLosesNothingFlushed(t *testing.T) {
	type cut struct {
		disk    vfs.FS
		flushed uint64
	}
	var (
		disk   = vfs.NewCrashableMem()
		chance = rand.New(rand.NewPCG(1, 2))

		mu      sync.Mutex
		flushed uint64
		cuts    []cut
	)
	cfg := configIn("store")
	cfg.FS = errorfs.Wrap(disk, errorfs.InjectorFunc(func(op errorfs.Op) error {
		mu.Lock()
		defer mu.Unlock()
		if flushed > 0 && strings.Contains(op.Path, "marker.") {
			for _, percent := range []int{0, 50, 50, 50, 100} {
				cuts = append(cuts, cut{disk.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: percent, RNG: chance}), flushed})
			}
		}
		return nil
	}))
	db, err := OpenPebble(cfg)
	must(t, err)
	for n := uint64(1); n <= manyFlushes; n++ {
		flushNumber(t, db, n)
		mu.Lock()
		flushed = n
		mu.Unlock()
	}
	must(t, db.Close())
	if len(cuts) == 0 {
		t.Fatal("the manifest was never replaced")
	}

	for _, c := range cuts {
		cfg.FS = c.disk
		db, err := OpenPebble(cfg)
		must(t, err)
		value, err := db.Get(storedKey)
		must(t, errors.Join(err, db.Close()))
		if len(value) < 8 || binary.BigEndian.Uint64(value) < c.flushed {
			t.Fatalf("%d was flushed, and the store has %.8x", c.flushed, value)
		}
	}
}
