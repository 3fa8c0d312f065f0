package monitor

import (
	"cmp"
	"slices"

	"github.com/keelmq/keelmq/internal/broker/departure"
)

// addDepartureTotals gives every reason a series from the start, so that an alert sees the first discard.
func (s *scrape) addDepartureTotals(counts departure.ByReason) {
	s.counter("discarded_total", "Messages that are gone without a consumer having handled them, for any reason.", counts.Discarded())
	for _, reason := range departure.Reasons() {
		s.counter("departures_total", "Messages that have left their destination.", counts[reason], label{"reason", reason.String()})
	}
}

// addDepartures gives series to the destinations with the most discards, and then to the busiest.
func (s *scrape) addDepartures(all []departure.Account) {
	slices.SortFunc(all, func(a, b departure.Account) int {
		return cmp.Or(cmp.Compare(b.Counts.Discarded(), a.Counts.Discarded()), cmp.Compare(b.Counts.Total(), a.Counts.Total()),
			cmp.Compare(a.Destination.Name, b.Destination.Name))
	})
	for _, d := range all[:min(len(all), maxLabelled)] {
		for _, reason := range departure.Reasons() {
			if count := d.Counts[reason]; count > 0 {
				s.counter("destination_departures_total", "Messages that have left the destination.", count,
					label{"destination", d.Destination.String()}, label{"reason", reason.String()})
			}
		}
	}
}
