package node

import (
	"fmt"
	"math"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/keelmq/keelmq/internal/broker"
	"github.com/keelmq/keelmq/internal/node/peer"
)

const (
	diskCheckPeriod = 100 * time.Millisecond
	// maxReserveBytes is the room below which sends wait, unless a third of the disk is less. It is
	// there for the acknowledgements, flushes and compactions without which nothing could be removed.
	maxReserveBytes = 512 << 20
	// diskLogDelay keeps a shortage out of the log if a flush or a compaction ends it at once.
	diskLogDelay = time.Second
	// minStartBytes is about what a start writes.
	minStartBytes = 1 << 20
	// sectorBytes is the least that a sync adds to the journal.
	sectorBytes = 4 << 10
)

// Shares of the reserve, as divisors. They make the broker's own files small on a small disk.
const (
	copyingShare    = 2  // the room below which core stops copying messages
	compactionShare = 4  // the room that a compaction, a snapshot or a large message must leave
	retainedShare   = 4  // the journal that is kept for members that lag, once room is short
	journalShare    = 8  // the journal that a start may have to replay
	ballastShare    = 8  // see runBallast
	stepShare       = 32 // a journal segment, and the least that is worth a flush or a compaction
)

// space tells how much room the disk has. Room is the free space less all that the node has
// taken on and not yet written. Between two measurements the counters keep it up to date, so
// no rate of writing can outrun it.
type space struct {
	// journaled and stored add up what has gone to the journal and to the store.
	journaled, stored atomic.Int64
	// flushed is the part of stored that has reached the disk for certain.
	flushed atomic.Int64
	// queued is the disk that uncommitted records and the store's inbox will take.
	queued atomic.Int64
	latest atomic.Pointer[measurement]
}

// measurement is the disk's figures, with the counters as they were just before.
type measurement struct{ freeBytes, reserveBytes, journaled, flushed int64 }

// measure takes a file system that cannot tell for a roomy one. A real failure shows in the next write.
func (e *Engine) measure() *measurement {
	m := &measurement{freeBytes: math.MaxInt64 / 2, reserveBytes: maxReserveBytes, journaled: e.space.journaled.Load(), flushed: e.space.flushed.Load()}
	if total, free := e.DiskSpace(); total > 0 {
		m.freeBytes, m.reserveBytes = free, min(maxReserveBytes, total/3)
	}
	return m
}

// stepBytes is the size of a journal segment, in whole sectors.
func (e *Engine) stepBytes() int64 {
	return max(16, e.space.latest.Load().reserveBytes/stepShare/sectorBytes) * sectorBytes
}

// DiskSpace returns the size of the data directory's file system and how much of it
// is free, or zeros if it cannot tell.
func (e *Engine) DiskSpace() (totalBytes, freeBytes int64) {
	usage, err := e.cfg.FS.GetDiskUsage(e.cfg.Dir)
	if err != nil {
		return 0, 0
	}
	return int64(usage.TotalBytes), int64(usage.AvailBytes)
}

// pendingBytes is what has been written since m, or has still to be written.
func (s *space) pendingBytes(m *measurement) int64 {
	return s.queued.Load() + s.journaled.Load() - m.journaled + s.stored.Load() - m.flushed
}

func (s *space) roomBytes(m *measurement) int64 { return m.freeBytes - s.pendingBytes(m) }

func (s *space) state() peer.Disk {
	m := s.latest.Load()
	switch room := s.roomBytes(m); {
	case room < m.reserveBytes/copyingShare:
		return peer.DiskCritical
	case room < m.reserveBytes:
		return peer.DiskFull
	}
	return peer.DiskOK
}

// short reports whether the node should give back all the space that it can.
func (s *space) short() bool {
	m := s.latest.Load()
	return s.roomBytes(m) < m.reserveBytes+m.reserveBytes/journalShare
}

// flushBytes is how much may wait for a flush. It shrinks as the disk fills, so that the estimate of room becomes exact.
func (m *measurement) flushBytes() int64 {
	return max(m.reserveBytes/stepShare, (m.freeBytes-m.reserveBytes)/4)
}

func (s *space) needsFlush() bool {
	return s.stored.Load()-s.flushed.Load() > s.latest.Load().flushBytes()
}

// crowded reports whether senders should wait for a flush. Without that wait, a burst
// would make a disk that has space count as full.
func (s *space) crowded() bool {
	m := s.latest.Load()
	return s.pendingBytes(m) > max(m.reserveBytes/journalShare, 2*m.flushBytes())
}

// shortage names the node with the fullest disk. The zero value means that every disk has room.
type shortage struct {
	state peer.Disk
	// node is empty on a lone broker.
	node string
	// reserveBytes is zero for another node.
	reserveBytes int64
}

func (s shortage) err() error {
	const remedy = "consume or purge messages, or free some space"
	switch {
	case s.state == peer.DiskOK:
		return nil
	case s.node == "":
		return fmt.Errorf("the broker's disk is full (less than %s free): %s", humanize.IBytes(uint64(s.reserveBytes)), remedy)
	case s.reserveBytes > 0:
		return fmt.Errorf("the disk is full on node %q (less than %s free): %s", s.node, humanize.IBytes(uint64(s.reserveBytes)), remedy)
	}
	return fmt.Errorf("the disk is full on node %q: %s there, or stop that node to go on without it", s.node, remedy)
}

// checkSpace brings e.shortage up to date, and wakes whoever can make room. The caller holds the lock.
func (e *Engine) checkSpace(uncommittedBytes int) {
	// An uncommitted record goes to the journal and then to the store.
	e.space.queued.Store(int64(2*uncommittedBytes + e.storeBytes))
	var worst shortage
	if state := e.space.state(); state != peer.DiskOK {
		worst = shortage{state: state, reserveBytes: e.space.latest.Load().reserveBytes}
		if e.cluster != nil {
			worst.node = e.cluster.Node
		}
	}
	if other := e.othersShortage.Load(); other != nil && other.state > worst.state {
		worst = *other
	}
	if worst != e.shortage {
		e.shortage = worst
		e.wakeDiskWatch.notify()
	}
	if e.space.needsFlush() {
		e.wakeFlusher.notify()
	}
}

// tellSpace starts each turn, so core acts on the room that the turn before has left.
func (t *Term) tellSpace(c *broker.Core) {
	if s := t.engine.shortage; s != t.shortage {
		t.shortage = s
		c.SetDiskFull(s.err())
		c.PauseCopying(s.state == peer.DiskCritical)
	}
	// A message is in the journal and in the store at once.
	m := t.engine.space.latest.Load()
	c.SetDiskRoom((t.engine.space.roomBytes(m) - m.reserveBytes/compactionShare) / 2)
}

// runDiskWatch measures the disk, and tells core and the log's reader of each change.
func (e *Engine) runDiskWatch() error {
	var logged, last string
	var since time.Time
	return e.everyOrWoken(diskCheckPeriod, e.wakeDiskWatch, func() error {
		m := e.measure()
		e.space.latest.Store(m)
		if e.cluster != nil {
			e.cluster.watchDisks()
		}
		now, reason := "", e.applySpace()
		if reason != nil {
			now = reason.Error()
		}
		if now != last {
			last, since = now, time.Now()
		}
		if now == logged || time.Since(since) < diskLogDelay {
			return nil
		}
		if logged = now; reason != nil {
			e.cfg.Logger.Warn("a disk is nearly full, so sends wait", "reason", reason, "free_here", humanize.IBytes(uint64(m.freeBytes)))
		} else {
			e.cfg.Logger.Info("the disk has room again")
		}
		return nil
	})
}

// applySpace gives core a turn if the latest measurement may matter to it, and returns why sends wait.
func (e *Engine) applySpace() error {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.checkRoom()
	if t := e.term; t != nil && t.core != nil && (t.shortage != e.shortage || t.core.Totals().BlockedBytes > 0) {
		t.turn(func(*broker.Core) {})
	}
	return e.shortage.err()
}
