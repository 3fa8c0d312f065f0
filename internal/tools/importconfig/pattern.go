package importconfig

import (
	"slices"
	"strings"

	"github.com/keelmq/keelmq/internal/config"
	"github.com/keelmq/keelmq/internal/container"
	"github.com/keelmq/keelmq/internal/model"
)

var everything = []model.Destination{model.EveryQueue, model.EveryTopic}

var kinds = map[string]model.DestinationKind{
	"queue": model.Queue, "compositeQueue": model.Queue, "topic": model.Topic, "compositeTopic": model.Topic,
}

// targetAttributes are those that destinationsOf reads.
var targetAttributes = []string{"queue", "topic", "tempQueue", "tempTopic", "destination"}

// destinationsOf reads the queue or topic of an entry in one of ActiveMQ's maps. It may be a list. For tempQueue and
// tempTopic it returns a temporary destination named ">".
func (c *converter) destinationsOf(b *bean) (all []model.Destination) {
	refused, given := len(c.findings.refusals), 0
	for name, kind := range map[string]model.DestinationKind{"tempQueue": model.TempQueue, "tempTopic": model.TempTopic} {
		if _, ok := b.raw(name); ok { // ActiveMQ ignores the value
			all, given = append(all, model.Destination{Kind: kind, Name: ">"}), given+1
		}
	}
	members := c.members
	if b.kind == "filteredDestination" {
		members = c.prefixedMembers
	}
	for _, name := range []string{"queue", "topic"} {
		if list, _ := c.text(b, name); list != "" {
			all, given = append(all, members(b.placeOf(name), kinds[name], list)...), given+1
		}
	}
	for _, d := range b.find("destination", "queue", "topic") {
		all, given = append(all, c.named(d)...), given+1
	}
	if given != 1 && len(c.findings.refusals) == refused {
		c.refuse(b.place(), "it must have either a queue or a topic")
		return nil
	}
	return all
}

// named reads a <queue> or a <topic>.
func (c *converter) named(b *bean) (all []model.Destination) {
	for _, name := range []string{"physicalName", "name"} {
		if list, ok := c.text(b, name); ok && all == nil {
			list, _, _ = strings.Cut(list, "?") // options are for the clients that use a destination
			all = c.members(b.placeOf(name), kinds[b.kind], list)
		}
	}
	for _, member := range b.find("compositeDestinations", "queue", "topic") {
		all = append(all, c.named(member)...)
	}
	return all
}

// prefixedMembers is members for the few settings in which ActiveMQ takes a prefix such as topic:// before a lone name.
func (c *converter) prefixedMembers(at place, kind model.DestinationKind, list string) []model.Destination {
	whole := model.ParseDestination(list, kind)
	return c.members(at, whole.Kind, whole.Name)
}

func (c *converter) members(at place, kind model.DestinationKind, list string) (members []model.Destination) {
	if !strings.Contains(list, ",") && model.ParseDestination(list, kind).Name != strings.TrimSpace(list) {
		c.change(at, "%.100q is left out, since ActiveMQ took its prefix for a part of the name: remove the prefix to keep it", list)
		return nil
	}
	for _, name := range splitList(list) {
		d := model.ParseDestination(name, kind)
		if err := new(config.Pattern).UnmarshalText([]byte(d.Name)); err != nil {
			c.change(at, "a destination is left out: %v", err)
		} else if d.IsTemporary() || d.Name == "" {
			c.change(at, "%.100q is left out, since it is not a queue or a topic", name)
		} else {
			members = append(members, d)
		}
	}
	return members
}

func covers(outer, inner model.Destination) bool {
	return outer.Kind == inner.Kind && model.Covers(outer.Name, inner.Name)
}

// intersect returns the pattern for the names that match both a and b, and false if there are none.
func intersect(a, b string) (string, bool) {
	x, y := strings.Split(a, "."), strings.Split(b, ".")
	var both []string
	for ; len(x) > 0 && len(y) > 0 && x[0] != ">" && y[0] != ">"; x, y = x[1:], y[1:] {
		switch {
		case x[0] == "*":
			both = append(both, y[0])
		case y[0] == "*", x[0] == y[0]:
			both = append(both, x[0])
		default:
			return "", false
		}
	}
	switch {
	case len(x) > 0 && x[0] == ">":
		both = append(both, y...)
	case len(y) > 0 && y[0] == ">":
		both = append(both, x...)
	case len(x)+len(y) > 0:
		return "", false
	}
	return strings.Join(both, "."), true
}

// maxPatterns is limited because the conversion compares every pair of patterns.
const maxPatterns = 5000

const tooManyPatterns = "at most %d patterns are converted, counting their overlaps: use wider wildcards"

// regions returns the patterns and all their intersections. For any name, one of the results is then covered by
// every pattern that matches the name. KeelMQ ranks that one highest, so it can state what ActiveMQ did for the name.
func (c *converter) regions(at place, patterns []model.Destination) []model.Destination {
	var seen container.Set[model.Destination]
	for _, d := range patterns {
		seen.Add(d)
	}
	wild := slices.DeleteFunc(slices.Clone(seen.Items()), func(d model.Destination) bool { return !model.HasWildcard(d) })
	for i := 0; i < seen.Len(); i++ {
		if seen.Len() > maxPatterns+len(everything) {
			c.refuse(at, tooManyPatterns, maxPatterns)
			return nil
		}
		a := seen.Items()[i]
		if !model.HasWildcard(a) {
			continue
		}
		for _, b := range wild {
			if name, ok := intersect(a.Name, b.Name); ok && a.Kind == b.Kind {
				seen.Add(model.Destination{Kind: a.Kind, Name: name})
			}
		}
	}
	return seen.Items()
}
