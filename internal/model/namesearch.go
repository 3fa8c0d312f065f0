package model

import "slices"

// NameSearch is NameTree.Within a step at a time. The tree may change between two steps. An item that is in
// the tree throughout is found exactly once. One that is added or removed meanwhile may or may not be found.
type NameSearch[T comparable] struct {
	pattern string
	// left is the nodes that have yet to be visited, with the next ones last.
	left []siblingNodes[T]
}

// siblingNodes is nodes of one level. offset is where their segment starts in the pattern, or belowAll.
type siblingNodes[T comparable] struct {
	nodes  []*nameNode[T]
	offset int
}

// belowAll is the offset of the nodes below the pattern's ">".
const belowAll = -1

// Search starts a search for the items whose names a pattern matches.
func (t *NameTree[T]) Search(pattern Destination) *NameSearch[T] {
	s := &NameSearch[T]{pattern: pattern.Name}
	s.push(0, &t.roots[pattern.Kind])
	return s
}

func (s *NameSearch[T]) push(offset int, nodes ...*nameNode[T]) {
	if len(nodes) > 0 && nodes[0] != nil {
		s.left = append(s.left, siblingNodes[T]{slices.Clone(nodes), offset})
	}
}

// Done reports whether there is no step left.
func (s *NameSearch[T]) Done() bool { return len(s.left) == 0 }

// Step visits one node, and appends its matching items to found.
func (s *NameSearch[T]) Step(found []T) []T {
	next := &s.left[len(s.left)-1]
	n, offset := next.nodes[0], next.offset
	if next.nodes = next.nodes[1:]; len(next.nodes) == 0 {
		s.left = s.left[:len(s.left)-1]
	}
	if offset != belowAll && n.branches != nil && offset <= len(s.pattern) {
		switch segment, after := segmentAt(s.pattern, offset); segment {
		case ">":
			offset = belowAll
		case "*":
			s.push(after, n.branches.all.Items()...)
			return found
		default:
			s.push(after, n.branches.bySegment[segment])
			return found
		}
	}
	for _, e := range n.entries.Items() {
		if offset == belowAll || Match(s.pattern, e.name) {
			found = append(found, e.item)
		}
	}
	if offset == belowAll && n.branches != nil {
		s.push(belowAll, n.branches.all.Items()...)
	}
	return found
}
