package broker

import (
	"slices"

	"github.com/keelmq/keelmq/internal/broker/clock"
	"github.com/keelmq/keelmq/internal/broker/consumer"
	"github.com/keelmq/keelmq/internal/container"
)

// revocation is a connection that has lost its login, or one of its consumers that has lost its right.
type revocation struct {
	conn *Conn
	// consumer is nil for the whole connection.
	consumer *consumer.Consumer
	denial   error
}

// rightWork is what checking one right counts for in a slice, and revocationWork what closing a connection or a consumer does.
const (
	rightWork      = 1
	revocationWork = 8 * consumer.ClosingWork
)

// review adds the steps that check some connections against the present rights, and close what has lost its right.
//
// The first pass only stops deliveries, which is quick, and the second closes. If one pass did both, each consumer's
// messages would go to the next one that is about to close, and their redelivery counts would rise each time.
func (b *Broker) review(w *clock.Walk, conns func() []*Conn) {
	w.Then(func() { clock.Visit(w, conns(), func(conn *Conn) int { return conn.review(w) }) })
	w.Then(func() { b.revokeNext(w) })
	visitConsumers(w, conns, (*consumer.Consumer).FollowRights)
}

func (conn *Conn) review(w *clock.Walk) (work int) {
	if conn.Closed() {
		return 0
	}
	denial := conn.User.CheckLogin()
	if denial != nil && len(conn.User.Principal().Groups) > 0 {
		conn.regroupWill(nil) // the will would otherwise keep the rights of the login that has been withdrawn
	} else if denial == nil && conn.Device != nil {
		// MQTT has no way to end one subscription of a client.
		work, denial = conn.Device.CheckRights()
	}
	if denial != nil {
		conn.revoke(w, denial)
		return work * rightWork
	}
	if conn.Device != nil {
		return work * rightWork
	}
	b := conn.broker
	clock.Visit(w, conn.SnapshotOfConsumers(), func(c *consumer.Consumer) int {
		checked, denial := c.CheckRights()
		if denial != nil {
			c.Halt()
			b.revocations = append(b.revocations, revocation{conn, c, denial})
		}
		return checked * rightWork
	})
	clock.Visit(w, slices.Clone(conn.Producers()), (*Producer).review)
	return rightWork
}

// revoke stops the deliveries to a connection, and has revokeNext close it.
func (conn *Conn) revoke(w *clock.Walk, denial error) {
	b := conn.broker
	b.revocations = append(b.revocations, revocation{conn: conn, denial: denial})
	clock.Visit(w, conn.SnapshotOfConsumers(), func(c *consumer.Consumer) int {
		c.Halt()
		return 0
	})
}

func (p *Producer) review() (work int) {
	if p.OnRevoked == nil || p.Closed() || p.conn.Closed() || p.Destination.IsZero() {
		return 0
	}
	if denial := p.conn.User.MaySend(p.Destination); denial != nil {
		p.OnRevoked(denial)
		return consumer.ClosingWork
	}
	return rightWork
}

// revokeNext closes one thing, and adds a step for the next. The list outlives the walk, so what was halted is closed even if the walk restarts.
func (b *Broker) revokeNext(w *clock.Walk) {
	if len(b.revocations) == 0 {
		b.revocations = nil
		return
	}
	switch r := container.PopFront(&b.revocations); {
	case r.conn.Closed():
	case r.consumer == nil:
		r.conn.evictForLogin(r.denial)
	case !r.consumer.Closed():
		b.revoked.Consumers++
		r.consumer.Revoke(r.denial)
	}
	b.Clock.Spend(revocationWork)
	w.Then(func() { b.revokeNext(w) })
}

func (conn *Conn) evictForLogin(reason error) {
	conn.broker.revoked.Connections++
	conn.Peer.Evict(reason)
}

// Revoked counts what was closed in this term because a login had ended or a right was removed.
type Revoked struct{ Connections, Consumers uint64 }
