package node

import (
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/keelmq/keelmq/internal/broker/activemq"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/storage/record"
)

func loneConfig(fs vfs.FS, dir string) Config {
	const memoryBytes = 64 << 20
	return Config{FS: fs, Dir: dir, MemoryBytes: memoryBytes, Core: activemq.DefaultConfig(memoryBytes), Logger: slog.New(slog.DiscardHandler)}
}

func openLone(t *testing.T, fs vfs.FS) *Engine {
	e, err := Open(loneConfig(fs, t.TempDir()))
	must(t, err)
	t.Cleanup(func() { e.Close() })
	_, err = e.Lead(t.Context())
	must(t, err)
	return e
}

func wantInternalError(t *testing.T, e *Engine) {
	t.Helper()
	<-e.Done()
	if err := e.Close(); err == nil || !strings.Contains(err.Error(), "internal error: on purpose") {
		t.Errorf("the node stopped with %v", err)
	}
}

func TestPanicInASelectorStopsOnlyTheBroker(t *testing.T) {
	e := openLone(t, vfs.Default)
	level := record.Level{Queue: 1000}
	e.driver.mu.Lock()
	e.driver.inbox.unlogged = append(e.driver.inbox.unlogged, &record.Put{
		Slots: []record.Slot{{Level: level, Place: record.Place{Position: 1}}}, Header: record.EncodeHeader(new(model.Header)),
	})
	e.driver.inbox.reads = append(e.driver.inbox.reads, record.Read{
		Level: level, To: record.Place{Position: 2}, Filter: func(*model.Header, model.Position) bool { panic("on purpose") },
	})
	e.driver.mu.Unlock()
	e.store.wake.Notify()
	wantInternalError(t, e)
}

// panickyDisk panics once when it is measured.
type panickyDisk struct {
	vfs.FS
	armed atomic.Bool
}

func (d *panickyDisk) GetDiskUsage(path string) (vfs.DiskUsage, error) {
	if d.armed.Swap(false) {
		panic("on purpose")
	}
	return d.FS.GetDiskUsage(path)
}

func TestPanicInTheBackgroundStopsOnlyTheBroker(t *testing.T) {
	disk := &panickyDisk{FS: vfs.Default}
	e := openLone(t, disk)
	disk.armed.Store(true)
	wantInternalError(t, e)
}
