package journal

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// highWater says how far the journal has been synced. It has a file of its own, so that damage to the end of a
// segment cannot destroy it too.
type highWater struct {
	segment, end uint64 // the newest segment's number, and the offset after its last synced batch
	last         entryID
	// lost is the last entry that was lost to damage. It is cleared once the log has reached that entry again.
	lost  entryID
	state State
}

const (
	// The name sorts before the segments. A program that copies a running journal in the order
	// of the names then gets a mark that is no newer than the segments.
	highWaterName  = "0000000000000000.highwater"
	highWaterBytes = 4 + 11*8
	highWaterSlots = 2
)

func (h *highWater) fields() [11]*uint64 {
	return [...]*uint64{
		&h.segment, &h.end, &h.last.index, &h.last.term, &h.lost.index, &h.lost.term,
		&h.state.Node, &h.state.Term, &h.state.Vote, &h.state.Commit, &h.state.Installing,
	}
}

func (h *highWater) encode(raw []byte) {
	for i, field := range h.fields() {
		le.PutUint64(raw[4+8*i:], *field)
	}
	le.PutUint32(raw, crc32.Checksum(raw[4:highWaterBytes], castagnoli))
}

func (h *highWater) decode(raw []byte) (valid bool) {
	for i, field := range h.fields() {
		*field = le.Uint64(raw[4+8*i:])
	}
	return le.Uint32(raw) == crc32.Checksum(raw[4:highWaterBytes], castagnoli)
}

// readHighWater returns the mark in the intact slot that reaches further. If no slot is intact it returns the zero
// mark, which any journal satisfies. It also reports whether any slot is damaged.
func readHighWater(fs vfs.FS, dir string) (newest highWater, damaged bool, err error) {
	file, err := fs.Open(fs.PathJoin(dir, highWaterName))
	if errors.Is(err, os.ErrNotExist) {
		return newest, false, nil
	} else if err != nil {
		return newest, false, fmt.Errorf("read the journal's high-water mark: %w", err)
	}
	defer file.Close() //nolint:errcheck // it was only read
	raw := make([]byte, highWaterSlots*sectorBytes)
	if _, err := file.ReadAt(raw, 0); err != nil && !errors.Is(err, io.EOF) {
		return newest, false, fmt.Errorf("read the journal's high-water mark: %w", err)
	}
	for slot := range highWaterSlots {
		var h highWater
		if !h.decode(raw[slot*sectorBytes:]) {
			damaged = true
		} else if h.segment > newest.segment || h.segment == newest.segment && h.end > newest.end {
			newest = h
		}
	}
	return newest, damaged, nil
}

// highWaterFile writes the mark. It never writes to the slot that it synced last, so at least that slot survives a
// power cut.
type highWaterFile struct {
	file     vfs.File
	slot     int64
	unsynced bool
	buf      [highWaterBytes]byte
}

// create replaces the file, atomically, by one that has h in each slot. The caller syncs the directory.
func (f *highWaterFile) create(fs vfs.FS, dir string, h highWater) (err error) {
	if err := f.close(); err != nil {
		return err
	}
	path := fs.PathJoin(dir, highWaterName)
	if f.file, err = fs.OpenReadWrite(path+spareSuffix, writeCategory); err != nil {
		f.file = nil
		return fmt.Errorf("create the journal's high-water mark: %w", err)
	}
	raw := make([]byte, highWaterSlots*sectorBytes)
	for slot := range highWaterSlots {
		h.encode(raw[slot*sectorBytes:])
	}
	if _, err = f.file.WriteAt(raw, 0); err == nil {
		err = f.file.SyncData()
	}
	if err == nil {
		err = fs.Rename(path+spareSuffix, path)
	}
	if err != nil {
		return fmt.Errorf("create the journal's high-water mark: %w", err)
	}
	return nil
}

func (f *highWaterFile) write(h highWater) error {
	h.encode(f.buf[:])
	if _, err := f.file.WriteAt(f.buf[:], f.slot*sectorBytes); err != nil {
		return fmt.Errorf("write the journal's high-water mark: %w", err)
	}
	f.unsynced = true
	return nil
}

func (f *highWaterFile) sync() error {
	if !f.unsynced {
		return nil
	}
	if err := f.file.SyncData(); err != nil {
		return fmt.Errorf("sync the journal's high-water mark: %w", err)
	}
	f.slot, f.unsynced = (f.slot+1)%highWaterSlots, false
	return nil
}

func (f *highWaterFile) close() error {
	file := f.file
	if *f = (highWaterFile{}); file == nil {
		return nil
	}
	return file.Close()
}

// currentHighWater returns the mark for everything that has been synced.
func (j *Journal) currentHighWater() highWater {
	h := highWater{segment: j.newest().number, end: uint64(j.newest().end), last: j.index.last, state: j.state}
	if h.last.before(j.highWater.lost) {
		h.lost = j.highWater.lost
	}
	return h
}

// raiseHighWater writes the mark after a batch has been synced. It syncs the mark only if the term or the vote has
// changed, because a node that lost those could vote twice in one term.
func (j *Journal) raiseHighWater() error {
	before := j.highWater.state
	j.highWater = j.currentHighWater()
	err := j.highWaterFile.write(j.highWater)
	if err == nil && (before.Term != j.state.Term || before.Vote != j.state.Vote) {
		err = j.highWaterFile.sync()
	}
	return err
}

func (j *Journal) replaceHighWater(h highWater) error {
	j.highWater = h
	if err := j.highWaterFile.create(j.fs, j.dir, h); err != nil {
		return err
	}
	return j.syncDir()
}

// SyncHighWater makes the high-water mark survive a power cut. It costs one sync if anything has been appended
// since the last call, and otherwise nothing. Call it when the journal is idle.
func (j *Journal) SyncHighWater() error {
	if j.err == nil {
		j.err = j.highWaterFile.sync()
	}
	return j.err
}

// checkHighWater reports damage if the segments end before the mark. A mark in an older segment is out of date and
// is ignored. A crash can leave such a mark, and so can a release that does not write the mark.
func (j *Journal) checkHighWater() error {
	h := j.highWater
	switch {
	case h.segment == 0:
	case len(j.segments) == 0 || j.newest().number < h.segment:
		return j.missing(h.segment)
	case j.newest().number == h.segment && uint64(j.newest().end) < h.end:
		return &DamageError{
			Path: j.newest().path, Offset: j.newest().end,
			Found: fmt.Sprintf("it was synced up to offset %d and entry %d, and that end is bad or missing", h.end, h.last.index),
		}
	}
	return nil
}
