package consumer

import "iter"

// Run is some of a consumer's deliveries that were made one after another. The zero value is empty.
type Run struct {
	consumer *Consumer
	// from is the first serial, and to the one after the last.
	from, to uint64
}

// All yields the deliveries that are not settled. Some may not be Open. Each stays valid until the consumer's Tidy.
func (r Run) All() iter.Seq[*Delivery] {
	return func(yield func(*Delivery) bool) {
		if r.from < r.to {
			r.consumer.unsettled.between(r.from, r.to)(yield)
		}
	}
}

// Span counts the run's deliveries, including those that are settled.
func (r Run) Span() int { return int(r.to - r.from) }

// IsShort reports whether any locked call has time for the run. A longer one needs Sweep.
func (r Run) IsShort() bool { return r.Span() <= fewDeliveries }

// visit moves the start of the run past up to most deliveries, and returns how many those were.
func (r *Run) visit(most int, visit func(*Delivery)) (visited int) {
	for d := range r.All() {
		if visited == most {
			r.from = d.serial
			return visited
		}
		visit(d)
		visited++
	}
	r.from = r.to
	return visited
}

// Pace says when the next slice of work on many deliveries starts.
type Pace bool

// The paces.
const (
	// InMemory work goes on in the next locked call.
	InMemory Pace = false
	// Writing work goes on once the store has applied the last slice.
	Writing Pace = true
)

const (
	// fewDeliveries is how many deliveries a slice has, however much the locked call has done already.
	fewDeliveries = 64
	// deliveriesPerWork is how many deliveries count as one of clock.SliceWork.
	deliveriesPerWork = 4
)

// inSlices calls slice until it has finished, first in this locked call, and then calls done.
func (s *Set) inSlices(pace Pace, slice func(most int) (visited int, finished bool), done func()) {
	visited, finished := slice(max(fewDeliveries, s.Clock.WorkLeft()*deliveriesPerWork))
	if s.Clock.Spend(visited / deliveriesPerWork); finished {
		done()
		return
	}
	s.slicesDue++
	goOn := func() {
		s.Clock.Later(func() {
			s.slicesDue--
			s.inSlices(pace, slice, done)
		})
	}
	if pace == Writing {
		s.Log.WhenApplied(goOn)
	} else {
		goOn()
	}
}

// HasSlicesDue reports whether work on many deliveries is under way.
func (s *Set) HasSlicesDue() bool { return s.slicesDue > 0 }

// Sweep visits a run of deliveries over as many locked calls as it takes, starting in this one. It tidies after each
// slice, and calls done after the last. The client is Busy meanwhile. If the consumer closes, the sweep finishes first.
func (c *Consumer) Sweep(run Run, pace Pace, visit func(*Delivery), done func()) {
	c.inTurn(func(finish func()) {
		c.sweep(run, pace, visit, func() {}, func() {
			done()
			finish()
		})
	})
}

func (c *Consumer) sweep(run Run, pace Pace, visit func(*Delivery), afterSlice, done func()) {
	c.Client.set.inSlices(pace, func(most int) (int, bool) {
		visited := run.visit(most, visit)
		afterSlice()
		c.Tidy()
		return visited, run.Span() == 0
	}, done)
}

// inTurn starts some work once the consumer's earlier work has called finish.
func (c *Consumer) inTurn(work func(finish func())) {
	s := c.Client.set
	if line, busy := s.sweeping[c]; busy {
		s.sweeping[c] = append(line, work)
		return
	}
	s.sweeping[c] = nil
	finished, waits := false, false
	var finish func()
	finish = func() {
		if line := s.sweeping[c]; len(line) > 0 {
			s.sweeping[c] = line[1:]
			line[0](finish)
			return
		}
		delete(s.sweeping, c)
		if finished = true; waits {
			c.Client.EndWork()
		}
	}
	work(finish)
	if waits = !finished; waits {
		c.Client.BeginWork()
	}
}

// Busy reports whether long work for the client is under way. The client's
// next request must wait until Peer.Resume, so that the request finds the work done.
func (cl *Client) Busy() bool { return cl.busy > 0 }

// BeginWork makes the client Busy, and its confirmations wait, until EndWork.
func (cl *Client) BeginWork() {
	cl.busy++
	cl.Tracker.Expect()
}

func (cl *Client) EndWork() {
	cl.busy--
	cl.Tracker.Finish()
	cl.Peer.Resume()
}
