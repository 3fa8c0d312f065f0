package main

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/Azure/go-amqp"

	"github.com/keelmq/keelmq"
	"github.com/keelmq/keelmq/internal/testkit/testbroker"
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

func TestAnAMQPClientFindsTheNextLeaderInTheFailoverList(t *testing.T) {
	s, ports := newSite(t), map[rune]string{}
	s.settings = map[rune]map[string]string{}
	for _, name := range "abc" {
		ports[name] = testbroker.ReserveAddr(t)
		s.settings[name] = map[string]string{"advertise": "127.0.0.1", "amqp": ports[name]}
	}
	s.start("abc", "abc")
	s.awaitVoters("abc")
	s.order('a', "transfer", "a")
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	// visit tries the URLs until a node lets the client in and names the two others.
	visit := func(urls []string) (at string, others []string) {
		for i := 0; len(others) != 2; i++ {
			s.must(ctx.Err())
			time.Sleep(10 * time.Millisecond)
			at, others = urls[i%len(urls)], nil
			if conn, err := amqp.Dial(ctx, at, nil); err == nil {
				list, _ := conn.Properties()["failover-server-list"].([]any)
				for _, item := range list {
					// These are the keys that Qpid JMS reads.
					member, _ := item.(map[string]any)
					others = append(others, fmt.Sprintf("%v://%v:%v", member["scheme"], member["network-host"], member["port"]))
				}
				conn.Close()
			}
		}
		return at, others
	}
	all := []string{"amqp://" + ports['a'], "amqp://" + ports['b'], "amqp://" + ports['c']}
	known := all
	for range 2 {
		at, others := visit(known)
		if got := append([]string{at}, others...); !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(all))) {
			t.Fatalf("%s names %q, and the cluster is %q", at, others, all)
		}
		if len(known) == len(all) {
			s.stop(string(rune('a' + slices.Index(all, at))))
		}
		known = others
	}
}
