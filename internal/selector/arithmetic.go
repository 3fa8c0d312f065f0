package selector

import (
	"math"
	"strconv"
	"strings"

	"github.com/keelmq/keelmq/internal/primitive"
)

// arithmetic is a whole run of operators of one precedence, applied from the left.
type arithmetic struct {
	first node
	steps []step
}

type step struct {
	op      byte
	operand node
}

func (n *arithmetic) eval(m Fields) primitive.Value {
	result := n.first.eval(m)
	if result.Kind() == primitive.KindString {
		return n.join(result.Text(), m)
	}
	for _, s := range n.steps {
		right := s.operand.eval(m)
		if !isNumber(result) || !isNumber(right) {
			return unknown
		}
		result = calculate(result, s.op, right)
	}
	return result
}

func (n *arithmetic) join(first string, m Fields) primitive.Value {
	parts, size := append(make([]string, 0, 8), first), len(first)
	for _, s := range n.steps {
		text, ok := javaText(s.operand.eval(m))
		if size += len(text); !ok || s.op != '+' || size > maxJoinedBytes {
			return unknown
		}
		parts = append(parts, text)
	}
	return primitive.String(strings.Join(parts, ""))
}

func calculate(left primitive.Value, op byte, right primitive.Value) primitive.Value {
	switch widest := max(widthOf(left), widthOf(right)); {
	case op == '/':
		return primitive.Double(toDouble(left) / toDouble(right))
	case op == '%':
		return primitive.Double(math.Mod(toDouble(left), toDouble(right)))
	case widest >= widthFloat:
		return primitive.Double(apply(toDouble(left), op, toDouble(right)))
	case widest == widthLong:
		return primitive.Long(apply(left.Int64(), op, right.Int64()))
	default:
		return primitive.Int(int32(apply(left.Int64(), op, right.Int64())))
	}
}

func apply[N int64 | float64](left N, op byte, right N) N {
	switch op {
	case '+':
		return left + right
	case '-':
		return left - right
	default:
		return left * right
	}
}

type minus struct{ value node }

func (n *minus) eval(m Fields) primitive.Value {
	switch v := n.value.eval(m); widthOf(v) {
	case widthByte, widthShort, widthInt:
		return primitive.Int(int32(-v.Int64()))
	case widthLong:
		return primitive.Long(-v.Int64())
	case widthFloat:
		return primitive.Float(float32(-v.Float64()))
	case widthDouble:
		return primitive.Double(-v.Float64())
	default:
		return unknown
	}
}

// javaText returns what Java's toString does, for the kinds where that says what the value is.
func javaText(v primitive.Value) (text string, ok bool) {
	switch v.Kind() {
	case primitive.KindString:
		return v.Text(), true
	case primitive.KindBool:
		return strconv.FormatBool(v.Bool()), true
	case primitive.KindChar:
		return string(rune(v.Int64())), true
	case primitive.KindByte, primitive.KindShort, primitive.KindInt, primitive.KindLong:
		return strconv.FormatInt(v.Int64(), 10), true
	case primitive.KindFloat:
		return javaFloatText(v.Float64(), 32), true
	case primitive.KindDouble:
		return javaFloatText(v.Float64(), 64), true
	default:
		return "", false
	}
}

func javaFloatText(f float64, bits int) string {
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
