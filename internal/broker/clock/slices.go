package clock

// SliceWork is about how many small things long work looks at in one locked call. That takes about a millisecond.
const SliceWork = 2048

// Later calls f in a later locked call, as soon as possible. Each locked call runs at most one such function,
// so other callers get the lock in between, however much long work there is.
func (c *Clock) Later(f func()) { c.later = append(c.later, f) }

// HasWork reports whether a function waits for a later locked call.
func (c *Clock) HasWork() bool { return len(c.later) > 0 }

// InSlices visits items over as many locked calls as it takes, starting in this one, and then calls done. An item may
// have ceased to exist by the time it is visited. visit returns how many further things it looked at.
func InSlices[T any](c *Clock, items []T, visit func(T) (work int), done func()) {
	for work := 0; len(items) > 0 && work < SliceWork; items = items[1:] {
		work += 1 + visit(items[0])
	}
	if len(items) == 0 {
		done()
	} else {
		c.Later(func() { InSlices(c, items, visit, done) })
	}
}
