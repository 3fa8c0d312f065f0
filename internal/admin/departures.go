package admin

import (
	"cmp"
	"slices"

	"github.com/keelmq/keelmq/internal/admin/api"
	"github.com/keelmq/keelmq/internal/broker/departure"
	"github.com/keelmq/keelmq/internal/broker/operator"
	"github.com/keelmq/keelmq/internal/model"
)

func listDepartures(r *request) (api.List[api.Departure], error) {
	all, err := ask(r, (*operator.Operator).Departures)
	if err != nil {
		return api.List[api.Departure]{}, err
	}
	if name := r.URL.Query().Get("destination"); name != "" {
		of := model.ParseDestination(name, model.Queue)
		all = slices.DeleteFunc(all, func(d departure.Account) bool {
			return d.Destination.Kind != of.Kind || !model.Match(of.Name, d.Destination.Name)
		})
	}
	var rows []api.Departure
	for _, d := range all {
		for _, reason := range departure.Reasons() {
			if count := d.Counts[reason]; count > 0 {
				rows = append(rows, api.Departure{Destination: d.Destination.String(), Reason: reason.String(), Discarded: reason.Discards(), Count: count})
			}
		}
	}
	return listOf(r, rows, func(a, b api.Departure) int {
		return cmp.Or(cmp.Compare(a.Destination, b.Destination), cmp.Compare(a.Reason, b.Reason))
	}, func(d api.Departure) api.Departure { return d })
}
