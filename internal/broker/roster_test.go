package broker_test

import (
	"errors"
	"strconv"
	"testing"

	"github.com/keelmq/keelmq/internal/broker"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/session"
)

// work opens a connection that leaves a mark on a branch without storing a message.
func (b *rig) work(c *broker.Broker, connection, branch string) *session.Session {
	conn, err := session.Open(c, model.ConnInfo{ID: connection, ClientID: connection}, output(func(model.Delivery) bool { return true }))
	b.must(err)
	b.must(conn.Begin(*txID(branch)))
	conn.Fail(*txID(branch), errors.New("a send was refused"))
	return conn
}

func TestLostBranchesAreBoundedInMemoryAndInTheStore(t *testing.T) {
	const bound = 16384
	b := newBroker(t)
	b.start(0)
	b.Call(func(c *broker.Broker) {
		c.SwitchFormat(func() {})
		for i := range bound + 100 {
			b.work(c, "app", "x"+strconv.Itoa(i)).Drop()
		}
	})
	for range 2 {
		b.Settle()
		b.Call(func(c *broker.Broker) {
			if got := c.Transactions.LostBranches(); got != bound {
				t.Errorf("%d branches are remembered, want %d", got, bound)
			}
		})
		b.start(0)
	}
}
