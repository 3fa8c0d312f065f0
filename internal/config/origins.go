package config

import (
	"fmt"
	"regexp"
	"strings"
)

// Origin is the scheme, host and port of web pages, with * for any run of characters.
type Origin string

var originText = regexp.MustCompile(`^(\*|[a-z][a-z0-9+.-]*://[a-z0-9*._:\[\]-]+)$`)

func (o *Origin) UnmarshalText(text []byte) error {
	origin := strings.TrimSuffix(strings.ToLower(string(text)), "/")
	if !originText.MatchString(origin) {
		return fmt.Errorf("%s is not an origin: write one like https://app.example.com or https://*.example.com:8443, with no path", quote(string(text)))
	}
	// A browser leaves out the scheme's own port.
	if strings.HasPrefix(origin, "https://") {
		origin = strings.TrimSuffix(origin, ":443")
	} else if strings.HasPrefix(origin, "http://") {
		origin = strings.TrimSuffix(origin, ":80")
	}
	*o = Origin(origin)
	return nil
}
