package space

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/keelmq/keelmq/internal/storage/store"
)

// compactions is what a Disk knows of the store's compactions, which run one at a time.
type compactions struct {
	// floorBytes is the room that the current one must leave. It is zero until that one has written enough to be checked.
	floorBytes atomic.Int64
	// stoppedAt is when one was last stopped for lack of room.
	stoppedAt atomic.Pointer[time.Time]
	// giveUp ends the reclaimer's wait for a compaction, which Pebble would try again without end.
	giveUp atomic.Pointer[context.CancelFunc]
}

// compactionRetryDelay is the pause after a compaction was stopped. Pebble itself makes none.
const compactionRetryDelay = time.Second

var errNoRoomForSnapshot = errors.New("the disk has no room for a snapshot beside this node's data: free some space, or empty the data directory so that the node joins anew")

func (d *Disk) CompactionBegan() { d.compactions.floorBytes.Store(0) }

// CheckCompaction lets a compaction use half of the room even on a disk that is fuller than its share allows,
// since only a compaction can empty such a disk.
func (d *Disk) CheckCompaction() error {
	m, c := d.Measure(), &d.compactions
	room := d.RoomBytes(m)
	c.floorBytes.CompareAndSwap(0, max(m.ReserveBytes/StepShare, min(m.ReserveBytes/CompactionShare, room/2)))
	if room >= c.floorBytes.Load() {
		return nil
	}
	if before := c.stoppedAt.Swap(new(d.cfg.Scheduler.Now())); before == nil || d.since(*before) > time.Minute {
		d.cfg.Logger.Warn("a compaction of the store waits for room: consume or purge messages, or free some space")
	}
	if giveUp := c.giveUp.Load(); giveUp != nil {
		(*giveUp)()
	}
	return store.ErrStopCompaction
}

// CompactSparingly reports whether compactions should write as little, and free as much, as they can.
func (d *Disk) CompactSparingly() bool {
	stopped := d.compactions.stoppedAt.Load()
	return d.Short() || stopped != nil && d.since(*stopped) < time.Minute
}

// CompactionDelay returns how long the next compaction must wait, if one has ever been stopped.
func (d *Disk) CompactionDelay() (delay time.Duration, stopped bool) {
	at := d.compactions.stoppedAt.Load()
	if at == nil {
		return 0, false
	}
	return compactionRetryDelay - d.since(*at), true
}

// OnStoppedCompaction sets the function that is called when a compaction is stopped for lack of room.
func (d *Disk) OnStoppedCompaction(giveUp context.CancelFunc) { d.compactions.giveUp.Store(&giveUp) }

// CheckSnapshot fails if a snapshot that is arriving would take the last of the disk.
func (d *Disk) CheckSnapshot() error {
	if m := d.Measure(); d.RoomBytes(m) < m.ReserveBytes/CompactionShare {
		return errNoRoomForSnapshot
	}
	return nil
}
