package format_test

import (
	"archive/zip"
	"bytes"
	"crypto/rand"
	"errors"
	"flag"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/storage/datadir"
	"github.com/keelmq/keelmq/internal/storage/raftlog"
	"github.com/keelmq/keelmq/internal/storage/record"
	"github.com/keelmq/keelmq/internal/storage/store"
	"github.com/keelmq/keelmq/server"
)

var release = flag.String("write", "", "keep this build's fixture as testdata/`VERSION`.zip")

// unreleased names the fixture of a format that no release has yet. It is the only one that may be written again.
const unreleased = "unreleased"

// A fixture holds these two.
const dataName, backupName = "data", "backup.keelmq"

// An era says where a specimen lies. It starts the names of the specimen's destinations.
const flushed, unapplied = "store", "journal"

// TestThisBuildWritesAFixture keeps the writer working between releases.
func TestThisBuildWritesAFixture(t *testing.T) {
	t.Parallel()
	archive := writeFixture(t)
	t.Run("fresh", func(t *testing.T) { checkFixture(t, archive) })
	if *release == "" || t.Failed() {
		return
	}
	must(t, os.MkdirAll("testdata", 0o755))
	mode := os.O_EXCL // what a release has written is never replaced
	if *release == unreleased {
		mode = os.O_TRUNC
	}
	file, err := os.OpenFile(filepath.Join("testdata", *release+".zip"), os.O_WRONLY|os.O_CREATE|mode, 0o644)
	must(t, err)
	_, err = file.Write(archive)
	must(t, errors.Join(err, file.Close()))
}

// writeFixture returns a data directory and a backup of it. The journal is closed cleanly, and the
// store is swapped for an earlier copy, so that a start has entries to apply as it has after a crash.
func writeFixture(t *testing.T) []byte {
	root, saved := t.TempDir(), t.TempDir()
	dir := filepath.Join(root, dataName)
	storeDir := filepath.Join(dir, "store")

	withBroker(t, dir, func(broker *server.Server) { writeSpecimens(t, broker, flushed) }, writersSettings)
	interrupt(t, dir)
	must(t, os.CopyFS(saved, os.DirFS(storeDir)))
	withBroker(t, dir, func(broker *server.Server) { writeSpecimens(t, broker, unapplied) }, writersSettings)
	interrupt(t, dir)
	must(t, errors.Join(os.RemoveAll(storeDir), os.CopyFS(storeDir, os.DirFS(saved))))

	withBroker(t, copyOf(t, dir), func(broker *server.Server) {
		status, backup := request(t, broker, http.MethodPost, "/backup")
		if status != http.StatusOK {
			t.Fatalf("the backup failed: %s", backup)
		}
		must(t, os.WriteFile(filepath.Join(root, backupName), backup, 0o600))
	})
	var archive bytes.Buffer
	w := zip.NewWriter(&archive)
	must(t, errors.Join(w.AddFS(os.DirFS(root)), w.Close()))
	return archive.Bytes()
}

func copyOf(t *testing.T, dir string) string {
	to := t.TempDir()
	must(t, os.CopyFS(to, os.DirFS(dir)))
	return to
}

func withBroker(t *testing.T, dir string, use func(*server.Server), moreSettings ...string) {
	t.Helper()
	broker, err := startBroker(t, dir, moreSettings...)
	must(t, err)
	use(broker)
	must(t, broker.Close())
}

func writeSpecimens(t *testing.T, broker *server.Server, era string) {
	for _, s := range specimens {
		own := s.plan(connect(t, broker, era+"."+s.name))
		if own.write(); own.amend != nil && era == unapplied {
			own.amend()
			s.plan(connect(t, broker, flushed+"."+s.name)).amend()
		}
	}
}

// interrupt adds what only a crash at the right moment leaves: the first part of a large message, and a commit and
// a topic's removal that are not carried out. It adds changes of membership too, which a lone broker never makes,
// and repeats the switch, which would otherwise be only in the store.
func interrupt(t *testing.T, path string) {
	dir, err := datadir.Open(vfs.Default, path)
	must(t, err)
	id, err := dir.Identity("", rand.Reader)
	must(t, err)
	kv := openPebble(t, dir.Store())
	s, err := store.Open(kv, 0)
	must(t, err)
	log, err := raftlog.Open(raftlog.Config{
		FS: vfs.Default, Dir: dir.Journal(), ID: id.RaftID, Applied: raftlog.Applied(s.Applied()), Send: func(raftlog.Message) {},
	})
	must(t, err)
	var progress raftlog.Progress
	commit := func(err error) {
		for must(t, err); ; {
			progress, err = log.Advance()
			must(t, err)
			for _, e := range progress.Committed {
				must(t, s.Apply(store.Applied{Index: e.Index, Term: e.Term, Membership: e.Membership}, e.Data))
			}
			if !progress.More {
				return
			}
		}
	}
	commit(nil)
	state, err := s.Load()
	must(t, err)
	ops := record.Record{&record.Part{Blob: record.BlobID(state.LastPosition + 1), Content: []byte("never finished")}}
	for _, row := range state.Transactions {
		if row.Committed = row.XID.Branch == decided || row.XID.Branch == local; row.Committed {
			if row.XID.Branch == local {
				row.XID = model.XID{}
			}
			ops = append(ops, record.SaveRow(&row))
		}
	}
	for _, row := range slices.Backward(state.RetainedEntries) {
		if row.Removed = strings.HasSuffix(row.Topic, ".removed"); row.Removed {
			ops = append(ops, record.SaveRow(&row))
			break
		}
	}
	// The next start would write this, and the copy of the store is taken before that.
	for _, row := range state.Sessions {
		if row.OfflineSince == 0 && strings.HasSuffix(row.ClientID, ".other") {
			row.OfflineSince, row.Interrupted = time.Now().UnixMilli(), true
			ops = append(ops, record.SaveRow(&row))
		}
	}
	commit(log.Propose(progress.Term, ops.Encode()))
	commit(log.Propose(progress.Term, state.Format().SwitchRecord().Encode()))
	learner := raftlog.Member{ID: progress.Term, Name: "learner", Address: "127.0.0.1:1"}
	commit(log.AddLearner(learner))
	commit(log.Remove(learner.ID))
	must(t, errors.Join(s.WriteOut(), s.Flush(), log.Close(), kv.Close(), dir.Close()))
}

func openPebble(t *testing.T, dir string) *store.Pebble {
	kv, err := store.OpenPebble(store.PebbleConfig{
		FS: vfs.Default, Dir: dir, MemoryBytes: 24 << 20, Logger: slog.New(slog.DiscardHandler), Failed: func(err error) { t.Error(err) },
	})
	must(t, err)
	return kv
}
