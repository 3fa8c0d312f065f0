package keelmq

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/keelmq/keelmq/internal/codec/openwire"
)

// connect dials a broker and negotiates with it, but does not log in.
func (l *link) connect(ctx context.Context, e *endpoint) (*conn, error) {
	c, terms, err := handshake(ctx, e, l.client.tls)
	if err != nil {
		return nil, err
	}
	c.link = l
	c.running.Go(func() { c.fail(describeEOF(c.read())) })
	c.running.Go(func() { c.fail(c.write(terms.MaxInactivity)) })
	return c, nil
}

// handshake returns a conn that has no link and no goroutines yet.
func handshake(ctx context.Context, e *endpoint, config *tls.Config) (*conn, openwire.Terms, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, e.connectTimeout, timeoutError{"connectionTimeout", e.connectTimeout})
	defer cancel()
	s, err := dialSocket(ctx, e)
	if err != nil {
		return nil, openwire.Terms{}, err
	}
	c := &conn{
		endpoint: e, socket: s, stream: s, wake: make(chan struct{}, 1),
		calls: map[int32]caller{}, sinks: map[int64]sink{},
	}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	if e.tls {
		c.stream = tls.Client(s, tlsConfig(config, e))
	}
	stop := context.AfterFunc(ctx, func() { c.fail(context.Cause(ctx)) })
	terms, err := c.negotiate()
	if !stop() {
		err = context.Cause(ctx)
	}
	if err != nil {
		c.fail(err)
		return nil, openwire.Terms{}, fmt.Errorf("handshake with %v: %w", e, describeEOF(err))
	}
	s.silence, s.quietUntil = terms.MaxInactivity, time.Now().Add(terms.InitialDelay)
	c.encoder = openwire.NewEncoder(terms.Format)
	c.decoder.SetFormat(terms.Format)
	c.decoder.SetMaxFrameBytes(int64(e.maxFrameBytes))
	return c, terms, nil
}

func describeEOF(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("the broker closed the connection")
	}
	return err
}

func (c *conn) negotiate() (openwire.Terms, error) {
	e := c.endpoint
	offer := openwire.Offer{
		Version: int32(e.version), Tight: e.tight, TCPNoDelay: e.noDelay, MaxFrameBytes: int64(e.maxFrameBytes),
		MaxInactivity: e.inactivity, InitialDelay: e.initialDelay, ProviderName: "KeelMQ", PlatformDetails: "Go",
	}
	frame, err := openwire.AppendOffer(nil, offer)
	if err == nil {
		_, err = c.stream.Write(frame) // first, because Artemis waits for it
	}
	if err != nil {
		return openwire.Terms{}, err
	}
	c.decoder = openwire.NewDecoder(c.stream, 64<<10)
	peer, err := c.decoder.ReadOffer()
	if err != nil {
		return openwire.Terms{}, err
	}
	c.isKeelMQ = peer.ProviderName == offer.ProviderName
	return openwire.Negotiate(offer, peer)
}

func (c *conn) login(ctx context.Context, reconnect bool) error {
	client := c.link.client
	err := c.exchange(ctx, timeoutError{"connectionTimeout", c.endpoint.connectTimeout}, nil, &openwire.ConnectionInfo{
		ConnectionID: c.id(), ClientID: c.link.clientID, UserName: client.user, Password: client.password,
		ClientMaster: true, Manageable: true,
		// These two make Artemis and ActiveMQ drop a message that is sent again.
		FaultTolerant: true, FailoverReconnect: reconnect,
	})
	if err != nil {
		return err
	}
	return c.post(c.sessionInfo())
}
