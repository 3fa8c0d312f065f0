package node

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/keelmq/keelmq/internal/storage/backup"
)

// Backup streams all that had committed on this node when it was called. It works
// from a checkpoint, so a slow reader costs the broker disk and nothing else. Only
// one call may run at a time.
func (n *Node) Backup(ctx context.Context, w io.Writer, withHashes bool) (err error) {
	fs := n.cfg.FS
	dir := fs.PathJoin(n.dir.Outgoing(), "backup")
	defer func() { err = errors.Join(err, fs.RemoveAll(dir)) }()
	manifest := backup.Manifest{Broker: n.BrokerName(), Taken: n.now().UTC().Truncate(time.Second), WithoutHashes: !withHashes}
	if err = fs.RemoveAll(dir); err == nil {
		err = n.store.checkpoint(dir)
	}
	if err != nil {
		return fmt.Errorf("take a checkpoint: %w", err)
	}
	return backup.Write(ctx, w, fs, dir, manifest)
}
