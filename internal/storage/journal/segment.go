package journal

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"
)

const (
	segmentSuffix = ".seg"
	spareSuffix   = ".spare"
	maxSpares     = 4

	writeCategory vfs.DiskWriteCategory = "journal"
)

// segment is one file of the journal.
type segment struct {
	number uint64
	path   string
	link   link
	start  int64 // the bytes before it, counted from an arbitrary origin
	end    int64 // offset after its last batch
	// sealed is set if Open read the segment's seal. That happens only if the next segment is missing.
	sealed bool
	// lastBatch describes the last batch that Open found in the segment.
	lastBatch struct {
		offset   int64
		previous entryID
	}
}

func (j *Journal) path(number uint64, suffix string) string {
	return j.fs.PathJoin(j.dir, fmt.Sprintf("%016x%s", number, suffix))
}

func parseName(name, suffix string) (uint64, bool) {
	digits, ok := strings.CutSuffix(name, suffix)
	number, err := strconv.ParseUint(digits, 16, 63)
	return number, ok && err == nil && number > 0 && digits == fmt.Sprintf("%016x", number)
}

func (j *Journal) newest() *segment { return j.segments[len(j.segments)-1] }

// startSegment creates a segment and directs later writes to it. The caller closes the previous segment's file.
func (j *Journal) startSegment(after link, previous entryID, entries []Entry) error {
	s := &segment{number: 1, link: after}
	if len(j.segments) > 0 {
		s.number, s.start = j.newest().number+1, j.position()
	}
	s.number = max(s.number, j.highWater.segment+1) // a lost segment's number is not used again
	s.path = j.path(s.number, segmentSuffix)
	spare := j.path(s.number, spareSuffix)
	if n := len(j.spares); n > 0 {
		spare, j.spares = j.spares[n-1], j.spares[:n-1]
	}
	w, err := j.openWriter(s, spare)
	if err != nil {
		return err
	}
	w.buf, w.fillLimit = j.writer.buf, j.segmentBytes
	j.writer = w
	j.segments = append(j.segments, s)
	if err := j.write(preamble{kind: kindHeader, link: after, state: j.state, previous: previous}, entries); err != nil {
		return err
	}
	if err := j.fs.Rename(spare, s.path); err != nil {
		return fmt.Errorf("name a journal file: %w", err)
	}
	return j.syncDir()
}

func (j *Journal) openWriter(s *segment, path string) (writer, error) {
	file, err := j.fs.OpenReadWrite(path, writeCategory)
	if err != nil {
		return writer{}, fmt.Errorf("open a journal file: %w", err)
	}
	info, err := file.Stat()
	if err != nil {
		return writer{}, errors.Join(fmt.Errorf("open a journal file: %w", err), file.Close())
	}
	return writer{file: file, segment: s, fileBytes: info.Size(), direct: setDirect(file, true)}, nil
}

// roll continues the log in a new segment, and seals the old one. The new header holds entries, which follow the
// entry previous.
func (j *Journal) roll(previous entryID, entries []Entry) (err error) {
	old, sealBatch := j.writer, j.batch+1
	j.writer.file = nil
	defer func() { err = errors.Join(err, old.file.Close()) }()
	if err := j.startSegment(link{old.segment.number, uint64(old.segment.end)}, previous, entries); err != nil {
		return err
	}
	old.fillLimit = 0
	old.begin(sealBatch)
	old.putPreamble(preamble{kind: kindSeal, state: j.state, previous: previous})
	_, err = old.finish()
	return err
}

// replace starts a segment that takes the place of the newest n segments, and then removes those.
func (j *Journal) replace(n int, after link, previous entryID, entries []Entry) error {
	if err := j.closeFile(); err != nil {
		return err
	}
	keep := len(j.segments) - n
	if err := j.startSegment(after, previous, entries); err != nil {
		return err
	}
	for _, s := range j.segments[keep : keep+n] {
		if err := j.remove(s.path); err != nil {
			return err
		}
	}
	j.segments = append(j.segments[:keep], j.newest())
	return j.syncDir()
}

// retire keeps a released segment as a spare file, or removes it. It syncs the directory after each segment.
// Otherwise a crash could keep an older segment and lose a newer one, and Open would take that gap for damage.
func (j *Journal) retire(s *segment) error {
	if len(j.spares) == maxSpares || s.end < j.segmentBytes/2 || s.end > 2*j.segmentBytes {
		if err := j.remove(s.path); err != nil {
			return err
		}
		return j.syncDir()
	}
	spare := j.path(s.number, spareSuffix)
	if err := j.fs.Rename(s.path, spare); err != nil {
		return fmt.Errorf("recycle a journal file: %w", err)
	}
	j.spares = append(j.spares, spare)
	return j.syncDir()
}

func (j *Journal) remove(path string) error {
	if err := j.fs.Remove(path); err != nil {
		return fmt.Errorf("remove a journal file: %w", err)
	}
	return nil
}

func (j *Journal) closeFile() error {
	file := j.writer.file
	if file == nil {
		return nil
	}
	j.writer.file = nil
	return file.Close()
}

func (j *Journal) syncDir() error { return syncDir(j.fs, j.dir) }

func syncDir(fs vfs.FS, path string) error {
	dir, err := fs.OpenDir(path)
	if err == nil {
		err = errors.Join(dir.Sync(), dir.Close())
	}
	if err != nil {
		return fmt.Errorf("sync directory %s: %w", path, err)
	}
	return nil
}
