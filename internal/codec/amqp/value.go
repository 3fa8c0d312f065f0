// Package amqp is the wire format of AMQP 1.0: its types, frames, performatives, SASL exchange and message sections.
//
// Values are read in place. Nothing is allocated for a count or a size that the input states, only for bytes that have arrived.
package amqp

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
)

// Value is the encoding of exactly one value, as Split returns it. An empty Value is null, like a field that a list leaves out.
// An accessor for another kind than the value's returns its zero result.
type Value []byte

// Kind is the type of a value, whichever encoding it has.
type Kind uint8

// The kinds.
const (
	kindInvalid Kind = iota
	KindNull
	KindBool
	KindUbyte
	KindUshort
	KindUint
	KindUlong
	KindByte
	KindShort
	KindInt
	KindLong
	KindFloat
	KindDouble
	KindDecimal32
	KindDecimal64
	KindDecimal128
	KindChar
	KindTimestamp
	KindUUID
	KindBinary
	KindString
	KindSymbol
	KindList
	KindMap
	KindArray
	KindDescribed
)

var kindNames = [...]string{
	"invalid", "null", "boolean", "ubyte", "ushort", "uint", "ulong", "byte", "short", "int", "long", "float", "double",
	"decimal32", "decimal64", "decimal128", "char", "timestamp", "uuid", "binary", "string", "symbol", "list", "map", "array", "described",
}

func (k Kind) String() string { return kindNames[k] }

// IsUnsigned reports whether Value.Uint reads the kind.
func (k Kind) IsUnsigned() bool { return KindUbyte <= k && k <= KindUlong }

// IsText reports whether the kind is a string or a symbol.
func (k Kind) IsText() bool { return k == KindString || k == KindSymbol }

// The format codes. The high four bits of each give the width of its data.
const (
	codeDescribed  = 0x00
	codeNull       = 0x40
	codeTrue       = 0x41
	codeFalse      = 0x42
	codeUint0      = 0x43
	codeUlong0     = 0x44
	codeList0      = 0x45
	codeUbyte      = 0x50
	codeByte       = 0x51
	codeSmallUint  = 0x52
	codeSmallUlong = 0x53
	codeSmallInt   = 0x54
	codeSmallLong  = 0x55
	codeBool       = 0x56
	codeUshort     = 0x60
	codeShort      = 0x61
	codeUint       = 0x70
	codeInt        = 0x71
	codeFloat      = 0x72
	codeChar       = 0x73
	codeDecimal32  = 0x74
	codeUlong      = 0x80
	codeLong       = 0x81
	codeDouble     = 0x82
	codeTimestamp  = 0x83
	codeDecimal64  = 0x84
	codeDecimal128 = 0x94
	codeUUID       = 0x98
	codeBinary8    = 0xa0
	codeString8    = 0xa1
	codeSymbol8    = 0xa3
	codeList8      = 0xc0
	codeMap8       = 0xc1
	codeArray8     = 0xe0
	// wide turns a code whose size and count take one byte into the code where they take four.
	wide = 0x10
)

var kinds = [256]Kind{
	codeDescribed: KindDescribed, codeNull: KindNull, codeTrue: KindBool, codeFalse: KindBool, codeBool: KindBool,
	codeUbyte: KindUbyte, codeUshort: KindUshort, codeUint0: KindUint, codeSmallUint: KindUint, codeUint: KindUint,
	codeUlong0: KindUlong, codeSmallUlong: KindUlong, codeUlong: KindUlong,
	codeByte: KindByte, codeShort: KindShort, codeSmallInt: KindInt, codeInt: KindInt, codeSmallLong: KindLong, codeLong: KindLong,
	codeFloat: KindFloat, codeDouble: KindDouble, codeDecimal32: KindDecimal32, codeDecimal64: KindDecimal64, codeDecimal128: KindDecimal128,
	codeChar: KindChar, codeTimestamp: KindTimestamp, codeUUID: KindUUID,
	codeBinary8: KindBinary, codeBinary8 | wide: KindBinary, codeString8: KindString, codeString8 | wide: KindString,
	codeSymbol8: KindSymbol, codeSymbol8 | wide: KindSymbol,
	codeList0: KindList, codeList8: KindList, codeList8 | wide: KindList, codeMap8: KindMap, codeMap8 | wide: KindMap,
	codeArray8: KindArray, codeArray8 | wide: KindArray,
}

// fixedBytes and sizeBytes are indexed by the high four bits of a format code.
var (
	fixedBytes = [16]int{0x5: 1, 0x6: 2, 0x7: 4, 0x8: 8, 0x9: 16}
	sizeBytes  = [16]int{0xa: 1, 0xb: 4, 0xc: 1, 0xd: 4, 0xe: 1, 0xf: 4}
)

// ErrMalformed marks bytes that are not what the specification allows in their place.
var ErrMalformed = errors.New("malformed AMQP")

var errTruncated = malformed("a value is longer than what holds it")

func malformed(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrMalformed, fmt.Sprintf(format, args...))
}

func errFormatCode(code byte) error { return malformed("0x%02x is not a format code", code) }

// Split cuts the first value off b. It does not look inside a list, a map or an array.
func Split(b []byte) (v Value, rest []byte, err error) {
	n, err := extent(b)
	switch {
	case err != nil:
		return nil, nil, err
	case n > int64(len(b)):
		return nil, nil, errTruncated
	}
	return b[:n:n], b[n:], nil
}

// extent returns the length of the first value. If b is too short for the value, the length is more than b's.
func extent(b []byte) (n int64, err error) {
	for pending := 1; pending > 0; pending-- {
		if n >= int64(len(b)) {
			return n + 1, nil
		}
		code := b[n]
		switch n++; kinds[code] {
		case KindDescribed:
			pending += 2
		case kindInvalid:
			return 0, errFormatCode(code)
		default:
			n += dataBytes(code, b[n:])
		}
	}
	return n, nil
}

// dataBytes returns the length of what follows a format code. If b is too short to tell, the length is more than b's.
func dataBytes(code byte, b []byte) int64 {
	switch width := sizeBytes[code>>4]; {
	case width == 0:
		return int64(fixedBytes[code>>4])
	case width > len(b):
		return int64(width)
	case width == 1:
		return 1 + int64(b[0])
	}
	return 4 + int64(binary.BigEndian.Uint32(b))
}

func (v Value) Kind() Kind {
	if len(v) == 0 {
		return KindNull
	}
	return kinds[v[0]]
}

func (v Value) IsNull() bool { return len(v) == 0 || v[0] == codeNull }

// data is what follows the format code and any size.
func (v Value) data() []byte { return v[1+sizeBytes[v[0]>>4]:] }

// unsignedIn reads a big-endian number of up to eight bytes.
func unsignedIn(b []byte) (n uint64) {
	for _, digit := range b {
		n = n<<8 | uint64(digit)
	}
	return n
}

func (v Value) Bool() bool {
	return v.Kind() == KindBool && (v[0] == codeTrue || v[0] == codeBool && v[1] != 0)
}

// Uint reads an unsigned integer or a char.
func (v Value) Uint() uint64 {
	if k := v.Kind(); !k.IsUnsigned() && k != KindChar {
		return 0
	}
	return unsignedIn(v[1:])
}

// Int reads a signed integer, or a timestamp in Unix milliseconds.
func (v Value) Int() int64 {
	if k := v.Kind(); (k < KindByte || k > KindLong) && k != KindTimestamp {
		return 0
	}
	unused := 64 - 8*len(v[1:])
	return int64(unsignedIn(v[1:])) << unused >> unused
}

// Float reads a float or a double, and gives the nearest double for a decimal.
func (v Value) Float() float64 {
	switch v.Kind() {
	case KindFloat:
		return float64(math.Float32frombits(binary.BigEndian.Uint32(v[1:])))
	case KindDouble:
		return math.Float64frombits(binary.BigEndian.Uint64(v[1:]))
	case KindDecimal32, KindDecimal64, KindDecimal128:
		return decimalToFloat(v[1:])
	default:
		return 0
	}
}

// Bytes returns the bytes of a UUID, a binary, a string or a symbol. They alias v.
func (v Value) Bytes() []byte {
	if k := v.Kind(); k < KindUUID || k > KindSymbol {
		return nil
	}
	return v.data()
}

// Described takes a described value apart. Any other value is returned as it is, with NoDescriptor.
func (v Value) Described() (Descriptor, Value) {
	switch {
	case v.Kind() != KindDescribed:
		return NoDescriptor, v
	case v[1] == codeSmallUlong && v[2] != 0:
		return Descriptor(v[2]), v[3:]
	}
	descriptor, rest, _ := Split(v[1:]) // Split has been over these bytes
	return descriptorOf(descriptor), rest
}

// Elements reads the values of a list, or the keys and values of a map in turn. After its first error it has no more values.
type Elements struct {
	rest []byte
	left int
	err  error
}

// Elements is empty for a value that is neither a list nor a map.
func (v Value) Elements() Elements {
	if k := v.Kind(); k != KindList && k != KindMap || v[0] == codeList0 {
		return Elements{}
	}
	count, rest, err := cutCount(v[0], v.data())
	if err != nil || count > uint64(len(rest)) {
		return Elements{err: errTruncated}
	}
	return Elements{rest: rest, left: int(count)}
}

func cutCount(code byte, data []byte) (count uint64, rest []byte, err error) {
	width := sizeBytes[code>>4]
	if len(data) < width {
		return 0, nil, errTruncated
	}
	return unsignedIn(data[:width]), data[width:], nil
}

// Len is how many values are left.
func (e *Elements) Len() int { return e.left }

// Next returns null once there are no more values.
func (e *Elements) Next() Value {
	if e.left == 0 {
		return nil
	}
	v, rest, err := Split(e.rest)
	if e.rest, e.left = rest, e.left-1; err != nil {
		e.fail(err)
	}
	return v
}

func (e *Elements) Err() error { return e.err }

func (e *Elements) fail(err error) {
	if e.err == nil {
		*e = Elements{err: err}
	}
}

// Lookup returns the value that a map has for a key of either kind of text, or null.
func (v Value) Lookup(key string) Value {
	for entries := v.Elements(); entries.Len() > 0; {
		if k, value := entries.Next(), entries.Next(); k.Kind().IsText() && string(k.Bytes()) == key {
			return value
		}
	}
	return nil
}
