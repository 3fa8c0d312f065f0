package clock

import "slices"

// Walk is long work on lists within lists, such as the queues of each consumer of each connection. It runs in slices.
//
// Steps run in the order in which they were added. The steps that a step adds run before any that were waiting, as nested loops would.
type Walk struct {
	clock *Clock
	// waiting has the next step last. A step runs again for as long as it reports that it has more to do.
	waiting, added []func() (more bool)
	// first is set from a Restart until the next step.
	first   func()
	running bool
}

func NewWalk(c *Clock) *Walk { return &Walk{clock: c} }

// Restart drops the steps that have not run, and starts again with first.
func (w *Walk) Restart(first func()) {
	if w.first = first; !w.running {
		w.running = true
		w.clock.Repeat(w.step, 0, func() { w.running, w.waiting, w.added = false, nil, nil })
	}
}

// Then adds a step.
func (w *Walk) Then(f func()) {
	w.added = append(w.added, func() bool {
		f()
		return false
	})
}

// Repeat adds a step that runs until it reports false.
func (w *Walk) Repeat(step func() (more bool)) { w.added = append(w.added, step) }

// Visit adds a step for each item. An item may have ceased to exist by the time it is visited.
// visit returns how many further things it looked at.
func Visit[T any](w *Walk, items []T, visit func(T) (work int)) {
	if len(items) == 0 {
		return
	}
	w.added = append(w.added, func() bool {
		w.clock.Spend(visit(items[0]))
		items = items[1:]
		return len(items) > 0
	})
}

func (w *Walk) step() (more bool) {
	if first := w.first; first != nil {
		w.first, w.waiting, w.added = nil, nil, nil
		first()
	}
	slices.Reverse(w.added)
	w.waiting, w.added = append(w.waiting, w.added...), w.added[:0]
	last := len(w.waiting) - 1
	if last < 0 {
		return w.first != nil
	}
	if !w.waiting[last]() {
		w.waiting = w.waiting[:last]
	}
	return true
}
