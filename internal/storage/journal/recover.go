package journal

import (
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"
)

// maxCarryBytes is the size up to which Open copies the last segment's entries into the new segment.
const maxCarryBytes = 256 << 10

// start reads and checks the whole journal, then opens a new segment and sets the high-water mark to it.
func (j *Journal) start(truncateEnd bool, logger *slog.Logger) error {
	obsolete, torn, err := j.verify()
	if j.highWaterDamaged {
		logger.Warn("the journal's high-water mark is damaged, so this start may mistake damage to the last write for a torn write",
			"file", j.fs.PathJoin(j.dir, highWaterName))
	}
	if damage, ok := errors.AsType[*DamageError](err); ok && truncateEnd {
		err = j.truncateDamagedEnd(damage, logger)
	} else if err == nil {
		err = j.resume(obsolete, torn, logger)
	}
	if err != nil {
		return err
	}
	return j.replaceHighWater(j.currentHighWater())
}

// verify is the read-only part of start. It returns the files to remove, and whether the last write is torn.
func (j *Journal) verify() (obsolete []string, torn bool, err error) {
	if j.highWater, j.highWaterDamaged, err = readHighWater(j.fs, j.dir); err != nil {
		return nil, false, err
	}
	if obsolete, err = j.findSegments(0); err == nil && len(j.segments) > 0 {
		torn, err = j.findEnd(j.newest())
	}
	if err == nil {
		err = j.checkHighWater()
	}
	if err == nil {
		err = j.replayAll()
	}
	return obsolete, torn && err == nil, err
}

func (j *Journal) replayAll() error {
	var position int64
	for _, s := range j.segments {
		s.start = position
		if err := j.replay(s); err != nil {
			return err
		}
		position += s.end
	}
	return nil
}

func (j *Journal) removeObsolete(obsolete []string) error {
	// If the last process was killed, its renames may be only in the page cache. Make them durable before removing
	// anything.
	if err := j.syncDir(); err != nil {
		return err
	}
	for _, path := range obsolete {
		if err := j.remove(path); err != nil {
			return err
		}
	}
	return nil
}

// resume continues an undamaged journal in a new segment.
func (j *Journal) resume(obsolete []string, torn bool, logger *slog.Logger) (err error) {
	if err := j.removeObsolete(obsolete); err != nil {
		return err
	}
	if len(j.segments) == 0 {
		return j.startSegment(link{}, entryID{}, nil)
	}
	last := j.newest()
	if j.writer, err = j.openWriter(last, last.path); err != nil {
		return err
	}
	if torn {
		logger.Warn("cut the journal's last write, which is not whole and is not known to have been synced",
			"file", last.path, "offset", last.end, "last_index", j.Last())
	}
	// A segment with a torn write is kept, so that an operator can see what was cut off.
	if torn || last.end > min(maxCarryBytes, j.segmentBytes/2) {
		return j.rollWithLastBatch()
	}
	first := j.index.firstFrom(last)
	entries, err := j.Entries(first, j.Last()+1, math.MaxInt)
	if err != nil {
		return err
	}
	term, _ := j.index.term(first - 1)
	return j.replace(1, last.link, entryID{first - 1, term}, entries)
}

// rollWithLastBatch starts a new segment whose header holds a copy of the last batch. Syncing that batch in place
// would not be enough: after a failed sync, Linux still serves pages from its cache that it will never write.
func (j *Journal) rollWithLastBatch() error {
	s := j.newest()
	if s.lastBatch.offset == 0 {
		return j.roll(j.index.last, nil) // a header was synced before its file got its name
	}
	previous := s.lastBatch.previous
	entries, err := j.Entries(previous.index+1, j.Last()+1, math.MaxInt)
	if err != nil {
		return err
	}
	s.end = s.lastBatch.offset
	j.batch--
	return j.roll(previous, entries)
}

// findSegments follows the links back from the newest segment. It returns the obsolete files: spares, segments
// that no link leads to, and the segment numbered skip.
func (j *Journal) findSegments(skip uint64) (obsolete []string, err error) {
	names, err := j.fs.List(j.dir)
	if err != nil {
		return nil, fmt.Errorf("list the journal: %w", err)
	}
	slices.Sort(names)
	var newer *segment
	for _, name := range slices.Backward(names) {
		path := j.fs.PathJoin(j.dir, name)
		if _, ok := parseName(name, spareSuffix); ok {
			obsolete = append(obsolete, path)
		}
		number, ok := parseName(name, segmentSuffix)
		if !ok {
			continue
		}
		if number == skip || newer != nil && number > newer.link.number {
			obsolete = append(obsolete, path)
			continue
		}
		s := &segment{number: number, path: path}
		if newer != nil {
			if number < newer.link.number {
				return nil, j.missing(newer.link.number)
			}
			s.end = int64(newer.link.end)
		}
		if s.link, err = j.readLink(s); err != nil {
			return nil, err
		}
		j.segments = append(j.segments, s)
		newer = s
	}
	slices.Reverse(j.segments)
	return obsolete, nil
}

func (j *Journal) missing(number uint64) error {
	return &DamageError{Path: j.path(number, segmentSuffix), Found: "the file is missing"}
}

func (j *Journal) readLink(s *segment) (link, error) {
	r, err := openReader(j.fs, s, sectorBytes)
	if err != nil {
		return link{}, err
	}
	defer r.close()
	p, err := r.preamble()
	if err == nil && (p.link.number >= s.number || p.link.end > math.MaxInt64) {
		err = r.damage("an impossible link to the previous file")
	}
	return p.link, err
}

// findEnd sets the end of the newest segment to that of its last whole batch,
// and reports whether part of another follows.
func (j *Journal) findEnd(s *segment) (torn bool, err error) {
	r, err := openReader(j.fs, s, math.MaxInt64)
	if err != nil {
		return false, err
	}
	defer r.close()
	var want uint64  // the batch that starts at s.end
	bad := int64(-1) // the first sector that does not continue the log
	for offset := int64(0); ; offset += sectorBytes {
		raw, err := r.raw(offset)
		if err != nil {
			return false, err
		}
		if raw == nil {
			break
		}
		found, valid := parseSector(raw, s.number, offset)
		if offset == 0 {
			want = found.batch
		}
		if bad < 0 && (!valid || found.batch != want || found.first() != (offset == s.end)) {
			bad = offset
		}
		torn = torn || found.batch == want
		switch {
		case bad < 0 && found.last():
			s.end, torn = offset+sectorBytes, false
			want++
		case bad >= 0 && (s.end == 0 || valid && found.batch > want):
			return false, &DamageError{Path: s.path, Offset: bad, Found: "a bad sector in a batch that was synced"}
		}
	}
	return torn, nil
}

// replay adds a segment's batches to the index.
func (j *Journal) replay(s *segment) error {
	r, err := openReader(j.fs, s, s.end)
	if err != nil {
		return err
	}
	defer r.close()
	for r.next == 0 || r.next < s.end {
		s.lastBatch.offset = r.next
		p, err := r.preamble()
		if err != nil {
			return err
		}
		if s.lastBatch.previous = p.previous; p.kind == kindSeal {
			s.end, s.sealed = s.lastBatch.offset, true
			return j.missing(s.number + 1)
		}
		// A batch can reach back before the base when it supersedes entries of a released segment.
		if p.kind == kindHeader && s == j.segments[0] || p.previous.index < j.index.base.index {
			j.index.restart(p.previous)
		}
		// An empty batch cannot supersede entries, so it must follow the last entry.
		term, ok := j.index.term(p.previous.index)
		if !ok || term != p.previous.term || p.previous.index > math.MaxInt64 || !r.inBatch() && p.previous != j.index.last {
			return r.damage("entries that do not follow those before them")
		}
		for i := p.previous.index + 1; r.inBatch(); i++ {
			offset := r.offset()
			e, length, err := r.entryHeader()
			if err == nil {
				err = r.skip(length)
			}
			if err != nil {
				return err
			}
			j.index.add(entryID{i, e.Term}, s, offset)
		}
		j.state, j.batch = p.state, r.current.batch
	}
	return nil
}
