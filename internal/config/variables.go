package config

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// serviceVariable matches the variables that Kubernetes gives every container for a service named keelmq, or keelmq-anything.
var serviceVariable = regexp.MustCompile(`^\w*_(SERVICE_HOST=|SERVICE_PORT\w*=|PORT_\d+_(TCP|UDP|SCTP)\w*=|PORT=(tcp|udp|sctp)://)`)

// CheckVariables looks for KEELMQ_ variables that stand for no setting and for none of the other flags.
// One that is a letter or two away from a known variable is an error. The rest may be the user's own, and are returned.
func CheckVariables(environment []string, otherFlags ...string) (unknown []string, err error) {
	flags := slices.Clone(otherFlags)
	for _, f := range Default().Flags() {
		flags = append(flags, f.Name)
	}
	for _, entry := range environment {
		name, value, _ := strings.Cut(entry, "=")
		rest, ours := strings.CutPrefix(name, Variable(""))
		if !ours || value == "" || serviceVariable.MatchString(entry) || slices.ContainsFunc(flags, func(f string) bool { return Variable(f) == name }) {
			continue
		}
		if meant := nearest(rest, flags); meant != "" && editDistance(strings.ToUpper(name), Variable(meant)) <= 2 {
			return nil, fmt.Errorf("there is no variable %s: did you mean %s?", quote(name), Variable(meant))
		}
		unknown = append(unknown, name)
	}
	return unknown, nil
}
