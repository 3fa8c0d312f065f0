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

// runBallast keeps some space to itself on a disk that is getting full. If another program then takes
// all the rest, the node deletes the ballast, and so can start, take acknowledgements and compact.
func (e *Engine) runBallast() error {
	var failed time.Time
	return e.every(diskCheckPeriod, func() error {
		m := e.space.latest.Load()
		bytes := m.reserveBytes / ballastShare
		if e.dropBallast(m) || m.freeBytes > ballastReserves*m.reserveBytes ||
			e.space.roomBytes(m) < m.reserveBytes+bytes || time.Since(failed) < ballastRetryDelay {
			return nil
		}
		if err := e.writeBallast(bytes); err != nil {
			failed = time.Now()
			e.cfg.Logger.Warn("cannot set space aside for a full disk", "error", err)
		}
		return nil
	})
}

func (e *Engine) ballastPath() string { return e.cfg.FS.PathJoin(e.cfg.Dir, ballastName) }

// dropBallast deletes the ballast if the disk needs its space, or has plenty. It reports whether that is so.
func (e *Engine) dropBallast(m *measurement) bool {
	needed := m.freeBytes < m.reserveBytes/ballastShare
	if !needed && m.freeBytes <= (ballastReserves+1)*m.reserveBytes {
		return false
	}
	if _, err := e.cfg.FS.Stat(e.ballastPath()); err == nil && e.cfg.FS.Remove(e.ballastPath()) == nil && needed {
		e.cfg.Logger.Warn("the disk has almost no space left, so the broker uses what it had set aside: consume or purge messages, or free some space")
		e.wakeDiskWatch.notify()
	}
	return true
}

// writeBallast writes random bytes, since a file system that compresses would give zeros no space.
func (e *Engine) writeBallast(bytes int64) error {
	fs, path := e.cfg.FS, e.ballastPath()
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
