package node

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

// runBallast sets some space aside, in a file, on a disk that is getting full. If another program then takes
// all the rest, the node deletes that file, and so can still start, store acknowledgements and compact.
func (d *disk) runBallast() error {
	var failed time.Time
	return d.every(diskCheckPeriod, d.newSignal(), func() error {
		m := d.latest.Load()
		bytes := m.reserveBytes / ballastShare
		if d.dropBallast(m) || m.freeBytes > ballastReserves*m.reserveBytes ||
			d.roomBytes(m) < m.reserveBytes+bytes || d.since(failed) < ballastRetryDelay {
			return nil
		}
		if err := d.writeBallast(bytes); err != nil {
			failed = d.now()
			d.logger.Warn("cannot set space aside for a full disk", "error", err)
		}
		return nil
	})
}

func (d *disk) ballastPath() string { return d.fs.PathJoin(d.dataDir, ballastName) }

// dropBallast deletes the ballast if the disk needs its space, or has plenty of space.
// It reports whether the disk is in one of those two states.
func (d *disk) dropBallast(m *measurement) bool {
	needed := m.freeBytes < m.reserveBytes/ballastShare
	if !needed && m.freeBytes <= (ballastReserves+1)*m.reserveBytes {
		return false
	}
	if _, err := d.fs.Stat(d.ballastPath()); err == nil && d.fs.Remove(d.ballastPath()) == nil && needed {
		d.logger.Warn("the disk has almost no space left, so the broker uses what it had set aside: consume or purge messages, or free some space")
		d.remeasure.Notify()
	}
	return true
}

// writeBallast writes random bytes, since a file system that compresses would give zeros no space.
func (d *disk) writeBallast(bytes int64) error {
	fs, path := d.fs, d.ballastPath()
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
