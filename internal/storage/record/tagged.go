package record

import (
	"encoding/binary"
	"slices"
)

// From format 2 on, tagged fields may follow the fixed fields of a row or an envelope:
//
//	tag (varint) | value (bytes) | tag | value | …
//
// A field with its zero value is left out, so a row without tagged fields has the bytes of format 1.
// The lowest bit of a tag says what a reader does with a field that it does not know: it refuses
// a required field, and skips any other. A new field that may be skipped therefore needs no new format.

// tag identifies a tagged field within one type of row, or within the envelope.
type tag uint64

// optional returns the tag of a field that a reader may skip.
func optional(number uint64) tag { return tag(number << 1) }

// required returns the tag of a field that a reader must understand.
func required(number uint64) tag { return tag(number<<1 | 1) }

// field is one tagged field of a row or an envelope.
type field struct {
	tag tag
	// present is whether the field has a value to write.
	present bool
	code    func(*coder)
}

// tagged codes the fields that follow the fixed ones, and must come last.
// When reading, it returns the encoding of the fields that it skipped.
func (c *coder) tagged(fields ...field) (skipped []byte) {
	if !c.reading {
		for _, f := range fields {
			if f.present && !c.omitTagged {
				// Write the value in place, and then put its length before it as coder.bytes does.
				unsigned(c, &f.tag)
				start := len(c.buf)
				f.code(c)
				var length [binary.MaxVarintLen64]byte
				c.buf = slices.Insert(c.buf, start, binary.AppendUvarint(length[:0], uint64(len(c.buf)-start)+1)...)
				c.wroteTagged = true
			}
		}
		return nil
	}
	for len(c.buf) > 0 {
		start := c.buf
		var t tag
		var value []byte
		unsigned(c, &t)
		if c.bytes(&value); value == nil {
			c.fail()
		} else if !c.readField(t, value, fields) {
			skipped = append(skipped, start[:len(start)-len(c.buf)]...)
		}
	}
	return skipped
}

// readField decodes one tagged field, and reports whether the tag is known.
func (c *coder) readField(t tag, value []byte, fields []field) bool {
	for _, f := range fields {
		if f.tag == t {
			inner := reader(value)
			if f.code(&inner); inner.finish() != nil {
				c.fail()
			}
			return true
		}
	}
	if t&1 != 0 {
		c.newer = unknown("required field", uint64(t>>1))
	}
	return false
}
