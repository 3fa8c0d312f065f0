package admin

import (
	"github.com/keelmq/keelmq/internal/admin/api"
	"github.com/keelmq/keelmq/internal/broker/rights"
)

// rightsOf returns nil for a broker without users.
func rightsOf(s *rights.Summary) *api.Rights {
	if s == nil {
		return nil
	}
	r := &api.Rights{Broker: []string{}, EveryQueue: s.EveryQueue.Keys(), EveryTopic: s.EveryTopic.Keys(), SomeQueue: s.SomeQueue.Keys(), SomeTopic: s.SomeTopic.Keys()}
	for _, p := range s.Powers {
		r.Broker = append(r.Broker, p.String())
	}
	return r
}
