package api

import (
	"context"
	"errors"
	"net"
)

var errOpenWirePort = errors.New("this port speaks OpenWire, not HTTP: give the broker's HTTP port, usually 8161")

// httpConn fails if the peer opens with OpenWire's offer. net/http would log the offer's bytes, and name no cause.
type httpConn struct {
	net.Conn
	started bool
}

func dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return &httpConn{Conn: conn}, nil
}

func (c *httpConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if n > 0 && !c.started {
		// An offer starts with the high byte of its length. Neither HTTP nor TLS starts with 0.
		if c.started = true; p[0] == 0 {
			return 0, errOpenWirePort
		}
	}
	return n, err
}
