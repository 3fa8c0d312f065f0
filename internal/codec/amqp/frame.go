package amqp

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"sync"
)

// The protocol headers. Each side sends one before its SASL frames, and one before its other frames.
const (
	ProtocolHeader     = "AMQP\x00\x01\x00\x00"
	SASLProtocolHeader = "AMQP\x03\x01\x00\x00"
)

const (
	// FrameHeaderBytes is the size of a frame without a body.
	FrameHeaderBytes = 8
	// MinFrameBytes is the least that a peer may set as its largest frame, and MaxFrameBytes is the most that a Reader takes.
	MinFrameBytes = 512
	MaxFrameBytes = 64 << 10

	smallBufferBytes = 4 << 10
)

// FrameType tells SASL's frames from the others.
type FrameType uint8

// The types of frame.
const (
	AMQPType FrameType = iota
	SASLType
)

// Frame is a frame that has been read. One without a body only shows that the peer is alive.
type Frame struct {
	Type    FrameType
	Channel uint16
	Body    []byte
}

// ErrFraming marks a frame header that cannot be right. Nothing can be read after it.
var ErrFraming = errors.New("malformed AMQP frame")

// AppendFrameHeader starts a frame. SetFrameSize completes it.
func AppendFrameHeader(dst []byte, t FrameType, channel uint16) []byte {
	return append(dst, 0, 0, 0, FrameHeaderBytes, FrameHeaderBytes/4, byte(t), byte(channel>>8), byte(channel))
}

// SetFrameSize writes a frame's size into its header.
func SetFrameSize(frame []byte, size int) { binary.BigEndian.PutUint32(frame, uint32(size)) }

// AppendFrame appends a whole frame. The payload may be nil.
func AppendFrame(dst []byte, t FrameType, channel uint16, p Performative, payload []byte) []byte {
	start := len(dst)
	dst = append(p.Append(AppendFrameHeader(dst, t, channel)), payload...)
	SetFrameSize(dst[start:], len(dst)-start)
	return dst
}

// Lender decides when a Reader may hold a buffer of MaxFrameBytes.
type Lender interface {
	// Lend reports whether the Reader may take the buffer. If needed is set, a frame does not fit the small
	// buffer. Lend must then wait for the memory or return an error.
	Lend(needed bool) (bool, error)
	// Return says that the buffer is no longer held.
	Return()
}

// Reader cuts a stream into frames. It holds a small buffer, and a large one only while much data arrives.
// After an error of its source, another call carries on.
type Reader struct {
	// LimitBytes is the largest frame that is accepted, up to MaxFrameBytes.
	LimitBytes int
	// ExpectsMuch is set while the source gathers many frames for each read. The reader then keeps its large buffer.
	ExpectsMuch bool

	source     io.Reader
	lender     Lender
	buf        []byte
	start, end int
	// saturated is set if the last read filled the buffer.
	saturated bool
}

var (
	smallBuffers = sync.Pool{New: func() any { return new([smallBufferBytes]byte) }}
	largeBuffers = sync.Pool{New: func() any { return new([MaxFrameBytes]byte) }}
)

// NewReader returns a reader that accepts frames of MaxFrameBytes. The lender may be nil.
func NewReader(source io.Reader, lender Lender) *Reader {
	return &Reader{LimitBytes: MaxFrameBytes, source: source, lender: lender}
}

// ReadProtocolHeader returns the next eight bytes. It returns fewer as soon as they cannot be the start of a protocol header.
func (r *Reader) ReadProtocolHeader() (string, error) {
	const name = "AMQP"
	for n := 1; n <= len(ProtocolHeader); n++ {
		if err := r.fill(n); err != nil {
			return "", err
		}
		if got := r.buf[r.start : r.start+n]; n <= len(name) && string(got) != name[:n] {
			return string(got), nil
		}
	}
	r.start += len(ProtocolHeader)
	return string(r.buf[r.start-len(ProtocolHeader) : r.start]), nil
}

// Ready reports whether Next can return without reading.
func (r *Reader) Ready() bool {
	n := r.Buffered()
	return n >= FrameHeaderBytes && uint32(n) >= binary.BigEndian.Uint32(r.buf[r.start:])
}

// Buffered is how many bytes have been read and not yet returned.
func (r *Reader) Buffered() int { return r.end - r.start }

// Next returns the next frame. Its body is valid until the next call of Next or Release.
func (r *Reader) Next() (Frame, error) {
	if err := r.fill(FrameHeaderBytes); err != nil {
		return Frame{}, err
	}
	header := r.buf[r.start:]
	size, offset := int64(binary.BigEndian.Uint32(header)), 4*int64(header[4])
	f := Frame{Type: FrameType(header[5]), Channel: binary.BigEndian.Uint16(header[6:])}
	switch limit := min(r.LimitBytes, MaxFrameBytes); {
	case size > int64(limit):
		return f, fmt.Errorf("%w: it has %d bytes, and the limit is %d", ErrFraming, size, limit)
	case offset < FrameHeaderBytes || offset > size:
		return f, fmt.Errorf("%w: it has %d bytes, and its body starts at byte %d", ErrFraming, size, offset)
	case f.Type > SASLType:
		return f, fmt.Errorf("%w: its type is %d", ErrFraming, f.Type)
	}
	if err := r.fill(int(size)); err != nil {
		return f, err
	}
	f.Body = r.buf[r.start+int(offset) : r.start+int(size)]
	r.start += int(size)
	return f, nil
}

// fill reads until n bytes are buffered.
func (r *Reader) fill(n int) error {
	for r.Buffered() < n {
		if err := r.makeRoom(n); err != nil {
			return err
		}
		count, err := r.source.Read(r.buf[r.end:])
		r.end += count
		if r.saturated = r.end == len(r.buf); count == 0 && err != nil { // an error that comes with data comes again
			return err
		}
	}
	return nil
}

// makeRoom picks the buffer for the next read, which is on its way to n bytes.
func (r *Reader) makeRoom(n int) (err error) {
	large, needed := len(r.buf) == MaxFrameBytes, n > smallBufferBytes
	switch {
	case !large && (needed || r.saturated):
		lent := true
		if r.lender != nil {
			lent, err = r.lender.Lend(needed)
		}
		if lent && err == nil {
			r.moveTo(largeBuffers.Get().(*[MaxFrameBytes]byte)[:])
			return nil
		}
	case r.buf == nil, large && !r.saturated && !r.ExpectsMuch && r.Buffered() == 0: // the source is drained, so the next read may wait for long
		r.moveTo(smallBuffers.Get().(*[smallBufferBytes]byte)[:])
		return nil
	}
	if r.start > 0 {
		r.start, r.end = 0, copy(r.buf, r.buf[r.start:r.end])
	}
	return err
}

// moveTo copies the unread bytes to another buffer, which may be nil, and gives the old one back.
func (r *Reader) moveTo(buf []byte) {
	old := r.buf
	r.buf, r.start, r.end = buf, 0, copy(buf, old[r.start:r.end])
	switch len(old) {
	case smallBufferBytes:
		smallBuffers.Put((*[smallBufferBytes]byte)(old))
	case MaxFrameBytes:
		if largeBuffers.Put((*[MaxFrameBytes]byte)(old)); r.lender != nil {
			r.lender.Return()
		}
	}
}

// Release gives back the buffer, and drops any bytes in it.
func (r *Reader) Release() {
	r.moveTo(nil)
	r.saturated = false
}

// HeldBytes is the memory that the reader keeps, apart from what it was lent.
func (r *Reader) HeldBytes() int { return min(len(r.buf), smallBufferBytes) }

// IsLarge reports whether the reader holds the buffer that it was lent.
func (r *Reader) IsLarge() bool { return len(r.buf) == MaxFrameBytes }
