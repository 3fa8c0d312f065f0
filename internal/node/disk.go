package node

import (
	"math"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/keelmq/keelmq/internal/node/peer"
	"github.com/keelmq/keelmq/internal/node/sched"
)

const (
	diskCheckPeriod = 100 * time.Millisecond
	// minStartBytes is about what a start writes.
	minStartBytes = 1 << 20
	// sectorBytes is the least that a sync adds to the journal.
	sectorBytes = 4 << 10
)

// Shares of the reserve, as divisors. They make the broker's own files small on a small disk.
const (
	copyingShare    = 2  // the room below which the broker stops copying messages
	compactionShare = 4  // the room that a compaction, a snapshot or a large message must leave
	retainedShare   = 4  // the journal that is kept for members that lag, once room is short
	journalShare    = 8  // the journal that a start may have to replay
	ballastShare    = 8  // see runBallast
	stepShare       = 32 // a journal segment, and the least that is worth a flush or a compaction
)

// disk knows how much room the data directory's disk has. Room is the free space, less all that the node has
// accepted and not yet written. Counters keep the room up to date between two measurements, however fast the writes.
//
// Sends wait once the room falls below the reserve. The reserve is left for the
// acknowledgements, flushes and compactions that it takes to remove messages.
type disk struct {
	*runner
	fs vfs.FS
	// remeasure asks for a new measurement at once.
	remeasure sched.Signal
	latest    atomic.Pointer[measurement]

	// journaled and stored add up what has gone to the journal and to the store.
	journaled, stored atomic.Int64
	// flushed is the part of stored that has reached the disk for certain.
	flushed atomic.Int64
	// queued is the disk that uncommitted records and the store's inbox will take.
	queued atomic.Int64

	compactions compactions
}

// measurement is the disk's figures, with the counters as they were just before.
type measurement struct{ freeBytes, reserveBytes, journaled, flushed int64 }

func newDisk(r *runner, fs vfs.FS) *disk { return &disk{runner: r, fs: fs, remeasure: r.newSignal()} }

// measure assumes plenty of room if the file system cannot tell. A real failure shows in the next write.
func (d *disk) measure() *measurement {
	m := &measurement{freeBytes: math.MaxInt64 / 2, reserveBytes: d.env.Tuning.ReserveBytes, journaled: d.journaled.Load(), flushed: d.flushed.Load()}
	if total, free := d.usage(); total > 0 {
		m.freeBytes, m.reserveBytes = free, min(m.reserveBytes, total/3)
	}
	return m
}

// DiskSpace returns the size of the data directory's file system and how much of it
// is free, or zeros if it cannot tell.
func (n *Node) DiskSpace() (totalBytes, freeBytes int64) { return n.disk.usage() }

func (d *disk) usage() (totalBytes, freeBytes int64) {
	usage, err := d.fs.GetDiskUsage(d.dataDir)
	if err != nil {
		return 0, 0
	}
	return int64(usage.TotalBytes), int64(usage.AvailBytes)
}

// stepBytes is the size of a journal segment, in whole sectors.
func (d *disk) stepBytes() int64 {
	return max(16, d.latest.Load().reserveBytes/stepShare/sectorBytes) * sectorBytes
}

// pendingBytes is what has been written since m, or has still to be written.
func (d *disk) pendingBytes(m *measurement) int64 {
	return d.queued.Load() + d.journaled.Load() - m.journaled + d.stored.Load() - m.flushed
}

func (d *disk) roomBytes(m *measurement) int64 { return m.freeBytes - d.pendingBytes(m) }

func (d *disk) state() peer.Disk {
	m := d.latest.Load()
	switch room := d.roomBytes(m); {
	case room < m.reserveBytes/copyingShare:
		return peer.DiskCritical
	case room < m.reserveBytes:
		return peer.DiskFull
	}
	return peer.DiskOK
}

// short reports whether the node should give back all the space that it can.
func (d *disk) short() bool {
	m := d.latest.Load()
	return d.roomBytes(m) < m.reserveBytes+m.reserveBytes/journalShare
}

// fitsEntries reports whether a follower has room for entries of the given size. The journal
// and the store each take a copy, and as much again must be left for removing the entries.
func (d *disk) fitsEntries(bytes int) bool {
	m := d.latest.Load()
	return d.roomBytes(m) >= m.reserveBytes/stepShare+4*int64(bytes)
}

// flushBytes is how much may wait for a flush. It shrinks as the disk fills, so that the estimate of room becomes exact.
func (m *measurement) flushBytes() int64 {
	return max(m.reserveBytes/stepShare, (m.freeBytes-m.reserveBytes)/4)
}

func (d *disk) needsFlush() bool {
	return d.stored.Load()-d.flushed.Load() > d.latest.Load().flushBytes()
}

// sendersAwaitFlush reports whether so much is pending that senders should wait for a flush.
// Pending bytes count against the room, so a burst could otherwise make a disk that has space look full.
func (d *disk) sendersAwaitFlush() bool {
	m := d.latest.Load()
	return d.pendingBytes(m) > max(m.reserveBytes/journalShare, 2*m.flushBytes())
}
