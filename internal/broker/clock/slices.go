package clock

// SliceWork is about how many small things long work looks at in one locked call. That takes about a millisecond.
const SliceWork = 2048

// Later calls f in a later locked call, as soon as possible. Each locked call runs at most one such function,
// so other callers get the lock in between, however much long work there is.
func (c *Clock) Later(f func()) { c.later = append(c.later, f) }

// LeaveSlice keeps the present locked call from running a function that waits. Another call must then follow by the Deadline.
func (c *Clock) LeaveSlice() { c.sliceDue = false }

// HasWork reports whether a function waits for a later locked call.
func (c *Clock) HasWork() bool { return len(c.later) > 0 }

// WorkLeft is how much of SliceWork the long work of this locked call has left.
func (c *Clock) WorkLeft() int { return max(SliceWork-c.work, 0) }

// Spend counts long work that does not go through InSlices.
func (c *Clock) Spend(work int) { c.work += work }

// fewItems is how many items InSlices visits at once, however much the locked call has done.
const fewItems = 8

// InSlices visits items over as many locked calls as it takes, starting in this one, and then calls done. All the long work
// that starts in one locked call shares one slice. An item may have ceased to exist by the time it is visited.
// visit returns how many further things it looked at.
func InSlices[T any](c *Clock, items []T, visit func(T) (work int), done func()) {
	for visited := 0; len(items) > 0 && (c.work < SliceWork || visited < fewItems); visited++ {
		work := visit(items[0])
		c.work, items = c.work+1+work, items[1:]
	}
	if len(items) == 0 {
		done()
	} else {
		c.Later(func() { InSlices(c, items, visit, done) })
	}
}

// Repeat is InSlices for work that has no list. It calls step until that reports false. Each step counts for so much further work.
func (c *Clock) Repeat(step func() (more bool), work int, done func()) {
	for taken := 0; c.work < SliceWork || taken < fewItems; taken++ {
		if !step() {
			done()
			return
		}
		c.work += 1 + work
	}
	c.Later(func() { c.Repeat(step, work, done) })
}
