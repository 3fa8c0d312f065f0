package openwire

import (
	"encoding/binary"
	"math"
	"unicode/utf8"

	"github.com/keelmq/keelmq/internal/codec/primitive"
)

// The longest string field, in bytes of modified UTF-8, that Java handles.
const (
	maxTightStringBytes = math.MaxInt16 - 1
	maxLooseStringBytes = math.MaxUint16
)

// nullable visits a string that can be "" or null. The given bit of empty tells the two apart.
func (c *codec) nullable(v *string, empty *EmptyStrings, bit EmptyStrings) {
	if c.text(v, *v != "" || *empty&bit != 0) && c.decoding && *v == "" {
		*empty |= bit
	}
}

// optional visits a string for which "" and null are the same, and writes null.
func (c *codec) optional(v *string) { c.text(v, *v != "") }

// required visits a string for which "" and null are the same, and writes "".
func (c *codec) required(v *string) { c.text(v, true) }

// repeated is like required, for a string that is likely to equal *last. If it does, the two share their memory.
func (c *codec) repeated(v, last *string) {
	if !c.decoding {
		c.required(v)
	} else if c.readFlag() {
		*v = c.readText(*last)
		*last = *v
	}
}

// text visits a string and reports whether it is there. Only writing uses present.
func (c *codec) text(v *string, present bool) bool {
	switch {
	case !c.present(present):
		return false
	case c.decoding:
		*v = c.readText("")
	default:
		c.writeText(*v)
	}
	return true
}

func (c *codec) readText(likely string) string {
	latin1 := c.Tight && c.readFlag()
	b := c.take(int(c.read16()))
	if string(b) == likely && primitive.IsASCII(likely) {
		return likely
	}
	if !c.charge(len(b)) {
		return ""
	}
	if latin1 {
		return decodeLatin1(b)
	}
	text, err := primitive.DecodeUTF(b)
	if err != nil {
		c.fail(err)
	}
	return text
}

// decodeLatin1 reads a string that is flagged as ASCII the way Java does.
func decodeLatin1(b []byte) string {
	if text := string(b); primitive.IsASCII(text) {
		return text
	}
	text := make([]byte, 0, 2*len(b))
	for _, char := range b {
		text = utf8.AppendRune(text, rune(char))
	}
	return string(text)
}

func (c *codec) writeText(s string) {
	ascii, limit := primitive.IsASCII(s), maxLooseStringBytes
	if c.Tight {
		c.writeFlag(ascii)
		limit = maxTightStringBytes
	}
	c.write16(0)
	start, size := len(c.out), len(s)
	switch {
	case size > limit: // encoding never shortens
	case ascii:
		c.out = append(c.out, s...)
	default:
		var err error
		if c.out, err = primitive.AppendUTF(c.out, s); err != nil {
			c.fail(err)
		}
		size = len(c.out) - start
	}
	if size > limit {
		c.failf("%w: %d bytes, and the limit is %d", ErrStringTooLong, size, limit)
	}
	binary.BigEndian.PutUint16(c.out[start-2:], uint16(size))
}
