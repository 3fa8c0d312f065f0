package monitor

import "github.com/keelmq/keelmq/internal/auth/directory"

func (s *scrape) addDirectory(d *directory.Status) {
	if d == nil {
		return
	}
	for server, up := range d.Up {
		s.gauge("ldap_server_up", "1 if this node can use the LDAP server.", truth(up), label{"server", string(server)})
	}
	for outcome, count := range map[string]uint64{"cached": d.Cached, "accepted": d.Accepted, "refused": d.Refused, "unchecked": d.Unchecked} {
		s.counter("ldap_logins_total", "Logins of names that no local user has.", count, label{"outcome", outcome})
	}
	s.gauge("ldap_cache_bytes", "Size of the cache of the directory's answers.", float64(d.CacheBytes))
	s.counter("ldap_cache_evictions_total", "Entries that this cache dropped for lack of room.", d.Evicted)
}
