package importconfig

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/keelmq/keelmq/internal/model"
)

// brokerWide is what the broker's own settings and plugins mean for each policy entry.
type brokerWide struct {
	// before holds the values that an entry may override, and after those that it may not.
	before, after        policy
	abandonedAfterMillis int64
	purges, advises      bool
}

func (c *converter) convertPolicies(broker *bean) {
	wide := brokerWide{
		before: policy{}, after: policy{},
		abandonedAfterMillis: c.abandonedAfterMillis(broker),
		purges:               c.number(broker, "schedulePeriodForDestinationPurge", 0) > 0,
		advises:              c.flag(broker, "advisorySupport", true),
	}
	if !wide.advises {
		c.harmless(broker.placeOf("advisorySupport"), "an advisory costs nothing unless a client with the right subscribes to it")
	}
	for _, usage := range usages(broker) {
		c.convertFullTimeout(usage, wide.before)
	}
	c.convertMessagePlugins(broker, wide.before)
	discarded := c.convertDiscardingPlugins(broker, wide.after)
	served := map[*bean][]model.Destination{}
	c.convertMap(broker.one("destinationPolicy", "policyMap"), "policyEntries", "policyEntry", func(b *bean, d model.Destination) policy {
		served[b] = append(served[b], d)
		return c.convertPolicy(b, d, &wide)
	})
	for entry, destinations := range served {
		ignoreOtherKind(entry, destinations)
	}
	for _, d := range discarded {
		c.out.Policies.of(d).values.setFlag("dead-letter.discard", true)
	}
}

// abandonedAfterMillis returns zero if ActiveMQ never removed an offline durable subscription.
func (c *converter) abandonedAfterMillis(broker *bean) int64 {
	timeout, sweep := c.number(broker, "offlineDurableSubscriberTimeout", -1), c.number(broker, "offlineDurableSubscriberTaskSchedule", 300_000)
	if timeout == -1 || sweep == -1 {
		return 0
	}
	return cmp.Or(max(timeout, 0), sweep)
}

func (c *converter) convertFullTimeout(b *bean, p policy) {
	if wait := c.number(b, "sendFailIfNoSpaceAfterTimeout", 0); wait > 0 {
		p.setMillis("full-timeout", wait)
	}
	if c.flag(b, "sendFailIfNoSpace", false) {
		p.setMillis("full-timeout", 0)
	}
}

// advisories pairs each attribute that turns an advisory on with KeelMQ's name for that advisory.
var advisories = [][2]string{
	{"sendAdvisoryIfNoConsumers", "no-consumer"}, {"advisoryForSlowConsumers", "slow-consumer"}, {"advisoryWhenFull", "full"},
	{"advisoryForDiscardingMessages", "discarded"}, {"advisoryForDelivery", "delivered"}, {"advisoryForConsumed", "consumed"},
}

func (c *converter) convertPolicy(b *bean, d model.Destination, wide *brokerWide) policy {
	p := maps.Clone(wide.before)
	c.convertFullTimeout(b, p)
	p.setFlag("strict-prefetch", !c.flag(b, "usePrefetchExtension", true))
	p.setFlag("priority-order", c.flag(b, "prioritizedMessages", false))
	// The second spelling is ActiveMQ's older one.
	idle := c.number(b, "inactiveTimeoutBeforeGC", c.number(b, "inactiveTimoutBeforeGC", 60_000))
	if collects := c.flag(b, "gcInactiveDestinations", false); collects && wide.purges {
		p.setMillis("remove-idle-after", max(idle, 1))
	} else if collects {
		c.harmless(b.placeOf("gcInactiveDestinations"), "without schedulePeriodForDestinationPurge it did nothing")
	}
	var wanted []string
	for _, pair := range advisories {
		if c.flag(b, pair[0], false) && wide.advises {
			wanted = append(wanted, pair[1])
		}
	}
	p["advisories"] = strings.Join(wanted, ",")
	if d.IsQueue() {
		c.convertQueuePolicy(b, p)
	} else {
		c.convertTopicPolicy(b, p)
		p.setMillis("remove-abandoned-after", wide.abandonedAfterMillis)
	}
	if s := b.one("slowConsumerStrategy", "abortSlowConsumerStrategy", "abortSlowAckConsumerStrategy"); s != nil {
		c.convertSlowConsumers(s, d, p)
	}
	if s := b.one("deadLetterStrategy", "sharedDeadLetterStrategy", "individualDeadLetterStrategy", "discarding"); s != nil {
		c.convertDeadLetters(s, d, p)
	}
	c.convertInterceptors(b, "messageInterceptorStrategy", p)
	maps.Copy(p, wide.after)
	return p
}

func (c *converter) convertPrefetch(b *bean, name string, p policy, key string) {
	if n := c.number(b, name, -1); n >= 0 {
		p.setNumber(key, n)
	}
}

// The properties of a policyEntry that apply to only one kind of destination.
var (
	queueAttributes = []string{"queuePrefetch", "queueBrowserPrefetch", "allConsumersExclusiveByDefault", "strictOrderDispatch",
		"useConsumerPriority", "consumersBeforeDispatchStarts", "timeBeforeDispatchStarts"}
	topicAttributes = []string{"topicPrefetch", "durableTopicPrefetch", "alwaysRetroactive", "subscriptionRecoveryPolicy",
		"pendingMessageLimitStrategy", "messageEvictionStrategy", "dispatchPolicy"}
)

// ignoreOtherKind marks as read what had no effect in an entry, because the entry serves only queues or only topics.
func ignoreOtherKind(entry *bean, served []model.Destination) {
	if !slices.ContainsFunc(served, model.Destination.IsQueue) {
		entry.ignore(queueAttributes...)
	}
	if !slices.ContainsFunc(served, func(d model.Destination) bool { return !d.IsQueue() }) {
		entry.ignore(topicAttributes...)
	}
}

func (c *converter) convertQueuePolicy(b *bean, p policy) {
	c.convertPrefetch(b, "queuePrefetch", p, "prefetch")
	c.convertPrefetch(b, "queueBrowserPrefetch", p, "browser-prefetch")
	p.setFlag("exclusive", c.flag(b, "allConsumersExclusiveByDefault", false))
}

func (c *converter) convertTopicPolicy(b *bean, p policy) {
	c.convertPrefetch(b, "topicPrefetch", p, "prefetch")
	c.convertPrefetch(b, "durableTopicPrefetch", p, "durable-prefetch")
	// In KeelMQ always-retroactive alone keeps the last message, which ActiveMQ does only with a recovery policy.
	retroactive := c.flag(b, "alwaysRetroactive", false)
	p.setFlag("always-retroactive", c.convertRecovery(b, "subscriptionRecoveryPolicy", p) && retroactive)
	c.convertPendingLimit(b, p)
}

// convertRecovery converts the recovery policy in a property, and reports whether it keeps messages.
func (c *converter) convertRecovery(holder *bean, property string, p policy) bool {
	b := holder.one(property, "noSubscriptionRecoveryPolicy", "lastImageSubscriptionRecoveryPolicy", "fixedCountSubscriptionRecoveryPolicy",
		"fixedSizedSubscriptionRecoveryPolicy", "timedSubscriptionRecoveryPolicy", "retainedMessageSubscriptionRecoveryPolicy")
	if b == nil {
		return false
	}
	var limit int64
	switch b.kind {
	case "lastImageSubscriptionRecoveryPolicy":
		p.setFlag("retain-last", true)
		return true
	case "retainedMessageSubscriptionRecoveryPolicy":
		// Every topic in ActiveMQ has this one around its own policy, for MQTT's retained messages.
		return c.convertRecovery(b, "wrapped", p)
	case "fixedCountSubscriptionRecoveryPolicy":
		limit = max(c.number(b, "maximumSize", 100), 0)
		p.setNumber("retain-messages", limit)
	case "fixedSizedSubscriptionRecoveryPolicy":
		limit = max(c.number(b, "maximumSize", 64<<10), 0)
		p.setNumber("retain-bytes", limit)
	case "timedSubscriptionRecoveryPolicy":
		limit = c.number(b, "recoverDuration", 60_000)
		p.setMillis("retain-for", limit)
	}
	return limit > 0
}

// stockPendingLimit is the limit in ActiveMQ's stock file.
const stockPendingLimit = 1000

// convertPendingLimit converts the limit on a slow subscriber's backlog. Without one, ActiveMQ drops nothing.
func (c *converter) convertPendingLimit(entry *bean, p policy) {
	b := entry.one("pendingMessageLimitStrategy", "constantPendingMessageLimitStrategy", "prefetchRatePendingMessageLimitStrategy")
	var limit int64
	switch {
	case b == nil:
		limit = -1
	case b.kind == "constantPendingMessageLimitStrategy":
		limit = c.number(b, "limit", -1)
	default:
		b.raw("multiplier")
	}
	switch {
	case limit < 0:
		p.setNumber("max-pending-bytes", 0)
	case limit == stockPendingLimit:
		c.mention("a slow subscriber keeps 256 MiB, not 1,000 messages")
	default:
		c.change(b.place(), "a slow subscriber will lose its oldest messages past max-pending-bytes (256 MiB), not past a number of messages")
	}
}

func (c *converter) convertSlowConsumers(b *bean, of model.Destination, p policy) {
	duration, count := c.number(b, "maxSlowDuration", 30_000), c.number(b, "maxSlowCount", -1)
	period := min(c.number(b, "checkPeriod", 30_000), longestMillis)
	closes := c.flag(b, "abortConnection", false)
	if b.kind == "abortSlowConsumerStrategy" && of.IsQueue() {
		c.harmless(b.place(), "ActiveMQ never aborts a queue's consumer with this strategy")
		return
	}
	p.setFlag("slow-consumer.close-connection", closes)
	if b.kind == "abortSlowConsumerStrategy" {
		if p.setMillis("slow-consumer.abort-after", duration); count > 0 {
			c.change(b.placeOf("maxSlowCount"), "a consumer will be aborted only for how long it is slow, not for how often")
		}
		return
	}
	// ActiveMQ marks a silent consumer at each check, and aborts it once the marks reach either limit.
	if counted := min(count, 1<<20) * period; count > 0 && (duration <= 0 || counted < duration) {
		duration = counted
	}
	if silence := c.number(b, "maxTimeSinceLastAck", 30_000); silence >= 0 && duration > 0 {
		p.setMillis("slow-consumer.ack-timeout", max(min(silence, longestMillis)+min(max(duration-period, 0), longestMillis), 1))
	}
	p.setFlag("slow-consumer.abort-idle", !c.flag(b, "ignoreIdleConsumers", true))
}

func (c *converter) convertDeadLetters(b *bean, of model.Destination, p policy) {
	if b.kind == "discarding" {
		b.ignore("processExpired", "processNonPersistent", "expiration", "deadLetterQueue")
		p.setFlag("dead-letter.discard", true)
		return
	}
	p.setFlag("dead-letter.discard-expired", !c.flag(b, "processExpired", true))
	p.setFlag("dead-letter.non-persistent", c.flag(b, "processNonPersistent", false))
	p.setMillis("dead-letter.ttl", c.number(b, "expiration", 0))
	if b.kind == "individualDeadLetterStrategy" {
		c.convertDeadLetterPrefix(b, of, p)
		return
	}
	var to []model.Destination
	if name, ok := c.text(b, "deadLetterQueue"); ok {
		to = c.prefixedMembers(b.placeOf("deadLetterQueue"), model.Queue, name)
	} else if d := b.one("deadLetterQueue", "queue", "topic"); d != nil {
		to = c.named(d)
	} else {
		return
	}
	if len(to) == 1 && to[0].Kind == model.Queue && !model.HasWildcard(to[0]) {
		p["dead-letter.queue"] = to[0].Name
	} else {
		c.change(b.placeOf("deadLetterQueue"), "dead letters can go only to one queue, so they will go to ActiveMQ.DLQ")
	}
}

func (c *converter) convertDeadLetterPrefix(b *bean, of model.Destination, p policy) {
	kind, other := "Queue", "Topic"
	if !of.IsQueue() {
		kind, other = other, kind
	}
	own, others := strings.ToLower(kind), strings.ToLower(other)
	b.ignore(others+"Prefix", others+"Suffix", "useQueueFor"+other+"Messages")
	prefix, given := c.text(b, own+"Prefix")
	p["dead-letter.queue"], p["dead-letter.prefix"] = "", cmp.Or(prefix, "ActiveMQ.DLQ."+kind+".")
	p.setFlag("dead-letter.per-subscription", c.flag(b, "destinationPerDurableSubscriber", false) && !of.IsQueue())
	const renamed = "dead letters will go to a queue named %.100s followed by their destination's name"
	if given && prefix == "" {
		c.change(b.placeOf(own+"Prefix"), "the prefix cannot be empty, so "+renamed, p["dead-letter.prefix"])
	}
	if suffix, _ := c.text(b, own+"Suffix"); suffix != "" {
		c.change(b.placeOf(own+"Suffix"), "KeelMQ adds no suffix, so "+renamed, p["dead-letter.prefix"])
	}
	if name := "useQueueFor" + kind + "Messages"; !c.flag(b, name, true) {
		c.change(b.placeOf(name), "dead letters will go to queues, not topics")
	}
}
