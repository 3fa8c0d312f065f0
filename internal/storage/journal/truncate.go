package journal

import (
	"log/slog"
	"math"
)

// Lost returns the last entry that was lost when Open truncated a damaged end. It returns zeros once the log again
// ends with that entry, a later one, or one of a later term.
func (j *Journal) Lost() (index, term uint64) { return j.highWater.lost.index, j.highWater.lost.term }

// truncateDamagedEnd opens a journal without its damaged end, and records the last lost entry in the high-water
// mark. If the damage is not at the end, it returns the damage and changes nothing.
func (j *Journal) truncateDamagedEnd(damage *DamageError, logger *slog.Logger) error {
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
	// A seal in the last remaining segment reports that the next segment is missing. That is the loss which is
	// being handled here, so it is not an error.
	if err != nil && (len(j.segments) == 0 || !j.newest().sealed) {
		return err
	}

	// The lost batches may have changed the term or the vote, so take the state from the high-water mark. Keep the
	// older commit index, which must not point past the remaining entries.
	commit := j.state.Commit
	j.state = h.state
	j.state.Commit = commit
	if h.lost.before(h.last) {
		h.lost = h.last
	}
	// Record the loss before removing anything. Otherwise a crash could leave a journal that looks whole, with no
	// record that entries are missing.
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

// isAtEnd reports whether nothing was written beyond the high-water mark, and no batch starts after the damage. If
// so, truncating the journal destroys no batch that a salvage could have read.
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
