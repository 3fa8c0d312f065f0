package model

import (
	"bytes"

	"github.com/keelmq/keelmq/internal/model/selector"
)

// pageWork limits the work of selectors in one page of the store, since the store does nothing else meanwhile.
//
// A page ends once its entries have cost StepCost. An entry that costs more by itself is left undecided, and its read is
// repeated in steps until the entry has a verdict. The meter remembers the steps of one entry at a time.
type pageWork struct {
	open, undecided bool
	// inSteps is set for a repeated read, and first while a read is at its first entry.
	inSteps, first  bool
	cost, entryCost int
	position        Position
	stepped         *steppedEntry
}

// steppedEntry is the work so far on the entry at one position.
type steppedEntry struct {
	position Position
	fields   fields
	verdicts map[*selector.Selector]bool
	// evaluation belongs to the first selector that has no verdict.
	evaluation *selector.Evaluation
	selector   *selector.Selector
}

// BeginPage starts a read of the store. inSteps is set if the same read has been Undecided.
func (m *Meter) BeginPage(inSteps bool) {
	m.page = pageWork{open: true, inSteps: inSteps, stepped: m.page.stepped}
}

// EndPage ends what BeginPage began.
func (m *Meter) EndPage() {
	p := &m.page
	if p.inSteps && (!p.undecided || !p.first) {
		p.stepped = nil
	}
	p.open, p.undecided = false, false
}

// BeginEntry comes before the selectors that are evaluated on the entry at a position.
func (m *Meter) BeginEntry(at Position) {
	p := &m.page
	p.first, p.position, p.entryCost = p.position == 0, at, 0
}

// PageIsFull reports whether the page must end.
func (m *Meter) PageIsFull() bool { return m.page.cost >= StepCost }

// Undecided reports whether a selector has had no verdict for the present entry. The page then ends before that entry.
func (m *Meter) Undecided() bool { return m.page.undecided }

// fits counts a selector's work, and reports whether it can be done at once.
func (p *pageWork) fits(cost int) bool {
	if p.inSteps && p.first || p.entryCost+cost > StepCost {
		return false
	}
	p.cost, p.entryCost = p.cost+cost, p.entryCost+cost
	return true
}

// step is Selects for a selector whose work does not fit.
func (m *Meter) step(s *selector.Selector, h *Header, redeliveries int32) (matches bool) {
	p := &m.page
	if !p.inSteps || !p.first {
		p.undecided = true
		return false
	}
	if p.stepped == nil || p.stepped.position != p.position {
		kept := *h // h is valid only during this read
		kept.Properties = bytes.Clone(h.Properties)
		p.stepped = &steppedEntry{
			position: p.position, fields: fields{header: &kept, redeliveries: redeliveries, meter: m}, verdicts: map[*selector.Selector]bool{},
		}
	}
	e := p.stepped
	matches, known := e.verdicts[s]
	if !known && !p.undecided && !m.PageIsFull() {
		if e.selector != s {
			e.selector, e.evaluation = s, s.Begin(&e.fields)
		}
		p.cost += CostOf(s, h)
		if matches, known = e.evaluation.Step(StepCost / max(h.fieldBytes(), 1)); known {
			e.verdicts[s] = matches
		}
	}
	p.undecided = p.undecided || !known
	return matches && known
}
