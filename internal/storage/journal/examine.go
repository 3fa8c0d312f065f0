package journal

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// Remains is what can be read of a journal that is not open.
type Remains struct {
	// Entries rise by index. Damage leaves gaps.
	Entries []Entry
	// First and Last are the indexes that the journal shows it should hold.
	First, Last uint64
	State       State
	// Damage is why Open would refuse the journal, and whatever else was found.
	Damage []*DamageError
	// OpenEnded is set if entries after Last may have been lost too.
	OpenEnded bool
	// Torn is set if the last write is not whole, and the high-water mark does not say that it was synced.
	Torn bool
	// Unfetched is what Journal.Lost would return as its index.
	Unfetched uint64
}

// Examine reads a journal past any damage, and changes nothing. To save memory it
// leaves out the Data of the entries before from.
func Examine(fs vfs.FS, dir string, from uint64) (*Remains, error) {
	j := &Journal{fs: fs, dir: dir}
	_, torn, err := j.verify()
	if err == nil && len(j.segments) == 0 {
		err = &DamageError{Path: dir, Found: "it has no files"}
	}
	r := &Remains{First: math.MaxUint64, Torn: torn}
	if err != nil {
		damage, ok := errors.AsType[*DamageError](err)
		if !ok {
			return nil, err
		}
		r.Damage, r.OpenEnded = append(r.Damage, damage), true
		// The links cannot be trusted. A file that they would pass over only repeats entries.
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

// listSegments ends each segment with its file, which bounds the length that an entry can claim.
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

// scan reads every batch of a segment whose first sector is whole, as far as it goes.
func (m *Remains) scan(fs vfs.FS, s *segment, from uint64) error {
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
		kind, err := m.readBatch(r, from)
		sealed, whole = kind == kindSeal, err == nil
		if damage, ok := errors.AsType[*DamageError](err); ok {
			if !slices.ContainsFunc(m.Damage, func(d *DamageError) bool { return d.Path == damage.Path }) {
				m.Damage = append(m.Damage, damage)
			}
		} else if err != nil {
			return err
		}
	}
	// The newest file decides. A seal says that a later one is gone.
	m.OpenEnded = len(m.Damage) > 0 && (sealed || !whole)
	return nil
}

func (m *Remains) readBatch(r *reader, from uint64) (batchKind, error) {
	p, err := r.preamble()
	if err != nil {
		return 0, err
	}
	for len(m.Entries) > 0 && m.Entries[len(m.Entries)-1].Index > p.previous.index {
		m.Entries = m.Entries[:len(m.Entries)-1]
	}
	m.State, m.Last, m.First = p.state, p.previous.index, min(m.First, p.previous.index+1)
	for r.inBatch() {
		e, length, err := r.entryHeader()
		if err != nil {
			return p.kind, err
		}
		m.Last++
		if e.Index = m.Last; e.Index < from {
			err = r.skip(length)
		} else {
			e.Data = make([]byte, length)
			err = r.read(e.Data)
		}
		if err != nil {
			return p.kind, err
		}
		m.Entries = append(m.Entries, e)
	}
	return p.kind, nil
}
