package primitive

import (
	"encoding/binary"
	"errors"
	"fmt"
)

// Limits on one map or stream, in both directions.
const (
	// MaxDepth is how deep maps and lists may nest, the outermost included.
	MaxDepth = 100
	// MaxValues is how many values there may be in all. A null is one byte on the
	// wire and forty in memory, so a limit in bytes alone would not bound decoding.
	MaxValues = 1 << 20
)

var (
	errTruncated = errors.New("typed values end in the middle of a value")
	errTooDeep   = fmt.Errorf("maps and lists nest deeper than the limit of %d", MaxDepth)
	errTooMany   = fmt.Errorf("more typed values than the limit of %d", MaxValues)
)

// Check returns the error that DecodeMap would, without allocating for valid input.
func Check(encoded []byte) error { return (&scanner{rest: encoded, checkText: true}).checkMap() }

// HasRawText reports whether a map that passes Check has a string that is not UTF-8.
func HasRawText(encoded []byte) bool {
	return (&scanner{rest: encoded, checkText: true, strict: true}).checkMap() != nil
}

func (s *scanner) checkMap() error {
	for n := s.mapCount(); n > 0 && s.err == nil; n-- {
		s.entry(1)
	}
	return s.err
}

// DecodeMap decodes a map. Empty input and a null map give an empty map and, as
// in Java, bytes after the last entry are ignored. Byte arrays alias encoded.
//
// The C++ client writes a string's bytes as they are, in any charset, and Java accepts that in the values of the
// outermost map. Such a value is decoded by KeepEveryByte. Keys and nested strings must be UTF-8, or Java could not read the map.
func DecodeMap(encoded []byte) (Map, error) {
	if err := Check(encoded); err != nil {
		return nil, err
	}
	s := scanner{rest: encoded}
	m := s.entries(s.mapCount())
	return m, s.err
}

// Lookup returns the value of key in an encoded map, or null if it is absent. Of
// equal keys the last wins. It checks the structure of the other entries but not
// their text, and allocates nothing for them.
func Lookup(encoded []byte, key string) (Value, error) {
	var found []byte
	s := scanner{rest: encoded}
	for n := s.mapCount(); n > 0 && s.err == nil; n-- {
		if name, value := s.entry(1); equalUTF(name, key) {
			found = value
		}
	}
	if s.err != nil || found == nil {
		return Value{}, s.err
	}
	s = scanner{rest: found}
	if v := s.value(); s.err == nil {
		return v, nil
	}
	return Value{}, s.err
}

// DecodeStream decodes values that lie back to back. Byte arrays alias encoded.
func DecodeStream(encoded []byte) ([]Value, error) {
	s := scanner{rest: encoded, checkText: true}
	count := 0
	for ; len(s.rest) > 0; count++ {
		s.skip(1)
	}
	if s.err != nil {
		return nil, s.err
	}
	s = scanner{rest: encoded}
	values := s.list(count)
	return values, s.err
}

// scanner walks encoded values. After its first error it is empty and yields zeros.
//
// Decoding takes two passes. The first (skip, entry) enforces the limits, and checks each count against the data.
// Only the second (value, entries, list) allocates.
type scanner struct {
	rest      []byte
	checkText bool
	// strict makes checkText cover the values of the outermost container too.
	strict bool
	values int
	err    error
}

func (s *scanner) fail(err error) {
	if s.err == nil {
		s.err, s.rest = err, nil
	}
}

func (s *scanner) take(n int) []byte {
	if n < 0 || n > len(s.rest) {
		s.fail(errTruncated)
		return nil
	}
	b := s.rest[:n:n]
	s.rest = s.rest[n:]
	return b
}

// number reads an unsigned integer of 1, 2, 4 or 8 bytes.
func (s *scanner) number(size int) uint64 {
	switch b := s.take(size); len(b) {
	case 1:
		return uint64(b[0])
	case 2:
		return uint64(binary.BigEndian.Uint16(b))
	case 4:
		return uint64(binary.BigEndian.Uint32(b))
	case 8:
		return binary.BigEndian.Uint64(b)
	default:
		return 0
	}
}

// sized reads a length of lengthSize bytes and then that many bytes.
func (s *scanner) sized(lengthSize int) []byte { return s.take(int(int32(s.number(lengthSize)))) }

// count reads the size of a map or list, which is negative for null.
func (s *scanner) count() int {
	n := int(int32(s.number(4)))
	if n > len(s.rest) {
		s.fail(fmt.Errorf("a count of %d typed values exceeds the %d bytes left", n, len(s.rest)))
		return 0
	}
	return n
}

// mapCount reads the size of the outermost map.
func (s *scanner) mapCount() int {
	if len(s.rest) == 0 {
		return 0
	}
	return max(s.count(), 0)
}

func (s *scanner) skipText(lengthSize int, mayBeRaw bool) []byte {
	b := s.sized(lengthSize)
	if s.checkText && (s.strict || !mayBeRaw) {
		if err := checkUTF(b); err != nil {
			s.fail(err)
		}
	}
	return b
}

// entry passes over one entry of a map at the given depth, and returns it undecoded.
func (s *scanner) entry(depth int) (key, value []byte) {
	key = s.skipText(2, false)
	value = s.rest
	s.skip(depth)
	return key, value[:len(value)-len(s.rest)]
}

// fixedSize is the number of data bytes of the kinds that have no length.
var fixedSize = [...]int{
	KindNull: 0, KindBool: 1, KindByte: 1, KindChar: 2, KindShort: 2,
	KindInt: 4, KindLong: 8, KindDouble: 8, KindFloat: 4,
}

// skip passes over one value of a container at the given depth.
func (s *scanner) skip(depth int) {
	if s.values++; s.values > MaxValues {
		s.fail(errTooMany)
	}
	switch tag := Kind(s.number(1)); tag {
	case KindString:
		s.skipText(2, depth == 1)
	case tagLongString:
		s.skipText(4, depth == 1)
	case KindBytes:
		s.sized(4)
	case KindMap, KindList:
		if depth >= MaxDepth {
			s.fail(errTooDeep)
		}
		for n := s.count(); n > 0 && s.err == nil; n-- {
			if tag == KindMap {
				s.skipText(2, false)
			}
			s.skip(depth + 1)
		}
	default:
		if int(tag) >= len(fixedSize) {
			s.fail(fmt.Errorf("unknown tag %d on a typed value", uint8(tag)))
			return
		}
		s.take(fixedSize[tag])
	}
}

func (s *scanner) value() Value {
	switch tag := Kind(s.number(1)); tag {
	case KindBool:
		return Bool(s.number(1) != 0)
	case KindByte:
		return Byte(int8(s.number(1)))
	case KindShort:
		return Short(int16(s.number(2)))
	case KindInt:
		return Int(int32(s.number(4)))
	case KindChar, KindLong, KindDouble, KindFloat:
		return Value{kind: tag, bits: s.number(fixedSize[tag])}
	case KindString:
		return String(s.text(2))
	case tagLongString:
		return String(s.text(4))
	case KindBytes:
		return Bytes(s.sized(4))
	case KindMap:
		if n := s.count(); n >= 0 {
			return MapOf(s.entries(n))
		}
	case KindList:
		if n := s.count(); n >= 0 {
			return ListOf(s.list(n)...)
		}
	case KindNull:
	}
	return Value{}
}

func (s *scanner) text(lengthSize int) string {
	b := s.sized(lengthSize)
	if text, err := DecodeUTF(b); err == nil {
		return text
	}
	return KeepEveryByte(string(b))
}

func (s *scanner) entries(count int) Map {
	m := make(Map, count)
	for range count {
		key := s.text(2)
		m[key] = s.value()
	}
	return m
}

func (s *scanner) list(count int) []Value {
	values := make([]Value, count)
	for i := range values {
		values[i] = s.value()
	}
	return values
}
