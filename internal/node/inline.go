package node

import "sync"

// An InlineWrite is a connection's pending output, written by the goroutine that made the
// locked call, after it has released the lock. Waking the connection's writer would cost more than the write.
type InlineWrite interface {
	// Run must not wait, and must not make a locked call.
	Run()
}

// maxInlineWrites is how many one goroutine does. More are worth spreading over the connections' own writers.
const maxInlineWrites = 256

// usualInlineWrites is how many need no allocation.
const usualInlineWrites = 64

// inlineWrites collects the writes that follow from the current locked call.
type inlineWrites struct {
	mu         sync.Mutex
	collecting bool
	list       []InlineWrite
}

// WriteInline has write run as soon as the current locked call ends. It reports false, and does
// nothing, if no call is collecting inline writes or if that call has too many already.
func (n *Node) WriteInline(write InlineWrite) bool {
	w := &n.driver.inline
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.collecting || len(w.list) == maxInlineWrites {
		return false
	}
	w.list = append(w.list, write)
	return true
}

// lockForCall takes the broker's lock and starts to collect inline writes.
func (d *driver) lockForCall() {
	d.mu.Lock()
	d.inline.mu.Lock()
	d.inline.collecting = true
	d.inline.mu.Unlock()
}

// unlockAfterCall releases the broker's lock and then does the inline writes.
func (d *driver) unlockAfterCall() {
	w := &d.inline
	w.mu.Lock()
	due := append(make([]InlineWrite, 0, usualInlineWrites), w.list...)
	clear(w.list)
	w.collecting, w.list = false, w.list[:0]
	w.mu.Unlock()
	d.mu.Unlock()
	for _, write := range due {
		d.Guard(write.Run)
	}
}
