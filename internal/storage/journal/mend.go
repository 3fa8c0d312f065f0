package journal

import (
	"log/slog"
	"math"
)

// Lost returns the last of the entries that damage has taken from a mended journal.
// It returns zeros once the log ends with that entry, a later one, or one of a later term.
func (j *Journal) Lost() (index, term uint64) { return j.highWater.lost.index, j.highWater.lost.term }

// mend starts a journal without its damaged end, and notes in the high-water mark what was lost.
// It returns the damage if that is anywhere else.
func (j *Journal) mend(damage *DamageError, logger *slog.Logger) error {
	if atEnd, err := j.isAtEnd(damage); err != nil {
		return err
	} else if !atEnd {
		return damage
	}
	h, skip := j.highWater, uint64(0)
	if len(j.segments) == 0 || j.newest().number == h.segment && j.newest().end == 0 {
		skip = h.segment // it has no whole batch
	}
	j.segments, j.index, j.state = nil, index{}, State{}
	obsolete, err := j.findSegments(skip)
	if err == nil && len(j.segments) > 0 {
		_, err = j.findEnd(j.newest())
	}
	if err == nil {
		err = j.replayAll()
	}
	// A seal in the last segment that is left only tells again of the loss of the next.
	if err != nil && (len(j.segments) == 0 || !j.newest().sealed) {
		return err
	}

	// The term and the vote may have changed in what was lost. The commit index must not pass the entries.
	commit := j.state.Commit
	j.state = h.state
	j.state.Commit = commit
	if h.lost.before(h.last) {
		h.lost = h.last
	}
	// The loss is noted first. Otherwise a crash could leave a journal that looks whole and has forgotten it.
	if err := j.replaceHighWater(h); err != nil {
		return err
	}
	logger.Warn("the end of the journal is damaged, and this node goes on without it",
		"file", damage.Path, "offset", damage.Offset, "found", damage.Found, "last_index", j.Last(), "synced_index", h.last.index)
	if err := j.removeObsolete(obsolete); err != nil {
		return err
	}
	if len(j.segments) == 0 {
		return j.startSegment(link{}, entryID{}, nil)
	}
	if j.writer, err = j.openWriter(j.newest(), j.newest().path); err != nil {
		return err
	}
	return j.roll(j.index.last, nil)
}

// isAtEnd reports whether the mark covers all that was written, and no batch starts after the damage.
// To cut the journal there then destroys no batch that a salvage could have read.
func (j *Journal) isAtEnd(damage *DamageError) (bool, error) {
	files, err := j.listSegments()
	if err != nil || damage.Path != j.path(j.highWater.segment, segmentSuffix) {
		return false, err
	}
	if len(files) == 0 {
		return true, nil
	}
	s := files[len(files)-1]
	if s.number != j.highWater.segment {
		return s.number < j.highWater.segment, nil
	}
	r, err := openReader(j.fs, s, math.MaxInt64)
	if err != nil {
		return false, err
	}
	defer r.close()
	for offset := damage.Offset + sectorBytes; ; offset += sectorBytes {
		raw, err := r.raw(offset)
		if raw == nil {
			return err == nil, err
		}
		if found, valid := parseSector(raw, s.number, offset); valid && (found.first() || uint64(offset) >= j.highWater.end) {
			return false, nil
		}
	}
}
