package importconfig

import (
	"cmp"
	"strings"

	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/model/selector"
)

type virtualTopic struct {
	Topic       string `yaml:"topic"`
	QueuePrefix string `yaml:"queue-prefix"`
}

type forward struct {
	Target   target `yaml:",inline"`
	Selector string `yaml:"selector,omitempty"`
}

func (c *converter) convertVirtualDestinations(broker *element) {
	standard := c.flag(broker, "useVirtualTopics", true)
	interceptors := broker.find("destinationInterceptors")
	// In ActiveMQ, any interceptors take the place of the standard virtual topics.
	if standard && len(interceptors) == 0 {
		return
	}
	c.out.VirtualTopics = &[]virtualTopic{}
	for _, list := range interceptors {
		wrappers := []string{"virtualDestinationInterceptor", "virtualDestinations"}
		for _, e := range list.find("virtualTopic", wrappers...) {
			c.convertVirtualTopic(e)
		}
		for _, e := range list.findAny([]string{"compositeQueue", "compositeTopic"}, wrappers...) {
			c.convertComposite(e)
		}
	}
}

func (c *converter) convertVirtualTopic(e *element) {
	name, _ := c.text(e, "name")
	prefix, _ := c.text(e, "prefix")
	postfix, _ := c.text(e, "postfix")
	prefix = cmp.Or(prefix, "Consumer.*.")
	// Leaving this virtual topic out would silently drop its consumers' messages.
	if postfix != "" || !strings.HasSuffix(prefix, ".") || !model.IsPattern(prefix) || strings.Contains(prefix, ">") {
		c.refuse(e, `KeelMQ needs a prefix with a * that ends in a dot, such as "Consumer.*.", and no postfix`)
		return
	}
	if c.flag(e, "selectorAware", false) {
		c.note(e, "selectorAware is left out: a consumer's queue gets every message, and keeps those that no selector takes")
	}
	for _, topic := range c.members(e, model.Topic, cmp.Or(name, ">")) {
		*c.out.VirtualTopics = append(*c.out.VirtualTopics, virtualTopic{topic.Name, prefix})
	}
}

var kinds = map[string]model.DestinationKind{
	"queue": model.Queue, "compositeQueue": model.Queue, "topic": model.Topic, "compositeTopic": model.Topic,
}

func (c *converter) convertComposite(e *element) {
	refused := len(c.refusals)
	name, _ := c.text(e, "name")
	keepCopy := !c.flag(e, "forwardOnly", true)
	if c.flag(e, "sendWhenNotMatched", false) && !keepCopy {
		c.refuse(e, "KeelMQ has no sendWhenNotMatched, and would drop what no selector takes: add a <filteredDestination> for the rest")
	}
	var forwards []forward
	for _, to := range e.findAny([]string{"queue", "topic", "filteredDestination"}, "forwardTo") {
		forwards = append(forwards, c.convertForward(to)...)
	}
	if (name == "" || len(forwards) == 0) && len(c.refusals) == refused {
		c.refuse(e, "it needs a name, and a <queue>, <topic> or <filteredDestination> in <forwardTo>")
	}
	for _, d := range c.members(e, kinds[e.name], name) {
		c.addPolicy(policy{Target: targetOf(d), Forward: &forwards, KeepCopy: &keepCopy})
	}
}

func (c *converter) convertForward(e *element) (forwards []forward) {
	var destinations []model.Destination
	var filter string
	if e.name == "filteredDestination" {
		destinations = c.destinationsOf(e)
		filter, _ = c.text(e, "selector")
	} else {
		name, _ := c.text(e, "physicalName")
		destinations = c.members(e, kinds[e.name], name)
	}
	if _, err := selector.Parse(filter); err != nil {
		c.refuse(e, "selector: %v", err)
	}
	for _, d := range destinations {
		if model.IsPattern(d.Name) {
			c.refuse(e, "messages cannot be forwarded to %.100q, which has a wildcard", d.Name)
		}
		forwards = append(forwards, forward{targetOf(d), filter})
	}
	return forwards
}
