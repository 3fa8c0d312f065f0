package journal

import (
	"slices"
	"sort"
)

// markStrideBytes is how far apart marks are, and so the most that a read skips.
const markStrideBytes = 64 << 10

// index finds the live entries, at a cost of one mark per stride and one run per term.
type index struct {
	base  entryID // the entry before the first
	last  entryID
	marks []mark
	terms []termRun
}

// mark locates an entry. Those up to the next mark follow it in the same segment.
type mark struct {
	first   uint64
	segment *segment
	offset  int64
}

// position counts bytes across segments.
func (m mark) position() int64 { return m.segment.start + m.offset }

type termRun struct{ first, term uint64 }

// restart empties the index so that the next entry follows base.
func (x *index) restart(base entryID) { *x = index{base: base, last: base} }

// add records an entry, superseding any at or after its index.
func (x *index) add(id entryID, s *segment, offset int64) {
	supersedes := id.index <= x.last.index
	if supersedes {
		x.marks = x.marks[:x.markOf(id.index-1)+1]
		x.terms = x.terms[:x.runOf(id.index-1)+1]
	}
	if n := len(x.marks); n == 0 || supersedes || x.marks[n-1].segment != s || offset-x.marks[n-1].offset >= markStrideBytes {
		x.marks = append(x.marks, mark{id.index, s, offset})
	}
	if n := len(x.terms); n == 0 || x.terms[n-1].term != id.term {
		x.terms = append(x.terms, termRun{id.index, id.term})
	}
	x.last = id
}

// dropThrough forgets the entries up to i, which must end a segment.
func (x *index) dropThrough(i uint64) {
	x.base.term, _ = x.term(i)
	x.base.index = i
	x.marks = slices.Delete(x.marks, 0, x.markOf(i)+1)
	x.terms = slices.Delete(x.terms, 0, max(0, x.runOf(i)))
}

func (x *index) term(i uint64) (uint64, bool) {
	switch {
	case i < x.base.index || i > x.last.index:
		return 0, false
	case i == x.base.index:
		return x.base.term, true
	}
	return x.terms[x.runOf(i)].term, true
}

// markOf returns the last mark at or before entry i, or -1.
func (x *index) markOf(i uint64) int {
	return sort.Search(len(x.marks), func(k int) bool { return x.marks[k].first > i }) - 1
}

func (x *index) runOf(i uint64) int {
	return sort.Search(len(x.terms), func(k int) bool { return x.terms[k].first > i }) - 1
}

// firstOf returns the first entry of mark k, where one past the last mark starts after the last entry.
func (x *index) firstOf(k int) uint64 {
	if k == len(x.marks) {
		return x.last.index + 1
	}
	return x.marks[k].first
}

// firstFrom returns the first live entry in segment s or a later one.
func (x *index) firstFrom(s *segment) uint64 {
	return x.firstOf(sort.Search(len(x.marks), func(k int) bool { return x.marks[k].segment.number >= s.number }))
}
