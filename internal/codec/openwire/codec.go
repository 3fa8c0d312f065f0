package openwire

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
)

const (
	// MaxDepth is how deep commands, and the causes of a Throwable, may nest.
	MaxDepth = 100

	// These limit the memory that a frame decodes into, apart from message content and properties. The limit is a
	// base plus a multiple of the frame's size, up to a ceiling. It is needed because an absent array element is
	// one bit on the wire and up to 32 bytes in memory.
	decodedBaseBytes    = 64 << 10
	decodedPerFrameByte = 32
	maxDecodedBytes     = 16 << 20
)

var errShortFrame = errors.New("the frame ends in the middle of a field")

// codec reads or writes the fields of one frame at a time. Each type lists its fields
// once, as calls to the methods here, which take pointers and work in either direction.
// Writing never stores through those pointers, so one command may be encoded for many
// connections at once.
//
// The codec keeps the first error. After an error, reads yield zeros and nested values are skipped, so the field
// lists need no error checks.
type codec struct {
	Format
	decoding bool
	general  bool // do without straightread.go and straightwrite.go, so that a test can compare them with the rest
	err      error
	depth    int

	flags     []byte // the bit stream of a tight frame; while writing, only up to the last bit that is set
	flagCount int    // bits read or written

	// For reading.
	in           []byte // the unread part of the frame
	frameBytes   int    // its whole size, or as much as is known
	ownsFrame    bool   // whether its memory will never be reused
	decodedBytes int
	more         func(n int) ([]byte, error) // reads on, if frames have no size prefix
	seen         readCache
	// The names last read, to be shared by the next frame when there is no cache.
	lastConnection, lastConsumer, lastDestination string

	// For writing.
	out  []byte
	gap  Gap
	sent writeCache
}

func (c *codec) fail(err error) {
	if c.err == nil {
		c.err, c.in = err, nil
	}
}

func (c *codec) failf(format string, args ...any) { c.fail(fmt.Errorf(format, args...)) }

// charge counts n bytes of decoded memory, and reports whether they may be allocated.
func (c *codec) charge(n int) bool {
	c.decodedBytes += n
	limit := min(decodedBaseBytes+decodedPerFrameByte*int64(c.frameBytes), maxDecodedBytes)
	if int64(c.decodedBytes) > limit {
		c.failf("a frame of %d bytes decodes into more than the limit of %d", c.frameBytes, limit)
	}
	return c.err == nil
}

// take returns the next n bytes, or nil on an error. They last until the frame ends.
func (c *codec) take(n int) []byte {
	if uint(n) > uint(len(c.in)) {
		return c.takeMore(n)
	}
	b := c.in[:n:n]
	c.in = c.in[n:]
	return b
}

func (c *codec) takeMore(n int) []byte {
	switch {
	case c.err != nil:
	case n < 0:
		c.failf("a field has the negative length %d", n)
	case !c.NoSizePrefix:
		c.fail(errShortFrame)
	default:
		b, err := c.more(n)
		if err == nil {
			return b
		}
		c.fail(err)
	}
	return nil
}

func (c *codec) read8() uint8 {
	if b := c.take(1); len(b) == 1 {
		return b[0]
	}
	return 0
}

func (c *codec) read16() uint16 {
	if b := c.take(2); len(b) == 2 {
		return binary.BigEndian.Uint16(b)
	}
	return 0
}

func (c *codec) read32() uint32 {
	if b := c.take(4); len(b) == 4 {
		return binary.BigEndian.Uint32(b)
	}
	return 0
}

func (c *codec) read64() uint64 {
	if b := c.take(8); len(b) == 8 {
		return binary.BigEndian.Uint64(b)
	}
	return 0
}

func (c *codec) write8(v uint8)   { c.out = append(c.out, v) }
func (c *codec) write16(v uint16) { c.out = binary.BigEndian.AppendUint16(c.out, v) }
func (c *codec) write32(v uint32) { c.out = binary.BigEndian.AppendUint32(c.out, v) }
func (c *codec) write64(v uint64) { c.out = binary.BigEndian.AppendUint64(c.out, v) }

func (c *codec) readFlag() bool {
	if !c.Tight {
		return c.read8() != 0
	}
	return c.readBit() && c.err == nil
}

// readBit reads a flag of a tight frame.
func (c *codec) readBit() bool {
	bit := uint(c.flagCount)
	if bit/8 >= uint(len(c.flags)) {
		c.fail(errShortFrame)
		return false
	}
	c.flagCount++
	return c.flags[bit/8]>>(bit%8)&1 != 0
}

func (c *codec) writeFlag(set bool) {
	switch {
	case c.Tight:
		c.writeBit(set)
	case set:
		c.write8(1)
	default:
		c.write8(0)
	}
}

// writeBit writes a flag of a tight frame. Most flags are clear, and those are only counted.
func (c *codec) writeBit(set bool) {
	if bit := uint(c.flagCount); set {
		for uint(len(c.flags)) <= bit/8 {
			c.flags = append(c.flags, 0)
		}
		c.flags[bit/8] |= 1 << (bit % 8)
	}
	c.flagCount++
}

// present visits a flag: it writes and returns set, or returns what it reads.
func (c *codec) present(set bool) bool {
	if c.decoding {
		return c.readFlag()
	}
	c.writeFlag(set)
	return set
}

func (c *codec) flag(v *bool) {
	if c.decoding {
		*v = c.readFlag()
	} else {
		c.writeFlag(*v)
	}
}

func oneByte[T ~int8 | ~uint8](c *codec, v *T) {
	if c.decoding {
		*v = T(c.read8())
	} else {
		c.write8(uint8(*v))
	}
}

func (c *codec) int32(v *int32) {
	if c.decoding {
		*v = int32(c.read32())
	} else {
		c.write32(uint32(*v))
	}
}

// int64 visits a long. When tight, two flags choose 0, 2, 4 or 8 bytes, unsigned.
func (c *codec) int64(v *int64) {
	if c.decoding {
		*v = c.readLong()
	} else {
		c.writeLong(*v)
	}
}

func (c *codec) readLong() int64 {
	if !c.Tight {
		return int64(c.read64())
	}
	switch wide, wider := c.readBit(), c.readBit(); {
	case wide && wider:
		return int64(c.read64())
	case wide:
		return int64(c.read32())
	case wider:
		return int64(c.read16())
	default:
		return 0
	}
}

func (c *codec) writeLong(n int64) {
	switch v := uint64(n); {
	case !c.Tight:
		c.write64(v)
	case v == 0:
		c.flagCount += 2
	case v <= math.MaxUint16:
		c.writeBit(false)
		c.writeBit(true)
		c.write16(uint16(v))
	case v <= math.MaxUint32:
		c.writeBit(true)
		c.writeBit(false)
		c.write32(uint32(v))
	default:
		c.writeBit(true)
		c.writeBit(true)
		c.write64(v)
	}
}

func (c *codec) header(h *Header) {
	c.int32(&h.CommandID)
	c.flag(&h.ResponseRequired)
}

// readSized returns a byte array, nil only if absent, in the memory of the frame.
func (c *codec) readSized() []byte {
	if !c.readFlag() {
		return nil
	}
	if n := int32(c.read32()); n != 0 {
		return c.take(int(n))
	}
	return []byte{}
}

// writeSize writes what comes before the bytes of an array.
func (c *codec) writeSize(b []byte) {
	if c.writeFlag(b != nil); b != nil {
		c.write32(uint32(len(b)))
	}
}

// bytes visits a byte array. What it reads is a copy.
func (c *codec) bytes(v *[]byte) {
	if !c.decoding {
		c.writeSize(*v)
		c.out = append(c.out, *v...)
	} else if b := c.readSized(); b != nil && c.charge(len(b)) {
		*v = append([]byte{}, b...)
	}
}

// opaque visits a byte array that is held as a string, and never null.
func (c *codec) opaque(v *string) {
	if !c.decoding {
		c.writeFlag(true)
		c.write32(uint32(len(*v)))
		c.out = append(c.out, *v...)
	} else if b := c.readSized(); c.charge(len(b)) {
		*v = string(b)
	}
}
