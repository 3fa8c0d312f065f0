package mqtt

import (
	"errors"
	"io"
	"sync"
)

// Decoder splits a stream into packets. It holds no buffer while it is idle.
type Decoder struct {
	Source io.Reader
	// Budget may be nil. The decoder then keeps to its small buffer, and only MaxPacketBytes bounds a packet's memory.
	Budget Budget
	// MaxPacketBytes bounds a whole packet.
	MaxPacketBytes int

	// buf is nil, or comes from one of the two pools. Its unread part is from start to end.
	buf        []byte
	start, end int32
	// saturated is set if the last read filled buf.
	saturated bool
}

// Budget is asked before a decoder takes more memory than its small buffer.
type Budget interface {
	// BorrowInput reports whether the decoder may use its large buffer until ReturnInput. Neither waits.
	BorrowInput() bool
	ReturnInput()
	// AdmitFrame waits until there is memory for a packet that does not fit in the buffer.
	AdmitFrame(bytes int) error
}

const (
	smallBufferBytes = 2 << 10
	largeBufferBytes = 64 << 10
	// versionBytes is enough of a CONNECT's body to tell its version.
	versionBytes = 9
)

var (
	smallBuffers = sync.Pool{New: func() any { return new([smallBufferBytes]byte) }}
	largeBuffers = sync.Pool{New: func() any { return new([largeBufferBytes]byte) }}
)

// Next reads a packet into p. It returns io.EOF only between packets, and may be called again after any error that came
// between packets. If the packet is too large, p has the first bytes of its body.
func (d *Decoder) Next(p *Packet) error {
	headerBytes, bodyBytes := d.header()
	for headerBytes == 0 {
		if err := d.read(); err != nil {
			return d.cutShort(err)
		}
		headerBytes, bodyBytes = d.header()
	}
	first, size := d.buf[d.start], headerBytes+bodyBytes
	*p = Packet{Type: Type(first >> 4), Flags: first & 15}
	switch {
	case headerBytes < 0:
		return Errorf(Malformed, "the length of a %v takes more than 4 bytes", p.Type)
	case size > d.MaxPacketBytes:
		if p.Type == CONNECT && d.fill(headerBytes+min(bodyBytes, versionBytes)) == nil {
			p.Body = d.unread()[headerBytes:]
		}
		return Errorf(PacketTooLarge, "a %v takes %d bytes, and the limit is %d", p.Type, size, d.MaxPacketBytes)
	case size > len(d.buf) && (size > largeBufferBytes || !d.enlarge()):
		return d.readLarge(p, headerBytes, bodyBytes)
	}
	if err := d.fill(size); err != nil {
		return err
	}
	p.Body = d.unread()[headerBytes:size:size]
	d.start += int32(size)
	return nil
}

// PeekType waits for the first byte of the next packet, and returns the packet's type.
func (d *Decoder) PeekType() (Type, error) {
	if err := d.fill(1); err != nil {
		return 0, err
	}
	return Type(d.buf[d.start] >> 4), nil
}

// Ready reports whether Next would return without reading from the stream.
func (d *Decoder) Ready() bool {
	headerBytes, bodyBytes := d.header()
	return headerBytes != 0 && headerBytes+bodyBytes <= len(d.unread())
}

// Drained reports whether the decoder holds no unread byte.
func (d *Decoder) Drained() bool { return d.start == d.end }

// Release gives back the buffer, with any unread bytes. The decoder takes another when it reads again.
func (d *Decoder) Release() {
	d.start, d.end, d.saturated = 0, 0, false
	d.moveTo(nil)
}

// HeldBytes is the memory that the decoder keeps without a loan.
func (d *Decoder) HeldBytes() int { return min(len(d.buf), smallBufferBytes) }

func (d *Decoder) unread() []byte { return d.buf[d.start:d.end] }

// header returns 0 bytes if the fixed header has not arrived, and -1 if it is malformed.
func (d *Decoder) header() (headerBytes, bodyBytes int) {
	if d.Drained() {
		return 0, 0
	}
	length, width := readVarint(d.unread()[1:])
	if width <= 0 {
		return width, 0
	}
	return 1 + width, int(length)
}

func (d *Decoder) cutShort(err error) error {
	if errors.Is(err, io.EOF) && !d.Drained() {
		return io.ErrUnexpectedEOF
	}
	return err
}

// fill reads until n bytes are unread. The buffer must hold so many.
func (d *Decoder) fill(n int) error {
	for len(d.unread()) < n {
		if err := d.read(); err != nil {
			return d.cutShort(err)
		}
	}
	return nil
}

// read adds at least one byte to the buffer. It uses the large buffer only while data keeps coming.
func (d *Decoder) read() error {
	switch {
	case d.buf == nil, len(d.buf) == largeBufferBytes && !d.saturated && d.Drained():
		d.moveTo(smallBuffers.Get().(*[smallBufferBytes]byte)[:])
	case d.saturated && len(d.buf) == smallBufferBytes && d.enlarge():
	case d.start > 0:
		d.start, d.end = 0, int32(copy(d.buf, d.unread()))
	}
	n, err := io.ReadAtLeast(d.Source, d.buf[d.end:], 1)
	d.end += int32(n)
	d.saturated = int(d.end) == len(d.buf)
	return err
}

func (d *Decoder) enlarge() bool {
	if d.Budget == nil || !d.Budget.BorrowInput() {
		return false
	}
	d.moveTo(largeBuffers.Get().(*[largeBufferBytes]byte)[:])
	return true
}

// moveTo copies the unread bytes to another buffer, and gives back the old one.
func (d *Decoder) moveTo(buf []byte) {
	old := d.buf
	d.buf, d.start, d.end = buf, 0, int32(copy(buf, d.unread()))
	switch len(old) {
	case smallBufferBytes:
		smallBuffers.Put((*[smallBufferBytes]byte)(old))
	case largeBufferBytes:
		largeBuffers.Put((*[largeBufferBytes]byte)(old))
		d.Budget.ReturnInput()
	}
}

// readLarge reads a packet that does not fit in the buffer into memory of its own.
func (d *Decoder) readLarge(p *Packet, headerBytes, bodyBytes int) error {
	if d.Budget != nil {
		if err := d.Budget.AdmitFrame(bodyBytes); err != nil {
			return err
		}
	}
	p.Body, p.Owned = make([]byte, bodyBytes), true
	arrived := copy(p.Body, d.unread()[headerBytes:])
	d.Release()
	_, err := io.ReadFull(d.Source, p.Body[arrived:])
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}
