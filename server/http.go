package server

import (
	"io"
	"net"
	"os"
	"slices"

	"github.com/keelmq/keelmq/internal/admin"
)

func (s *Server) serveHTTP(socket net.Listener) io.Closer {
	server := admin.New(admin.Config{Shared: s.shared, Watchdog: s.watchdog, Hosts: s.httpHosts(), Certificates: s.certificates})
	return server.Serve(socket)
}

// httpHosts returns the names that are known to be this machine's.
func (s *Server) httpHosts() []string {
	hosts := append(slices.Clone(s.settings.HTTPHosts), string(s.settings.HTTP))
	if name, err := os.Hostname(); err == nil {
		hosts = append(hosts, name)
	}
	if member, err := s.settings.Self(); err == nil {
		hosts = append(hosts, member.Address)
	}
	return hosts
}

// HTTPAddr returns the host and port of the HTTP listener, or "" if it is off.
func (s *Server) HTTPAddr() string { return s.addr("http") }
