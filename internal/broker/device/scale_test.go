package device_test

import (
	"fmt"
	"testing"

	"github.com/keelmq/keelmq/internal/broker"
	"github.com/keelmq/keelmq/internal/broker/activemq"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/storage/record"
	"github.com/keelmq/keelmq/internal/testkit/sim"
)

// BenchmarkNewLeader builds a broker for 100,000 sessions that were connected, each with a filter and a will.
func BenchmarkNewLeader(b *testing.B) {
	const sessions = 100_000
	state := &record.State{Switches: []record.FormatRow{{Format: record.Format2}}}
	for i := range model.Position(sessions) {
		id, session := fmt.Sprint("device-", i), model.QueueID(10+3*i)
		state.Sessions = append(state.Sessions, record.SessionRow{ID: session, ClientID: id, ExpirySeconds: 3600})
		state.Filters = append(state.Filters, record.FilterRow{ID: 11 + 3*i, Session: session, Filter: filterOf("commands/"+id, 1)})
		state.Wills = append(state.Wills, record.WillRow{ID: 12 + 3*i, Session: session, ClientID: id})
	}
	for b.Loop() {
		if c := broker.New(activemq.DefaultConfig(2<<30), 2, state, sim.Epoch).Devices.Counts(); c.Offline != sessions || c.PendingWills != sessions {
			b.Fatalf("the counts are %+v", c)
		}
	}
}
