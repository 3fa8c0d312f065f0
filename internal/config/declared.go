package config

import (
	"fmt"
	"strings"

	"github.com/keelmq/keelmq/internal/container"
	"github.com/keelmq/keelmq/internal/model"
)

// Declared is a destination that always exists, or several with commas between them. As in ActiveMQ's composite
// form, a name without a prefix is of the same kind as the first name, which is a queue unless it says otherwise.
type Declared string

func (d *Declared) UnmarshalText(text []byte) error {
	members, err := Declared(text).members()
	if err != nil {
		return err
	}
	for _, member := range members {
		if err := checkDeclared(member); err != nil {
			return err
		}
	}
	*d = Declared(text)
	return nil
}

func (d Declared) members() ([]model.Destination, error) {
	return model.AppendMembers(nil, model.ParseDestination(string(d), model.Queue))
}

func checkDeclared(d model.Destination) error {
	switch {
	case d.IsTemporary():
		return fmt.Errorf("%s is temporary, so only a connection can create it", quote(d.String()))
	case model.IsService(d):
		return fmt.Errorf("%s is one of the broker's own services, which need no declaration", quote(d.String()))
	case strings.Contains(d.Name, "://"):
		return fmt.Errorf("%s has a prefix that is neither queue:// nor topic://", quote(d.Name))
	case strings.Contains(d.Name, "?"):
		return fmt.Errorf("clients take what follows ? in %s for options: give the name alone", quote(d.Name))
	}
	if err := new(Pattern).UnmarshalText([]byte(d.Name)); err != nil {
		return err
	}
	return model.CheckReadable(model.DestinationInvalid, d)
}

// declared returns each declared destination once.
func (c *Config) declared() []model.Destination {
	var all container.Set[model.Destination]
	for _, d := range c.Destinations {
		members, _ := d.members() // checked when it was read
		for _, member := range members {
			all.Add(member)
		}
	}
	return all.Items()
}

func (c *Config) checkDestinations() error {
	n := len(c.declared())
	if n == 0 {
		return nil
	}
	if limit := c.Broker().Limits.Destinations; n > limit {
		return fmt.Errorf("destinations names %d queues and topics, and limits.destinations allows %d: raise that limit", n, limit)
	}
	return nil
}
