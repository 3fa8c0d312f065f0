package journal

import (
	"slices"
	"sort"
)

// locatorStrideBytes is the distance between locators, and so the most that a read has to skip.
const locatorStrideBytes = 64 << 10

// index finds the live entries. It keeps one locator for each stride and one run for each term, and nothing for
// each entry.
type index struct {
	base     entryID // the entry before the first
	last     entryID
	locators []locator
	terms    []termRun
}

// locator says where an entry is. The entries up to the next locator follow it in the same segment.
type locator struct {
	first   uint64
	segment *segment
	offset  int64
}

// position returns the entry's offset counted across all segments.
func (m locator) position() int64 { return m.segment.start + m.offset }

type termRun struct{ first, term uint64 }

// restart empties the index so that the next entry follows base.
func (x *index) restart(base entryID) { *x = index{base: base, last: base} }

// add records an entry, superseding any at or after its index.
func (x *index) add(id entryID, s *segment, offset int64) {
	supersedes := id.index <= x.last.index
	if supersedes {
		x.locators = x.locators[:x.locatorOf(id.index-1)+1]
		x.terms = x.terms[:x.runOf(id.index-1)+1]
	}
	if n := len(x.locators); n == 0 || supersedes || x.locators[n-1].segment != s || offset-x.locators[n-1].offset >= locatorStrideBytes {
		x.locators = append(x.locators, locator{id.index, s, offset})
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
	x.locators = slices.Delete(x.locators, 0, x.locatorOf(i)+1)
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

// locatorOf returns the last locator at or before entry i, or -1.
func (x *index) locatorOf(i uint64) int {
	return sort.Search(len(x.locators), func(k int) bool { return x.locators[k].first > i }) - 1
}

func (x *index) runOf(i uint64) int {
	return sort.Search(len(x.terms), func(k int) bool { return x.terms[k].first > i }) - 1
}

// firstOf returns the entry of locator k. If k is one past the last locator, it returns the index after the last
// entry.
func (x *index) firstOf(k int) uint64 {
	if k == len(x.locators) {
		return x.last.index + 1
	}
	return x.locators[k].first
}

// firstFrom returns the first live entry in segment s or a later one.
func (x *index) firstFrom(s *segment) uint64 {
	return x.firstOf(sort.Search(len(x.locators), func(k int) bool { return x.locators[k].segment.number >= s.number }))
}
