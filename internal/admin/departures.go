package admin

import (
	"cmp"
	"errors"
	"slices"

	"github.com/keelmq/keelmq/internal/admin/api"
	"github.com/keelmq/keelmq/internal/broker/departure"
	"github.com/keelmq/keelmq/internal/broker/inspect"
	"github.com/keelmq/keelmq/internal/broker/operator"
	"github.com/keelmq/keelmq/internal/codec/primitive"
	"github.com/keelmq/keelmq/internal/model"
)

func listDepartures(r *request) (api.List[api.Departure], error) {
	all, err := askForList(r, (*operator.Operator).Departures)
	if err != nil {
		return api.List[api.Departure]{}, err
	}
	if name := r.parameter("destination"); name != "" {
		of := literalName(name)
		if err := r.mayMonitor(of); err != nil {
			return api.List[api.Departure]{}, err
		}
		all = slices.DeleteFunc(all, func(d departure.Account) bool {
			return d.Destination.Kind != of.Kind || !model.Match(of.Name, d.Destination.Name)
		})
	}
	var rows []api.Departure
	for _, d := range all {
		for _, reason := range departure.Reasons() {
			if count := d.Counts[reason]; count > 0 {
				rows = append(rows, api.Departure{Destination: primitive.Escape(d.Destination.String()), Reason: reason.String(), Discarded: reason.Discards(), Count: count})
			}
		}
	}
	return listOf(r, rows, func(a, b api.Departure) int {
		return cmp.Or(cmp.Compare(a.Destination, b.Destination), cmp.Compare(a.Reason, b.Reason))
	}, func(d api.Departure) api.Departure { return d })
}

// mayMonitor refuses a destination that the user may not monitor, whether or not it still exists. It accepts a pattern,
// which lists only what the user may read.
func (r *request) mayMonitor(d model.Destination) error {
	if model.IsPattern(d.Name) {
		return nil
	}
	_, err := ask(r, func(o *operator.Operator, done func(inspect.DestinationStatus, error)) { o.Destination(d, done) })
	if errors.Is(err, model.ErrNotFound) {
		return nil
	}
	return err
}
