package model

import "strings"

// EveryQueue and EveryTopic are the patterns that match all names of their kind.
var (
	EveryQueue = Destination{Kind: Queue, Name: ">"}
	EveryTopic = Destination{Kind: Topic, Name: ">"}
)

// IsPattern reports whether a name has a wildcard segment.
func IsPattern(name string) bool {
	if !strings.ContainsAny(name, "*>") {
		return false
	}
	for segment := range strings.SplitSeq(name, ".") {
		if segment == "*" || segment == ">" {
			return true
		}
	}
	return false
}

// HasWildcard is IsPattern for a destination. A temporary destination's name is never a pattern.
func HasWildcard(d Destination) bool { return !d.IsTemporary() && IsPattern(d.Name) }

// Match reports whether a name matches a pattern. In the pattern, "*" stands for one
// segment, and ">" for any number of segments at the end, even none.
func Match(pattern, name string) bool { return match(pattern, name, false) }

// Matches is Match for destinations, which must also be of the same kind.
func Matches(pattern, d Destination) bool {
	return pattern.Kind == d.Kind && Match(pattern.Name, d.Name)
}

// Covers reports whether outer matches every name that inner matches.
func Covers(outer, inner string) bool { return match(outer, inner, true) }

// MayOverlap reports whether some name may match both of two names or patterns.
func MayOverlap(a, b string) bool {
	if !IsPattern(a) || !IsPattern(b) {
		return Match(a, b) || Match(b, a)
	}
	as, bs := strings.Split(a, "."), strings.Split(b, ".")
	for i := range min(len(as), len(bs)) {
		if as[i] == ">" || bs[i] == ">" {
			break
		}
		if as[i] != bs[i] && as[i] != "*" && bs[i] != "*" {
			return false
		}
	}
	return true
}

func match(pattern, name string, nameIsPattern bool) bool {
	patternLeft, nameLeft := true, true
	for patternLeft {
		var want, got string
		if want, pattern, patternLeft = strings.Cut(pattern, "."); want == ">" {
			return true
		}
		if !nameLeft {
			return false
		}
		got, name, nameLeft = strings.Cut(name, ".")
		if want != got && want != "*" || nameIsPattern && got == ">" {
			return false
		}
	}
	return !nameLeft
}
