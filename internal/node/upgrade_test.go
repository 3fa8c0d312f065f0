package node

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/keelmq/keelmq/internal/broker"
	"github.com/keelmq/keelmq/internal/storage/journal"
	"github.com/keelmq/keelmq/internal/storage/record"
)

// upgrade asks the leader for the switch, and asks again if leadership moves.
func upgrade(t *testing.T, nodes ...*Node) (err error) {
	t.Helper()
	onLeader(t, nodes, func(term *Term) bool {
		err = term.driver.node.Upgrade(t.Context(), func() error {
			ctx, committed := context.WithCancel(term.ctx)
			defer committed()
			term.Call(func(b *broker.Broker) { b.SwitchFormat(committed) })
			<-ctx.Done()
			return nil
		})
		return term.ctx.Err() == nil
	})
	return err
}

func formatFile(t *testing.T, fs vfs.FS) string {
	file, err := fs.Open("data/FORMAT")
	must(t, err)
	text, err := io.ReadAll(file)
	must(t, errors.Join(err, file.Close()))
	return string(text)
}

func TestCrashAtAnyStepOfTheSwitchLeavesNothingNewUnderTheOldFormat(t *testing.T) {
	t.Parallel()
	disk, random := vfs.NewCrashableMem(), rand.New(rand.NewPCG(1, 1))
	var mu sync.Mutex
	var switching atomic.Bool
	var survivors []vfs.FS
	crash := func() {
		mu.Lock()
		defer mu.Unlock()
		for _, percent := range []int{0, 50, 100} {
			survivors = append(survivors, disk.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: percent, RNG: random}))
		}
	}
	n := openOn(t, errorfs.Wrap(format1Data(t, disk), errorfs.InjectorFunc(func(op errorfs.Op) error {
		if switching.Load() && op.Kind.ReadOrWrite() == errorfs.OpIsWrite && !strings.Contains(op.Path, "store") {
			crash()
		}
		return nil
	})), nil)
	wantFormat(t, record.Format1, n)
	switching.Store(true)
	must(t, upgrade(t, n))
	switching.Store(false)
	crash()
	must(t, n.Close())

	var outcomes []record.Format
	for _, fs := range survivors {
		remains, err := journal.Examine(fs, "data/journal", 0)
		must(t, err)
		stored := slices.ContainsFunc(remains.Entries, func(e journal.Entry) bool { return e.Kind == 0 && record.EncodedFormat(e.Data) == record.Format2 })
		if stored && formatFile(t, fs) != "KeelMQ data format 2\n" {
			t.Fatalf("the journal has the switch, and FORMAT says %q", formatFile(t, fs))
		}
		n := openOn(t, fs, nil)
		if _, err := fs.Stat("data/FORMAT.new"); !errors.Is(err, os.ErrNotExist) {
			t.Errorf("a start left FORMAT.new, which keeps the older release out (%v)", err)
		}
		outcomes = append(outcomes, n.DataFormat())
		if !stored {
			must(t, upgrade(t, n))
		}
		wantFormat(t, record.Format2, n)
		must(t, n.Close())
	}
	if outcomes[0] != record.Format1 || outcomes[len(outcomes)-1] != record.Format2 {
		t.Errorf("the crashes do not span the switch: they left the formats %v", outcomes)
	}
}

func TestSwitchReachesEveryDirectoryAndOutlastsARecovery(t *testing.T) {
	t.Parallel()
	disks := []vfs.FS{format1Data(t, vfs.NewMem()), vfs.NewMem(), vfs.NewMem()}
	nodes := openCluster(t, disks...)
	must(t, upgrade(t, nodes...))
	wantFormat(t, record.Format2, nodes...)
	for _, n := range nodes {
		must(t, n.Close())
	}
	_, err := Recover(disks[0], "data", true)
	must(t, err)
	// The new nodes get the switch in a snapshot.
	wantFormat(t, record.Format2, openCluster(t, disks[0], vfs.NewMem(), vfs.NewMem())...)
}

func TestMemberThatIsDownHoldsUpTheSwitch(t *testing.T) {
	t.Parallel()
	nodes := openCluster(t, format1Data(t, vfs.NewMem()), vfs.NewMem(), vfs.NewMem())
	must(t, nodes[2].Close())
	for _, n := range nodes[:2] {
		eventually(t, "the others have noticed", func() bool { return !n.ClusterStatus().Members[2].Connected })
	}
	if err := upgrade(t, nodes[:2]...); err == nil || !strings.Contains(err.Error(), `node "c" is out of touch`) {
		t.Errorf("the switch ended with %v", err)
	}
	wantFormat(t, record.Format1, nodes[:2]...)
}

// That is what a restore leaves if a crash cuts it short as it writes FORMAT.
func TestStartRaisesAFormatFileThatIsBehindTheStore(t *testing.T) {
	t.Parallel()
	fs := vfs.NewMem()
	n := openOn(t, fs, nil)
	wantFormat(t, record.Format2, n)
	must(t, errors.Join(n.Close(), fs.Rename("data/FORMAT", "data/FORMAT.new")))
	wantFormat(t, record.Format2, openOn(t, fs, nil))
}
