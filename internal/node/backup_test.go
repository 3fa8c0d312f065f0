package node

import (
	"io"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/keelmq/keelmq/internal/storage/store"
)

// slowCheckpoints is Pebble, with a call before each checkpoint and a channel that tells of Close.
type slowCheckpoints struct {
	pebbleDatabases
	Database
	before func() error
	closed chan struct{}
}

func (s *slowCheckpoints) Open(cfg store.PebbleConfig) (_ Database, err error) {
	s.Database, err = s.pebbleDatabases.Open(cfg)
	return s, err
}

func (s *slowCheckpoints) Checkpoint(string) error { return s.before() }

func (s *slowCheckpoints) Close() error {
	close(s.closed)
	return s.Database.Close()
}

// Pebble panics if it is used after Close.
func TestCloseWaitsForTheCheckpointOfABackup(t *testing.T) {
	t.Parallel()
	cfg, db := loneConfig(vfs.NewMem(), "data"), &slowCheckpoints{closed: make(chan struct{})}
	cfg.Environment = productionEnvironment(cfg)
	cfg.Environment.Databases = db
	n, err := Open(cfg)
	must(t, err)
	stopped := make(chan error)
	db.before = func() error {
		go func() { stopped <- n.Close() }()
		<-n.Done()
		select {
		case <-db.closed:
			t.Error("the database was closed during a checkpoint")
		case <-time.After(500 * time.Millisecond):
		}
		return io.ErrClosedPipe
	}
	if err := n.Backup(t.Context(), io.Discard, nil); err == nil {
		t.Error("the backup succeeded without its checkpoint")
	}
	must(t, <-stopped)
}
