package amqp

import (
	"encoding/binary"
	"math"
)

// The functions here append a value in its shortest encoding.

func AppendNull(dst []byte) []byte { return append(dst, codeNull) }

func AppendBool(dst []byte, v bool) []byte {
	if v {
		return append(dst, codeTrue)
	}
	return append(dst, codeFalse)
}

func AppendUbyte(dst []byte, v uint8) []byte { return append(dst, codeUbyte, v) }

func AppendUshort(dst []byte, v uint16) []byte {
	return binary.BigEndian.AppendUint16(append(dst, codeUshort), v)
}

func AppendUint(dst []byte, v uint32) []byte {
	switch {
	case v == 0:
		return append(dst, codeUint0)
	case v <= math.MaxUint8:
		return append(dst, codeSmallUint, byte(v))
	}
	return binary.BigEndian.AppendUint32(append(dst, codeUint), v)
}

func AppendUlong(dst []byte, v uint64) []byte {
	switch {
	case v == 0:
		return append(dst, codeUlong0)
	case v <= math.MaxUint8:
		return append(dst, codeSmallUlong, byte(v))
	}
	return binary.BigEndian.AppendUint64(append(dst, codeUlong), v)
}

func AppendByte(dst []byte, v int8) []byte { return append(dst, codeByte, byte(v)) }

func AppendShort(dst []byte, v int16) []byte {
	return binary.BigEndian.AppendUint16(append(dst, codeShort), uint16(v))
}

func AppendInt(dst []byte, v int32) []byte {
	if v == int32(int8(v)) {
		return append(dst, codeSmallInt, byte(v))
	}
	return binary.BigEndian.AppendUint32(append(dst, codeInt), uint32(v))
}

func AppendLong(dst []byte, v int64) []byte {
	if v == int64(int8(v)) {
		return append(dst, codeSmallLong, byte(v))
	}
	return binary.BigEndian.AppendUint64(append(dst, codeLong), uint64(v))
}

func AppendFloat(dst []byte, v float32) []byte {
	return binary.BigEndian.AppendUint32(append(dst, codeFloat), math.Float32bits(v))
}

func AppendDouble(dst []byte, v float64) []byte {
	return binary.BigEndian.AppendUint64(append(dst, codeDouble), math.Float64bits(v))
}

func AppendChar(dst []byte, v rune) []byte {
	return binary.BigEndian.AppendUint32(append(dst, codeChar), uint32(v))
}

func AppendTimestamp(dst []byte, unixMilli int64) []byte {
	return binary.BigEndian.AppendUint64(append(dst, codeTimestamp), uint64(unixMilli))
}

func AppendUUID(dst []byte, v [16]byte) []byte { return append(append(dst, codeUUID), v[:]...) }

func AppendBinary[T string | []byte](dst []byte, v T) []byte {
	return append(appendSize(dst, codeBinary8, len(v)), v...)
}

func AppendString(dst []byte, v string) []byte {
	return append(appendSize(dst, codeString8, len(v)), v...)
}

func AppendSymbol(dst []byte, v string) []byte {
	return append(appendSize(dst, codeSymbol8, len(v)), v...)
}

// AppendBinaryHead appends all of a binary but its bytes, which the caller puts next.
func AppendBinaryHead(dst []byte, size int) []byte { return appendSize(dst, codeBinary8, size) }

// AppendStringHead is AppendBinaryHead for a string.
func AppendStringHead(dst []byte, size int) []byte { return appendSize(dst, codeString8, size) }

func appendSize(dst []byte, code byte, size int) []byte {
	if size <= math.MaxUint8 {
		return append(dst, code, byte(size))
	}
	return binary.BigEndian.AppendUint32(append(dst, code|wide), uint32(size))
}

// AppendDescriptor makes the value that the caller appends next a described one.
func AppendDescriptor(dst []byte, d Descriptor) []byte {
	return AppendUlong(append(dst, codeDescribed), uint64(d))
}

// appendSymbols appends an array, or null if there are no symbols.
func appendSymbols(dst []byte, symbols []string) []byte {
	if len(symbols) == 0 {
		return AppendNull(dst)
	}
	code := byte(codeSymbol8)
	for _, s := range symbols {
		if len(s) > math.MaxUint8 {
			code |= wide
		}
	}
	array := BeginCompound(dst)
	array.Buf = append(array.Buf, code)
	for _, s := range symbols {
		if code == codeSymbol8 {
			array.Buf = append(array.Buf, byte(len(s)))
		} else {
			array.Buf = binary.BigEndian.AppendUint32(array.Buf, uint32(len(s)))
		}
		array.Buf = append(array.Buf, s...)
	}
	array.count = len(symbols)
	return array.end(codeArray8)
}

// Compound is a list or a map that is being appended to Buf. An element is added like this:
//
//	c.Add(AppendString(c.Buf, "text"))
type Compound struct {
	Buf          []byte
	start, count int
	// trailingNulls counts the nulls at the end of Buf.
	trailingNulls int
}

// The bytes before the elements: the format code, the size and the count.
const (
	narrowHeadBytes = 3
	wideHeadBytes   = 9
)

// BeginCompound starts a list or a map at the end of dst.
func BeginCompound(dst []byte) Compound {
	return Compound{Buf: append(dst, make([]byte, wideHeadBytes)...), start: len(dst)}
}

// BeginFields starts a described list. EndFields completes it.
func BeginFields(dst []byte, d Descriptor) Compound { return BeginCompound(AppendDescriptor(dst, d)) }

// Add takes Buf back, with one more element.
func (c *Compound) Add(buf []byte) {
	if buf[len(c.Buf)] == codeNull {
		c.trailingNulls++
	} else {
		c.trailingNulls = 0
	}
	c.Buf = buf
	c.count++
}

// AddValue adds a value that is encoded already.
func (c *Compound) AddValue(v Value) {
	if v.IsNull() {
		c.AddNull()
	} else {
		c.Add(append(c.Buf, v...))
	}
}

func (c *Compound) AddNull() { c.Add(AppendNull(c.Buf)) }

// AddFlag adds a field that is false by default.
func (c *Compound) AddFlag(v bool) {
	if v {
		c.Add(AppendBool(c.Buf, true))
	} else {
		c.AddNull()
	}
}

// AddString adds null for an empty string.
func (c *Compound) AddString(v string) { c.addText(codeString8, v) }

// AddSymbol adds null for an empty symbol.
func (c *Compound) AddSymbol(v string) { c.addText(codeSymbol8, v) }

// AddBinary adds null for an empty binary.
func (c *Compound) AddBinary(v string) { c.addText(codeBinary8, v) }

func (c *Compound) addText(code byte, v string) {
	if v == "" {
		c.AddNull()
	} else {
		c.Add(append(appendSize(c.Buf, code, len(v)), v...))
	}
}

func (c *Compound) addUint(v uint32) { c.Add(AppendUint(c.Buf, v)) }

// AddOptional adds null for a number that is not set.
func (c *Compound) AddOptional(v Optional) {
	if v.Set {
		c.addUint(v.N)
	} else {
		c.AddNull()
	}
}

// Len is how many elements have been added.
func (c *Compound) Len() int { return c.count }

// EndFields completes a list of fields, and leaves out the nulls at its end.
func (c *Compound) EndFields() []byte {
	c.Buf, c.count = c.Buf[:len(c.Buf)-c.trailingNulls], c.count-c.trailingNulls
	return c.EndList()
}

func (c *Compound) EndList() []byte {
	if c.count == 0 {
		return append(c.Buf[:c.start], codeList0)
	}
	return c.end(codeList8)
}

func (c *Compound) EndMap() []byte { return c.end(codeMap8) }

func (c *Compound) end(code byte) []byte {
	b := c.Buf[c.start:]
	size := len(b) - wideHeadBytes
	if size < math.MaxUint8 {
		b[0], b[1], b[2] = code, byte(size+1), byte(c.count)
		copy(b[narrowHeadBytes:], b[wideHeadBytes:])
		return c.Buf[:c.start+narrowHeadBytes+size]
	}
	b[0] = code | wide
	binary.BigEndian.PutUint32(b[1:], uint32(size+4))
	binary.BigEndian.PutUint32(b[5:], uint32(c.count))
	return c.Buf
}
