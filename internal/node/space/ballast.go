package space

import (
	"crypto/rand"
	"errors"
	"io"
	"os"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
)

const (
	// ballastName is a file in the data directory that only takes up space.
	ballastName = "BALLAST"
	// A ballast is written while less than ballastReserves times the reserve is free, which is always on a small disk.
	ballastReserves = 3
	// ballastRetryDelay is the pause after a ballast could not be written.
	ballastRetryDelay = time.Minute
)

// KeepBallast sets some space aside, in a file, on a disk that is getting full. If another program then takes all the
// rest, it deletes that file, so that the node can still start, store acknowledgements and compact. One goroutine calls it.
func (d *Disk) KeepBallast() {
	m := d.Latest.Load()
	bytes := m.ReserveBytes / ballastShare
	if d.DropBallast(m) || m.FreeBytes > ballastReserves*m.ReserveBytes ||
		d.RoomBytes(m) < m.ReserveBytes+bytes || d.since(d.ballastFailed) < ballastRetryDelay {
		return
	}
	if err := d.writeBallast(bytes); err != nil {
		d.ballastFailed = d.cfg.Scheduler.Now()
		d.cfg.Logger.Warn("cannot set space aside for a full disk", "error", err)
	}
}

func (d *Disk) ballastPath() string { return d.cfg.FS.PathJoin(d.cfg.Dir, ballastName) }

// DropBallast deletes the ballast if the disk needs its space, or has plenty of space.
// It reports whether the disk is in one of those two states.
func (d *Disk) DropBallast(m *Measurement) bool {
	needed := m.FreeBytes < m.ReserveBytes/ballastShare
	if !needed && m.FreeBytes <= (ballastReserves+1)*m.ReserveBytes {
		return false
	}
	if _, err := d.cfg.FS.Stat(d.ballastPath()); err == nil && d.cfg.FS.Remove(d.ballastPath()) == nil && needed {
		d.cfg.Logger.Warn("the disk has almost no space left, so the broker uses what it had set aside: consume or purge messages, or free some space")
		d.Remeasure.Notify()
	}
	return true
}

// writeBallast writes random bytes, since a file system that compresses would give zeros no space.
func (d *Disk) writeBallast(bytes int64) error {
	fs, path := d.cfg.FS, d.ballastPath()
	if info, err := fs.Stat(path); err == nil && info.Size() >= bytes {
		return nil
	} else if err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	file, err := fs.Create(path, vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	_, err = io.CopyN(file, rand.Reader, bytes)
	return errors.Join(err, file.Close())
}
