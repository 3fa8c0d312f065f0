package route

import (
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/model/selector"
	"github.com/keelmq/keelmq/internal/storage/record"
)

// selectorBytesPerCopy is how much of selectors' work takes about as long as making one copy of a message.
const selectorBytesPerCopy = 256

// pendingSelectors returns the cost of the selectors that some bindings would have to evaluate on a message. If selectors is not nil, it appends them there.
func (a audience) pendingSelectors(kind bindingKind, m *model.Message, selectors *[]*selector.Selector) (cost int) {
	if !a.hasSelectors() {
		return 0
	}
	for _, b := range a.candidates(kind, m) {
		if _, known := m.Verdict(b.selector); b.selector != nil && !known {
			if cost += model.CostOf(b.selector, &m.Header); selectors != nil {
				*selectors = append(*selectors, b.selector)
			}
		}
	}
	return cost
}

// SelectorCost is the cost of the selectors that routing the message would evaluate.
func (p *Plan) SelectorCost() (cost int) {
	targets := p.targets()
	for i := range targets {
		if audience := targets[i].audience(); audience.hasSelectors() {
			m := p.copyFor(&targets[i])
			cost += audience.pendingSelectors(stored, m, nil) + audience.pendingSelectors(live, m, nil)
		}
	}
	return cost
}

// IsCostly reports whether the selectors of the message's subscribers would take too long for one locked call.
func (p *Plan) IsCostly() bool { return p.SelectorCost() > model.StepCost }

// Judge evaluates those selectors over as many locked calls as it takes, and leaves the verdicts with the message.
// It calls done in a later call, as soon as it has finished or wanted reports false. The message then needs a new plan.
func (p *Plan) Judge(wanted func() bool, done func()) {
	t, targets := p.table, p.targets()
	var trials []*model.Trial
	for i := range targets {
		audience, m := targets[i].audience(), p.copyFor(&targets[i])
		var selectors []*selector.Selector
		for kind := range bindingKinds {
			audience.pendingSelectors(kind, m, &selectors)
		}
		if selectors == nil {
			continue
		}
		if trials = append(trials, t.Meters.Locked.NewTrial(m, selectors)); m != p.Message {
			p.Message.KeepVerdictsOf(m)
		}
	}
	var step func()
	step = func() {
		if len(trials) > 0 && wanted() && trials[0].Step() {
			trials = trials[1:]
		}
		if len(trials) == 0 || !wanted() {
			done()
		} else {
			t.Clock.Later(step)
		}
	}
	t.Clock.Later(step)
}

// Judge is Plan.Judge for a message that the broker routes by itself.
func (t *Table) Judge(m *model.Message, done func()) {
	plan := t.Plan(m)
	plan.Judge(func() bool { return true }, done)
}

// judgeEntries evaluates the binding's selector on some stored messages, if that would take too long for one
// locked call, and leaves the verdicts with the messages. It calls done afterwards, or at once.
func (b *Binding) judgeEntries(entries []record.Entry, done func()) {
	cost := 0
	for i := 0; i < len(entries) && b.selector != nil; i++ {
		cost += model.CostOf(b.selector, &entries[i].Message.Header)
	}
	if cost <= model.StepCost {
		done()
		return
	}
	t := b.table
	var trial *model.Trial
	var step func()
	step = func() {
		for cost := 0; len(entries) > 0 && cost < model.StepCost; {
			m := entries[0].Message
			if trial == nil {
				trial = t.Meters.Locked.NewTrial(m, []*selector.Selector{b.selector})
			}
			if cost += model.CostOf(b.selector, &m.Header); trial.Step() {
				trial, entries = nil, entries[1:]
			}
		}
		if len(entries) == 0 || b.Queue.Deleted() {
			done()
		} else {
			t.Clock.Later(step)
		}
	}
	t.Clock.Later(step)
}
