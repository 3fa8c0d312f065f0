package config

import (
	"fmt"
	"strings"

	"github.com/keelmq/keelmq/internal/model"
)

// Persistence is a model.Persistence.
type Persistence model.Persistence

func (p *Persistence) UnmarshalText(text []byte) error {
	switch strings.ToLower(string(text)) {
	case "as-sent":
		*p = Persistence(model.AsSent)
	case "always":
		*p = Persistence(model.AlwaysPersistent)
	case "never":
		*p = Persistence(model.NeverPersistent)
	default:
		return fmt.Errorf("%s is none of as-sent, always and never", quote(string(text)))
	}
	return nil
}
