package server

import (
	"log/slog"
	"net"
	"net/netip"
	"strconv"

	"github.com/keelmq/keelmq/internal/config"
)

// Check reports what would stop [Run] in cfg, or in the certificates and secrets that it names. It opens no port,
// looks up no host, and writes nothing.
func Check(cfg Config) error {
	settings := config.Default()
	if _, err := cfg.applyTo(settings); err != nil {
		return err
	}
	s := &Server{settings: settings, logger: slog.New(slog.DiscardHandler)}
	err := s.loadAccess()
	defer s.access.Load().retire(nil)
	if err != nil {
		return err
	}
	for _, settings := range settings.AllListeners() {
		l := &listener{Listener: settings, bound: unresolved(settings.Address)}
		if l.tls, err = s.loadTLS(l); err != nil {
			return err
		}
		if l.bound == nil {
			continue
		}
		if err := s.checkExposure(l.Setting(), l.bound); err != nil {
			return err
		}
		if err := s.checkClash(l.Setting(), l.bound); err != nil && l.bound.Port != 0 {
			return err
		}
		s.listeners = append(s.listeners, l)
	}
	return s.checkCluster()
}

// unresolved returns nil for an address whose host would have to be looked up.
func unresolved(address config.Address) *net.TCPAddr {
	host, portText, _ := net.SplitHostPort(string(address)) // it was checked when it was read
	port, _ := strconv.Atoi(portText)
	switch ip, err := netip.ParseAddr(host); {
	case host == "":
		return &net.TCPAddr{Port: port}
	case host == "localhost":
		return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: port}
	case err == nil:
		return &net.TCPAddr{IP: ip.AsSlice(), Port: port}
	}
	return nil
}

// checkCluster checks a file that all the nodes share even if it does not say which node is which.
func (s *Server) checkCluster() error {
	settings := s.settings
	if settings.Node == "" && len(settings.Cluster) > 0 {
		settings.Node = config.Name(settings.Cluster[0].Name)
	}
	if self, err := settings.Self(); err != nil || self.Name == "" {
		return err
	}
	_, _, err := settings.ClusterCredentials(s.logger)
	return err
}
