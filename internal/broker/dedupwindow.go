package broker

import (
	"container/heap"
	"slices"

	"github.com/keelmq/keelmq/internal/storage/record"
)

// dedupWindow is the deduplication keys that the broker remembers, at most twice its limit.
//
// The latest keys of the whole broker are always kept, up to the limit. Up to the same number of older
// keys are also kept. When there are too many, the destination with the most keys loses its oldest.
// A flood of keys to one destination therefore pushes out only that destination's own.
// Equal shares alone would not do: the stale keys of thousands of idle destinations would leave a busy one almost none.
type dedupWindow struct {
	known  map[record.Digest]struct{}
	latest []record.DedupRow
	shares map[uint64]*dedupShare
	// largest has the shares with older keys, and older counts those keys.
	largest shareHeap
	older   int
}

// dedupShare is one destination's part of the window.
type dedupShare struct {
	// keys counts those among the latest too.
	keys  int
	older []record.DedupRow
	slot  int // index in the heap, while older is not empty
}

func (w *dedupWindow) has(digest record.Digest) bool {
	_, ok := w.known[digest]
	return ok
}

func (w *dedupWindow) add(row record.DedupRow, limit int) {
	if w.known == nil {
		w.known, w.shares = map[record.Digest]struct{}{}, map[uint64]*dedupShare{}
	}
	w.known[row.Digest] = struct{}{}
	w.latest = append(w.latest, row)
	s := w.shares[row.Destination]
	if s == nil {
		s = new(dedupShare)
		w.shares[row.Destination] = s
	}
	if s.keys++; len(s.older) > 0 {
		heap.Fix(&w.largest, s.slot)
	}
	if len(w.latest) <= limit {
		return
	}
	row = popFront(&w.latest)
	s = w.shares[row.Destination]
	w.older++
	if s.older = append(s.older, row); len(s.older) == 1 {
		heap.Push(&w.largest, s)
	}
}

// rows returns all the keys.
func (w *dedupWindow) rows() []record.DedupRow {
	rows := slices.Clone(w.latest)
	for _, s := range w.largest {
		rows = append(rows, s.older...)
	}
	return rows
}

// evict forgets one key if the window, or a destination, has too many.
func (w *dedupWindow) evict(limit int) (record.DedupRow, bool) {
	if len(w.largest) == 0 || w.older <= limit && w.largest[0].keys <= limit {
		return record.DedupRow{}, false
	}
	s := w.largest[0]
	row := popFront(&s.older)
	w.older--
	delete(w.known, row.Digest)
	if s.keys--; len(s.older) > 0 {
		heap.Fix(&w.largest, 0)
	} else {
		heap.Pop(&w.largest)
		s.older = nil
	}
	if s.keys == 0 {
		delete(w.shares, row.Destination)
	}
	return row, true
}

// shareHeap has the share with the most keys first.
type shareHeap []*dedupShare

func (h *shareHeap) Len() int           { return len(*h) }
func (h *shareHeap) Less(i, j int) bool { return (*h)[i].keys > (*h)[j].keys }

func (h *shareHeap) Swap(i, j int) {
	s := *h
	s[i], s[j] = s[j], s[i]
	s[i].slot, s[j].slot = i, j
}

func (h *shareHeap) Push(x any) {
	s := x.(*dedupShare)
	s.slot, *h = len(*h), append(*h, s)
}

func (h *shareHeap) Pop() any {
	last := len(*h) - 1
	s := (*h)[last]
	(*h)[last], *h = nil, (*h)[:last]
	return s
}
