package broker_test

import (
	"fmt"
	"slices"
	"strings"

	"github.com/keelmq/keelmq/internal/broker/bulk"
	"github.com/keelmq/keelmq/internal/broker/departure"
	"github.com/keelmq/keelmq/internal/broker/inspect"
	"github.com/keelmq/keelmq/internal/broker/operator"
	"github.com/keelmq/keelmq/internal/model"
)

// operate runs a script's command for an operator. The option by= names the user.
func (s *script) operate(c command, o *operator.Operator) {
	verb, args := c.words[0], c.words[1:]
	list := func(page inspect.MessagePage, err error) {
		var names []string
		for _, m := range page.Messages {
			names = append(names, m.CorrelationID)
		}
		if !s.refused(verb, err) {
			s.hear("", fmt.Sprint(verb, ": ", names))
		}
	}
	answer := func(err error) {
		if !s.refused(verb, err) {
			s.hear("", verb+": done")
		}
	}
	switch verb {
	case "departures":
		o.Departures(s.hearDepartures)
	case "browse":
		o.Browse(args[0], model.Filter{}, inspect.Bookmark{}, 100, list)
	case "schedule":
		o.Schedule(model.Filter{}, inspect.Bookmark{}, 100, list)
	case "dead-letters":
		o.DeadLetters(args[0], func(all inspect.DeadLetters, err error) {
			s.must(err)
			for _, g := range all.Groups {
				s.hear("", fmt.Sprintf("dead letters: %d from %s", g.Count, g.Origin))
			}
		})
	case "explain":
		o.Explain(args[0], func(e inspect.Explanation, err error) {
			if s.refused(verb, err) {
				return
			}
			s.hear("", e.State+": "+e.Summary)
			for _, f := range e.Findings {
				s.hear("", f.Code+": "+f.Text)
			}
		})
	case "operations":
		o.Operations(func(all []bulk.Status, _ error) {
			for _, op := range all {
				s.hear("", fmt.Sprintf("%s: %d handled, %d skipped: %s", op.Verb, op.Handled, op.Skipped, op.SkipReason))
			}
		})
	case "backup":
		o.MayBackUp(func(_ []model.Power, err error) { answer(err) })
	default:
		order := bulk.Order{Verb: bulk.Verb(verb), Queue: args[0], Filter: model.Filter{Selector: s.selector(c.text("selector")), Cause: c.text("cause")}}
		if len(args) > 1 {
			order.To = destination(args[1])
		}
		o.Start(order, func(_ bulk.Status, err error) { s.refused(verb, err) })
	}
}

func (s *script) hearDepartures(all []departure.Account, err error) {
	s.must(err)
	var lines []string
	for _, d := range all {
		var counts []string
		for _, reason := range departure.Reasons() {
			if n := d.Counts[reason]; n > 0 {
				counts = append(counts, fmt.Sprint(n, " ", reason))
			}
		}
		lines = append(lines, fmt.Sprintf("left %s: %s", d.Destination, strings.Join(counts, ", ")))
	}
	slices.Sort(lines)
	s.heard = append(s.heard, lines...)
}
