package selector

import (
	"hash/fnv"
	"iter"
	"slices"

	"github.com/keelmq/keelmq/internal/codec/primitive"
	"github.com/keelmq/keelmq/internal/container"
)

// equality says that a selector is true only if a field has one of a few values.
type equality struct {
	field string
	keys  []key
}

// key is a hash of a string or an integer. Values that can be equal have the same key.
type key uint64

// maxKeys is the longest IN list that an Index files under each of its values.
const maxKeys = 64

// keyOf reports false for a value that can equal constants with different keys: a float, or a boolean under ConvertPrefix.
func keyOf(v primitive.Value) (key, bool) {
	if v.Kind() == primitive.KindString {
		// Under ConvertPrefix, the string "007" equals the number 7.
		if startsWithAny(v.Text(), "+-"+decimalDigits) {
			if number := parseInteger(v.Text(), primitive.Long); !isUnknown(number) {
				return key(number.Int64()), true
			}
		}
		hash := fnv.New64a()
		_, _ = hash.Write([]byte(v.Text())) // a hash never fails
		return key(hash.Sum64()), true
	}
	if isNumber(v) && widthOf(v) < widthFloat {
		return key(v.Int64()), true
	}
	return 0, false
}

// equalityOf returns nil unless the condition is such a test, or is a run of AND that has one.
func equalityOf(condition node) *equality {
	switch n := condition.(type) {
	case *equal:
		if e := fieldEquals(n.left, n.right); e != nil {
			return e
		}
		return fieldEquals(n.right, n.left)
	case *in:
		if f, ok := n.value.(*field); ok && !f.changes() && len(n.set) <= maxKeys {
			e := &equality{field: f.name}
			for text := range n.set {
				k, _ := keyOf(primitive.String(text))
				e.keys = append(e.keys, k)
			}
			slices.Sort(e.keys)
			e.keys = slices.Compact(e.keys)
			return e
		}
	case *junction:
		// The last test wins, since people write the general one first: type = 'reply' AND id = 42.
		for i := len(n.terms) - 1; i >= 0 && !n.decisive; i-- {
			if e := equalityOf(n.terms[i]); e != nil {
				return e
			}
		}
	}
	return nil
}

func fieldEquals(name, value node) *equality {
	f, isField := name.(*field)
	c, isConstant := value.(*constant)
	if !isField || !isConstant || f.changes() {
		return nil
	}
	if k, ok := keyOf(c.value); ok {
		return &equality{f.name, []key{k}}
	}
	return nil
}

// changes reports whether the field's value depends on how often the message has been delivered.
func (n *field) changes() bool { return n.name == "JMSRedelivered" || n.name == "JMSXDeliveryCount" }

// Keyed reports whether an Index finds the selector by the value of one field.
func (s *Selector) Keyed() bool { return s != nil && s.equality != nil }

// Index holds items that each have a selector. It finds those that may match a message without trying the keyed
// selectors one by one. The zero value is empty, and the order of a lookup depends only on what was added and removed.
type Index[T comparable] struct {
	unkeyed container.Set[T]
	fields  []*fieldIndex[T]
	count   int
}

// fieldIndex is the items whose selectors are keyed by one field.
type fieldIndex[T comparable] struct {
	name  string
	all   container.Set[T]
	byKey map[key]*container.Set[T]
}

func (x *Index[T]) Len() int { return x.count }

// HasKeyed reports whether Candidates would look at the message.
func (x *Index[T]) HasKeyed() bool { return len(x.fields) > 0 }

// Unkeyed returns the index's own slice of the items that are candidates for every message.
func (x *Index[T]) Unkeyed() []T { return x.unkeyed.Items() }

func (x *Index[T]) field(name string) int {
	return slices.IndexFunc(x.fields, func(f *fieldIndex[T]) bool { return f.name == name })
}

// Add takes an item that is not in the index. The selector may be nil.
func (x *Index[T]) Add(s *Selector, item T) {
	if x.count++; !s.Keyed() {
		x.unkeyed.Add(item)
		return
	}
	i := x.field(s.equality.field)
	if i < 0 {
		i, x.fields = len(x.fields), append(x.fields, &fieldIndex[T]{name: s.equality.field, byKey: map[key]*container.Set[T]{}})
	}
	f := x.fields[i]
	f.all.Add(item)
	for _, k := range s.equality.keys {
		if f.byKey[k] == nil {
			f.byKey[k] = new(container.Set[T])
		}
		f.byKey[k].Add(item)
	}
}

// Remove takes an item that is in the index, and the selector that it was added with.
func (x *Index[T]) Remove(s *Selector, item T) {
	if x.count--; !s.Keyed() {
		x.unkeyed.Remove(item)
		return
	}
	i := x.field(s.equality.field)
	f := x.fields[i]
	for _, k := range s.equality.keys {
		if f.byKey[k].Remove(item); f.byKey[k].Len() == 0 {
			delete(f.byKey, k)
		}
	}
	if f.all.Remove(item); f.all.Len() == 0 {
		x.fields = slices.Delete(x.fields, i, i+1)
	}
}

// All yields every item.
func (x *Index[T]) All() iter.Seq[T] {
	return x.lookUp(func(f *fieldIndex[T]) []T { return f.all.Items() })
}

// Candidates yields, once each, all items whose selectors match a message, and perhaps some others.
func (x *Index[T]) Candidates(message Fields) iter.Seq[T] {
	return x.lookUp(func(f *fieldIndex[T]) []T {
		value := message.Field(f.name)
		if isUnknown(value) {
			return nil
		}
		k, ok := keyOf(value)
		if !ok {
			return f.all.Items()
		}
		if items := f.byKey[k]; items != nil {
			return items.Items()
		}
		return nil
	})
}

// HasKey reports whether the selector is keyed, and the message has a value with a key in that field.
func (s *Selector) HasKey(message Fields) bool {
	if !s.Keyed() {
		return false
	}
	_, ok := keyOf(message.Field(s.equality.field))
	return ok
}

// Rivals yields the candidates for any message that a selector matches, provided that the selector's HasKey is true of that message.
func (x *Index[T]) Rivals(s *Selector) iter.Seq[T] {
	return x.lookUp(func(f *fieldIndex[T]) []T {
		if f.name != s.equality.field {
			return f.all.Items()
		}
		var rivals container.Set[T]
		for _, k := range s.equality.keys {
			if items := f.byKey[k]; items != nil {
				for _, item := range items.Items() {
					rivals.Add(item)
				}
			}
		}
		return rivals.Items()
	})
}

// lookUp yields the unkeyed items, and then those that pick returns for each field.
func (x *Index[T]) lookUp(pick func(*fieldIndex[T]) []T) iter.Seq[T] {
	return func(yield func(T) bool) {
		for _, item := range x.unkeyed.Items() {
			if !yield(item) {
				return
			}
		}
		for _, f := range x.fields {
			for _, item := range pick(f) {
				if !yield(item) {
					return
				}
			}
		}
	}
}
