package jolokia

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// objectName is a JMX name, or a pattern of them: domain:key=value,key=value.
type objectName struct {
	domain string
	// keys is in the order that they were written.
	keys []nameKey
	// open is set by a "*" among the keys, which lets a match have more.
	open bool
}

type nameKey struct{ key, value string }

// maxNameBytes is above the longest name of a bean, whose parts may each grow fivefold when encoded.
const maxNameBytes = 16 << 10

// parseName does not treat quotes specially, since no bean's name has any.
func parseName(text string) (n objectName, err error) {
	if len(text) > maxNameBytes {
		return n, fmt.Errorf("the name is longer than %d bytes", maxNameBytes)
	}
	domain, keys, _ := strings.Cut(text, ":")
	if keys == "" {
		return n, errors.New("expected domain:key=value")
	}
	n.domain = domain
	seen := map[string]bool{}
	for part := range strings.SplitSeq(keys, ",") {
		key, value, ok := strings.Cut(part, "=")
		switch {
		case part == "*":
			n.open = true
		case !ok || key == "":
			return n, fmt.Errorf("expected key=value, not %.100q", part)
		case seen[key]:
			return n, fmt.Errorf("the key %.100q is given twice", key)
		default:
			n.keys, seen[key] = append(n.keys, nameKey{key, value}), true
		}
	}
	return n, nil
}

func (n objectName) with(keys ...nameKey) objectName {
	n.keys = slices.Concat(n.keys, keys)
	return n
}

func (n objectName) get(key string) (string, bool) {
	for _, k := range n.keys {
		if k.key == key {
			return k.value, true
		}
	}
	return "", false
}

// format writes the keys in alphabetical order if the name is to be canonical.
func (n objectName) format(canonical bool) string {
	keys := n.keys
	if canonical {
		keys = slices.SortedFunc(slices.Values(keys), func(a, b nameKey) int { return strings.Compare(a.key, b.key) })
	}
	parts := make([]string, 0, len(keys)+1)
	for _, k := range keys {
		parts = append(parts, k.key+"="+k.value)
	}
	if n.open {
		parts = append(parts, "*")
	}
	return n.domain + ":" + strings.Join(parts, ",")
}

func (n objectName) isPattern() bool {
	return n.open || strings.ContainsAny(n.domain, "*?") ||
		slices.ContainsFunc(n.keys, func(k nameKey) bool { return strings.ContainsAny(k.value, "*?") })
}

func (n objectName) matches(bean objectName) bool {
	if !n.open && len(n.keys) != len(bean.keys) || !glob(n.domain, bean.domain) {
		return false
	}
	return !slices.ContainsFunc(n.keys, func(k nameKey) bool {
		value, ok := bean.get(k.key)
		return !ok || !glob(k.value, value)
	})
}

// glob knows "*" and "?". Unlike path.Match, it takes "/", "[" and "\" for ordinary characters.
func glob(pattern, text string) bool {
	if pattern == "*" || !strings.ContainsAny(pattern, "*?") {
		return pattern == "*" || pattern == text
	}
	want, got := []rune(pattern), []rune(text)
	// Backtrack only to the latest star, so that the time is not exponential.
	w, g, star, resume := 0, 0, -1, 0
	for g < len(got) {
		switch {
		case w < len(want) && want[w] == '*':
			star, resume, w = w, g, w+1
		case w < len(want) && (want[w] == '?' || want[w] == got[g]):
			w, g = w+1, g+1
		case star >= 0:
			resume++
			w, g = star+1, resume
		default:
			return false
		}
	}
	return strings.Trim(string(want[w:]), "*") == ""
}

// encodePart spells a name as ActiveMQ does in its beans, down to "&amp;" for "=".
var encodePart = strings.NewReplacer(":", "_", ",", "_", "'", "_", `"`, "_", "?", "&qe;", "=", "&amp;", "*", "&ast;").Replace
