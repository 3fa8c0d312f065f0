package broker

import (
	"slices"

	"github.com/keelmq/keelmq/internal/broker/clock"
	"github.com/keelmq/keelmq/internal/model"
)

// closing is a connection that has ended, and whose consumers, producers and temporary destinations are being removed.
// That takes several locked calls if there are thousands. The connection gets no message meanwhile.
type closing struct {
	conn *Conn
	seen model.Seen
	lost bool
}

// closingSteps is how many things one locked call removes.
const closingSteps = clock.SliceWork / 4

// Close ends the connection with its transactions, consumers, producers and temporary destinations.
// If lost is set, the client did not ask for that, and may reconnect. Closing again does nothing.
func (conn *Conn) Close(seen model.Seen, lost bool) {
	if conn.Closed() {
		return
	}
	all := &conn.broker.connections
	conn.MarkClosed()
	conn.Transactions.Close()
	all.all.Remove(conn)
	delete(all.byID, conn.Info.ID)
	all.releaseClientID(conn)
	if c := (&closing{conn, seen, lost}); !c.advance() {
		conn.Tracker.Expect()
		all.closing = append(all.closing, c)
		c.goOnLater()
	}
}

// advance removes some of what is left, and reports whether that was all.
func (c *closing) advance() (finished bool) {
	conn, b := c.conn, c.conn.broker
	for range closingSteps {
		switch consumers, producers := conn.Consumers(), conn.Producers(); {
		case len(consumers) > 0:
			consumers[0].Close(c.seen)
		case len(producers) > 0:
			producers[0].Close()
		case !conn.owner.RemoveTemporary():
			if conn.reservedID != nil {
				b.connections.reserved.release(conn.reservedID, c.lost)
			}
			conn.Memory.Close()
			b.Extension.ConnectionRemoved(conn)
			return true
		}
	}
	return false
}

func (c *closing) goOnLater() {
	b := c.conn.broker
	b.Clock.Later(func() {
		switch {
		case !slices.Contains(b.connections.closing, c):
		case c.advance():
			c.end()
		default:
			c.goOnLater()
		}
	})
}

func (c *closing) end() {
	all := &c.conn.broker.connections
	all.closing = slices.DeleteFunc(all.closing, func(other *closing) bool { return other == c })
	c.conn.Tracker.Finish()
}

// finishClosing removes at once all that is left of some closed connections. A client that is back must find its subscriptions free.
func (b *Broker) finishClosing(which func(*model.ConnInfo) bool) {
	for _, c := range slices.Clone(b.connections.closing) {
		if which(&c.conn.Info) {
			for !c.advance() {
			}
			c.end()
		}
	}
}
