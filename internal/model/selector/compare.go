package selector

import (
	"cmp"
	"errors"
	"math"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/keelmq/keelmq/internal/codec/primitive"
)

// order is the outcome of a comparison, or a set of outcomes.
type order uint8

const (
	less order = 1 << iota
	same
	greater

	incomparable order = 0
)

func orderOf[T cmp.Ordered](a, b T) order { return less << (cmp.Compare(a, b) + 1) }

// relate reports whether the order of two values is among those wanted.
func relate(left, right primitive.Value, want order, convert bool) primitive.Value {
	if isUnknown(left) || isUnknown(right) {
		return unknown
	}
	if convert && left.Kind() == primitive.KindString {
		left = convertString(left, right.Kind())
	} else if convert && right.Kind() == primitive.KindString {
		right = convertString(right, left.Kind())
	}
	return primitive.Bool(compare(left, right)&want != 0)
}

func compare(left, right primitive.Value) order {
	switch {
	case isNumber(left) && isNumber(right):
		return compareNumbers(left, right)
	case left.Kind() != right.Kind():
		return incomparable
	case left.Kind() == primitive.KindString:
		return compareUTF16(left.Text(), right.Text())
	case left.Kind() == primitive.KindChar:
		return orderOf(left.Int64(), right.Int64())
	case left.Kind() != primitive.KindBool:
		return incomparable
	case left.Bool() == right.Bool():
		return same
	case left.Bool():
		return greater
	default:
		return less
	}
}

// width ranks the kinds of number as Java promotes them.
type width uint8

const (
	notNumber width = iota
	widthByte
	widthShort
	widthInt
	widthLong
	widthFloat
	widthDouble
)

var widths = [math.MaxUint8 + 1]width{
	primitive.KindByte: widthByte, primitive.KindShort: widthShort, primitive.KindInt: widthInt,
	primitive.KindLong: widthLong, primitive.KindFloat: widthFloat, primitive.KindDouble: widthDouble,
}

func widthOf(v primitive.Value) width { return widths[v.Kind()] }

func isNumber(v primitive.Value) bool { return widthOf(v) != notNumber }

func toDouble(v primitive.Value) float64 {
	if widthOf(v) >= widthFloat {
		return v.Float64()
	}
	return float64(v.Int64())
}

// toFloat is toDouble with an integer rounded to 32-bit precision.
func toFloat(v primitive.Value) float64 {
	if widthOf(v) >= widthFloat {
		return v.Float64()
	}
	return float64(float32(v.Int64()))
}

func compareNumbers(left, right primitive.Value) order {
	switch l, r := widthOf(left), widthOf(right); {
	case r < l && r < widthInt: // ActiveMQ widens a byte or short only on the left
		return incomparable
	case max(l, r) == widthDouble:
		return compareDoubles(toDouble(left), toDouble(right))
	case max(l, r) == widthFloat:
		return compareDoubles(toFloat(left), toFloat(right))
	default:
		return orderOf(left.Int64(), right.Int64())
	}
}

// compareDoubles is the total order of Java's Double.compareTo.
func compareDoubles(a, b float64) order {
	if a == 0 && b == 0 {
		a, b = math.Copysign(1, a), math.Copysign(1, b)
	}
	return orderOf(-b, -a) // Go puts NaN first and Java puts it last
}

// stride is how many bytes of a long value are passed over at once.
const stride = 256

var zeros = strings.Repeat("0", stride)

// compareUTF16 orders strings as Java does, which puts characters beyond U+FFFF before U+E000.
func compareUTF16(a, b string) order {
	// Skip what they share, to the start of a character.
	shared := 0
	for shared+stride < min(len(a), len(b)) && a[shared:shared+stride+1] == b[shared:shared+stride+1] {
		shared += stride
	}
	for shared > 0 && !utf8.RuneStart(a[shared]) {
		shared--
	}
	for a, b = a[shared:], b[shared:]; a != "" && b != ""; {
		ra, sizeA := utf8.DecodeRuneInString(a)
		rb, sizeB := utf8.DecodeRuneInString(b)
		if unitA, unitB := firstUnit(ra), firstUnit(rb); unitA != unitB {
			return orderOf(unitA, unitB)
		}
		if a[:sizeA] != b[:sizeB] {
			break
		}
		a, b = a[sizeA:], b[sizeB:]
	}
	return orderOf(a, b)
}

func firstUnit(r rune) rune {
	if utf16.RuneLen(r) == 2 {
		r, _ = utf16.EncodeRune(r)
	}
	return r
}

// convertString reads a string as Java's valueOf for the given kind does. It is unknown where that throws.
func convertString(v primitive.Value, to primitive.Kind) primitive.Value {
	switch to {
	case primitive.KindBool:
		return primitive.Bool(strings.EqualFold(v.Text(), "true"))
	case primitive.KindByte:
		return parseInteger(v.Text(), primitive.Byte)
	case primitive.KindShort:
		return parseInteger(v.Text(), primitive.Short)
	case primitive.KindInt:
		return parseInteger(v.Text(), primitive.Int)
	case primitive.KindLong:
		return parseInteger(v.Text(), primitive.Long)
	case primitive.KindFloat, primitive.KindDouble:
		return parseFloat(v.Text(), to)
	default:
		return v
	}
}

func parseInteger[N int8 | int16 | int32 | int64](text string, value func(N) primitive.Value) primitive.Value {
	if len(text) > 2*stride {
		// Only padding makes an integer this long. The first character may be a sign.
		rest := text[1:]
		for len(rest) > 2*stride && strings.HasPrefix(rest, zeros) {
			rest = rest[stride:]
		}
		if len(rest) > 2*stride {
			return unknown
		}
		text = text[:1] + rest
	}
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil || int64(N(n)) != n {
		return unknown
	}
	return value(N(n))
}

// parseFloat follows Java, which unlike Go allows blanks and a suffix, forbids
// underscores, and has one spelling each for NaN and Infinity.
func parseFloat(text string, kind primitive.Kind) primitive.Value {
	text = strings.TrimFunc(text, func(r rune) bool { return r <= ' ' })
	unsigned := text
	if startsWithAny(text, "+-") {
		unsigned = text[1:]
	}
	switch {
	case unsigned == "NaN":
		text = unsigned
	case unsigned == "Infinity":
	case !startsWithAny(unsigned, decimalDigits+".") || strings.Contains(text, "_"):
		return unknown
	case startsWithAny(text[len(text)-1:], "fFdD"):
		text = text[:len(text)-1]
	}
	bits := 64
	if kind == primitive.KindFloat {
		bits = 32
	}
	switch f, err := strconv.ParseFloat(text, bits); {
	case errors.Is(err, strconv.ErrSyntax): // out of range is an infinity in both languages
		return unknown
	case kind == primitive.KindFloat:
		return primitive.Float(float32(f))
	default:
		return primitive.Double(f)
	}
}
