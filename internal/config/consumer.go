package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/keelmq/keelmq/internal/model"
)

// SlowConsumer changes a model.SlowConsumerPolicy.
type SlowConsumer struct {
	AbortAfter      *Duration `key:"abort-after"`
	AckTimeout      *Duration `key:"ack-timeout"`
	AbortIdle       *Bool     `key:"abort-idle"`
	CloseConnection *Bool     `key:"close-connection"`
}

// Advisory is one of a policy's optional advisories.
type Advisory model.Advisories

// advisoryNames is in the order of the bits of model.Advisories.
var advisoryNames = []string{"no-consumer", "slow-consumer", "full", "discarded", "delivered", "consumed"}

func (a *Advisory) UnmarshalText(text []byte) error {
	i := slices.Index(advisoryNames, strings.ToLower(string(text)))
	if i < 0 {
		return fmt.Errorf("%s is not an advisory: write a list of some of these, in brackets: %s", quote(string(text)), strings.Join(advisoryNames, ", "))
	}
	*a = 1 << i
	return nil
}

// checkConsumers refuses the keys for consumers that could have no effect on the entry's kind of destination.
func (p *Policy) checkConsumers() error {
	switch {
	case p.Queue != "" && (p.DurablePrefetch != nil || p.DeadLetter.PerSubscription != nil):
		return errors.New("durable-prefetch and dead-letter.per-subscription are for topics, and this entry is for a queue")
	case p.Topic != "" && (p.BrowserPrefetch != nil || p.Exclusive != nil):
		return errors.New("browser-prefetch and exclusive are for queues, and this entry is for a topic")
	case p.DeadLetter.Queue != "" && p.DeadLetter.PerSubscription != nil && bool(*p.DeadLetter.PerSubscription):
		return errors.New("dead-letter.per-subscription makes a queue for each subscription: give it a prefix, and not one queue")
	}
	return nil
}

func (p *Policy) applyToConsumers(to *model.Policy) {
	consumers, slow := &to.Consumers, &p.SlowConsumer
	setOptional(&consumers.Prefetch, p.Prefetch)
	setOptional(&consumers.DurablePrefetch, p.DurablePrefetch)
	setOptional(&consumers.BrowserPrefetch, p.BrowserPrefetch)
	setBool(&consumers.Exclusive, p.Exclusive)
	setInt(&consumers.Slow.AbortAfter, slow.AbortAfter)
	setInt(&consumers.Slow.AckTimeout, slow.AckTimeout)
	setBool(&consumers.Slow.AbortIdle, slow.AbortIdle)
	setBool(&consumers.Slow.CloseConnection, slow.CloseConnection)

	if p.Advisories != nil {
		to.Advisories = 0
	}
	for _, a := range p.Advisories {
		to.Advisories |= model.Advisories(a)
	}
}

func setOptional(to **int, from *Count) {
	if from != nil {
		*to = new(int(*from))
	}
}
