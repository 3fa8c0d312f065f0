package selector

import (
	"math"
	"strings"

	"github.com/keelmq/keelmq/internal/codec/primitive"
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
		text, ok := s.operand.eval(m).JavaText()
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
