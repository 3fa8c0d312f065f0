package amqp

import (
	"bytes"
	"math"
)

// Optional is a number that may be absent.
type Optional struct {
	N   uint32
	Set bool
}

// Some returns a number that is present.
func Some(n uint32) Optional { return Optional{n, true} }

// Or returns the number, or else a default.
func (o Optional) Or(fallback uint32) uint32 {
	if o.Set {
		return o.N
	}
	return fallback
}

// maxNames bounds a field's symbols or filters, each of which takes more memory than its encoding.
const maxNames = 64

// The methods here read the next element as a field of a given type. name is for the error. What they return does not alias the input.

// fieldsOf opens the list of a described type.
func fieldsOf(d Descriptor, list Value) Elements {
	if list.Kind() != KindList {
		return Elements{err: malformed("%v is of type %v, and not a list", d, list.Kind())}
	}
	return list.Elements()
}

func (e *Elements) wrongType(name string, v Value, want string) {
	e.fail(malformed("the field %s is of type %v, and must be %s", name, v.Kind(), want))
}

func (e *Elements) missing(name string) { e.fail(malformed("the mandatory field %s is missing", name)) }

// unsigned takes any unsigned type, provided that the number fits.
func (e *Elements) unsigned(name string, most uint64) (n uint64, present bool) {
	switch v := e.Next(); {
	case v.IsNull():
	case !v.Kind().IsUnsigned():
		e.wrongType(name, v, "unsigned")
	default:
		if n = unsignedIn(v[1:]); n <= most {
			return n, true
		}
		e.fail(malformed("the field %s is %d, and the most is %d", name, n, most))
	}
	return 0, false
}

func (e *Elements) upTo(name string, most uint32) Optional {
	n, present := e.unsigned(name, uint64(most))
	return Optional{uint32(n), present}
}

func (e *Elements) optional(name string) Optional { return e.upTo(name, math.MaxUint32) }

func (e *Elements) required(name string) uint32 {
	o := e.optional(name)
	if !o.Set {
		e.missing(name)
	}
	return o.N
}

func (e *Elements) flag(name string) bool { return e.typed(name, KindBool).Bool() }

func (e *Elements) role() Role {
	v := e.typed("role", KindBool)
	if v.IsNull() {
		e.missing("role")
	}
	return Role(v.Bool())
}

// typed returns null or a value of the kind. The value aliases the input.
func (e *Elements) typed(name string, kind Kind) Value {
	v := e.Next()
	if !v.IsNull() && v.Kind() != kind {
		e.wrongType(name, v, kind.String())
		return nil
	}
	return v
}

// textValue takes a string and a symbol alike. The value aliases the input.
func (e *Elements) textValue(name string) Value {
	v := e.Next()
	if !v.IsNull() && !v.Kind().IsText() {
		e.wrongType(name, v, "text")
		return nil
	}
	return v
}

func (e *Elements) text(name string) string { return string(e.textValue(name).Bytes()) }

func (e *Elements) requiredText(name string) string {
	v := e.textValue(name)
	if v.IsNull() {
		e.missing(name)
	}
	return string(v.Bytes())
}

func (e *Elements) binary(name string) string { return string(e.typed(name, KindBinary).Bytes()) }

// checkedMap returns nil for null.
func (e *Elements) checkedMap(name string) Value {
	v := e.typed(name, KindMap)
	if e.adopt(Check(v)); v.IsNull() || e.err != nil {
		return nil
	}
	return bytes.Clone(v)
}

// adopt takes over the error of a nested value, which may be nil.
func (e *Elements) adopt(err error) {
	if err != nil {
		e.fail(err)
	}
}

// symbols takes one symbol or an array of them. It also takes a list, which Proton for Python sends.
func (e *Elements) symbols(name string) (symbols []string) {
	v := e.Next()
	if e.adopt(Check(v)); e.err != nil {
		return nil
	}
	switch v.Kind() {
	case KindNull:
	case KindSymbol, KindString:
		symbols = []string{string(v.Bytes())}
	case KindList:
		list := v.Elements()
		for list.Len() > 0 && len(symbols) <= maxNames {
			symbols = append(symbols, list.text(name))
		}
		e.adopt(list.err)
	case KindArray:
		count, rest, _ := cutCount(v[0], v.data()) // checked above
		if count == 0 {
			break
		}
		code, rest := rest[0], rest[1:]
		if !kinds[code].IsText() {
			e.wrongType(name, v, "symbols")
			break
		}
		for len(rest) > 0 && len(symbols) <= maxNames {
			n := dataBytes(code, rest)
			symbols, rest = append(symbols, string(rest[sizeBytes[code>>4]:n])), rest[n:]
		}
	default:
		e.wrongType(name, v, "symbols")
	}
	if len(symbols) > maxNames {
		e.fail(malformed("the field %s has more than %d symbols", name, maxNames))
	}
	return symbols
}
