package container

// Chunks is a list that only grows, and that never copies more than one chunk to do so. The zero value is empty.
type Chunks[T any] struct {
	full [][]T
	last []T
}

const chunkSize = 1024

func (c *Chunks[T]) Append(item T) {
	if len(c.last) == chunkSize {
		c.full, c.last = append(c.full, c.last), make([]T, 0, chunkSize)
	}
	c.last = append(c.last, item)
}

// At returns a pointer that is valid until the next Append.
func (c *Chunks[T]) At(i int) *T {
	if chunk := i / chunkSize; chunk < len(c.full) {
		return &c.full[chunk][i%chunkSize]
	}
	return &c.last[i%chunkSize]
}

// Last is like At, and returns nil if the list is empty.
func (c *Chunks[T]) Last() *T {
	if len(c.last) == 0 {
		return nil
	}
	return &c.last[len(c.last)-1]
}
