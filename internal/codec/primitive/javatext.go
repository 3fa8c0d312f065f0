package primitive

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
)

// JavaText returns what Java's toString does. It is not ok for null, bytes, a list or a map.
func (v Value) JavaText() (text string, ok bool) {
	switch v.kind {
	case KindString:
		return v.Text(), true
	case KindBool:
		return strconv.FormatBool(v.Bool()), true
	case KindChar:
		return string(rune(v.Int64())), true
	case KindByte, KindShort, KindInt, KindLong:
		return strconv.FormatInt(v.Int64(), 10), true
	case KindFloat:
		return javaFloat(v.Float64(), 32), true
	case KindDouble:
		return javaFloat(v.Float64(), 64), true
	default:
		return "", false
	}
}

// Describe writes any value as Java's toString does, except that bytes are in hexadecimal.
func (v Value) Describe() string {
	if text, ok := v.JavaText(); ok {
		return text
	}
	var parts []string
	switch v.Kind() {
	case KindBytes:
		return fmt.Sprintf("%x", v.Bytes())
	case KindList:
		for _, element := range v.List() {
			parts = append(parts, element.Describe())
		}
		return "[" + strings.Join(parts, ", ") + "]"
	case KindMap:
		for _, key := range slices.Sorted(maps.Keys(v.Map())) {
			parts = append(parts, key+"="+v.Map()[key].Describe())
		}
		return "{" + strings.Join(parts, ", ") + "}"
	default:
		return "null"
	}
}

func javaFloat(f float64, bits int) string {
	switch {
	case math.IsNaN(f):
		return "NaN"
	case math.IsInf(f, 1):
		return "Infinity"
	case math.IsInf(f, -1):
		return "-Infinity"
	}
	format := byte('E')
	if size := math.Abs(f); size == 0 || 1e-3 <= size && size < 1e7 {
		format = 'f'
	}
	digits, exponent, scientific := strings.Cut(strconv.FormatFloat(f, format, -1, bits), "E")
	if !strings.Contains(digits, ".") {
		digits += ".0"
	}
	if scientific {
		digits += "E" + strings.TrimPrefix(exponent[:1], "+") + strings.TrimLeft(exponent[1:], "0")
	}
	return digits
}
