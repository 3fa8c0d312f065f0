// Package container has the collections of the broker's parts. Unlike a map, each has an order
// that depends only on what was done to it, so a simulation replays exactly.
package container

import "slices"

// Set holds distinct items. The zero value is empty.
type Set[T comparable] struct {
	items []T
	// index exists only once the set has outgrown a linear search. Most sets
	// belong to a connection or a destination and stay tiny.
	index map[T]int
}

const linearSetSize = 8

func (s *Set[T]) Len() int { return len(s.items) }

// Items returns the set's own slice, which is valid until the set changes.
func (s *Set[T]) Items() []T { return s.items }

// Snapshot returns a copy of the items, for a loop that changes the set.
func (s *Set[T]) Snapshot() []T { return slices.Clone(s.items) }

func (s *Set[T]) find(item T) int {
	if s.index == nil {
		return slices.Index(s.items, item)
	}
	if i, ok := s.index[item]; ok {
		return i
	}
	return -1
}

func (s *Set[T]) Has(item T) bool { return s.find(item) >= 0 }

func (s *Set[T]) Add(item T) {
	if s.Has(item) {
		return
	}
	s.items = append(s.items, item)
	switch {
	case s.index != nil:
		s.index[item] = len(s.items) - 1
	case len(s.items) > linearSetSize:
		s.index = make(map[T]int, len(s.items))
		for i, item := range s.items {
			s.index[item] = i
		}
	}
}

// Remove moves the last item into the gap.
func (s *Set[T]) Remove(item T) {
	i := s.find(item)
	if i < 0 {
		return
	}
	last := len(s.items) - 1
	s.items[i] = s.items[last]
	if s.index != nil {
		s.index[s.items[i]] = i
		delete(s.index, item)
	}
	s.items = slices.Delete(s.items, last, last+1)
}

// PopFront removes the first item of a slice that is used as a FIFO, and lets
// go of what the item refers to.
func PopFront[T any](list *[]T) T {
	var zero T
	first := (*list)[0]
	(*list)[0] = zero
	if len(*list) == 1 {
		*list = (*list)[:0]
	} else {
		*list = (*list)[1:]
	}
	return first
}
