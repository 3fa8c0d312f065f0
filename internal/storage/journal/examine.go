package journal

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// Report is what Examine could read of a journal that is not open.
type Report struct {
	// Entries is in index order. Damage leaves gaps.
	Entries []Entry
	// First and Last are the range of indexes that the journal should hold.
	First, Last uint64
	State       State
	// Damage starts with the error that Open would return, and goes on with any other damage.
	Damage []*DamageError
	// OpenEnded is set if entries after Last may have been lost too.
	OpenEnded bool
	// Torn is set if the last write is not whole, and the high-water mark does not say that it was synced.
	Torn bool
	// HighWaterDamaged is set if a slot of the high-water mark is damaged, which does not stop Open.
	HighWaterDamaged bool
	// Unfetched is the index that Journal.Lost would return.
	Unfetched uint64
}

// Examine reads a journal past any damage, and changes nothing. To save memory it
// leaves out the Data of the entries before from.
func Examine(fs vfs.FS, dir string, from uint64) (*Report, error) {
	j := &Journal{fs: fs, dir: dir}
	_, torn, err := j.verify()
	if err == nil && len(j.segments) == 0 {
		err = &DamageError{Path: dir, Found: "it has no files"}
	}
	r := &Report{First: math.MaxUint64, Torn: torn, HighWaterDamaged: j.highWaterDamaged}
	if err != nil {
		damage, ok := errors.AsType[*DamageError](err)
		if !ok {
			return nil, err
		}
		r.Damage, r.OpenEnded = append(r.Damage, damage), true
		// The links between segments cannot be trusted, so read every file. An obsolete file does no harm, because
		// it only repeats entries.
		if j.segments, err = j.listSegments(); err != nil {
			return nil, err
		}
	}
	for _, s := range j.segments {
		if err := r.scan(fs, s, from); err != nil {
			return nil, err
		}
	}
	r.First = min(r.First, r.Last+1)
	if h := j.highWater; len(r.Damage) > 0 && (len(j.segments) == 0 || j.newest().number <= h.segment) && r.Last < h.last.index {
		r.Last, r.OpenEnded = h.last.index, true
	}
	if lost := j.highWater.lost; j.index.last.before(lost) {
		r.Unfetched = lost.index
	}
	return r, nil
}

// listSegments returns every segment file, ignoring the links. It sets each segment's end to the file's size,
// which limits the length that a damaged entry can claim.
func (j *Journal) listSegments() (segments []*segment, err error) {
	names, err := j.fs.List(j.dir)
	if err != nil {
		return nil, fmt.Errorf("list the journal: %w", err)
	}
	slices.Sort(names)
	for _, name := range names {
		number, ok := parseName(name, segmentSuffix)
		if !ok {
			continue
		}
		path := j.fs.PathJoin(j.dir, name)
		info, err := j.fs.Stat(path)
		if err != nil {
			return nil, fmt.Errorf("list the journal: %w", err)
		}
		segments = append(segments, &segment{number: number, path: path, end: info.Size()})
	}
	return segments, nil
}

// scan reads each batch of a segment whose first sector is intact, up to the batch's end or its first damage.
func (rep *Report) scan(fs vfs.FS, s *segment, from uint64) error {
	r, err := openReader(fs, s, s.end)
	if err != nil {
		return err
	}
	defer r.close()
	sealed, whole := false, false
	for offset := int64(0); ; offset += sectorBytes {
		raw, err := r.raw(offset)
		if err != nil {
			return err
		}
		if raw == nil {
			break
		}
		found, valid := parseSector(raw, s.number, offset)
		if !valid || !found.first() {
			continue
		}
		r.next, r.current.batch = offset, found.batch-1
		kind, err := rep.readBatch(r, from)
		sealed, whole = kind == kindSeal, err == nil
		if damage, ok := errors.AsType[*DamageError](err); ok {
			if !slices.ContainsFunc(rep.Damage, func(d *DamageError) bool { return d.Path == damage.Path }) {
				rep.Damage = append(rep.Damage, damage)
			}
		} else if err != nil {
			return err
		}
	}
	// Each file overwrites this result, so the newest file decides. A seal in that file means that a later file is
	// missing.
	rep.OpenEnded = len(rep.Damage) > 0 && (sealed || !whole)
	return nil
}

func (rep *Report) readBatch(r *reader, from uint64) (batchKind, error) {
	p, err := r.preamble()
	if err != nil {
		return 0, err
	}
	for len(rep.Entries) > 0 && rep.Entries[len(rep.Entries)-1].Index > p.previous.index {
		rep.Entries = rep.Entries[:len(rep.Entries)-1]
	}
	rep.State, rep.Last, rep.First = p.state, p.previous.index, min(rep.First, p.previous.index+1)
	for r.inBatch() {
		e, length, err := r.entryHeader()
		if err != nil {
			return p.kind, err
		}
		rep.Last++
		if e.Index = rep.Last; e.Index < from {
			err = r.skip(length)
		} else {
			e.Data = make([]byte, length)
			err = r.read(e.Data)
		}
		if err != nil {
			return p.kind, err
		}
		rep.Entries = append(rep.Entries, e)
	}
	return p.kind, nil
}
