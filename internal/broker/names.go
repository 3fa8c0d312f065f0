package broker

import (
	"slices"
	"strings"

	"github.com/keelmq/keelmq/internal/storage/record"
)

// ParseDestination reads a name with an optional prefix such as "topic://".
// Without one it is of the given kind.
func ParseDestination(text string, kind record.DestinationKind) record.Destination {
	text = strings.TrimSpace(text)
	for k := record.Queue; k <= record.TempTopic; k++ {
		if name, ok := strings.CutPrefix(text, k.Prefix()); ok {
			return record.Destination{Kind: k, Name: name}
		}
	}
	return record.Destination{Kind: kind, Name: text}
}

// appendMembers appends the distinct members of a composite, or else d itself.
func appendMembers(members []record.Destination, d record.Destination) ([]record.Destination, error) {
	if strings.IndexByte(d.Name, ',') < 0 {
		if d.IsZero() || d.Name == "" {
			return nil, Refuse(DestinationInvalid, "the destination has no name")
		}
		return append(members, d), checkName(DestinationInvalid, "the destination's name", d.Name)
	}
	if len(d.Name) > MaxHeaderBytes || strings.Count(d.Name, ",") >= MaxMembers {
		return nil, Refuse(DestinationInvalid, "a composite destination may have %d members and %d bytes", MaxMembers, MaxHeaderBytes)
	}
	for text := range strings.SplitSeq(d.Name, ",") {
		member := ParseDestination(text, d.Kind)
		if err := checkName(DestinationInvalid, "a destination's name", member.Name); err != nil {
			return nil, err
		}
		if member.Name != "" && !slices.Contains(members, member) {
			members = append(members, member)
		}
	}
	if len(members) == 0 {
		return nil, Refuse(DestinationInvalid, "the composite destination %q has no members", d.Name)
	}
	return members, nil
}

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

// Match reports whether a name matches a pattern, in which "*" stands for one
// segment and ">" for all the rest, or for none.
func Match(pattern, name string) bool { return match(pattern, name, false) }

// Covers reports whether everything that inner matches is matched by outer.
func Covers(outer, inner string) bool { return match(outer, inner, true) }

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

func matches(pattern, d record.Destination) bool {
	return pattern.Kind == d.Kind && Match(pattern.Name, d.Name)
}

// isPattern is false for temporary destinations, whose names are opaque.
func isPattern(d record.Destination) bool { return !d.IsTemporary() && IsPattern(d.Name) }

// onlyTemporary reports whether a destination is temporary, or a composite of temporary ones.
func onlyTemporary(d record.Destination) bool {
	var space [1]record.Destination
	members, _ := appendMembers(space[:0], d) // validated on arrival
	return !slices.ContainsFunc(members, func(member record.Destination) bool { return !member.IsTemporary() })
}

// virtualTopicOf returns the topic, or pattern of topics, that feeds a queue. A queue that was
// fed once stays so, or a leader that lacks the setting would confirm messages that no queue gets.
func (c *Core) virtualTopicOf(queue record.Destination) (record.Destination, bool) {
	if topic, ok := c.configuredTopicOf(queue); ok {
		return topic, true
	}
	if d := c.byName[queue]; d != nil && d.virtualTopic != "" {
		return record.Destination{Kind: record.Topic, Name: d.virtualTopic}, true
	}
	return record.Destination{}, false
}

func (c *Core) configuredTopicOf(queue record.Destination) (record.Destination, bool) {
	if queue.Kind != record.Queue {
		return record.Destination{}, false
	}
	for _, v := range c.cfg.VirtualTopics {
		segments := strings.Count(v.QueuePrefix, ".")
		parts := strings.SplitN(queue.Name, ".", segments+1)
		if len(parts) <= segments {
			continue
		}
		prefix, topic := strings.Join(parts[:segments], "."), parts[segments]
		if !IsPattern(prefix) && Match(strings.TrimSuffix(v.QueuePrefix, "."), prefix) && Covers(v.Topics, topic) {
			return record.Destination{Kind: record.Topic, Name: topic}, true
		}
	}
	return record.Destination{}, false
}
