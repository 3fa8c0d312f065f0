package openwire

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"
)

// Encoder turns commands into the frames of one connection. It is not safe for
// concurrent use. With a cache, every frame that it returns must be sent, in order.
type Encoder struct {
	c codec
}

// Gap is the message content that AppendSplit left out of a frame. The bytes to send
// are out[:At], Content and out[At:].
type Gap struct {
	At      int
	Content []byte
}

// NewEncoder returns an encoder with an empty cache.
func NewEncoder(f Format) *Encoder {
	return &Encoder{codec{Format: f, sent: writeCache{size: min(max(f.CacheSize, 0), maxWriteSlots)}}}
}

// Append appends the frame for cmd to dst. It only reads cmd, and keeps nothing of it
// but ids and names. On an error it returns dst, and the Encoder remains usable.
func (e *Encoder) Append(dst []byte, cmd Command) ([]byte, error) {
	out, gap, err := e.AppendSplit(dst, cmd)
	return slices.Insert(out, gap.At, gap.Content...), err
}

// AppendSplit is Append without the copying of a message's content, for vectored writes.
// If cmd has no content, the Gap is empty and at the end of the frame.
func (e *Encoder) AppendSplit(dst []byte, cmd Command) ([]byte, Gap, error) {
	c, t := &e.c, cmd.Type()
	c.out, c.flags, c.flagCount, c.err = dst, c.flags[:0], 0, nil
	cachedBefore := c.sent.makeRoom()

	if !c.NoSizePrefix {
		c.write32(0)
	}
	start := len(c.out)
	if c.write8(uint8(t)); t != TypeNull && c.known(t) {
		c.command(cmd, t)
		if c.Tight {
			c.insertFlags(start + 1)
		}
	}
	out, gap := c.out, c.gap
	c.out, c.gap = nil, Gap{}

	size := int64(len(out)-start) + int64(len(gap.Content))
	if limit := frameLimit(c.MaxFrameBytes); size > limit {
		c.fail(&FrameTooLargeError{Size: size, Limit: limit})
	}
	if c.err != nil {
		c.sent.undo(cachedBefore)
		return dst, Gap{At: len(dst)}, fmt.Errorf("encode %v: %w", t, c.err)
	}
	if !c.NoSizePrefix {
		binary.BigEndian.PutUint32(out[len(dst):], uint32(size))
	}
	if gap.Content == nil {
		gap.At = len(out)
	}
	return out, gap, nil
}

// The first byte of a bit stream is its length, or one of these markers.
const (
	flagsLength8  = 0xC0
	flagsLength16 = 0x80
)

// insertFlags puts the bit stream ahead of the fields. Moving them is cheaper than
// Java's second pass, since the content is not yet among them.
func (c *codec) insertFlags(at int) {
	for len(c.flags)*8 < c.flagCount {
		c.flags = append(c.flags, 0)
	}
	var length []byte
	switch n := len(c.flags); {
	case n < 64:
		length = []byte{byte(n)}
	case n <= math.MaxUint8:
		length = []byte{flagsLength8, byte(n)}
	case n <= math.MaxInt16:
		length = []byte{flagsLength16, byte(n >> 8), byte(n)}
	default:
		c.failf("%d bytes of flags exceed the limit of %d", n, math.MaxInt16)
		return
	}
	end, size := len(c.out), len(length)+len(c.flags)
	c.out = slices.Grow(c.out, size)[:end+size]
	copy(c.out[at+size:], c.out[at:end])
	copy(c.out[at:], length)
	copy(c.out[at+len(length):], c.flags)
	c.gap.At += size
}

// frameLimit returns the limit in force for a setting in which 0 means none.
func frameLimit(setting int64) int64 {
	if setting <= 0 {
		return math.MaxInt32
	}
	return min(setting, math.MaxInt32)
}
