// Package values converts between Go values and the typed values of JMS properties, maps and streams.
//
// Each function's type parameter is the Go type that stands for Java's char. The client's package declares that
// type, and this package cannot import it.
package values

import (
	"encoding/binary"
	"fmt"
	"maps"
	"math"
	"slices"
	"unicode/utf8"

	"github.com/keelmq/keelmq/internal/codec/openwire"
	"github.com/keelmq/keelmq/internal/codec/primitive"
)

// EncodeMap encodes properties or a map body. Unlike primitive.AppendMap, it writes the strings at the top level
// as standard UTF-8. Java writes them as modified UTF-8 but reads them as standard UTF-8, so only the standard
// form gets a NUL or a character beyond the BMP to a Java application.
func EncodeMap[Char ~uint16](entries map[string]any) ([]byte, error) {
	if len(entries) == 0 {
		return nil, nil
	}
	out := binary.BigEndian.AppendUint32(make([]byte, 0, 32*len(entries)), uint32(len(entries)))
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		var err error
		if out, err = appendEntry[Char](out, key, entries[key]); err != nil {
			return nil, fmt.Errorf("%.64q: %w", key, err)
		}
	}
	return out, primitive.Check(out)
}

func appendEntry[Char ~uint16](out []byte, key string, entry any) ([]byte, error) {
	start := len(out)
	out, err := primitive.AppendUTF(append(out, 0, 0), key)
	if err != nil {
		return nil, err
	}
	keyBytes := len(out) - start - 2
	if keyBytes > math.MaxUint16 {
		return nil, fmt.Errorf("the name is longer than %d bytes", math.MaxUint16)
	}
	binary.BigEndian.PutUint16(out[start:], uint16(keyBytes))

	if text, ok := entry.(string); ok && utf8.ValidString(text) {
		const tagShortString, tagLongString = 9, 13
		if len(text) <= math.MaxInt16 {
			out = binary.BigEndian.AppendUint16(append(out, tagShortString), uint16(len(text)))
		} else {
			out = binary.BigEndian.AppendUint32(append(out, tagLongString), uint32(len(text)))
		}
		return append(out, text...), nil
	}
	value, err := ToValue[Char](entry, 1)
	if err != nil {
		return nil, err
	}
	return primitive.AppendStream(out, value)
}

// EncodeStream returns the body of a stream message.
func EncodeStream[Char ~uint16](stream []any) (openwire.Body, error) {
	list, err := ToValue[Char](stream, 0)
	if err != nil {
		return openwire.Body{}, fmt.Errorf("stream body: %w", err)
	}
	return openwire.StreamBody(list.List()...)
}

// ToValue converts v, which is nested in depth maps or lists.
func ToValue[Char ~uint16](v any, depth int) (primitive.Value, error) {
	if depth > primitive.MaxDepth {
		return primitive.Value{}, fmt.Errorf("maps and lists nest more than %d deep", primitive.MaxDepth)
	}
	switch v := v.(type) {
	case nil:
		return primitive.Value{}, nil
	case bool:
		return primitive.Bool(v), nil
	case int8:
		return primitive.Byte(v), nil
	case int16:
		return primitive.Short(v), nil
	case int32:
		return primitive.Int(v), nil
	case int64:
		return primitive.Long(v), nil
	case int:
		// Prefer an int: Java can read an int as a long, but throws if asked to read a long as an int.
		if int(int32(v)) == v {
			return primitive.Int(int32(v)), nil
		}
		return primitive.Long(int64(v)), nil
	case float32:
		return primitive.Float(v), nil
	case float64:
		return primitive.Double(v), nil
	case Char:
		return primitive.Char(uint16(v)), nil
	case string:
		return primitive.String(v), nil
	case []byte:
		return primitive.Bytes(v), nil
	case []any:
		list := make([]primitive.Value, len(v))
		for i, element := range v {
			var err error
			if list[i], err = ToValue[Char](element, depth+1); err != nil {
				return primitive.Value{}, err
			}
		}
		return primitive.ListOf(list...), nil
	case map[string]any:
		entries := make(primitive.Map, len(v))
		for key, entry := range v {
			var err error
			if entries[key], err = ToValue[Char](entry, depth+1); err != nil {
				return primitive.Value{}, err
			}
		}
		return primitive.MapOf(entries), nil
	}
	return primitive.Value{}, fmt.Errorf("JMS has no type for a %T", v)
}

func FromMap[Char ~uint16](entries primitive.Map) map[string]any {
	out := make(map[string]any, len(entries))
	for key, v := range entries {
		out[key] = fromValue[Char](v)
	}
	return out
}

func FromList[Char ~uint16](values []primitive.Value) []any {
	out := make([]any, len(values))
	for i, v := range values {
		out[i] = fromValue[Char](v)
	}
	return out
}

func fromValue[Char ~uint16](v primitive.Value) any {
	switch v.Kind() {
	case primitive.KindBool:
		return v.Bool()
	case primitive.KindByte:
		return int8(v.Int64())
	case primitive.KindChar:
		return Char(v.Int64())
	case primitive.KindShort:
		return int16(v.Int64())
	case primitive.KindInt:
		return int32(v.Int64())
	case primitive.KindLong:
		return v.Int64()
	case primitive.KindFloat:
		return float32(v.Float64())
	case primitive.KindDouble:
		return v.Float64()
	case primitive.KindString:
		return v.Text()
	case primitive.KindBytes:
		return append([]byte{}, v.Bytes()...)
	case primitive.KindMap:
		return FromMap[Char](v.Map())
	case primitive.KindList:
		return FromList[Char](v.List())
	}
	return nil
}
