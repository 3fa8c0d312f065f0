package consume

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/keelmq/keelmq/internal/client/brokerurl"
	"github.com/keelmq/keelmq/internal/client/failover"
	"github.com/keelmq/keelmq/internal/codec/openwire"
	"github.com/keelmq/keelmq/internal/testkit/wiretest"
)

func configFor(t *testing.T, url string) *Config {
	t.Helper()
	client, err := brokerurl.Parse(url)
	if err != nil {
		t.Fatal(err)
	}
	return new(Defaults(client, wiretest.Queue("q")))
}

func TestConsumerNeverHoldsMoreThanItsBytes(t *testing.T) {
	const maxBytes, messageBytes, n = 1 << 20, 200 << 10, 200
	// The peer ignores the window, as a broker may when small messages have opened it wide.
	var flooding sync.WaitGroup
	defer flooding.Wait()
	cfg := configFor(t, "tcp://"+wiretest.Listen(t, "ActiveMQ", nil, func(p *wiretest.BrokerEnd, command openwire.Command) bool {
		switch command := command.(type) {
		case *openwire.ConsumerInfo:
			p.Send(wiretest.Dispatch(command.ConsumerID, 0, 1))
		case *openwire.MessageAck:
			if command.LastMessageID.BrokerSequenceID == 0 {
				flooding.Go(func() {
					for i := range int64(n) {
						p.Send(wiretest.Dispatch(command.ConsumerID, i+1, messageBytes))
					}
				})
			}
		}
		return true
	}))
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	handled, most := 0, 0
	handler := func(_ context.Context, batch []*Delivery) error {
		c := batch[0].sub.consumer
		time.Sleep(time.Millisecond)
		c.mu.Lock()
		defer c.mu.Unlock()
		most = max(most, c.backlog.bytes)
		if handled++; handled > n {
			cancel()
		}
		return nil
	}
	cfg.MaxBytes = maxBytes
	open := t.Context()
	if err := Run(ctx, cfg, handler, failover.NewPool(open, cfg.Client, nil), nil, Stages{open, open, open}); err != nil || handled <= n {
		t.Fatalf("handled %d messages: %v", handled, err)
	}
	if bound := maxBytes + messageBytes + 2048; most > bound {
		t.Errorf("the consumer held %d bytes, over its bound of %d", most, bound)
	}
}

func TestWindowFollowsWorkersPaceAndSizes(t *testing.T) {
	for _, c := range []struct {
		url        string
		workers    int
		bytes      int
		pace       time.Duration
		transacted bool
		want       int
	}{
		{"", 10, 2 << 10, time.Second, false, 20},
		{"", 10, 2 << 10, time.Microsecond, false, 1010},
		{"", 10, 2 << 10, time.Microsecond, true, 42},
		{"", 10, 1 << 20, time.Microsecond, false, 32},
		{"", 10, 100 << 20, time.Microsecond, false, 1},
		{"?jms.prefetchPolicy.all=1", 10, 2 << 10, time.Microsecond, false, 10},
		{"?jms.prefetchPolicy.queuePrefetch=0", 1, 2 << 10, time.Microsecond, false, 1},
	} {
		cfg := configFor(t, "tcp://a:1"+c.url)
		cfg.Workers, cfg.Transacted = c.workers, c.transacted
		w := newWindow(cfg)
		for range 200 {
			w.arrived(c.bytes)
			w.handled(1, c.pace)
		}
		if got, _ := w.size(&backlog{}, false); got != c.want {
			t.Errorf("%+v: the window is %d", c, got)
		}
	}
}
