package store

import (
	"bytes"
	"context"
	"slices"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// ErrStopCompaction is the error with which a file system may refuse a compaction's write. Pebble then deletes
// what that compaction has written and tries again later, without failing. If the refused write is short, the store
// may repeat it at once, and the file system must then accept it.
var ErrStopCompaction = pebble.ErrCancelledCompaction

// IsFlush reports whether a file of this category is written by a flush.
func IsFlush(category vfs.DiskWriteCategory) bool { return category == "pebble-memtable-flush" }

// IsCompaction reports whether a file of this category is written by a compaction.
func IsCompaction(category vfs.DiskWriteCategory) bool {
	return category == "pebble-compaction" || category == "pebble-blob-file-rewrite"
}

// Range is the keys from low to high.
type Range struct{ low, high []byte }

// Ranges splits the key space into ranges whose tables take about maxBytes each.
func (p *Pebble) Ranges(maxBytes int64) (ranges []Range) {
	type table struct {
		last  []byte
		bytes uint64
	}
	var tables []table
	diskShort := p.diskShort()
	for _, level := range p.db.DebugCurrentVersion().Levels {
		for t := range level.All() {
			size := t.Size
			if !diskShort {
				size += t.EstimatedReferenceSize() // the compaction may copy the values too
			}
			tables = append(tables, table{t.Largest().UserKey, size})
		}
	}
	slices.SortFunc(tables, func(a, b table) int { return bytes.Compare(a.last, b.last) })
	low, gathered := []byte{0}, int64(0)
	for _, t := range tables {
		if gathered += int64(t.bytes); gathered >= maxBytes && bytes.Compare(low, t.last) < 0 {
			ranges = append(ranges, Range{low, t.last})
			low, gathered = append(bytes.Clone(t.last), 0), 0
		}
	}
	return append(ranges, Range{low, []byte{0xff}})
}

// Compact frees the disk space of the deleted keys in a range.
func (p *Pebble) Compact(ctx context.Context, r Range) error {
	return damageIn(p.dir, p.db.Compact(ctx, r.low, r.high, false))
}

// CompactIfDue makes Pebble look for a compaction that is due. By itself Pebble looks only after a flush or a compaction.
// An idle store would then keep the value files that were too new to rewrite at that time.
func (p *Pebble) CompactIfDue() {
	_ = p.db.NewSnapshot().Close() // Pebble looks when its oldest snapshot closes, which cannot fail
}
