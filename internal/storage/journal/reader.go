package journal

import (
	"errors"
	"fmt"
	"io"

	"github.com/cockroachdb/pebble/v2/vfs"
)

const readWindowBytes = 128 << 10

// DamageError reports synced data that is missing or no longer what was written.
type DamageError struct {
	Path   string
	Offset int64
	Found  string
}

func (e *DamageError) Error() string {
	return fmt.Sprintf("journal file %s is damaged at offset %d (%s): restore the data directory from a backup, rebuild this node from the rest of its cluster, or copy out what is intact with keelmq check --salvage",
		e.Path, e.Offset, e.Found)
}

// reader yields the payload of a segment's batches, checking each sector.
type reader struct {
	file    vfs.File
	segment *segment
	limit   int64 // nothing is read at or beyond this offset

	window   []byte
	windowAt int64

	current sector
	rest    []byte // unread payload of the current sector
	next    int64  // offset of the sector after it
}

func openReader(fs vfs.FS, s *segment, limit int64) (*reader, error) {
	file, err := fs.Open(s.path)
	if err != nil {
		return nil, fmt.Errorf("read the journal: %w", err)
	}
	return &reader{file: file, segment: s, limit: limit}, nil
}

// close ignores errors, because nothing was written.
func (r *reader) close() { _ = r.file.Close() }

// raw returns the unchecked sector at offset, or nil if the file ends before it does.
func (r *reader) raw(offset int64) ([]byte, error) {
	if offset > r.limit-sectorBytes {
		return nil, nil
	}
	if offset < r.windowAt || offset+sectorBytes > r.windowAt+int64(len(r.window)) {
		// The window starts small and doubles, as most reads are short.
		want := int(min(max(2*int64(len(r.window)), 4*sectorBytes), readWindowBytes, r.limit-offset))
		if cap(r.window) < want {
			r.window = make([]byte, want)
		}
		n, err := r.file.ReadAt(r.window[:want], offset)
		if err != nil && !errors.Is(err, io.EOF) {
			return nil, fmt.Errorf("read journal file %s at offset %d: %w", r.segment.path, offset, err)
		}
		r.window, r.windowAt = r.window[:n], offset
		if n < sectorBytes {
			return nil, nil
		}
	}
	return r.window[offset-r.windowAt:][:sectorBytes], nil
}

// step moves to the next sector, whichever batch it belongs to.
func (r *reader) step() error {
	offset := r.next
	r.next += sectorBytes
	raw, err := r.raw(offset)
	if err != nil {
		return err
	}
	if raw == nil {
		return r.damage("the file ends too soon")
	}
	s, valid := parseSector(raw, r.segment.number, offset)
	if !valid {
		return r.damage("a wrong checksum")
	}
	r.current, r.rest = s, raw[sectorHeaderBytes:][:s.used]
	return nil
}

// load moves to the next sector, which must start the next batch or continue this one.
func (r *reader) load(newBatch bool) error {
	want, known := r.current.batch, r.next > 0
	if newBatch {
		want++
	}
	if err := r.step(); err != nil {
		return err
	}
	if r.current.first() != newBatch || known && r.current.batch != want {
		return r.damage("a batch out of sequence")
	}
	return nil
}

// seek moves to an offset that a reader or writer gave for the start of an entry.
func (r *reader) seek(offset int64) error {
	r.next = offset - offset%sectorBytes
	if err := r.step(); err != nil {
		return err
	}
	return r.skip(max(0, int(offset%sectorBytes)-sectorHeaderBytes))
}

// offset is where the next payload byte lies, or the boundary before it.
func (r *reader) offset() int64 {
	return r.next - payloadBytes + int64(r.current.used-len(r.rest))
}

// inBatch reports whether the current batch has unread payload.
func (r *reader) inBatch() bool { return len(r.rest) > 0 || !r.current.last() }

// take returns up to n bytes, valid until the next call.
func (r *reader) take(n int) ([]byte, error) {
	if !r.inBatch() {
		return nil, r.damage("a batch that ends too soon")
	}
	if len(r.rest) == 0 {
		if err := r.load(false); err != nil {
			return nil, err
		}
	}
	part := r.rest[:min(n, len(r.rest))]
	r.rest = r.rest[len(part):]
	return part, nil
}

func (r *reader) read(p []byte) error {
	for len(p) > 0 {
		part, err := r.take(len(p))
		if err != nil {
			return err
		}
		p = p[copy(p, part):]
	}
	return nil
}

func (r *reader) skip(n int) error {
	for n > 0 {
		part, err := r.take(n)
		if err != nil {
			return err
		}
		n -= len(part)
	}
	return nil
}

// damage returns an error that points at the current sector.
func (r *reader) damage(found string) error {
	return &DamageError{Path: r.segment.path, Offset: r.next - sectorBytes, Found: found}
}
