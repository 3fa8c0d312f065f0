package broker_test

import (
	"fmt"
	"slices"
	"strings"

	"github.com/keelmq/keelmq/internal/broker"
)

// operate runs a script's command for an operator. The option by= names the user.
func (s *script) operate(c command, o *broker.Operator) {
	verb, args := c.words[0], c.words[1:]
	list := func(page broker.MessagePage, err error) {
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
		o.Browse(args[0], broker.Filter{}, broker.Bookmark{}, 100, list)
	case "schedule":
		o.Schedule(broker.Filter{}, broker.Bookmark{}, 100, list)
	case "backup":
		o.MayBackUp(answer)
	default:
		order := broker.Order{Verb: broker.Verb(verb), Queue: args[0], Filter: broker.Filter{Selector: s.selector(c.text("selector"))}}
		if len(args) > 1 {
			order.To = destination(args[1])
		}
		o.Start(order, func(_ broker.OperationStatus, err error) { s.refused(verb, err) })
	}
}

func (s *script) hearDepartures(all []broker.Departures, err error) {
	s.must(err)
	var lines []string
	for _, d := range all {
		var counts []string
		for _, reason := range broker.Reasons() {
			if n := d.Counts[reason]; n > 0 {
				counts = append(counts, fmt.Sprint(n, " ", reason))
			}
		}
		lines = append(lines, fmt.Sprintf("left %s: %s", d.Destination, strings.Join(counts, ", ")))
	}
	slices.Sort(lines)
	s.heard = append(s.heard, lines...)
}
