package store

import (
	"slices"
	"strings"
)

// topicKey is a key of topicTable, the only table whose keys vary in length. After the space and the table comes the topic's name.
// In the name, each dot is written as the byte 0, and each byte below a dot is raised by one. Names then sort segment
// by segment, so the names that start with the same segments are one range of keys.
type topicKey string

const (
	topicsStart topicKey = topicKey(logged) + topicKey(topicTable)
	topicsEnd   topicKey = topicKey(logged) + topicKey(topicTable+1)
	// A key followed by separator starts the names below it, and a key followed by pastSeparator is past them all.
	separator, pastSeparator = "\x00", "\x01"
)

func keyOfTopic(name string) topicKey {
	k := []byte(string(topicsStart) + name)
	for i := len(topicsStart); i < len(k); i++ {
		if k[i] == '.' {
			k[i] = 0
		} else if k[i] < '.' {
			k[i]++
		}
	}
	return topicKey(k)
}

func (k topicKey) name() string {
	name := []byte(k[len(topicsStart):])
	for i, c := range name {
		if c == 0 {
			name[i] = '.'
		} else if c <= '.' {
			name[i]--
		}
	}
	return string(name)
}

func (k topicKey) segments() []string { return strings.Split(string(k[len(topicsStart):]), separator) }

func keyOfSegments(segments []string) topicKey {
	return topicsStart + topicKey(strings.Join(segments, separator))
}

// topicPattern is the segments of a pattern, written as in a key.
type topicPattern []string

// These are the wildcards "*" and ">" as a key has them.
const anySegment, anyRest = "+", ">"

func parseTopicPattern(pattern string) topicPattern { return keyOfTopic(pattern).segments() }

// bounds returns the range of the names that start with the segments before the first wildcard.
func (p topicPattern) bounds() (low, high topicKey) {
	fixed := slices.IndexFunc(p, func(segment string) bool { return segment == anySegment || segment == anyRest })
	if fixed == 0 {
		return topicsStart, topicsEnd
	}
	low = keyOfSegments(p[:fixed])
	return low, low + pastSeparator
}

// firstFrom returns k if the pattern matches it. Otherwise it returns a later key, and the pattern matches no key before that one.
func (p topicPattern) firstFrom(k topicKey) topicKey {
	got := k.segments()
	// skipBranch leaves the branch that the last "*" before segment i has chosen.
	skipBranch := func(i int) topicKey {
		for i--; i >= 0; i-- {
			if p[i] == anySegment {
				return keyOfSegments(got[:i+1]) + pastSeparator
			}
		}
		return topicsEnd
	}
	for i, want := range p {
		switch {
		case want == anyRest:
			return k
		case i == len(got) && want == anySegment:
			return k + separator
		case i == len(got), want != anySegment && got[i] < want:
			return keyOfSegments(append(got[:i], want))
		case want != anySegment && got[i] > want:
			return skipBranch(i)
		}
	}
	if len(got) > len(p) {
		return skipBranch(len(p))
	}
	return k
}
