package container

import (
	"container/heap"
	"slices"
)

// Slot is embedded in a Heap's item, and records where the item is.
type Slot struct{ indexPlusOne int }

func (s *Slot) slot() *Slot { return s } //nolint:unused // Heap calls it through Ranked, which the linter does not follow

// InHeap reports whether the item is in a heap.
func (s *Slot) InHeap() bool { return s.indexPlusOne != 0 }

// Ranked is a pointer to a struct that embeds a Slot.
type Ranked[T any] interface {
	Before(T) bool
	slot() *Slot
}

// Heap is a priority queue from which any item can be removed. The zero value is empty.
type Heap[T Ranked[T]] struct{ items ranked[T] }

func (h *Heap[T]) Len() int { return len(h.items) }

// Items returns the heap's own slice. The first item ranks before all others.
func (h *Heap[T]) Items() []T { return h.items }

// Put adds an item, or moves one whose rank has changed.
func (h *Heap[T]) Put(item T) {
	if s := item.slot(); s.InHeap() {
		heap.Fix(&h.items, s.indexPlusOne-1)
	} else {
		heap.Push(&h.items, item)
	}
}

// Remove does nothing if the item is not in the heap.
func (h *Heap[T]) Remove(item T) {
	if s := item.slot(); s.InHeap() {
		heap.Remove(&h.items, s.indexPlusOne-1)
	}
}

// ranked implements heap.Interface.
type ranked[T Ranked[T]] []T

func (r *ranked[T]) Len() int           { return len(*r) }
func (r *ranked[T]) Less(i, j int) bool { return (*r)[i].Before((*r)[j]) }

func (r *ranked[T]) Swap(i, j int) {
	s := *r
	s[i], s[j] = s[j], s[i]
	s[i].slot().indexPlusOne, s[j].slot().indexPlusOne = i+1, j+1
}

func (r *ranked[T]) Push(x any) {
	item := x.(T)
	*r = append(*r, item)
	item.slot().indexPlusOne = len(*r)
}

func (r *ranked[T]) Pop() any {
	last := len(*r) - 1
	item := (*r)[last]
	item.slot().indexPlusOne = 0
	*r = slices.Delete(*r, last, last+1)
	return item
}
