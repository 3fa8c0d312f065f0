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
//
// Such a variable is an error if it is a misspelling of one that the command lacks: one that the command would read,
// and that has no value. The rest may be the user's own, and are returned.
func CheckVariables(environment, otherFlags []string, lacks func(flag string) bool) (unknown []string, err error) {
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
		if i := slices.IndexFunc(flags, func(f string) bool { return misspells(rest, f) && lacks(f) }); i >= 0 {
			return nil, fmt.Errorf("there is no variable %s: did you mean %s?", quote(name), Variable(flags[i]))
		}
		unknown = append(unknown, name)
	}
	return unknown, nil
}

// misspells allows one slip, besides letter case and separators. A name that only adds to a flag's, such as
// NODES or URL_1, is taken to be a script's own.
func misspells(name, flag string) bool {
	name, flag = separators.Replace(strings.ToLower(name)), separators.Replace(flag)
	return name == flag || len(name) <= len(flag)+1 && !strings.HasPrefix(name, flag) && editDistance(name, flag) == 1
}
