package selector

import "github.com/keelmq/keelmq/internal/codec/primitive"

// Evaluation applies a selector to one message in steps, for a caller that must not be held up by a costly one.
//
// Each step evaluates the selector from the start. It knows the results of the scans that earlier steps have done, does a few more,
// and takes the rest for unknown. The first step that needs no further scan has the verdict.
type Evaluation struct {
	Fields
	selector *Selector
	results  map[*scan]primitive.Value
	// scansLeft is negative once the present step has left a scan undone.
	scansLeft int
}

// scan is a term that may read the whole of a value.
type scan struct{ term node }

func (n *scan) eval(m Fields) primitive.Value {
	e, inSteps := m.(*Evaluation)
	if !inSteps {
		return n.term.eval(m)
	}
	result, known := e.results[n]
	if known || e.scansLeft < 0 {
		return result
	}
	if e.scansLeft == 0 {
		e.scansLeft = -1
		return unknown
	}
	// A scan within this one is counted first, so that a step always completes the innermost.
	if result = n.term.eval(m); e.scansLeft >= 0 {
		e.results[n], e.scansLeft = result, max(e.scansLeft-1, 0)
	}
	return result
}

// Begin starts an evaluation. The message must not change until the verdict.
func (s *Selector) Begin(message Fields) *Evaluation {
	return &Evaluation{Fields: message, selector: s, results: map[*scan]primitive.Value{}}
}

// Step does about so many more scans, and at least one. If done is set, matches is what Selector.Matches would return.
func (e *Evaluation) Step(scans int) (matches, done bool) {
	e.scansLeft = max(scans, 1)
	matches = e.selector.Matches(e)
	return matches, e.scansLeft >= 0
}
