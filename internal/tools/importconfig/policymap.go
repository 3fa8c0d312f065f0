package importconfig

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/keelmq/keelmq/internal/model"
)

// policy holds values by their keys in KeelMQ's policies. A key that it lacks has KeelMQ's default.
type policy map[string]string

// policyKeys has the keys that the import writes, in the order that it writes them, with KeelMQ's defaults.
var policyKeys = []struct{ name, standard string }{
	{"full-timeout", "30s"}, {"max-pending-bytes", "256MiB"}, {"priority-order", "false"}, {"exclusive", "false"},
	{"strict-prefetch", "false"}, {"prefetch", ""}, {"durable-prefetch", "100"}, {"browser-prefetch", "500"},
	{"persistence", "as-sent"}, {"default-ttl", "0s"}, {"max-ttl", "0s"},
	{"retain-last", "false"}, {"retain-messages", "0"}, {"retain-bytes", "0"}, {"retain-for", "0s"}, {"always-retroactive", "false"},
	{"remove-idle-after", "0s"}, {"remove-abandoned-after", "0s"}, {"advisories", ""},
	{"slow-consumer.abort-after", "0s"}, {"slow-consumer.ack-timeout", "0s"}, {"slow-consumer.abort-idle", "false"},
	{"slow-consumer.close-connection", "false"},
	{"dead-letter.queue", "ActiveMQ.DLQ"}, {"dead-letter.prefix", ""}, {"dead-letter.per-subscription", "false"},
	{"dead-letter.discard", "false"}, {"dead-letter.discard-expired", "false"}, {"dead-letter.non-persistent", "false"},
	{"dead-letter.ttl", "0s"},
	{"redelivery.max", "0"}, {"redelivery.delay", "1s"}, {"redelivery.multiplier", "1"}, {"redelivery.max-delay", "0s"},
	{"keep-copy", "false"}, {"keep-unmatched", "false"},
}

// standardPrefetch is what clients ask for by default. A policy with that value changes nothing.
var standardPrefetch = map[bool]string{true: "1000", false: "32767"}

func (p policy) setFlag(key string, value bool)    { p[key] = strconv.FormatBool(value) }
func (p policy) setNumber(key string, value int64) { p[key] = strconv.FormatInt(value, 10) }

// longestMillis is 100 years. Files write Java's largest number for "never", which no Go duration holds.
const (
	longestMillis = 36500 * 24 * 3600 * 1000
	longest       = "36500d"
)

func (p policy) setMillis(key string, millis int64) {
	switch millis = min(max(millis, 0), longestMillis); {
	case millis == longestMillis:
		p[key] = longest
	case millis%1000 == 0:
		p[key] = strconv.FormatInt(millis/1000, 10) + "s"
	default:
		p[key] = strconv.FormatInt(millis, 10) + "ms"
	}
}

// complete returns a copy of p that has every key.
func (p policy) complete(of model.Destination) policy {
	all := policy{}
	for _, key := range policyKeys {
		all[key.name] = key.standard
	}
	all["prefetch"] = standardPrefetch[of.IsQueue()]
	maps.Copy(all, p)
	return all
}

// policies is the list that is written.
type policies []*policyEntry

type policyEntry struct {
	destination model.Destination
	values      policy
	forward     []forward
}

// of returns the entry for a pattern, and adds it if there is none.
func (list *policies) of(d model.Destination) *policyEntry {
	for _, e := range *list {
		if e.destination == d {
			return e
		}
	}
	*list = append(*list, &policyEntry{destination: d, values: policy{}})
	return (*list)[len(*list)-1]
}

func (e *policyEntry) MarshalYAML() (any, error) {
	scalar := func(text string) *yaml.Node { return &yaml.Node{Kind: yaml.ScalarNode, Value: text} }
	entry := &yaml.Node{}
	if err := entry.Encode(targetOf(e.destination)); err != nil {
		return nil, err
	}
	sections := map[string]*yaml.Node{}
	for _, key := range policyKeys {
		text, ok := e.values[key.name]
		if !ok {
			continue
		}
		parent, name, value := entry, key.name, scalar(text)
		if section, inner, nested := strings.Cut(name, "."); nested {
			if sections[section] == nil {
				sections[section] = &yaml.Node{Kind: yaml.MappingNode}
				entry.Content = append(entry.Content, scalar(section), sections[section])
			}
			parent, name = sections[section], inner
		}
		switch name {
		case "queue", "prefix":
			value.SetString(text) // a queue may be named null
		case "advisories":
			value = &yaml.Node{Kind: yaml.SequenceNode, Style: yaml.FlowStyle}
			for _, item := range splitList(text) {
				value.Content = append(value.Content, scalar(item))
			}
		}
		parent.Content = append(parent.Content, scalar(name), value)
	}
	if e.forward == nil {
		return entry, nil
	}
	forwards := &yaml.Node{}
	entry.Content = append(entry.Content, scalar("forward"), forwards)
	return entry, forwards.Encode(e.forward)
}

// target is the keys that name a destination.
type target struct {
	Queue string `yaml:"queue,omitempty"`
	Topic string `yaml:"topic,omitempty"`
}

func targetOf(d model.Destination) target {
	if d.IsQueue() {
		return target{Queue: d.Name}
	}
	return target{Topic: d.Name}
}

// mapEntry is an entry of one of ActiveMQ's maps, for one of its destinations.
type mapEntry struct {
	at          place
	destination model.Destination
	// values has every key.
	values policy
}

// convertMap writes the policies for a policyMap or a redeliveryPolicyMap, which may be nil. convert is called for
// each entry, and with an empty entry for the destinations that have none.
func (c *converter) convertMap(m *bean, list, kind string, convert func(*bean, model.Destination) policy) {
	m = cmp.Or(m, &bean{})
	entryOf := func(b *bean, d model.Destination) mapEntry { return mapEntry{b.place(), d, convert(b, d).complete(d)} }
	var entries, temporary []mapEntry
	for _, b := range m.find(list+" entries", kind) {
		destinations := c.destinationsOf(b)
		if len(destinations) == 0 {
			b.dismiss()
		}
		for _, d := range destinations {
			if len(entries)+len(temporary) == maxPatterns {
				c.refuse(m.place(), tooManyPatterns, maxPatterns)
				m.dismiss()
				return
			}
			if d.IsTemporary() {
				temporary = append(temporary, entryOf(b, d))
			} else {
				entries = append(entries, entryOf(b, d))
			}
		}
	}
	// The default entry applies to every destination that no other entry matches, whichever one it names.
	fallback := cmp.Or(m.one("defaultEntry", kind), &bean{})
	fallback.ignore(targetAttributes...)
	shadowed := true
	for _, d := range slices.Backward(everything) {
		if !slices.ContainsFunc(entries, func(e mapEntry) bool { return e.destination == d }) {
			entries, shadowed = slices.Insert(entries, 0, entryOf(fallback, d)), false
		}
	}
	if shadowed && fallback.kind != "" {
		temporary = append(temporary, entryOf(fallback, model.Destination{Kind: model.TempQueue, Name: ">"}))
	}
	chosen := c.writeEntries(m.place(), entries)
	for _, e := range temporary {
		name, widest := "tempTopic", model.EveryTopic
		if e.destination.IsQueue() {
			name, widest = "tempQueue", model.EveryQueue
		}
		if !maps.Equal(e.values, chosen[widest]) {
			c.change(place{line: e.at.line, name: name, element: kind}, `temporary destinations will follow the entry for ">", which differs from this one`)
		}
	}
}

// writeEntries writes policies that give each destination the one entry that ActiveMQ gave it, and returns the values
// for each pattern. KeelMQ merges all the policies that match. So a policy states each value in which it differs from
// any wider one.
func (c *converter) writeEntries(at place, entries []mapEntry) map[model.Destination]policy {
	var patterns []model.Destination
	for _, e := range entries {
		patterns = append(patterns, e.destination)
	}
	regions, chosen := c.regions(at, patterns), map[model.Destination]policy{}
	for _, d := range regions {
		entry := c.choose(entries, d)
		chosen[d] = entry.values
		c.checkDeadLetterExpiry(entries, entry, d)
	}
	for _, d := range regions {
		var wider []policy
		for _, other := range regions {
			if other != d && covers(other, d) {
				wider = append(wider, chosen[other])
			}
		}
		if wider == nil {
			wider = []policy{policy{}.complete(d)}
		}
		for key, value := range chosen[d] {
			// An empty queue or prefix for dead letters needs no key, since setting either one replaces the other.
			if slices.ContainsFunc(wider, func(p policy) bool { return p[key] != value }) && (value != "" || key == "advisories") {
				c.out.Policies.of(d).values[key] = value
			}
		}
	}
	return chosen
}

// checkDeadLetterExpiry reports an entry whose dead letters ActiveMQ kept after they had expired. It treated them as
// any expired message of their queue, while KeelMQ discards them.
func (c *converter) checkDeadLetterExpiry(entries []mapEntry, entry mapEntry, region model.Destination) {
	p := entry.values
	if ttl := p["dead-letter.ttl"]; ttl == "0s" || ttl == longest || p["dead-letter.discard"] == "true" {
		return
	}
	queue := cmp.Or(p["dead-letter.queue"], p["dead-letter.prefix"]+region.Name)
	next := c.choose(entries, model.Destination{Kind: model.Queue, Name: queue}).values
	if next["dead-letter.queue"] != queue && next["dead-letter.discard"] != "true" && next["dead-letter.discard-expired"] != "true" {
		c.change(place{line: entry.at.line, name: "expiration", element: entry.at.name},
			"a dead letter that expires will be discarded, where it went on to another dead-letter queue")
	}
}

// choose returns the entry that ActiveMQ applies to a region. It drops each entry that yields to another. Of the
// rest, the first in the order of their text wins, so *.eu beats orders.*.
func (c *converter) choose(entries []mapEntry, region model.Destination) mapEntry {
	var matching []mapEntry
	for _, e := range entries {
		if covers(e.destination, region) {
			matching = append(matching, e)
		}
	}
	narrowest := slices.DeleteFunc(slices.Clone(matching), func(e mapEntry) bool {
		return slices.ContainsFunc(matching, func(other mapEntry) bool {
			a, b := e.destination.Name, other.destination.Name
			// If each yields to the other, ActiveMQ's choice varies from start to start. Prefer the narrower one.
			return a != b && yields(a, b) && (!yields(b, a) || model.Covers(a, b))
		})
	})
	if len(narrowest) == 0 {
		narrowest = matching
	}
	slices.Reverse(narrowest)
	best := slices.MinFunc(narrowest, func(a, b mapEntry) int { return cmp.Compare(a.destination.Name, b.destination.Name) })
	if slices.ContainsFunc(narrowest, func(e mapEntry) bool { return e.destination == best.destination && !maps.Equal(e.values, best.values) }) {
		c.change(best.at, "%.100q has two entries, of which ActiveMQ applied either one, and KeelMQ will apply the last", best.destination.Name)
	}
	return best
}

// yields reports whether ActiveMQ takes the pattern a to be wider than b. It matches b as if that were a name, except
// that a * in b also fits any word of a pattern that ends in >. So *.eu.> yields to orders.*.
func yields(a, b string) bool {
	words, name := strings.Split(a, "."), strings.Split(b, ".")
	open := words[len(words)-1] == ">"
	if open {
		words = words[:len(words)-1]
		name = name[:min(len(name), len(words))]
	}
	return slices.EqualFunc(words, name, func(word, segment string) bool { return word == "*" || word == segment || open && segment == "*" })
}
