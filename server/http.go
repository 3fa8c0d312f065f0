package server

import (
	"io"
	"os"
	"slices"

	"github.com/keelmq/keelmq/internal/admin"
	"github.com/keelmq/keelmq/internal/admin/api"
	"github.com/keelmq/keelmq/internal/config"
)

// serveHTTP gives every HTTP listener the same server, so that they share its limits.
func (s *Server) serveHTTP(l *listener) io.Closer {
	if s.admin == nil {
		s.admin = admin.New(admin.Config{
			Shared: s.shared, Watchdog: s.watchdog, Hosts: s.httpHosts(), Certificates: s.certificates, Listeners: s.describeListeners(),
			Accounts: s.accounts, Sessions: s.sessions, Directory: s.directoryStatus, Settings: s.keeper,
		})
	}
	return s.admin.Serve(string(l.Name), l.socket)
}

func (s *Server) describeListeners() (all []api.Listener) {
	for _, l := range s.listeners {
		all = append(all, api.Listener{Name: string(l.Name), Protocol: string(l.Protocol), Address: l.bound.String(), TLS: l.tls != nil})
	}
	return all
}

// httpHosts returns the names that are known to be this machine's.
func (s *Server) httpHosts() []string {
	hosts := slices.Clone(s.settings.HTTPHosts)
	for _, l := range s.listeners {
		if l.Protocol == config.HTTP {
			hosts = append(hosts, string(l.Address))
		}
	}
	if name, err := os.Hostname(); err == nil {
		hosts = append(hosts, name)
	}
	if member, err := s.settings.Self(); err == nil {
		hosts = append(hosts, member.Address)
	}
	return hosts
}
