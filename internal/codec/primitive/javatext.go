package primitive

import (
	"math"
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
