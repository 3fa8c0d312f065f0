package core_test

import (
	"errors"
	"strconv"
	"testing"

	"github.com/keelmq/keelmq/internal/core"
)

// work opens a connection that leaves a mark on a branch without storing a message.
func (b *broker) work(c *core.Core, connection, branch string) *core.Conn {
	conn, err := c.Connect(core.ConnInfo{ID: connection, ClientID: connection}, sink(func(core.Delivery) bool { return true }))
	b.must(err)
	b.must(conn.Begin(*txID(branch)))
	conn.Fail(*txID(branch), errors.New("a send was refused"))
	return conn
}

func TestLostBranchesAreBoundedInMemoryAndInTheStore(t *testing.T) {
	const bound = 16384
	b := newBroker(t)
	b.start(0)
	b.Turn(func(c *core.Core) {
		c.SwitchFormat(func() {})
		for i := range bound + 100 {
			b.work(c, "app", "x"+strconv.Itoa(i)).Drop()
		}
	})
	for range 2 {
		b.Settle()
		b.Turn(func(c *core.Core) {
			if got := c.LostBranches(); got != bound {
				t.Errorf("%d branches are remembered, want %d", got, bound)
			}
		})
		b.start(0)
	}
}
