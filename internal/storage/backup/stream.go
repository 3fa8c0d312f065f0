// Package backup copies what a broker holds into a stream, builds a data directory
// from such a stream, and checks and salvages a directory that is not in use.
//
// A backup is a line such as "KeelMQ backup 2\n" and then frames. The number is the
// data format of the store that was copied. Integers are big-endian.
//
//	size
//	   1  kind: 'm' manifest (JSON), 'r' a record of the log, 'e' the end, 'x' why the broker gave up
//	   4  length
//	   n  payload
//	   4  CRC-32C of the whole stream up to here, without the earlier checksums
//
// The records build the store from nothing. So a backup holds only live data, and
// does not depend on the database's file format.
package backup

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"hash/crc32"
	"io"
	"strings"
	"time"

	"github.com/keelmq/keelmq/internal/storage/record"
)

// Manifest describes a backup.
type Manifest struct {
	Broker string    `json:"broker"`
	Taken  time.Time `json:"taken"`
	// Messages is an estimate, for showing progress.
	Messages int64 `json:"messages"`
	// WithoutHashes puts stand-ins for the hashes of passwords into the live settings.
	WithoutHashes bool `json:"withoutHashes,omitzero"`
	// WithoutAudit leaves out the audit trail.
	WithoutAudit bool `json:"withoutAudit,omitzero"`
}

const (
	formatLine = "KeelMQ backup %d\n"
	// maxLineBytes is more than that line takes, and less than any backup.
	maxLineBytes = 24
	// maxFrameBytes is above the largest record, which is a topic's retained message.
	maxFrameBytes = 1 << 30
	bufferBytes   = 256 << 10
)

type frameKind byte

const (
	manifestFrame frameKind = 'm'
	recordFrame   frameKind = 'r'
	endFrame      frameKind = 'e'
	failureFrame  frameKind = 'x'
)

func newChecksum() hash.Hash32 { return crc32.New(crc32.MakeTable(crc32.Castagnoli)) }

type frameWriter struct {
	out *bufio.Writer
	sum hash.Hash32
}

func newFrameWriter(w io.Writer, format record.Format) *frameWriter {
	f := &frameWriter{bufio.NewWriterSize(w, bufferBytes), newChecksum()}
	fmt.Fprintf(f.out, formatLine, format) // a bufio.Writer keeps its error for the next write
	return f
}

func (f *frameWriter) write(kind frameKind, payload []byte) error {
	both := io.MultiWriter(f.sum, f.out)
	_, _ = both.Write(binary.BigEndian.AppendUint32([]byte{byte(kind)}, uint32(len(payload))))
	_, _ = both.Write(payload)
	_, err := f.out.Write(f.sum.Sum(nil))
	return err
}

type frameReader struct {
	in     *bufio.Reader
	sum    hash.Hash32
	offset int64
}

// openStream reads up to the first record.
func openStream(r io.Reader) (f *frameReader, m Manifest, err error) {
	f = &frameReader{in: bufio.NewReaderSize(r, bufferBytes), sum: newChecksum()}
	start, err := f.in.Peek(maxLineBytes)
	var found int
	_, _ = fmt.Sscanf(string(start), formatLine, &found) // the line is compared in full below
	line := fmt.Sprintf(formatLine, found)
	switch text := string(start); {
	case err != nil && !errors.Is(err, io.EOF):
		return nil, m, fmt.Errorf("read the backup: %w", err)
	case text == "":
		return nil, m, errors.New("the backup is empty")
	case strings.HasPrefix(text, "\x1f\x8b"):
		return nil, m, errors.New("the backup is compressed with gzip: unpack it first, or pipe it in")
	case found < 1 || !strings.HasPrefix(text, line):
		return nil, m, errors.New("this is not a KeelMQ backup, or it was copied as text")
	case found > int(record.NewestFormat):
		return nil, m, fmt.Errorf("the backup has format %d and this KeelMQ reads up to %d: use the newer KeelMQ that took it", found, record.NewestFormat)
	}
	_, _ = f.in.Discard(len(line)) // they are in the buffer
	f.offset = int64(len(line))
	payload, err := f.next(manifestFrame)
	if err == nil {
		err = json.Unmarshal(payload, &m)
	}
	return f, m, err
}

// next returns a payload that belongs to the caller, or io.EOF at the proper end.
func (f *frameReader) next(want frameKind) ([]byte, error) {
	head, err := f.read(5)
	if err != nil {
		return nil, err
	}
	kind, length := frameKind(head[0]), int(binary.BigEndian.Uint32(head[1:]))
	if length > maxFrameBytes || length < 0 {
		return nil, f.damaged()
	}
	rest, err := f.read(length + crc32.Size)
	if err != nil {
		return nil, err
	}
	payload := rest[:length]
	f.sum.Write(head)
	f.sum.Write(payload)
	if f.sum.Sum32() != binary.BigEndian.Uint32(rest[length:]) {
		return nil, f.damaged()
	}
	f.offset += int64(len(head) + len(rest))
	switch {
	case kind == want:
		return payload, nil
	case kind == failureFrame:
		return nil, fmt.Errorf("the broker could not finish the backup: %s", payload)
	case kind != endFrame || want != recordFrame:
		return nil, f.damaged()
	}
	if _, err = f.in.ReadByte(); err == nil {
		err = fmt.Errorf("other data follows the end of the backup, at byte %d", f.offset)
	}
	return nil, err
}

// read returns the next n bytes. It allocates only as data arrives, because a damaged length is detected only by
// the checksum that follows.
func (f *frameReader) read(n int) (data []byte, err error) {
	if n <= bufferBytes {
		data = make([]byte, n)
		_, err = io.ReadFull(f.in, data)
	} else if data, err = io.ReadAll(io.LimitReader(f.in, int64(n))); err == nil && len(data) < n {
		err = io.EOF
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return nil, fmt.Errorf("the backup is cut short or damaged after byte %d", f.offset)
	} else if err != nil {
		return nil, fmt.Errorf("read the backup: %w", err)
	}
	return data, nil
}

func (f *frameReader) damaged() error {
	return fmt.Errorf("the backup is damaged after byte %d", f.offset)
}
