package peer

import (
	"context"
	"crypto/tls"
	"time"
)

// trustCheckPeriod is how often an open connection is checked against the present credentials.
const trustCheckPeriod = time.Second

// whenDistrusted calls f, on a goroutine of the connection, once the other side's secret or authority has been removed.
// Whoever has stolen a secret could otherwise stay connected after the rotation.
func (c *conn) whenDistrusted(credentials Credentials, f func()) {
	secured, ok := c.socket.(*tls.Conn)
	if !ok {
		return
	}
	shown, since := secured.ConnectionState().PeerCertificates, time.Now()
	c.spawn(func() {
		for check := time.Tick(trustCheckPeriod); ; {
			select {
			case <-c.ctx.Done():
				return
			case <-check:
			}
			if !credentials.trusts(shown, since) {
				f()
				return
			}
		}
	})
}

// dismiss hangs up on a caller that is not at fault and is about to dial again.
func (c *conn) dismiss() {
	c.dismissed.Store(true)
	c.hangUp()
}

// carry sends messages until the connection fails, and goes on with a new connection whenever the credentials of the old one are removed.
// It opens the new one before it closes the old one, because a follower starts an election when its leader hangs up.
func (l *link) carry(ctx context.Context, c *conn, name, address string) error {
	t := l.transport
	for {
		var next *conn
		old := c
		old.whenDistrusted(t.cfg.Credentials, func() {
			// If this fails, the link's next attempt reports why.
			next, _ = t.dialMember(ctx, name, address, hello{Purpose: forMessages, From: t.Self(), To: l.id, Settings: t.cfg.Settings, Renews: true})
			old.hangUp()
		})
		if err := l.sendUntilFailure(old); next == nil {
			return err
		}
		c = next
		t.cfg.Logger.Info("connected to a peer again, with the new credentials", "peer", name, "address", address)
		_ = l.setState(address, c.reads, nil) // there was no failure
		t.inbox.unreachable(l.id)             // Raft then sends again what was on its way
	}
}
