package server

import "github.com/keelmq/keelmq/internal/config"

// reservedFiles is how many open files clients leave to the rest of the broker: 1,000 to the store's tables, 1,024 to HTTP, and the
// others to the journal, the peers and the sockets that are being refused. Under a low limit, a quarter of the files is reserved.
const reservedFiles = 2200

// connectionLimit returns the most clients that may be connected, and what to raise for more if that is not limits.connections.
// Clients never get all of the open files, because a store that cannot open a file stops the broker.
//
// The default is as many as the files allow. The memory setting bounds them too, through what each connection is charged.
func connectionLimit(settings *config.Config, openFiles int) (limit int, limitedBy string) {
	most := openFiles - min(reservedFiles, openFiles/4)
	if set := int(settings.Limits.Connections); set > 0 && set <= most {
		return set, ""
	}
	return most, "the process's limit on open files (ulimit -n, or LimitNOFILE in systemd)"
}

// warnOfFewFiles is about a limits.connections that the limit on open files does not allow.
func (s *Server) warnOfFewFiles() {
	if set := int(s.settings.Limits.Connections); set > s.shared.MaxConnections {
		s.logger.Warn("limits.connections is more than the limit on open files allows: raise "+s.shared.ConnectionsLimitedBy,
			"connections", set, "allowed", s.shared.MaxConnections)
	}
}
