package model

import "testing"

func TestPolicyReplacesOnlyADefaultPrefetch(t *testing.T) {
	policy := ConsumerPolicy{Prefetch: new(0), DurablePrefetch: new(2), BrowserPrefetch: new(3)}
	queue, topic := Destination{Kind: Queue, Name: "q"}, Destination{Kind: Topic, Name: "t"}
	for _, c := range []struct {
		spec        ConsumerSpec
		asked, want int
	}{
		{ConsumerSpec{Destination: queue}, 1000, 0},
		{ConsumerSpec{Destination: queue}, 32767, 32767},
		{ConsumerSpec{Destination: topic}, 32767, 0},
		{ConsumerSpec{Destination: topic}, 1000, 1000},
		{ConsumerSpec{Destination: topic, Subscription: "s"}, 100, 2},
		{ConsumerSpec{Destination: topic, Subscription: "s"}, 1000, 2},
		{ConsumerSpec{Destination: topic, Subscription: "s"}, 0, 0},
		{ConsumerSpec{Destination: queue, Browser: true}, 500, 3},
		{ConsumerSpec{Destination: queue, Browser: true}, 1000, 1000},
	} {
		if got := policy.PrefetchFor(&c.spec, c.asked); got != c.want {
			t.Errorf("%+v asked for %d and got %d, want %d", c.spec, c.asked, got, c.want)
		}
		if got := new(ConsumerPolicy).PrefetchFor(&c.spec, c.asked); got != c.asked {
			t.Errorf("%+v asked for %d and got %d without a policy", c.spec, c.asked, got)
		}
	}
}
