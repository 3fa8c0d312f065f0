package importconfig

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/keelmq/keelmq/internal/config"
	"github.com/keelmq/keelmq/internal/model"
)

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

type policy struct {
	Target               target     `yaml:",inline"`
	FullTimeout          string     `yaml:"full-timeout,omitempty"`
	StrictPrefetch       *bool      `yaml:"strict-prefetch,omitempty"`
	PriorityOrder        *bool      `yaml:"priority-order,omitempty"`
	RetainLast           *bool      `yaml:"retain-last,omitempty"`
	AlwaysRetroactive    *bool      `yaml:"always-retroactive,omitempty"`
	RemoveIdleAfter      string     `yaml:"remove-idle-after,omitempty"`
	RemoveAbandonedAfter string     `yaml:"remove-abandoned-after,omitempty"`
	DeadLetter           deadLetter `yaml:"dead-letter,omitempty"`
	Redelivery           redelivery `yaml:"redelivery,omitempty"`
	Forward              *[]forward `yaml:"forward,omitempty"`
	KeepCopy             *bool      `yaml:"keep-copy,omitempty"`
}

type deadLetter struct {
	Queue          string `yaml:"queue,omitempty"`
	Prefix         string `yaml:"prefix,omitempty"`
	Discard        *bool  `yaml:"discard,omitempty"`
	DiscardExpired *bool  `yaml:"discard-expired,omitempty"`
	NonPersistent  *bool  `yaml:"non-persistent,omitempty"`
}

type redelivery struct {
	Max        *int64  `yaml:"max,omitempty"`
	Delay      string  `yaml:"delay,omitempty"`
	MaxDelay   string  `yaml:"max-delay,omitempty"`
	Multiplier float64 `yaml:"multiplier,omitempty"`
}

// ifTrue returns nil for false, so that the default is not written.
func ifTrue(b bool) *bool {
	if !b {
		return nil
	}
	return &b
}

func millis(n int64) string {
	if n%1000 == 0 {
		return strconv.FormatInt(n/1000, 10) + "s"
	}
	return strconv.FormatInt(n, 10) + "ms"
}

func (c *converter) addPolicy(p policy) {
	if p != (policy{Target: p.Target}) {
		c.out.Policies = append(c.out.Policies, p)
	}
}

// destinationsOf reads an entry's queue or topic, which may be a list.
func (c *converter) destinationsOf(e *element) []model.Destination {
	if c.flag(e, "tempQueue", false) || c.flag(e, "tempTopic", false) {
		c.skip(e, `temporary destinations follow the policy for ">"; `+temporaryRights)
		return nil
	}
	refused := len(c.refusals)
	queue, _ := c.text(e, "queue")
	topic, _ := c.text(e, "topic")
	switch {
	case len(c.refusals) > refused:
		return nil
	case (queue == "") == (topic == ""):
		c.refuse(e, "it must have either a queue or a topic")
		return nil
	case queue != "":
		return c.members(e, model.Queue, queue)
	}
	return c.members(e, model.Topic, topic)
}

func (c *converter) members(e *element, kind model.DestinationKind, list string) (members []model.Destination) {
	for _, name := range splitList(list) {
		d := model.ParseDestination(name, kind)
		if err := new(config.Pattern).UnmarshalText([]byte(d.Name)); err != nil {
			c.note(e, "a destination is left out: %v", err)
		} else if d.IsTemporary() || d.Name == "" {
			c.note(e, "%.100q is left out: it is not a queue or a topic", name)
		} else {
			members = append(members, d)
		}
	}
	return members
}

// entry is an element of one of ActiveMQ's maps, for one of its destinations.
type entry struct {
	*element
	destination model.Destination
}

// maxEntries is limited because the conversion compares every pair of entries.
const maxEntries = 5000

// entriesOf reads a map of policies. The map's default entry applies to queues, and to topics, unless they have an
// entry for ">".
func (c *converter) entriesOf(m *element, name, wrapper string) (entries []entry) {
	for _, e := range m.find(name, wrapper) {
		for _, d := range c.destinationsOf(e) {
			entries = append(entries, entry{e, d})
		}
	}
	if len(entries) > maxEntries {
		c.refuse(m, "at most %d entries are converted: use wildcards", maxEntries)
		return nil
	}
	for _, holder := range m.find("defaultEntry") {
		for _, e := range holder.find(name) {
			e.raw("queue")
			e.raw("topic")
			for _, d := range slices.Backward(everything) {
				if !slices.ContainsFunc(entries, func(o entry) bool { return o.destination == d }) {
					entries = slices.Insert(entries, 0, entry{e, d})
				}
			}
		}
	}
	return entries
}

func (c *converter) convertPolicies(root *element) {
	purges := c.number(root, "schedulePeriodForDestinationPurge", 0) > 0
	var entries []entry
	for _, m := range root.find("policyMap", "destinationPolicy") {
		entries = append(entries, c.entriesOf(m, "policyEntry", "policyEntries")...)
	}
	if len(entries) > maxEntries+len(everything) {
		c.refuse(root, "at most %d policy entries are converted: use wildcards", maxEntries)
		return
	}
	own := make([]policy, len(entries))
	for i, e := range entries {
		own[i] = c.convertPolicy(e, purges)
	}
	// ActiveMQ applies only one entry to a destination, while KeelMQ combines all that match. So each entry must
	// reset what the others set.
	for i, e := range entries {
		p, noted := own[i], false
		for j, other := range entries {
			a, b := e.destination, other.destination
			if i == j || a.Kind != b.Kind || !overlap(a.Name, b.Name) || model.Covers(a.Name, b.Name) && (a != b || i < j) {
				continue
			}
			p.undo(&own[j])
			if j < i && !noted && (a == b || !model.Covers(b.Name, a.Name)) {
				noted = true
				c.note(e.element, "some names match both this entry and the one on line %d, and KeelMQ may not choose between them as ActiveMQ did", other.line)
			}
		}
		c.addPolicy(p)
	}
}

// overlap reports whether some name matches both patterns.
func overlap(a, b string) bool {
	for {
		x, restA, moreA := strings.Cut(a, ".")
		y, restB, moreB := strings.Cut(b, ".")
		switch {
		case x == ">" || y == ">":
			return true
		case x != y && x != "*" && y != "*":
			return false
		case !moreA || !moreB:
			return moreA == moreB || restA+restB == ">"
		}
		a, b = restA, restB
	}
}

// undo makes p state the default for each setting that other has and p lacks.
func (p *policy) undo(other *policy) {
	off := func(own **bool, others *bool) {
		if *own == nil && others != nil {
			*own = new(false)
		}
	}
	off(&p.StrictPrefetch, other.StrictPrefetch)
	off(&p.PriorityOrder, other.PriorityOrder)
	off(&p.RetainLast, other.RetainLast)
	off(&p.AlwaysRetroactive, other.AlwaysRetroactive)
	dead, others := &p.DeadLetter, &other.DeadLetter
	off(&dead.Discard, others.Discard)
	off(&dead.DiscardExpired, others.DiscardExpired)
	off(&dead.NonPersistent, others.NonPersistent)
	if dead.Queue == "" && dead.Prefix == "" && (others.Queue != "" || others.Prefix != "") {
		dead.Queue = model.DefaultPolicy().DeadLetter.Queue
	}
	if other.RemoveIdleAfter != "" {
		p.RemoveIdleAfter = cmp.Or(p.RemoveIdleAfter, millis(0))
	}
}

func (c *converter) convertPolicy(e entry, purges bool) policy {
	p := policy{
		Target:         targetOf(e.destination),
		StrictPrefetch: ifTrue(!c.flag(e.element, "usePrefetchExtension", true)),
		PriorityOrder:  ifTrue(c.flag(e.element, "prioritizedMessages", false)),
	}
	// The second spelling is ActiveMQ's older one.
	idle := c.number(e.element, "inactiveTimeoutBeforeGC", c.number(e.element, "inactiveTimoutBeforeGC", 60_000))
	if collects := c.flag(e.element, "gcInactiveDestinations", false); collects && purges {
		p.RemoveIdleAfter = millis(max(idle, 1))
	} else if collects {
		c.note(e.element, "gcInactiveDestinations is left out: without schedulePeriodForDestinationPurge it did nothing")
	}
	if !e.destination.IsQueue() && len(e.find("lastImageSubscriptionRecoveryPolicy", "subscriptionRecoveryPolicy")) > 0 {
		p.RetainLast, p.AlwaysRetroactive = new(true), ifTrue(c.flag(e.element, "alwaysRetroactive", false))
	}
	strategies := []string{"sharedDeadLetterStrategy", "individualDeadLetterStrategy", "discardingDeadLetterStrategy", "discarding"}
	for _, strategy := range e.findAny(strategies, "deadLetterStrategy") {
		p.DeadLetter = c.convertDeadLetter(strategy, e.destination)
	}
	return p
}

func (c *converter) convertDeadLetter(e *element, of model.Destination) deadLetter {
	if strings.HasPrefix(e.name, "discarding") {
		return deadLetter{Discard: new(true)}
	}
	d := deadLetter{
		DiscardExpired: ifTrue(!c.flag(e, "processExpired", true)), NonPersistent: ifTrue(c.flag(e, "processNonPersistent", false)),
	}
	if e.name == "sharedDeadLetterStrategy" {
		name, _ := c.text(e, "deadLetterQueue")
		for _, queue := range e.find("queue", "deadLetterQueue") {
			name, _ = c.text(queue, "physicalName")
		}
		if to := model.ParseDestination(name, model.Queue); to.Kind == model.Queue && !strings.HasPrefix(name, "#") {
			d.Queue = to.Name
		} else {
			c.note(e, "deadLetterQueue is left out: it must be the name of a queue")
		}
		return d
	}
	kind, otherKind := "Queue", "Topic"
	if !of.IsQueue() {
		kind, otherKind = otherKind, kind
	}
	e.raw(strings.ToLower(otherKind) + "Prefix") // these two settings have no effect in this entry
	e.raw("useQueueFor" + otherKind + "Messages")
	prefix, given := c.text(e, strings.ToLower(kind)+"Prefix")
	if d.Prefix = cmp.Or(prefix, "ActiveMQ.DLQ."+kind+"."); given && prefix == "" {
		c.note(e, "the prefix cannot be empty, so it is now %s", d.Prefix)
	}
	if !c.flag(e, "useQueueFor"+kind+"Messages", true) {
		c.note(e, "dead letters now go to queues, not topics")
	}
	return d
}

func (c *converter) convertRedelivery(root *element) {
	for _, plugin := range root.find("redeliveryPlugin", "plugins") {
		for _, name := range []string{"fallbackToDeadLetter", "sendToDlqIfMaxRetriesExceeded"} {
			if !c.flag(plugin, name, true) {
				c.note(plugin, "%s is left out: failed messages become dead letters, unless a policy sets dead-letter.discard", name)
			}
		}
		for _, m := range plugin.find("redeliveryPolicyMap", "redeliveryPolicyMap") {
			for _, e := range c.entriesOf(m, "redeliveryPolicy", "redeliveryPolicyEntries") {
				c.addPolicy(policy{Target: targetOf(e.destination), Redelivery: c.convertRedeliveryPolicy(e.element)})
			}
		}
	}
}

// convertRedeliveryPolicy states every value, with ActiveMQ's defaults, so that nothing is inherited.
func (c *converter) convertRedeliveryPolicy(e *element) redelivery {
	first, later := c.number(e, "initialRedeliveryDelay", 1000), c.number(e, "redeliveryDelay", 1000)
	r := redelivery{
		Max: new(max(c.number(e, "maximumRedeliveries", 6), -1)), Delay: millis(max(later, 0)),
		MaxDelay: millis(max(c.number(e, "maximumRedeliveryDelay", -1), 0)), Multiplier: 1,
	}
	multiplier := 5.0
	if text, ok := c.text(e, "backOffMultiplier"); ok {
		var err error
		if multiplier, err = strconv.ParseFloat(text, 64); err != nil {
			c.refuse(e, "backOffMultiplier: %.40q is not a number", text)
		}
	}
	if c.flag(e, "useExponentialBackOff", false) && multiplier > 1 {
		r.Multiplier = multiplier
		if first > 0 {
			r.Delay = millis(first)
		}
	} else {
		r.MaxDelay = millis(0) // ActiveMQ caps only a delay that grows
	}
	if r.Delay != millis(first) {
		c.note(e, "initialRedeliveryDelay is left out: the first delay is now %s too", r.Delay)
	}
	return r
}
