package model

import (
	"github.com/keelmq/keelmq/internal/model/selector"
)

// CostOf estimates how many bytes a selector looks at in a message. A byte takes about a nanosecond.
func CostOf(s *selector.Selector, h *Header) int { return s.Cost(h.fieldBytes()) }

func (h *Header) fieldBytes() int {
	return len(h.Properties) + len(h.CorrelationID) + len(h.Type) + len(h.GroupID)
}

// StepCost is how much of selectors' work fits in one locked call.
const StepCost = 1 << 20

// IsCostly reports whether one selector takes more than a small part of that.
func IsCostly(s *selector.Selector, h *Header) bool { return s != nil && CostOf(s, h) > StepCost/16 }

// Trial evaluates some selectors on one message, a bounded step at a time. The message keeps the verdicts.
type Trial struct {
	fields    fields
	matches   map[*selector.Selector]bool
	selectors []*selector.Selector
	// first is the evaluation of the first of selectors, once it has begun.
	first *selector.Evaluation
}

// verdicts holds only for the header that it was made for. A copy of the message that the broker has changed, such as a dead letter, does not use it.
type verdicts struct {
	of      *Header
	matches map[*selector.Selector]bool
	// ofCopies has the verdicts of the copies that go to other topics, or that send rules have changed.
	ofCopies map[Destination]map[*selector.Selector]bool
}

// ensureVerdicts returns the verdicts that a Trial may add to.
func (m *Message) ensureVerdicts() *verdicts {
	if m.ownVerdicts() == nil {
		m.verdicts = &verdicts{of: &m.Header, matches: map[*selector.Selector]bool{}}
	}
	return m.verdicts
}

// NewTrial takes over the list of selectors. The message keeps the verdicts that it has.
func (m *Meter) NewTrial(message *Message, selectors []*selector.Selector) *Trial {
	return &Trial{fields: fields{header: &message.Header, meter: m}, matches: message.ensureVerdicts().matches, selectors: selectors}
}

// Step does about StepCost of the work, and reports whether all is done.
func (t *Trial) Step() (done bool) {
	h := t.fields.header
	for cost := 0; len(t.selectors) > 0 && cost < StepCost; {
		s := t.selectors[0]
		if t.first == nil {
			t.first = s.Begin(&t.fields)
		}
		t.fields.meter.spend(len(s.String()))
		cost += CostOf(s, h)
		if matches, done := t.first.Step(StepCost / max(h.fieldBytes(), 1)); done {
			t.matches[s], t.first, t.selectors = matches, nil, t.selectors[1:]
		}
	}
	return len(t.selectors) == 0
}

// Verdict returns what a Trial has found for a selector.
func (m *Message) Verdict(s *selector.Selector) (matches, known bool) {
	matches, known = m.ownVerdicts()[s]
	return matches, known
}

// Verdicts counts the verdicts that the message keeps, for itself and for its copies.
func (m *Message) Verdicts() int {
	if m.ownVerdicts() == nil {
		return 0
	}
	n := len(m.verdicts.matches)
	for _, matches := range m.verdicts.ofCopies {
		n += len(matches)
	}
	return n
}

func (m *Message) ownVerdicts() map[*selector.Selector]bool {
	if v := m.verdicts; v != nil && v.of == &m.Header {
		return v.matches
	}
	return nil
}

// ForgetVerdicts frees the verdicts, which can take far more memory than the message.
func (m *Message) ForgetVerdicts() {
	if m.ownVerdicts() != nil {
		m.verdicts.matches, m.verdicts.ofCopies = nil, nil
	}
}

// Readdressed returns the copy of a message that goes to a member of its composite destination, or that is forwarded.
func (m *Message) Readdressed(to Destination) *Message {
	copied := new(*m)
	copied.Destination, copied.OriginalDestination, copied.verdicts = to, m.Destination, nil
	return copied
}

// KeepVerdictsOf has the message keep what Trials find for the copy that goes to one topic. Each plan makes that copy anew.
func (m *Message) KeepVerdictsOf(copied *Message) {
	v := m.ensureVerdicts()
	if v.ofCopies == nil {
		v.ofCopies = map[Destination]map[*selector.Selector]bool{}
	}
	v.ofCopies[copied.Destination] = copied.ensureVerdicts().matches
}

// InheritVerdicts gives a copy the verdicts that the original has kept for it.
func (m *Message) InheritVerdicts(original *Message) {
	if original.ownVerdicts() == nil {
		return
	}
	if matches := original.verdicts.ofCopies[m.Destination]; matches != nil {
		m.verdicts = &verdicts{of: &m.Header, matches: matches}
	}
}
