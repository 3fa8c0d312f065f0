package selector

import "github.com/keelmq/keelmq/internal/codec/primitive"

// node is one part of a parsed selector. A condition evaluates to a bool or to unknown.
type node interface {
	eval(message Fields) primitive.Value
}

// unknown is both a missing field and SQL's third truth value.
var unknown primitive.Value

func isUnknown(v primitive.Value) bool { return v.Kind() == primitive.KindNull }

type constant struct{ value primitive.Value }

func (n *constant) eval(Fields) primitive.Value { return n.value }

type field struct {
	name   string
	quoted bool
}

func (n *field) eval(m Fields) primitive.Value { return m.Field(n.name) }

// boolField is a field used as a condition. Any value but a true bool is false.
type boolField struct{ field *field }

func (n *boolField) eval(m Fields) primitive.Value {
	if v := n.field.eval(m); !isUnknown(v) {
		return primitive.Bool(v.Bool())
	}
	return unknown
}

type not struct{ condition node }

func (n *not) eval(m Fields) primitive.Value {
	if v := n.condition.eval(m); !isUnknown(v) {
		return primitive.Bool(!v.Bool())
	}
	return unknown
}

// junction is a whole run of OR or of AND, so that a long one needs no recursion.
type junction struct {
	decisive bool // the truth of one term that settles the result: true for OR, false for AND
	terms    []node
}

func (n *junction) eval(m Fields) primitive.Value {
	result := primitive.Bool(!n.decisive)
	for _, term := range n.terms {
		if v := term.eval(m); isUnknown(v) {
			result = unknown
		} else if v.Bool() == n.decisive {
			return v
		}
	}
	return result
}

type isNull struct{ value node }

func (n *isNull) eval(m Fields) primitive.Value { return primitive.Bool(isUnknown(n.value.eval(m))) }

type equal struct {
	left, right node
	convert     bool
}

func (n *equal) eval(m Fields) primitive.Value {
	switch left, right := n.left.eval(m), n.right.eval(m); {
	case isUnknown(right): // SQL says unknown, but ActiveMQ's = doubles as its IS NULL
		return primitive.Bool(isUnknown(left))
	case left.Kind() == primitive.KindString && right.Kind() == primitive.KindString:
		return primitive.Bool(left.Text() == right.Text())
	default:
		return relate(left, right, same, n.convert)
	}
}

// relation is <, <=, > or >=.
type relation struct {
	left, right node
	want        order
	convert     bool
}

func (n *relation) eval(m Fields) primitive.Value {
	return relate(n.left.eval(m), n.right.eval(m), n.want, n.convert)
}

// between evaluates its value once. Rewritten as two relations, nested ones would take exponential time.
type between struct {
	value, low, high node
	outside          bool // NOT BETWEEN, which is no negation: both are false of a value that cannot be compared
	convert          bool
}

func (n *between) eval(m Fields) primitive.Value {
	wantLow, wantHigh := greater|same, less|same
	if n.outside {
		wantLow, wantHigh = less, greater
	}
	v := n.value.eval(m)
	low, high := relate(v, n.low.eval(m), wantLow, n.convert), relate(v, n.high.eval(m), wantHigh, n.convert)
	// The two are joined by OR when outside, and otherwise by AND.
	if !isUnknown(high) && high.Bool() == n.outside || !isUnknown(low) && low.Bool() != n.outside {
		return high
	}
	return low
}

type in struct {
	value node
	set   map[string]struct{}
	// longest is the length of the longest value in the set. A longer value cannot match, and is not hashed.
	longest int
}

func (n *in) eval(m Fields) primitive.Value {
	v := n.value.eval(m)
	if v.Kind() != primitive.KindString {
		return unknown
	}
	if len(v.Text()) > n.longest {
		return primitive.Bool(false)
	}
	_, found := n.set[v.Text()]
	return primitive.Bool(found)
}

type like struct {
	value   node
	pattern pattern
}

func (n *like) eval(m Fields) primitive.Value {
	if v := n.value.eval(m); !isUnknown(v) {
		return primitive.Bool(v.Kind() == primitive.KindString && n.pattern.matches(v.Text()))
	}
	return unknown
}
