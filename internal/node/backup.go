package node

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/storage/backup"
)

// Backup streams all that had committed on this node when it was called. It works
// from a checkpoint, so a slow reader costs the broker disk and nothing else. Only
// one call may run at a time. The backup leaves out what needs a power that is not among powers.
func (n *Node) Backup(ctx context.Context, w io.Writer, powers []model.Power) (err error) {
	fs := n.cfg.FS
	dir := fs.PathJoin(n.dir.Outgoing(), "backup")
	defer func() { err = errors.Join(err, fs.RemoveAll(dir)) }()
	manifest := backup.Manifest{Broker: n.BrokerName(), Taken: n.now().UTC().Truncate(time.Second)}
	manifest.WithoutHashes, manifest.WithoutAudit = !slices.Contains(powers, model.SettingsPower), !slices.Contains(powers, model.AuditPower)
	if err = fs.RemoveAll(dir); err == nil {
		err = n.store.checkpoint(dir)
	}
	if err != nil {
		return fmt.Errorf("take a checkpoint: %w", err)
	}
	return backup.Write(ctx, w, fs, dir, manifest)
}
