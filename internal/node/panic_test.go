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
	return Config{FS: fs, Dir: dir, MemoryBytes: memoryBytes, Broker: activemq.DefaultConfig(memoryBytes), Logger: slog.New(slog.DiscardHandler)}
}

func openLone(t *testing.T, fs vfs.FS) *Node {
	n, err := Open(loneConfig(fs, t.TempDir()))
	must(t, err)
	t.Cleanup(func() { n.Close() })
	_, err = n.Lead(t.Context())
	must(t, err)
	return n
}

func wantInternalError(t *testing.T, n *Node) {
	t.Helper()
	<-n.Done()
	if err := n.Close(); err == nil || !strings.Contains(err.Error(), "internal error: on purpose") {
		t.Errorf("the node stopped with %v", err)
	}
}

func TestPanicInASelectorStopsOnlyTheBroker(t *testing.T) {
	n := openLone(t, vfs.Default)
	level := record.Level{Queue: 1000}
	n.driver.mu.Lock()
	n.driver.inbox.unlogged = append(n.driver.inbox.unlogged, &record.Put{
		Slots: []record.Slot{{Level: level, Place: record.Place{Position: 1}}}, Header: record.EncodeHeader(new(model.Header)),
	})
	n.driver.inbox.reads = append(n.driver.inbox.reads, record.Read{
		Level: level, To: record.Place{Position: 2}, Filter: func(*model.Header, model.Position) bool { panic("on purpose") },
	})
	n.driver.mu.Unlock()
	n.store.wake.Notify()
	wantInternalError(t, n)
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
	n := openLone(t, disk)
	disk.armed.Store(true)
	wantInternalError(t, n)
}
