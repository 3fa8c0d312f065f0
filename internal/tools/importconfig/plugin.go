package importconfig

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"

	"github.com/keelmq/keelmq/internal/model"
)

// convertMessagePlugins converts the plugins that change every message's persistence or time to live.
func (c *converter) convertMessagePlugins(broker *bean, p policy) {
	if b := broker.one("plugins", "forcePersistencyModeBrokerPlugin", "forcePersistencyModeBroker"); b != nil {
		p.forcePersistence(c.flag(b, "persistenceFlag", false))
	}
	if b := broker.one("plugins", "timeStampingBrokerPlugin"); b != nil {
		c.convertTimeToLive(b, "ttlCeiling", p)
	}
}

// convertInterceptors converts the strategies that do the same for one policy entry.
func (c *converter) convertInterceptors(holder *bean, property string, p policy) {
	for _, b := range holder.find(property, "chainMessageInterceptorStrategy", "headerMessageInterceptorStrategy") {
		if b.kind == "chainMessageInterceptorStrategy" {
			c.convertInterceptors(b, "messageStrategies", p)
			continue
		}
		if persistent := c.flag(b, "persistent", true); c.flag(b, "forceDeliveryMode", false) {
			p.forcePersistence(persistent)
		}
		if !c.flag(b, "forceExpiration", false) {
			b.ignore("zeroExpirationOverride", "expirationCeiling", "futureOnly")
			continue
		}
		if p["default-ttl"] != "" {
			c.change(b.placeOf("forceExpiration"), "only this time to live will apply, and not that of the plugin or strategy before it")
		}
		c.convertTimeToLive(b, "expirationCeiling", p)
	}
}

func (p policy) forcePersistence(persistent bool) {
	p["persistence"] = map[bool]string{true: "always", false: "never"}[persistent]
}

func (c *converter) convertTimeToLive(b *bean, ceilingName string, p policy) {
	standard, ceiling := max(c.number(b, "zeroExpirationOverride", 0), 0), max(c.number(b, ceilingName, 0), 0)
	if ceiling > 0 {
		standard = min(standard, ceiling)
	}
	// With futureOnly, ActiveMQ never brings an expiry forward, so the ceiling bounds only the default.
	if c.flag(b, "futureOnly", false) {
		ceiling = 0
	}
	// The plugin also corrects for a sender's clock. KeelMQ does that only if one of the two keys is set.
	if standard == 0 {
		ceiling = cmp.Or(ceiling, longestMillis)
	}
	p.setMillis("default-ttl", standard)
	p.setMillis("max-ttl", ceiling)
}

// plainName matches a regular expression that was meant as the name of one destination.
var plainName = regexp.MustCompile(`^[\w-]+(\\?\.[\w-]+)*$`)

// convertDiscardingPlugins sets what holds for every destination in p. It returns the destinations that the plugins name.
func (c *converter) convertDiscardingPlugins(broker *bean, p policy) (named []model.Destination) {
	for _, b := range broker.find("plugins", "discardingDLQBrokerPlugin") {
		if c.flag(b, "dropAll", true) {
			b.ignore("dropOnly", "dropTemporaryQueues", "dropTemporaryTopics")
			p.setFlag("dead-letter.discard", true)
			continue
		}
		for _, name := range []string{"dropTemporaryQueues", "dropTemporaryTopics"} {
			if c.flag(b, name, true) {
				c.change(b.placeOf(name), "the failed messages of temporary destinations will become dead letters, where they were dropped")
			}
		}
		list, _ := c.text(b, "dropOnly")
		for expression := range strings.FieldsSeq(list) {
			if !plainName.MatchString(expression) {
				c.change(b.placeOf("dropOnly"), "KeelMQ takes no regular expression, so dead letters that match %.100q will be kept: set dead-letter.discard for them", expression)
				continue
			}
			name := strings.ReplaceAll(expression, `\`, "")
			named = append(named, model.Destination{Kind: model.Queue, Name: name}, model.Destination{Kind: model.Topic, Name: name})
		}
	}
	return named
}

func (c *converter) convertRedelivery(broker *bean) {
	// A later plugin sees a failed message first.
	redelivers := false
	for _, b := range broker.find("plugins", "redeliveryPlugin", "discardingDLQBrokerPlugin") {
		if b.kind == "redeliveryPlugin" {
			redelivers = true
		} else if redelivers {
			c.change(b.place(), "a failed message will be redelivered before it is dropped, where this plugin dropped it at once")
		}
	}
	if plugin := broker.one("plugins", "redeliveryPlugin"); plugin != nil {
		c.convertMap(plugin.one("redeliveryPolicyMap", "redeliveryPolicyMap"), "redeliveryPolicyEntries", "redeliveryPolicy", c.convertRedeliveryPolicy)
	}
}

func (c *converter) convertRedeliveryPolicy(b *bean, _ model.Destination) policy {
	p := policy{}
	if b.kind == "" {
		return p
	}
	first, delay := c.number(b, "initialRedeliveryDelay", 1000), c.number(b, "redeliveryDelay", 1000)
	longest, multiplier := c.number(b, "maximumRedeliveryDelay", -1), 5.0
	if text, ok := c.text(b, "backOffMultiplier"); ok {
		var err error
		if multiplier, err = strconv.ParseFloat(text, 64); err != nil {
			c.refuse(b.placeOf("backOffMultiplier"), "%.40q is not a number", text)
		}
	}
	// ActiveMQ caps only a delay that grows.
	if c.flag(b, "useExponentialBackOff", false) && multiplier > 1 {
		p["redelivery.multiplier"] = strconv.FormatFloat(multiplier, 'f', -1, 64)
		p.setMillis("redelivery.max-delay", longest)
		delay = cmp.Or(max(first, 0), delay)
	}
	p.setMillis("redelivery.delay", delay)
	if delay != first {
		c.harmless(b.placeOf("initialRedeliveryDelay"), "the first delay is %s, like the others", p["redelivery.delay"])
	}
	if attempts := c.number(b, "maximumRedeliveries", 6); attempts == -1 {
		p["redelivery.max"] = "unlimited"
	} else {
		p.setNumber("redelivery.max", max(attempts, 0))
	}
	return p
}
