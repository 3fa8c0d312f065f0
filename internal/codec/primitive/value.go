// Package primitive reads and writes the typed values that JMS properties, map
// bodies and stream bodies are made of, and Java's modified UTF-8.
//
// The encoding does not depend on any option of a connection:
//
//	map    int32 count (negative: null), then per entry a uint16 length, a key and a value
//	list   int32 count, then values
//	value  a tag byte, then its data, big-endian
package primitive

import (
	"math"
	"strconv"
)

// Value is one typed value. The zero Value is null.
// An accessor for another kind than the value's returns its zero result.
type Value struct {
	kind Kind
	bits uint64 // a sign-extended integer, or IEEE bits so that a NaN keeps its payload
	text string
	ref  *reference
}

// reference holds the rarer kinds out of line, which keeps Value small.
type reference struct {
	bytes   []byte
	entries Map
	list    []Value
}

// Map is a set of named values.
type Map map[string]Value

// Kind is the Java type of a Value.
type Kind uint8

// The kinds. Each number is also the tag on the wire.
const (
	KindNull Kind = iota
	KindBool
	KindByte
	KindChar
	KindShort
	KindInt
	KindLong
	KindDouble
	KindFloat
	KindString
	KindBytes
	KindMap
	KindList

	// tagLongString is a KindString with a 32-bit length.
	tagLongString
)

var kindNames = [...]string{
	"null", "bool", "byte", "char", "short", "int", "long", "double", "float", "string", "bytes", "map", "list",
}

func (k Kind) String() string {
	if int(k) < len(kindNames) {
		return kindNames[k]
	}
	return "kind " + strconv.Itoa(int(k))
}

// Bool returns a Java boolean.
func Bool(v bool) Value {
	if v {
		return Value{kind: KindBool, bits: 1}
	}
	return Value{kind: KindBool}
}

// Byte returns a Java byte.
func Byte(v int8) Value { return Value{kind: KindByte, bits: uint64(v)} }

// Char returns a Java char: one UTF-16 code unit.
func Char(v uint16) Value { return Value{kind: KindChar, bits: uint64(v)} }

// Short returns a Java short.
func Short(v int16) Value { return Value{kind: KindShort, bits: uint64(v)} }

// Int returns a Java int.
func Int(v int32) Value { return Value{kind: KindInt, bits: uint64(v)} }

// Long returns a Java long.
func Long(v int64) Value { return Value{kind: KindLong, bits: uint64(v)} }

// Double returns a Java double.
func Double(v float64) Value { return Value{kind: KindDouble, bits: math.Float64bits(v)} }

// Float returns a Java float.
func Float(v float32) Value { return Value{kind: KindFloat, bits: uint64(math.Float32bits(v))} }

// String returns a Java string.
func String(v string) Value { return Value{kind: KindString, text: v} }

// Bytes returns a Java byte array. It does not copy v.
func Bytes(v []byte) Value { return Value{kind: KindBytes, ref: &reference{bytes: v}} }

// MapOf returns a nested map. It does not copy m.
func MapOf(m Map) Value { return Value{kind: KindMap, ref: &reference{entries: m}} }

// ListOf returns a nested list. It does not copy values.
func ListOf(values ...Value) Value { return Value{kind: KindList, ref: &reference{list: values}} }

// Kind returns the type of v.
func (v Value) Kind() Kind { return v.kind }

// Bool returns the value of a bool.
func (v Value) Bool() bool { return v.kind == KindBool && v.bits != 0 }

// Int64 returns the value of a byte, char, short, int or long.
func (v Value) Int64() int64 {
	if v.kind < KindByte || v.kind > KindLong {
		return 0
	}
	return int64(v.bits)
}

// Float64 returns the value of a double or float.
func (v Value) Float64() float64 {
	switch v.kind {
	case KindDouble:
		return math.Float64frombits(v.bits)
	case KindFloat:
		return float64(math.Float32frombits(uint32(v.bits)))
	default:
		return 0
	}
}

// Text returns the value of a string.
func (v Value) Text() string { return v.text }

// Bytes returns the value of a byte array.
func (v Value) Bytes() []byte {
	if v.ref == nil {
		return nil
	}
	return v.ref.bytes
}

// Map returns the entries of a map.
func (v Value) Map() Map {
	if v.ref == nil {
		return nil
	}
	return v.ref.entries
}

// List returns the elements of a list.
func (v Value) List() []Value {
	if v.ref == nil {
		return nil
	}
	return v.ref.list
}
