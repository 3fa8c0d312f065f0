package broker_test

import (
	"strings"

	"github.com/keelmq/keelmq/internal/model"
)

var advisoriesByName = map[string]model.Advisories{
	"no-consumer": model.AdviseNoConsumer, "slow-consumer": model.AdviseSlowConsumer, "full": model.AdviseFull,
	"discarded": model.AdviseDiscarded, "delivered": model.AdviseDelivered, "consumed": model.AdviseConsumed,
}

// applyConsumerPolicy reads the options of a script's policy that advisories.txt, slow.txt and deadletterpolicy.txt use.
func applyConsumerPolicy(c command, p *model.Policy) {
	for name := range strings.SplitSeq(c.text("advise"), ",") {
		p.Advisories |= advisoriesByName[name]
	}
	p.Consumers.Exclusive = c.is("exclusive")
	p.Consumers.Slow = model.SlowConsumerPolicy{
		AbortAfter: c.duration(c.text("abort-after"), 0), AckTimeout: c.duration(c.text("ack-timeout"), 0),
		AbortIdle: c.is("abort-idle"), CloseConnection: c.is("close-connection"),
	}
	p.DeadLetter.TTL, p.DeadLetter.PerSubscription = c.duration(c.text("dlq-ttl"), 0), c.is("dlq-per-subscription")
	if queue := c.text("dlq"); queue != "" {
		p.DeadLetter.Queue = queue
	}
}
