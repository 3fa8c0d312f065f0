package model

import (
	"iter"
	"strings"

	"github.com/keelmq/keelmq/internal/container"
)

// NameTree holds items under names or patterns, with a level for each segment. A lookup visits only the branches that
// can match, so its cost does not grow with the names that do not. The zero value is empty.
//
// The tree must not change while a lookup runs. Lookups may run concurrently, and their order depends only on what was added and removed.
type NameTree[T comparable] struct{ roots [TempTopic + 1]nameNode[T] }

// nameNode starts as a leaf, which lists all the entries at or below it. Once a leaf has too many, it branches
// by their next segment. So a name takes as many nodes as it needs to differ from the others, however long it is.
type nameNode[T comparable] struct {
	// entries of a node that has branched is only the names that end at the node.
	entries  container.Set[nameEntry[T]]
	branches *nameBranches[T]
}

type nameBranches[T comparable] struct {
	bySegment map[string]*nameNode[T]
	all       container.Set[*nameNode[T]]
}

type nameEntry[T comparable] struct {
	name string
	item T
}

const maxLeafEntries = 8

// segmentAt returns the segment of a name that starts at an offset, and the offset of the next one.
// An offset past the name's length means that the name has ended.
func segmentAt(name string, offset int) (segment string, next int) {
	segment, _, _ = strings.Cut(name[offset:], ".")
	return segment, offset + len(segment) + 1
}

// Add does nothing if the item is under that name already.
func (t *NameTree[T]) Add(name Destination, item T) {
	t.roots[name.Kind].add(nameEntry[T]{name.Name, item}, 0)
}

func (n *nameNode[T]) add(e nameEntry[T], offset int) {
	if n.branches == nil && n.entries.Len() >= maxLeafEntries {
		entries := n.entries.Items()
		*n = nameNode[T]{branches: &nameBranches[T]{bySegment: map[string]*nameNode[T]{}}}
		for _, old := range entries {
			n.add(old, offset)
		}
	}
	if n.branches == nil || offset > len(e.name) {
		n.entries.Add(e)
		return
	}
	segment, next := segmentAt(e.name, offset)
	child := n.branches.bySegment[segment]
	if child == nil {
		child = new(nameNode[T])
		n.branches.bySegment[segment] = child
		n.branches.all.Add(child)
	}
	child.add(e, next)
}

// Remove does nothing if the item is not under that name.
func (t *NameTree[T]) Remove(name Destination, item T) {
	t.roots[name.Kind].remove(nameEntry[T]{name.Name, item}, 0)
}

func (n *nameNode[T]) remove(e nameEntry[T], offset int) {
	if n.branches == nil || offset > len(e.name) {
		n.entries.Remove(e)
	} else if segment, next := segmentAt(e.name, offset); n.branches.bySegment[segment] != nil {
		child := n.branches.bySegment[segment]
		if child.remove(e, next); child.isEmpty() {
			delete(n.branches.bySegment, segment)
			n.branches.all.Remove(child)
		}
	}
	if n.isEmpty() {
		*n = nameNode[T]{}
	}
}

func (n *nameNode[T]) isEmpty() bool {
	return n.entries.Len() == 0 && (n.branches == nil || n.branches.all.Len() == 0)
}

// Matching yields the items whose patterns match a name, as Matches decides.
func (t *NameTree[T]) Matching(name Destination) iter.Seq[T] {
	return func(yield func(T) bool) { t.roots[name.Kind].patternsOf(name.Name, 0, false, yield) }
}

// Covering yields the items whose patterns match all that another pattern matches, as Covers decides.
func (t *NameTree[T]) Covering(inner Destination) iter.Seq[T] {
	return func(yield func(T) bool) { t.roots[inner.Kind].patternsOf(inner.Name, 0, true, yield) }
}

// patternsOf, namesOf and all return false once yield has.
func (n *nameNode[T]) patternsOf(name string, offset int, nameIsPattern bool, yield func(T) bool) bool {
	if n == nil {
		return true
	}
	if n.branches == nil || offset > len(name) {
		for _, e := range n.entries.Items() {
			if match(e.name, name, nameIsPattern) && !yield(e.item) {
				return false
			}
		}
	}
	if n.branches == nil {
		return true
	}
	children := n.branches.bySegment
	if offset <= len(name) {
		segment, next := segmentAt(name, offset)
		if segment != "*" && segment != ">" && !children[segment].patternsOf(name, next, nameIsPattern, yield) {
			return false
		}
		if (segment != ">" || !nameIsPattern) && !children["*"].patternsOf(name, next, nameIsPattern, yield) {
			return false
		}
	}
	return children[">"].all(yield)
}

// Within yields the items whose names a pattern matches, as Matches decides.
func (t *NameTree[T]) Within(pattern Destination) iter.Seq[T] {
	return func(yield func(T) bool) { t.roots[pattern.Kind].namesOf(pattern.Name, 0, yield) }
}

func (n *nameNode[T]) namesOf(pattern string, offset int, yield func(T) bool) bool {
	if n == nil {
		return true
	}
	if n.branches == nil || offset > len(pattern) {
		for _, e := range n.entries.Items() {
			if Match(pattern, e.name) && !yield(e.item) {
				return false
			}
		}
		return true
	}
	switch segment, next := segmentAt(pattern, offset); segment {
	case ">":
		return n.all(yield)
	case "*":
		for _, child := range n.branches.all.Items() {
			if !child.namesOf(pattern, next, yield) {
				return false
			}
		}
		return true
	default:
		return n.branches.bySegment[segment].namesOf(pattern, next, yield)
	}
}

func (n *nameNode[T]) all(yield func(T) bool) bool {
	if n == nil {
		return true
	}
	for _, e := range n.entries.Items() {
		if !yield(e.item) {
			return false
		}
	}
	if n.branches != nil {
		for _, child := range n.branches.all.Items() {
			if !child.all(yield) {
				return false
			}
		}
	}
	return true
}
