package admin

import (
	"cmp"
	"net/http"

	"github.com/keelmq/keelmq/internal/admin/api"
	"github.com/keelmq/keelmq/internal/engine"
)

const (
	healthy  = "ok"
	noLeader = "no node leads yet: the broker is starting, or its cluster has no majority"
)

// Health says whether this node is alive. It takes no turn, so it answers when core is stuck.
func (s *Server) Health() api.Health {
	select {
	case <-s.engine.Done():
		return api.Health{Status: "stopped", Reason: cmp.Or(s.engine.Err(), engine.ErrStopped).Error()}
	default:
	}
	if err := s.Watchdog.Err(); err != nil {
		return api.Health{Status: "stalled", Reason: err.Error()}
	}
	return api.Health{Status: healthy}
}

func writeHealth(w http.ResponseWriter, health api.Health) {
	status := http.StatusServiceUnavailable
	if health.Status == healthy {
		status = http.StatusOK
	}
	WriteJSON(w, status, health)
}

func (s *Server) healthz(w http.ResponseWriter, _ *Request) error {
	writeHealth(w, s.Health())
	return nil
}

func (s *Server) readyz(w http.ResponseWriter, r *Request) error {
	health := s.Health()
	if health.Status == healthy {
		switch _, err := s.lead(r.Context()); {
		case err == nil:
		case StatusOf(err) != http.StatusTemporaryRedirect:
			health = api.Health{Status: "no_leader", Reason: err.Error()}
		case r.URL.Query().Get("role") == "leader":
			health = api.Health{Status: "not_leader", Reason: "another node leads"}
		}
	}
	writeHealth(w, health)
	return nil
}

// Node returns the state of this node. It works on a follower too.
func (r *Request) Node() api.Node {
	s := r.server
	_, err := s.lead(r.Context())
	return api.Node{
		BrokerName: s.engine.BrokerName(), BrokerID: s.engine.BrokerID(), Version: s.Shared.Version, Started: s.started.UTC(),
		User: r.User, Health: s.Health(), Watchdog: s.Watchdog != nil, Leading: err == nil, Leader: s.leader(),
	}
}
