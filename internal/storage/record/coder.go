package record

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/keelmq/keelmq/internal/model"
)

// ErrMalformed means that bytes which passed their checksum do not decode.
var ErrMalformed = errors.New("malformed record")

// unknown returns the error for a value that a later format may have added.
func unknown(what string, n uint64) error {
	return fmt.Errorf("%w: unknown %s %d, perhaps from a newer KeelMQ", ErrMalformed, what, n)
}

// coder both writes and reads fields, so that each layout is described once. When reading, it keeps the first
// error, and later fields come out as zero.
type coder struct {
	buf     []byte
	reading bool
	failed  bool
	// strayFlags holds the flag bits that were read and that this build does not know.
	strayFlags uint64
	// newer is set if a version was read that this build does not know.
	newer error
	// omitTagged writes format 1, which has no tagged fields. wroteTagged is set once one is written.
	omitTagged, wroteTagged bool
	// recent, if set, has the texts of the last header for those still to be read, in order.
	recent []string
}

func reader(b []byte) coder { return coder{buf: b, reading: true} }

func (c *coder) fail() { c.failed, c.buf = true, nil }

// finish returns an error unless the input held exactly the fields that were read.
func (c *coder) finish() error {
	if c.newer != nil {
		return c.newer
	}
	if c.strayFlags != 0 {
		return unknown("flags", c.strayFlags)
	}
	if c.failed || len(c.buf) > 0 {
		return ErrMalformed
	}
	return nil
}

func unsigned[T ~uint8 | ~uint16 | ~uint32 | ~uint64](c *coder, v *T) {
	if !c.reading {
		c.buf = binary.AppendUvarint(c.buf, uint64(*v))
		return
	}
	n, width := binary.Uvarint(c.buf)
	if width <= 0 || uint64(T(n)) != n {
		c.fail()
		return
	}
	*v, c.buf = T(n), c.buf[width:]
}

func signed[T ~int32 | ~int64](c *coder, v *T) {
	if !c.reading {
		c.buf = binary.AppendVarint(c.buf, int64(*v))
		return
	}
	n, width := binary.Varint(c.buf)
	if width <= 0 || int64(T(n)) != n {
		c.fail()
		return
	}
	*v, c.buf = T(n), c.buf[width:]
}

// flags packs booleans into one varint, the first in the lowest bit.
func (c *coder) flags(flags ...*bool) {
	var bits uint64
	for i, f := range flags {
		if *f {
			bits |= 1 << i
		}
	}
	unsigned(c, &bits)
	if c.reading {
		for i, f := range flags {
			*f = bits&(1<<i) != 0
		}
		c.strayFlags |= bits >> len(flags) << len(flags)
	}
}

// bytes codes a byte slice. It writes the length plus one, so that nil and empty stay distinct. A slice that it
// reads aliases the input.
func (c *coder) bytes(v *[]byte) {
	var n uint64
	if *v != nil {
		n = uint64(len(*v)) + 1
	}
	unsigned(c, &n)
	switch {
	case !c.reading:
		c.buf = append(c.buf, *v...)
	case n > uint64(len(c.buf))+1:
		c.fail()
	case n > 0:
		*v, c.buf = c.buf[:n-1:n-1], c.buf[n-1:]
	}
}

func (c *coder) text(v *string) {
	n := uint64(len(*v))
	unsigned(c, &n)
	switch {
	case !c.reading:
		c.buf = append(c.buf, *v...)
	case n > uint64(len(c.buf)):
		c.fail()
	case len(c.recent) == 0:
		*v, c.buf = string(c.buf[:n]), c.buf[n:]
	default:
		if c.recent[0] != string(c.buf[:n]) {
			c.recent[0] = string(c.buf[:n])
		}
		*v, c.buf, c.recent = c.recent[0], c.buf[n:], c.recent[1:]
	}
}

// length codes the length of a list, and makes the list when reading.
func length[T any](c *coder, v *[]T) {
	n := uint64(len(*v))
	unsigned(c, &n)
	switch {
	case !c.reading:
	case n > uint64(len(c.buf)):
		c.fail()
	case n > 0:
		*v = make([]T, n)
	}
}

func (c *coder) level(l *Level) {
	unsigned(c, &l.Queue)
	unsigned(c, &l.Priority)
}

func (c *coder) place(p *Place) {
	signed(c, &p.Due)
	unsigned(c, &p.Position)
}

func (c *coder) slot(s *Slot) {
	c.level(&s.Level)
	c.place(&s.Place)
}

func (c *coder) ref(r *Ref) {
	c.slot(&r.Slot)
	unsigned(c, &r.Blob)
	unsigned(c, &r.Bytes)
}

func (c *coder) destination(d *model.Destination) {
	unsigned(c, &d.Kind)
	if d.Kind != 0 {
		c.text(&d.Name)
	}
}

func (c *coder) handle(h *model.Handle) {
	c.text(&h.Connection)
	signed(c, &h.Session)
	signed(c, &h.Value)
}
