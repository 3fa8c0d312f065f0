package server

import (
	"time"

	"github.com/coreos/go-systemd/v22/daemon"

	"github.com/keelmq/keelmq/watchdog"
)

// lastReportTimeout is how long a stopped broker waits for systemd to take the report that it is stopping.
const lastReportTimeout = time.Second

// reportToSystemd tells systemd that the broker is ready, and feeds systemd's watchdog until the broker stops. It
// returns at once if systemd has not asked for reports.
func (s *Server) reportToSystemd() {
	if sent, err := daemon.SdNotify(false, daemon.SdNotifyReady); !sent {
		if err != nil {
			s.logger.Warn("cannot report to systemd", "error", err)
		}
		return
	}
	var feed <-chan time.Time
	if limit, err := daemon.SdWatchdogEnabled(false); err != nil {
		s.logger.Warn("cannot feed systemd's watchdog", "error", err)
	} else if limit > 0 {
		feed = time.Tick(limit / 3)
	}
	// A report that is lost needs no handling: systemd acts on its absence.
	for {
		select {
		case <-feed:
			// The policy log says to go on through a stall, and systemd would kill a broker that fell silent.
			if watchdog.Policy(s.settings.WatchdogPolicy) == watchdog.Log || s.watchdog.Err() == nil {
				_, _ = daemon.SdNotify(false, daemon.SdNotifyWatchdog)
			}
		case <-s.stopping.Done():
			_, _ = daemon.SdNotify(false, daemon.SdNotifyStopping)
			return
		}
	}
}
