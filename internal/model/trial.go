package model

import (
	"maps"
	"strings"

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
	verdicts  *verdicts
	selectors []*selector.Selector
	// first is the evaluation of the first of selectors, once it has begun.
	first *selector.Evaluation
}

// verdicts holds only for the header that it was made for. A copy of the message that the broker has changed, such as a dead letter, does not use it.
type verdicts struct {
	of      *Header
	matches map[*selector.Selector]bool
}

// NewTrial takes over the list of selectors.
func (m *Meter) NewTrial(message *Message, selectors []*selector.Selector) *Trial {
	message.verdicts = &verdicts{&message.Header, map[*selector.Selector]bool{}}
	return &Trial{fields: fields{header: &message.Header, meter: m}, verdicts: message.verdicts, selectors: selectors}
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
			t.verdicts.matches[s], t.first, t.selectors = matches, nil, t.selectors[1:]
		}
	}
	return len(t.selectors) == 0
}

// Verdict returns what a Trial has found for a selector.
func (m *Message) Verdict(s *selector.Selector) (matches, known bool) {
	matches, known = m.ownVerdicts()[s]
	return matches, known
}

// Verdicts counts the selectors that the message has a verdict for.
func (m *Message) Verdicts() int { return len(m.ownVerdicts()) }

func (m *Message) ownVerdicts() map[*selector.Selector]bool {
	if v := m.verdicts; v != nil && v.of == &m.Header {
		return v.matches
	}
	return nil
}

// ForgetVerdicts frees the verdicts, which can take far more memory than the message. The Trial must have ended.
func (m *Message) ForgetVerdicts() {
	if m.ownVerdicts() != nil {
		m.verdicts.matches = nil
	}
}

// Readdressed returns the copy of a message that goes to a member of its composite destination, or that is forwarded.
// Selectors see the original destination, so a copy for a topic keeps the verdicts.
func (m *Message) Readdressed(to Destination) *Message {
	copied := new(*m)
	copied.Destination, copied.OriginalDestination = to, m.Destination
	if matches := m.ownVerdicts(); matches != nil && !to.IsQueue() && m.OriginalDestination.IsZero() {
		copied.verdicts = &verdicts{&copied.Header, matches}
	}
	return copied
}

// InheritVerdicts is for a topic's copy that send rules have changed. The copy gets those verdicts of the
// original that hold whatever the persistence and the times are.
func (m *Message) InheritVerdicts(original *Message) {
	if original.Verdicts() == 0 || !original.OriginalDestination.IsZero() {
		return
	}
	matches := maps.Clone(original.ownVerdicts())
	maps.DeleteFunc(matches, func(s *selector.Selector, _ bool) bool {
		text := s.String()
		return strings.Contains(text, "JMSDeliveryMode") || strings.Contains(text, "JMSTimestamp") || strings.Contains(text, "JMSExpiration")
	})
	m.verdicts = &verdicts{&m.Header, matches}
}
