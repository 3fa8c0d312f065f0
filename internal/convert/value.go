package convert

import (
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"

	"github.com/keelmq/keelmq/internal/codec/amqp"
	"github.com/keelmq/keelmq/internal/codec/primitive"
)

// isSimple reports whether JMS has a type for a value.
func isSimple(v amqp.Value) bool { return v.Kind() < amqp.KindList }

// jmsValue converts a simple value. An unsigned number keeps its width if it fits, as in ActiveMQ, and otherwise takes the next.
func jmsValue(v amqp.Value) primitive.Value {
	switch kind, n := v.Kind(), v.Uint(); {
	case kind.IsText():
		return primitive.String(primitive.KeepEveryByte(string(v.Bytes())))
	case kind == amqp.KindBool:
		return primitive.Bool(v.Bool())
	case kind == amqp.KindByte:
		return primitive.Byte(int8(v.Int()))
	case kind == amqp.KindShort:
		return primitive.Short(int16(v.Int()))
	case kind == amqp.KindInt:
		return primitive.Int(int32(v.Int()))
	case kind == amqp.KindLong, kind == amqp.KindTimestamp:
		return primitive.Long(v.Int())
	case kind.IsUnsigned():
		return signedValue(kind, n)
	case kind == amqp.KindFloat, kind == amqp.KindDecimal32:
		return primitive.Float(float32(v.Float()))
	case kind == amqp.KindDouble, kind == amqp.KindDecimal64, kind == amqp.KindDecimal128:
		return primitive.Double(v.Float())
	case kind == amqp.KindChar && n <= math.MaxUint16:
		return primitive.Char(uint16(n))
	case kind == amqp.KindChar:
		return primitive.String(string(rune(n)))
	case kind == amqp.KindUUID:
		return primitive.String(uuidText(v.Bytes()))
	case kind == amqp.KindBinary:
		return primitive.Bytes(v.Bytes())
	}
	return primitive.Value{}
}

func signedValue(kind amqp.Kind, n uint64) primitive.Value {
	switch {
	case kind == amqp.KindUbyte && n <= math.MaxInt8:
		return primitive.Byte(int8(n))
	case kind <= amqp.KindUshort && n <= math.MaxInt16:
		return primitive.Short(int16(n))
	case kind <= amqp.KindUint && n <= math.MaxInt32:
		return primitive.Int(int32(n))
	case n <= math.MaxInt64:
		return primitive.Long(int64(n))
	}
	return primitive.String(strconv.FormatUint(n, 10))
}

// appendValue appends a JMS value as the AMQP value of the same type.
func appendValue(dst []byte, v primitive.Value) []byte {
	switch v.Kind() {
	case primitive.KindBool:
		return amqp.AppendBool(dst, v.Bool())
	case primitive.KindByte:
		return amqp.AppendByte(dst, int8(v.Int64()))
	case primitive.KindShort:
		return amqp.AppendShort(dst, int16(v.Int64()))
	case primitive.KindInt:
		return amqp.AppendInt(dst, int32(v.Int64()))
	case primitive.KindLong:
		return amqp.AppendLong(dst, v.Int64())
	case primitive.KindFloat:
		return amqp.AppendFloat(dst, float32(v.Float64()))
	case primitive.KindDouble:
		return amqp.AppendDouble(dst, v.Float64())
	case primitive.KindChar:
		if r := rune(v.Int64()); !utf16.IsSurrogate(r) {
			return amqp.AppendChar(dst, r)
		}
		return amqp.AppendChar(dst, '\uFFFD')
	case primitive.KindString:
		return amqp.AppendString(dst, wellFormed(v.Text()))
	case primitive.KindBytes:
		return amqp.AppendBinary(dst, v.Bytes())
	case primitive.KindMap:
		entries := amqp.BeginCompound(dst)
		for _, key := range slices.Sorted(maps.Keys(v.Map())) {
			entries.Add(amqp.AppendString(entries.Buf, wellFormed(key)))
			entries.Add(appendValue(entries.Buf, v.Map()[key]))
		}
		return entries.EndMap()
	case primitive.KindList:
		list := amqp.BeginCompound(dst)
		for _, element := range v.List() {
			list.Add(appendValue(list.Buf, element))
		}
		return list.EndList()
	default:
		return amqp.AppendNull(dst)
	}
}

// wellFormed replaces the half surrogate pairs that a Java string may hold. AMQP's clients refuse a message that has one.
func wellFormed(s string) string { return strings.ToValidUTF8(s, "\uFFFD") }
