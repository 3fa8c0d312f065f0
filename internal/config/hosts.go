package config

import (
	"fmt"
	"regexp"
	"strings"
)

// Hosts is host names with commas between them. "*.example.com" stands for all under that name, and "*" for any.
type Hosts string

var hostText = regexp.MustCompile(`^(\*|(\*\.)?[a-z0-9_-]+(\.[a-z0-9_-]+)*\.?)(:[0-9]+)?$`)

// Names returns the names one by one.
func (h Hosts) Names() []string { return strings.Fields(strings.ReplaceAll(string(h), ",", " ")) }

func (h *Hosts) UnmarshalText(text []byte) error {
	*h = Hosts(strings.ToLower(string(text)))
	for _, name := range h.Names() {
		if !hostText.MatchString(name) {
			return fmt.Errorf("%s is not a host name: write names like mq.example.com or *.example.com, with commas between them", quote(name))
		}
	}
	return nil
}
