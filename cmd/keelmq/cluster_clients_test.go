package main

import (
	"context"
	"testing"
	"time"

	"github.com/keelmq/keelmq"
)

// advertise makes every node advertise its port, and gives each the further settings.
func (s *site) advertise(settings map[string]string) {
	settings["advertise"] = "127.0.0.1"
	s.settings = map[rune]map[string]string{}
	for name := range s.clients {
		s.settings[name] = settings
	}
}

// replaceEveryNode starts a cluster of a, b and c, and ends with one of d and e. It calls send before and after each step.
func (s *site) replaceEveryNode(send func(body string)) {
	s.start("abc", "abc")
	s.awaitVoters("abc")
	s.order('a', "transfer", "a")
	send("abc")
	s.start("d", "abd")
	s.order('a', "replace", "c", s.nodeAddress('d'), "--yes")
	send("abd")
	s.start("e", "bde")
	s.order('b', "replace", "a", s.nodeAddress('e'), "--yes")
	send("bde")
	s.order('d', "remove", "b", "--yes")
	for _, name := range "abc" {
		s.wantError(s.failure(name), "was removed")
	}
	send("de")
}

func TestARunningClientFollowsAClusterWhoseNodesAreAllReplaced(t *testing.T) {
	s := newSite(t)
	s.advertise(map[string]string{})
	client := s.client("abc")
	defer client.Close()
	s.replaceEveryNode(func(body string) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		s.must(client.Send(ctx, keelmq.Queue("orders"), keelmq.Text(body)))
	})
	s.wantHeld('e', "abc", "abd", "bde", "de")
}
