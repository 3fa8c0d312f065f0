package broker

import (
	"slices"

	"github.com/keelmq/keelmq/internal/broker/clock"
	"github.com/keelmq/keelmq/internal/broker/consumer"
	"github.com/keelmq/keelmq/internal/model"
)

// closing is a connection that has ended, and whose transactions, consumers, producers and temporary destinations are being removed.
// That takes several locked calls if there are thousands. The connection gets no message meanwhile.
type closing struct {
	conn *Conn
	seen model.Seen
	lost bool
	// announced is set once the connection's id is free, and its end has been announced.
	announced bool
	// heirs is the later connections of the same client. Their requests wait, since they must find its subscriptions free.
	heirs []*Conn
}

// fewSteps is how many things a closing removes, however much the locked call has done already.
const fewSteps = 16

// Close ends the connection with its transactions, consumers, producers and temporary destinations.
// If lost is set, the client did not ask for that, and may reconnect. Closing again does nothing.
func (conn *Conn) Close(seen model.Seen, lost bool) {
	if conn.Closed() {
		return
	}
	all := &conn.broker.connections
	conn.MarkClosed()
	conn.stopLoginTimer()
	if conn.Device != nil {
		conn.Device.Close()
	}
	all.all.Remove(conn)
	all.byProtocol[conn.Info.Protocol]--
	delete(all.byID, conn.Info.ID)
	all.releaseClientID(conn)
	if c := (&closing{conn: conn, seen: seen, lost: lost}); !c.advance(fewSteps) {
		conn.Tracker.Expect()
		all.closing = append(all.closing, c)
		c.goOnLater()
	}
}

// advance removes at least so many things, and more if the locked call has time. It reports whether nothing is left.
func (c *closing) advance(steps int) (finished bool) {
	conn, b := c.conn, c.conn.broker
	for ; steps > 0 || b.Clock.WorkLeft() > 0; steps-- {
		b.Clock.Spend(consumer.ClosingWork)
		if conn.Transactions.LeaveOne() {
			continue
		}
		switch consumers, producers := conn.Consumers(), conn.Producers(); {
		case len(consumers) > 0:
			consumers[0].Close(c.seen)
		case len(producers) > 0:
			producers[0].Close()
		case !conn.owner.RemoveTemporary():
			conn.Memory.Close()
			c.announce()
			return true
		}
	}
	return false
}

func (c *closing) announce() {
	if c.announced {
		return
	}
	conn, b := c.conn, c.conn.broker
	if c.announced = true; conn.reservedID != nil {
		b.connections.reserved.release(conn.reservedID, c.lost)
	}
	b.Extension.ConnectionRemoved(conn)
}

func (c *closing) goOnLater() {
	b := c.conn.broker
	b.Clock.Later(func() {
		switch delays := b.Log.Delays(); {
		case !slices.Contains(b.connections.closing, c):
		case c.advance(fewSteps):
			c.end()
		case b.Log.Delays() > delays: // the advisories have many subscribers
			b.Log.AfterDelays(c.goOnLater)
		default:
			c.goOnLater()
		}
	})
}

func (c *closing) end() {
	all := &c.conn.broker.connections
	all.closing = slices.DeleteFunc(all.closing, func(other *closing) bool { return other == c })
	c.conn.Tracker.Finish()
	for _, heir := range c.heirs {
		heir.EndWork()
	}
}

// hastenClosing is for a client that is back. It gives the client's closed connections one slice each, and frees their ids.
func (b *Broker) hastenClosing(isSameClient func(*model.ConnInfo) bool) {
	for _, c := range slices.Clone(b.connections.closing) {
		switch {
		case !isSameClient(&c.conn.Info):
		case c.advance(clock.SliceWork / consumer.ClosingWork):
			c.end()
		default:
			c.announce()
		}
	}
}

// awaitClosing makes a new connection Busy until all that its client had before has been removed.
func (conn *Conn) awaitClosing(isSameClient func(*model.ConnInfo) bool) {
	for _, c := range conn.broker.connections.closing {
		if isSameClient(&c.conn.Info) {
			c.heirs = append(c.heirs, conn)
			conn.BeginWork()
		}
	}
}

// finishClosing removes at once all that is left of the closed connections.
func (b *Broker) finishClosing() {
	for _, c := range slices.Clone(b.connections.closing) {
		for !c.advance(fewSteps) {
		}
		c.end()
	}
}
