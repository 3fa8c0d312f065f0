package openwire_test

import (
	"fmt"
	"strings"
	"testing"

	wire "github.com/keelmq/keelmq/internal/codec/openwire"
	"github.com/keelmq/keelmq/internal/testkit/wiretest"
)

// The numbers are those of the manual.
func TestEachFixedLimitAdmitsItsValueAndRefusesMore(t *testing.T) {
	t.Parallel()
	b := start(t)
	p := b.dial()
	producer := must(p.NewProducer())
	sessions := 0
	for _, limit := range []struct {
		what  string
		value int
		class string
		try   func(n int) error
	}{
		{"name", 1024, wire.ClassInvalidDestination, func(n int) error {
			return p.Call(producer.Message(wiretest.Queue(strings.Repeat("n", n)), nil))
		}},
		{"client id", 1024, wire.ClassInvalidClientID, func(n int) error {
			other := must(wiretest.Negotiate(b.addr, 0))
			defer other.Close()
			return other.Call(&wire.ConnectionInfo{ConnectionID: other.ID, ClientID: strings.Repeat("n", n)})
		}},
		{"subscription's name", 1024, wire.ClassJMSException, func(n int) error {
			return p.Call(&wire.ConsumerInfo{
				ConsumerID:  wire.ConsumerID{ConnectionID: p.ID, SessionID: -1, Value: int64(n)},
				Destination: wire.Destination{Kind: wire.Topic, Name: "news"}, SubscriptionName: strings.Repeat("n", n),
			})
		}},
		{"header", 16_000, wire.ClassMessageFormat, func(n int) error {
			m := producer.Message(orders, nil)
			m.CorrelationID = strings.Repeat("c", n)
			return p.Call(m)
		}},
		{"members", 256, wire.ClassInvalidDestination, func(n int) error {
			names := make([]string, n)
			for i := range names {
				names[i] = fmt.Sprint("q", i)
			}
			return p.Call(producer.Message(wiretest.Queue(strings.Join(names, ",")), nil))
		}},
		{"sessions", 10_000, wire.ClassResourceAllocation, func(n int) error {
			next := func() *wire.SessionInfo {
				sessions++
				return &wire.SessionInfo{SessionID: wire.SessionID{ConnectionID: p.ID, Value: int64(sessions)}}
			}
			for sessions < n-1 {
				check(p.Post(next()))
			}
			return p.Call(next())
		}},
	} {
		t.Run(limit.what, func(t *testing.T) {
			if err := limit.try(limit.value); err != nil {
				t.Fatal(err)
			}
			err := limit.try(limit.value + 1)
			expectRefusal(t, err, limit.class, limit.what)
			expectRefusal(t, err, limit.class, fmt.Sprint(limit.value))
		})
	}
}
