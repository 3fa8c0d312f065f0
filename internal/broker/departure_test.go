package broker_test

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/keelmq/keelmq/internal/broker"
	"github.com/keelmq/keelmq/internal/broker/departure"
	"github.com/keelmq/keelmq/internal/broker/operator"
	"github.com/keelmq/keelmq/internal/model"
)

func TestTheFirstDiscardOfEachDestinationAndReasonIsLogged(t *testing.T) {
	var log strings.Builder
	b := newBroker(t)
	b.cfg.Broker.Logger = slog.New(slog.NewTextHandler(&log, nil))
	b.start(0)
	a := b.connect("app")
	a.sendMany(5, "topic://prices", nil, nil)
	a.sendMany(5, "topic://prices", nil, func(_ int, m *model.Message) { m.Expiration = 1 })
	b.Settle()
	for _, want := range []string{"destination=topic://prices reason=no_subscriber", "destination=topic://prices reason=expired"} {
		if n := strings.Count(log.String(), want); n != 1 {
			t.Errorf("the log has %q %d times:\n%s", want, n, &log)
		}
	}

	// A burst on many destinations is logged over the following seconds.
	const topics = 50
	for second := range 3 {
		a.sendMany(topics, "topic://many", nil, func(i int, m *model.Message) { m.Destination.Name = fmt.Sprint("many.", i) })
		b.Wait(time.Second)
		if n := strings.Count(log.String(), "topic://many."); n == topics != (second == 2) {
			t.Errorf("after second %d the log names %d of %d topics", second, n, topics)
		}
	}
}

func TestCountsOfRemovedDestinationsDoNotPileUp(t *testing.T) {
	const topics = 20_000
	b := newScaleBroker(t)
	a := b.connect("app")
	a.sendMany(1, "topic://kept", nil, nil)
	for i := range topics {
		name := fmt.Sprint("topic://gone.", i)
		a.sendMany(1, name, nil, func(_ int, m *model.Message) { m.Persistent = false })
		b.Call(func(*broker.Broker) { b.must(a.conn.RemoveDestination(destination(name))) })
	}
	var all []departure.Account
	b.Call(func(c *broker.Broker) {
		operator.New(t.Context(), c, model.Principal{}).Departures(func(list []departure.Account, _ error) { all = list })
	})
	b.Wait(time.Millisecond)
	kept := false
	for _, d := range all {
		kept = kept || d.Destination.Name == "kept" && d.Counts[departure.NoSubscriber] == 1
	}
	if !kept || len(all) > topics/4 {
		t.Errorf("%d destinations have counts; the one that exists has its own: %v", len(all), kept)
	}
}
