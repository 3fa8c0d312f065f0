package node

import (
	"context"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/keelmq/keelmq/internal/broker/activemq"
	"github.com/keelmq/keelmq/watchdog"
)

func TestWatchdogNamesAStoreThatCannotFlush(t *testing.T) {
	const memoryBytes = 64 << 20
	logger := slog.New(slog.DiscardHandler)
	stalled, report := context.WithTimeout(t.Context(), time.Minute)
	defer report()
	var named atomic.Bool
	w, err := watchdog.New(watchdog.Config{Timeout: 500 * time.Millisecond, NoDump: true, Logger: logger, OnStall: []func(watchdog.Stall){
		func(s watchdog.Stall) {
			if s.Component == "store" && s.PathName == "flush" {
				named.Store(true)
				report()
			}
		},
	}})
	if err != nil {
		t.Fatal(err)
	}
	fs := errorfs.Wrap(vfs.Default, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if op.Kind == errorfs.OpCreate && strings.HasSuffix(op.Path, ".sst") {
			<-stalled.Done()
		}
		return nil
	}))
	// The first entries of the log are flushed once it has been quiet.
	n, err := Open(Config{FS: fs, Dir: t.TempDir(), MemoryBytes: memoryBytes, Broker: activemq.DefaultConfig(memoryBytes), Logger: logger, Watchdog: w})
	if err != nil {
		t.Fatal(err)
	}
	w.Start()
	<-stalled.Done()
	w.Stop()
	if err := n.Close(); err != nil || !named.Load() {
		t.Errorf("the store was named: %t; the node closed with %v", named.Load(), err)
	}
}
