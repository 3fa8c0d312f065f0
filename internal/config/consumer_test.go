package config

import (
	"strings"
	"testing"

	"github.com/keelmq/keelmq/internal/model"
)

func TestAMistakeInTheKeysForConsumersIsRefused(t *testing.T) {
	for entry, want := range map[string]string{
		"queue: a, advisories: [fast-producer]":                        `"fast-producer" is not an advisory`,
		"queue: a, prefetch: 2147483648":                               "too large",
		"queue: a, durable-prefetch: 1":                                "are for topics",
		"queue: a, dead-letter: {per-subscription: true}":              "are for topics",
		"topic: a, exclusive: true":                                    "are for queues",
		"topic: a, dead-letter: {queue: Dead, per-subscription: true}": "give it a prefix",
	} {
		if _, err := load("policies: [{" + entry + "}]"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want an error with %q", entry, err, want)
		}
	}
}

func TestAPolicyCanUndoTheAdvisoriesAndDeadLetterQueuesOfAWiderOne(t *testing.T) {
	c := mustLoad(t, `
policies:
  - {topic: ">", advisories: [full, no-consumer], dead-letter: {per-subscription: true}}
  - {topic: quiet, advisories: [], dead-letter: {queue: Dead}}
  - {topic: other, max-bytes: 1}
`)
	if p := policyOf(c, "topic://quiet"); p.Advisories != 0 || p.DeadLetter.PerSubscription {
		t.Errorf("the specific entry gives %+v", p)
	}
	if p := policyOf(c, "topic://other"); p.Advisories != model.AdviseFull|model.AdviseNoConsumer || !p.DeadLetter.PerSubscription {
		t.Errorf("the wide entry gives %+v", p)
	}
}
