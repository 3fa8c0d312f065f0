package server

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"time"

	"github.com/keelmq/keelmq/internal/config"
	"github.com/keelmq/keelmq/internal/node"
	"github.com/keelmq/keelmq/internal/node/peer"
	"github.com/keelmq/keelmq/internal/transport"
)

// clusterConfig binds the port for peers. It returns nil for a lone broker.
func (s *Server) clusterConfig() (*node.ClusterConfig, error) {
	settings := s.settings
	self, err := settings.Seat()
	if err != nil || self.Name == "" {
		return nil, err
	}
	credentials, files, err := settings.ClusterCredentials(s.logger)
	if err != nil {
		return nil, err
	}
	s.clusterTLS = files
	for _, seat := range settings.Cluster {
		if err := credentials.Allow(seat.Address); err != nil {
			return nil, err
		}
	}
	key, address := "cluster", bindAddress(self.Address)
	if settings.ClusterListen != "" && settings.ClusterListen != config.Off {
		key, address = "cluster-listen", string(settings.ClusterListen)
	}
	if err := credentials.Allow(address); err != nil {
		return nil, err
	}
	socket, err := net.Listen("tcp", address)
	if err != nil {
		return nil, listenError(key, address, err)
	}
	if err := s.checkClash(key, socket.Addr().(*net.TCPAddr)); err != nil {
		return nil, errors.Join(err, socket.Close())
	}
	return &node.ClusterConfig{
		Node: self.Name, List: peer.List(settings.Cluster), Listener: socket, Credentials: credentials, Settings: settings.Digests(),
		HTTP: s.advertisedHTTP(self), ElectionTimeout: time.Duration(settings.ElectionTimeout),
	}, nil
}

// bindAddress takes a host name for every interface, since a machine often resolves its own name to loopback.
func bindAddress(address string) string {
	host, port, _ := net.SplitHostPort(address) // it was checked when it was read
	if _, err := netip.ParseAddr(host); err != nil && host != "localhost" {
		return ":" + port
	}
	return address
}

// advertisedHTTP is the URL to which other nodes send whoever needs this one's HTTP API.
func (s *Server) advertisedHTTP(self peer.Seat) string {
	bound, err := netip.ParseAddrPort(s.addr("http"))
	if err != nil {
		return "" // it is off
	}
	host, _, _ := net.SplitHostPort(self.Address)
	_, port, _ := net.SplitHostPort(bound.String())
	if !bound.Addr().IsUnspecified() {
		host = bound.Addr().String()
	}
	if s.settings.TLS.Covers("http") {
		return "https://" + net.JoinHostPort(host, port)
	}
	return "http://" + net.JoinHostPort(host, port)
}

// releaseGatedPorts lets go of what was reserved. Some systems leave a client of a port that is
// only bound without an answer, and opening the files on a stuck disk has no end.
func (s *Server) releaseGatedPorts() {
	for _, l := range s.listeners {
		if l.gated {
			_ = l.close() // it repeats its error if the start fails
		}
	}
}

// gateListeners opens the ports for messaging only while this node leads, or may be about to.
func (s *Server) gateListeners() {
	for _, l := range s.listeners {
		if l.gated {
			l.socket = transport.Gate(l.bound, func() (net.Listener, error) { return s.listenForClients(l.key, l.bound) }, s.engine)
		}
	}
}

// awaitService waits until a lone broker serves. A cluster's node is ready as it is,
// since it may never lead, and the others may be started only after it.
func (s *Server) awaitService(ctx context.Context) error {
	if s.engine.Clustered() {
		return nil
	}
	_, err := s.engine.Lead(ctx)
	return err
}
