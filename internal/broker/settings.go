package broker

import (
	"github.com/keelmq/keelmq/internal/broker/route"
	"github.com/keelmq/keelmq/internal/model"
)

// Settings is the part of a Config that may change while the broker runs.
type Settings struct {
	Policy        func(model.Destination) model.Policy
	VirtualTopics []model.VirtualTopic
	Declared      []model.Destination
	Access        model.Access
}

// Settings returns the fields that Reconfigure can change.
func (cfg Config) Settings() Settings {
	return Settings{Policy: cfg.Policy, VirtualTopics: cfg.VirtualTopics, Declared: cfg.Declared, Access: cfg.Access}
}

// With returns a copy that has other settings.
func (cfg Config) With(s Settings) Config {
	cfg.Policy, cfg.VirtualTopics, cfg.Declared, cfg.Access = s.Policy, s.VirtualTopics, s.Declared, s.Access
	return cfg
}

func (b *Broker) routeConfig() route.Config {
	cfg := &b.Config
	return route.Config{
		Policy: cfg.Policy, VirtualTopics: cfg.VirtualTopics, Declared: cfg.Declared,
		MaxDestinations: cfg.Limits.Destinations, HasUsers: cfg.Access != nil,
	}
}
