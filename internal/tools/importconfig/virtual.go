package importconfig

import (
	"cmp"
	"slices"
	"strings"

	"github.com/keelmq/keelmq/internal/config"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/model/selector"
	"github.com/keelmq/keelmq/internal/tools/importconfig/schema"
)

type virtualTopic struct {
	Topic         string `yaml:"topic"`
	QueuePrefix   string `yaml:"queue-prefix"`
	SelectorAware bool   `yaml:"selector-aware,omitempty"`
}

var standardVirtualTopic = virtualTopic{Topic: "VirtualTopic.>", QueuePrefix: "Consumer.*."}

type forward struct {
	Target   target `yaml:",inline"`
	Selector string `yaml:"selector,omitempty"`
}

// composite is a composite destination, for one of its names. A virtual topic counts as one that has no forwards and
// keeps a copy.
type composite struct {
	at                      place
	destination             model.Destination
	forwards                []forward
	keepCopy, keepUnmatched bool
	// interceptor numbers the virtualDestinationInterceptor that has it.
	interceptor int
}

func (c *converter) convertDestinations(broker *bean) {
	for _, b := range broker.find("destinations", "queue", "topic") {
		members := c.named(b)
		if len(members) > 1 {
			c.mention("each name in a declared list now exists, where ActiveMQ made one destination of the whole list")
		}
		for _, d := range members {
			if err := new(config.Declared).UnmarshalText([]byte(d.String())); err != nil && model.IsService(d) {
				c.harmless(b.place(), "%v", err)
			} else if err != nil {
				c.change(b.place(), "this destination will not exist until it is used: %v", err)
			} else {
				c.out.Destinations = append(c.out.Destinations, d.String())
			}
		}
	}
}

func (c *converter) convertVirtualDestinations(broker *bean) {
	remembersSelectors := len(broker.find("plugins", "virtualSelectorCacheBrokerPlugin")) > 0
	// In ActiveMQ, any interceptors take the place of the standard virtual topics.
	if c.flag(broker, "useVirtualTopics", true) && broker.property("destinationInterceptors") == nil {
		return
	}
	c.out.VirtualTopics = &[]virtualTopic{}
	var composites []composite
	for i, interceptor := range broker.find("destinationInterceptors", "virtualDestinationInterceptor") {
		for _, b := range interceptor.find("virtualDestinations", "virtualTopic", "compositeQueue", "compositeTopic") {
			convert := c.convertComposite
			if b.kind == "virtualTopic" {
				convert = c.convertVirtualTopic
			}
			for _, found := range convert(b) {
				found.at, found.interceptor = b.place(), i
				composites = append(composites, found)
			}
		}
	}
	switch {
	case !slices.ContainsFunc(*c.out.VirtualTopics, func(v virtualTopic) bool { return v.SelectorAware }):
	case !remembersSelectors:
		c.mention("a selector-aware queue also collects while its consumers are away")
	case c.abandonedAfterMillis(broker) > 0:
		c.change(broker.placeOf("offlineDurableSubscriberTimeout"), "a selector-aware queue will also stop collecting for a selector that has had no consumer for this long")
	}
	c.writeComposites(broker.placeOf("destinationInterceptors"), composites)
}

func (c *converter) convertVirtualTopic(b *bean) (found []composite) {
	name, _ := c.text(b, "name")
	prefix, given := c.text(b, "prefix")
	postfix, _ := c.text(b, "postfix")
	aware := c.flag(b, "selectorAware", false)
	if !given {
		prefix = standardVirtualTopic.QueuePrefix
	}
	const leftOut = "so this virtual topic is left out, and its consumers' queues will get no messages"
	switch {
	case postfix != "":
		c.change(b.placeOf("postfix"), "KeelMQ has no postfix, "+leftOut)
	case !strings.HasSuffix(prefix, ".") || !model.IsPattern(prefix) || strings.Contains(prefix, ">"):
		c.change(b.placeOf("prefix"), `KeelMQ needs a prefix with a * that ends in a dot, such as "Consumer.*.", `+leftOut)
	default:
		for _, topic := range c.members(b.placeOf("name"), model.Topic, cmp.Or(name, ">")) {
			*c.out.VirtualTopics = append(*c.out.VirtualTopics, virtualTopic{topic.Name, prefix, aware})
			found = append(found, composite{destination: topic, keepCopy: true})
		}
	}
	return found
}

func (c *converter) convertComposite(b *bean) (found []composite) {
	one := composite{keepUnmatched: c.flag(b, "sendWhenNotMatched", false)}
	// With sendWhenNotMatched, ActiveMQ ignores forwardOnly.
	one.keepCopy = !c.flag(b, "forwardOnly", true) && !one.keepUnmatched
	targets := b.find("forwardTo", "queue", "topic", "filteredDestination")
	// If a forward is left out, its messages stay here and are not lost.
	if list := b.property("forwardTo"); list != nil && len(targets) < len(list.beans)+len(list.values) {
		one.keepCopy = true
	}
	for _, to := range targets {
		forwards, whole := c.convertForward(to)
		one.forwards, one.keepCopy = append(one.forwards, forwards...), one.keepCopy || !whole
	}
	if one.keepCopy || slices.ContainsFunc(one.forwards, func(f forward) bool { return f.Selector == "" }) {
		one.keepUnmatched = false
	}
	name, ok := c.text(b, "name")
	if b.property("name") == nil || ok && name == "" || b.property("forwardTo") == nil {
		c.refuse(b.place(), "it needs a name, and a <queue>, <topic> or <filteredDestination> in <forwardTo>")
	}
	for _, one.destination = range c.members(b.placeOf("name"), kinds[b.kind], name) {
		found = append(found, one)
	}
	return found
}

// convertForward also reports whether the whole of b is carried over.
func (c *converter) convertForward(b *bean) (forwards []forward, whole bool) {
	changed := len(c.findings.changes)
	var destinations []model.Destination
	var filter string
	if b.kind == "filteredDestination" {
		destinations = c.destinationsOf(b)
		filter, _ = c.text(b, "selector")
	} else {
		destinations = c.named(b)
	}
	if _, err := selector.Parse(filter); err != nil {
		c.change(b.placeOf("selector"), "%v; so "+schema.NoForward, err)
		return nil, false
	}
	if b.property("filter") != nil {
		return nil, false
	}
	for _, d := range destinations {
		if d.IsTemporary() || model.IsPattern(d.Name) {
			c.change(b.place(), "KeelMQ cannot forward to %.100q, so "+schema.NoForward, d.String())
		} else {
			forwards = append(forwards, forward{targetOf(d), filter})
		}
	}
	return forwards, len(forwards) > 0 && len(c.findings.changes) == changed
}

// writeComposites gives each region the forwards of all the composites that cover it. ActiveMQ runs every composite
// that matches, while in KeelMQ a more specific forward replaces the others.
func (c *converter) writeComposites(at place, composites []composite) {
	if !slices.ContainsFunc(composites, func(k composite) bool { return len(k.forwards) > 0 }) {
		return
	}
	var patterns []model.Destination
	for _, k := range composites {
		patterns = append(patterns, k.destination)
	}
	for _, d := range c.regions(at, patterns) {
		var matching []composite
		for _, k := range composites {
			if covers(k.destination, d) {
				matching = append(matching, k)
			}
		}
		if !slices.ContainsFunc(matching, func(k composite) bool { return len(k.forwards) > 0 }) {
			continue
		}
		merged, e := c.merge(matching), c.out.Policies.of(d)
		e.forward = append([]forward{}, merged.forwards...)
		e.values.setFlag("keep-copy", merged.keepCopy)
		if slices.ContainsFunc(matching, func(k composite) bool { return k.keepUnmatched }) {
			e.values.setFlag("keep-unmatched", merged.keepUnmatched)
		}
	}
}

// merge returns the effect of the composites that match one name. A message passes the last interceptor first. It
// reaches the one before only if a composite keeps a copy.
func (c *converter) merge(matching []composite) (merged composite) {
	if len(matching) == 1 {
		return matching[0]
	}
	for end := len(matching); end > 0; {
		start := slices.IndexFunc(matching, func(k composite) bool { return k.interceptor == matching[end-1].interceptor })
		level := matching[start:end]
		merged.keepCopy, end = slices.ContainsFunc(level, func(k composite) bool { return k.keepCopy }), start
		kept := merged.keepCopy
		for _, k := range level {
			for _, f := range k.forwards {
				if !slices.Contains(merged.forwards, f) {
					merged.forwards = append(merged.forwards, f)
				}
			}
			if k.keepUnmatched && !kept {
				merged.keepCopy = true
				c.change(place{line: k.at.line, name: "sendWhenNotMatched", element: k.at.name},
					"another virtual destination matches some of the same names, and for those every message will be kept, matched or not")
			}
		}
		if !merged.keepCopy {
			break
		}
	}
	return merged
}
