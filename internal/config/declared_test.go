package config

import (
	"fmt"
	"strings"
	"testing"
)

func TestDeclaredDestinationsAreListedOnceEach(t *testing.T) {
	c := mustLoad(t, "destinations:\n- a\n- topic://b, c ,queue://d\n- e,topic://f,a\n- Consumer.A.VirtualTopic.>")
	const want = "[queue://a topic://b topic://c queue://d queue://e topic://f queue://Consumer.A.VirtualTopic.>]"
	if got := fmt.Sprint(c.Broker().Declared); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestSchedulingIsOnUnlessTurnedOff(t *testing.T) {
	if mustLoad(t, "").Broker().IgnoreTimetables || !mustLoad(t, "scheduling: false").Broker().IgnoreTimetables {
		t.Error("the broker's setting does not follow the key")
	}
}

func TestAMistakeInRoutingNamesItsCause(t *testing.T) {
	for text, want := range map[string]string{
		"destinations: [temp-queue://a]":                  "is temporary",
		"destinations: [ActiveMQ.Statistics.Broker]":      "the broker's own services",
		"destinations: [qeue://a]":                        "neither queue:// nor topic://",
		"destinations: ['a?consumer.exclusive=true']":     "give the name alone",
		"destinations: ['queue://']":                      "has no name",
		"destinations: [a*]":                              "a wildcard must stand alone",
		"destinations: [a, b]\nlimits: {destinations: 1}": "limits.destinations allows 1",
		"policies: [{queue: a, retain-for: 1s}]":          "are for topics",
		"policies: [{queue: a, persistence: true}]":       "none of as-sent, always and never",
	} {
		if _, err := load(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %q", text, err, want)
		}
	}
}
