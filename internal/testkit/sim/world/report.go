package world

import (
	"fmt"
	"runtime/debug"
	"time"
)

// Report is what a run did.
type Report struct {
	// Tally counts each Feat.
	Tally   []int
	Events  uint64
	Elapsed time.Duration // of simulated time
}

// Counter is a fault or an outcome that the runs count, to show that the seeds reach it.
type Counter int

var counterNames []string

func counter(name string) Counter {
	counterNames = append(counterNames, name)
	return Counter(len(counterNames) - 1)
}

func (f Counter) String() string { return counterNames[f] }

// Violation is a broken promise.
type Violation struct {
	Kind Kind
	Text string
}

func (v *Violation) Error() string { return string(v.Kind) + ": " + v.Text }

// Kind says which promise was broken.
type Kind string

// The kinds of violation.
const (
	Lost       Kind = "lost"       // what was confirmed is gone
	Repeated   Kind = "repeated"   // what was acknowledged or decided is back
	Duplicated Kind = "duplicated" // one message has become two
	Unflagged  Kind = "unflagged"  // a repeat does not say that it is one
	Uncounted  Kind = "uncounted"  // a message has left a queue without a reason
	Invented   Kind = "invented"   // what was refused, rolled back or never sent is delivered
	Disordered Kind = "disordered" // a producer's messages have changed places
	Untimely   Kind = "untimely"   // a message comes before it is due, or after it has expired
	Hung       Kind = "hung"       // a request or a queue does not move
	Stale      Kind = "stale"      // a leader that is cut off keeps its clients
	Bloated    Kind = "bloated"    // memory or disk is held for nothing
	Diverged   Kind = "diverged"   // replicas disagree
	Stopped    Kind = "stopped"    // a node panics, stops or refuses for no good reason
)

// violationOf turns a recovered panic into a violation. Call it in the deferred function, while the stack is still there.
func violationOf(recovered any) *Violation {
	if v, ok := recovered.(*Violation); ok {
		return v
	}
	return &Violation{Stopped, fmt.Sprintf("panic: %v\n%s", recovered, debug.Stack())}
}
