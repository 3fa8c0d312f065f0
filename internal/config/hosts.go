package config

import (
	"fmt"
	"regexp"
	"strings"
)

// splitList takes items with commas or spaces between them.
func splitList(text []byte) []string {
	return strings.Fields(strings.ReplaceAll(strings.ToLower(string(text)), ",", " "))
}

// Hosts is host names. "*.example.com" stands for all under that name, and "*" for any.
type Hosts []string

var hostText = regexp.MustCompile(`^(\*|(\*\.)?[a-z0-9_-]+(\.[a-z0-9_-]+)*\.?)(:[0-9]+)?$`)

func (h *Hosts) UnmarshalText(text []byte) error {
	*h = splitList(text)
	for _, name := range *h {
		if !hostText.MatchString(name) {
			return fmt.Errorf("%s is not a host name: write names like mq.example.com or *.example.com, with commas between them", quote(name))
		}
	}
	return nil
}

func (h Hosts) String() string { return strings.Join(h, ",") }

// Origins is the scheme, host and port of web pages, with * for any run of characters.
type Origins []string

var originText = regexp.MustCompile(`^(\*|[a-z][a-z0-9+.-]*://[a-z0-9*._:\[\]-]+)$`)

func (o *Origins) UnmarshalText(text []byte) error {
	*o = nil
	for _, item := range splitList(text) {
		origin := strings.TrimSuffix(item, "/")
		if !originText.MatchString(origin) {
			return fmt.Errorf("%s is not an origin: write one like https://app.example.com or https://*.example.com:8443, with no path", quote(item))
		}
		// A browser leaves out the scheme's own port.
		if strings.HasPrefix(origin, "https://") {
			origin = strings.TrimSuffix(origin, ":443")
		} else if strings.HasPrefix(origin, "http://") {
			origin = strings.TrimSuffix(origin, ":80")
		}
		*o = append(*o, origin)
	}
	return nil
}

func (o Origins) String() string { return strings.Join(o, ",") }
