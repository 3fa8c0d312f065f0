package server

import (
	"context"
	"io"
	"log/slog"
	"path/filepath"
	"time"

	"github.com/keelmq/keelmq/internal/broker"
	"github.com/keelmq/keelmq/internal/broker/activemq"
	"github.com/keelmq/keelmq/internal/codec/primitive"
	"github.com/keelmq/keelmq/internal/config"
	"github.com/keelmq/keelmq/watchdog"
)

const (
	stallReportName = "last-stall.txt"
	// stallSubject makes the topic ActiveMQ.Advisory.Watchdog.
	stallSubject = "Watchdog"
	// advisoryGrace is how long an advisory has to reach the sockets before the broker stops.
	advisoryGrace = 100 * time.Millisecond
)

func (s *Server) stallReportFile() string {
	return filepath.Join(string(s.settings.Data), stallReportName)
}

func (s *Server) newWatchdog() (*watchdog.Watchdog, error) {
	policy := watchdog.Policy(s.settings.WatchdogPolicy)
	var dump io.Writer
	if s.settings.LogFormat == config.JSONLog {
		dump = loggedDump{s.logger}
	}
	return watchdog.New(watchdog.Config{
		Timeout: time.Duration(s.settings.WatchdogTimeout), Policy: policy, Logger: s.logger, ReportFile: s.stallReportFile(), Dump: dump,
		OnStall: []func(watchdog.Stall){func(stall watchdog.Stall) {
			if s.advise("stalled", stall) && policy != watchdog.Log {
				time.Sleep(advisoryGrace)
			}
		}},
		OnRecover: []func(watchdog.Stall){func(stall watchdog.Stall) { s.advise("recovered", stall) }},
		Shutdown: func(stall watchdog.Stall) {
			s.stop(stall)
			<-s.done
		},
		Halt: s.halt,
	})
}

// loggedDump makes the watchdog's dump one line of the log.
type loggedDump struct{ logger *slog.Logger }

func (d loggedDump) Write(dump []byte) (int, error) {
	d.logger.Error("the goroutines at the time of the stall", "dump", string(dump))
	return len(dump), nil
}

// advise publishes the watchdog's advisory. That needs the broker's lock, which may be what is stuck. The watchdog
// then goes on without waiting, and the advisory is published if the lock is ever released.
func (s *Server) advise(event string, stall watchdog.Stall) (published bool) {
	if !s.opened.Load() {
		return false
	}
	ctx, cancel := context.WithTimeout(s.stopping, advisoryGrace)
	defer cancel()
	term, err := s.node.Lead(ctx)
	return err == nil && term.Call(func(c *broker.Broker) {
		activemq.Advise(c, stallSubject, primitive.Map{
			"event":       primitive.String(event),
			"component":   primitive.String(stall.Component),
			"path":        primitive.String(stall.PathName),
			"stuckMillis": primitive.Long(stall.Duration.Milliseconds()),
			"policy":      primitive.String(string(s.settings.WatchdogPolicy)),
		})
	})
}

// halt drops the clients and frees the ports, without waiting for anything. supervise closes the files later, if
// the disk responds again.
func (s *Server) halt(stall watchdog.Stall) {
	if s.opened.Load() {
		s.node.Fail(stall)
	}
	s.stop(stall)
	if s.opened.Load() { // otherwise start sees the stop, and closes the listeners
		for _, l := range s.listeners {
			_ = l.socket.Close() // supervise may have closed it already
		}
	}
	s.finish(stall)
}

func (s *Server) logLastStall() {
	file := s.stallReportFile()
	if summary, err := watchdog.LastReport(file); err != nil {
		s.logger.Warn("cannot read the report of an earlier stall", "error", err)
	} else if summary != "" {
		s.logger.Warn("this broker was stuck in an earlier run: delete the report once it is explained", "stall", summary, "report", file)
	}
}
