package server

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/keelmq/keelmq"
	"github.com/keelmq/keelmq/internal/broker"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/session"
	"github.com/keelmq/keelmq/watchdog"
)

// stallsAfter keeps the goroutine dumps off the test's output.
func stallsAfter(t *testing.T, policy string) Config {
	null, err := os.OpenFile(os.DevNull, os.O_WRONLY, 0)
	must(t, err)
	stderr := os.Stderr
	os.Stderr = null
	t.Cleanup(func() { os.Stderr = stderr; null.Close() })
	return configure(t, "watchdog-timeout: 1s\nwatchdog-policy: "+policy)
}

// jamBroker holds the broker's lock until the result is called.
func jamBroker(t *testing.T, s *Server) (release func()) {
	term, err := s.node.Lead(soon(t))
	must(t, err)
	released := make(chan struct{})
	go term.Call(func(*broker.Broker) { <-released })
	return sync.OnceFunc(func() { close(released) })
}

func wantStall(t *testing.T, s *Server, component string) {
	t.Helper()
	select {
	case <-s.Done():
	case <-soon(t).Done():
		t.Fatal("the broker did not stop")
	}
	if stall, ok := errors.AsType[watchdog.Stall](s.Err()); !ok || stall.Component != component || !errors.Is(s.Close(), s.Err()) {
		t.Errorf("stopped with %v, want a stall of %s", s.Err(), component)
	}
	socket, err := net.Listen("tcp", s.OpenWireAddr())
	must(t, err)
	must(t, socket.Close())
}

func TestAnEmbeddedBrokerWithAStuckLockStopsAndReturnsTheStall(t *testing.T) {
	for _, policy := range []string{"Halt", "SHUTDOWN"} {
		t.Run(policy, func(t *testing.T) {
			cfg := stallsAfter(t, policy)
			cfg.Logger = slog.New(slog.DiscardHandler) // its goroutines outlive the test
			s := mustStart(t, cfg)
			release := jamBroker(t, s)
			defer s.node.Close()
			defer release()
			wantStall(t, s, "broker")
		})
	}
}

func TestAMessageThatWaitsBesideAConsumerWithCreditIsAStall(t *testing.T) {
	s := mustStart(t, stallsAfter(t, "shutdown"))
	must(t, dial(t, s).as("sender", "", "").send("orders", "waiting"))
	term, err := s.node.Lead(soon(t))
	must(t, err)
	term.Call(func(c *broker.Broker) {
		var conn *session.Session
		if conn, err = session.Open(c, model.ConnInfo{ID: "reader", ClientID: "reader"}, roomySink{}); err == nil {
			_, err = conn.OpenReceiver(model.ConsumerSpec{Destination: model.Destination{Kind: model.Queue, Name: "orders"}, Prefetch: 1})
		}
		// The read of the message is lost, and everything else keeps turning.
		c.End()
		c.TakeStoreWork(nil, nil)
	})
	must(t, err)
	wantStall(t, s, "queues")
}

type roomySink struct{}

func (roomySink) Deliver(model.Delivery) bool { return true }
func (roomySink) Resume()                     {}
func (roomySink) Evict(error)                 {}

func advisories(t *testing.T, s *Server) (next func() map[string]string) {
	p := dial(t, s).as("watcher", "", "")
	must(t, p.subscribe("topic://ActiveMQ.Advisory.Watchdog", ""))
	return func() map[string]string { return propertiesOf(t, p.next()) }
}

func TestShutdownAnnouncesTheStallAndTheNextStartMentionsIt(t *testing.T) {
	cfg := stallsAfter(t, "shutdown")
	s := mustStart(t, cfg)
	next := advisories(t, s)
	s.watchdog.Add("gadget").Path("spin").Enter()
	if got := next(); got["event"] != "stalled" || got["component"] != "gadget" || got["path"] != "spin" || got["policy"] != "shutdown" {
		t.Errorf("the advisory has %v", got)
	}
	wantStall(t, s, "gadget")

	var log strings.Builder
	cfg.Logger = slog.New(slog.NewTextHandler(&log, nil))
	must(t, mustStart(t, cfg).Close())
	for _, want := range []string{"stuck in an earlier run", "gadget", stallReportName} {
		if !strings.Contains(log.String(), want) {
			t.Errorf("no %q in\n%s", want, &log)
		}
	}
}

// onLog is a log that reports the lines with some text.
type onLog struct {
	text string
	call func()
}

func (l onLog) Write(line []byte) (int, error) {
	if strings.Contains(string(line), l.text) {
		l.call()
	}
	return len(line), nil
}

func TestLogPolicyCarriesOnAndAnnouncesAStuckBrokerOnceItMoves(t *testing.T) {
	cfg := stallsAfter(t, "log")
	stalled, report := context.WithCancel(soon(t))
	cfg.Logger = slog.New(slog.NewTextHandler(onLog{"component=broker", report}, nil))
	s := mustStart(t, cfg)
	next := advisories(t, s)
	release := jamBroker(t, s)
	<-stalled.Done()
	release()
	for _, event := range []string{"stalled", "recovered"} {
		got := next()
		for got["component"] != "broker" { // whatever waits for the lock may be reported too
			got = next()
		}
		if got["event"] != event {
			t.Errorf("got %v, want the event %s", got, event)
		}
	}
	must(t, connect(t, "tcp://"+s.OpenWireAddr()).Send(soon(t), keelmq.Queue("orders"), keelmq.Text("after")))
	must(t, s.Close())
}

func TestTheWatchdogsDumpIsOneLineOfAJSONLog(t *testing.T) {
	cfg := stallsAfter(t, "halt\nlog-format: json")
	log, err := os.Create(cfg.ConfigFile + ".log")
	must(t, err)
	defer log.Close()
	cfg.Logger, os.Stderr = nil, log
	s := mustStart(t, cfg)
	defer jamBroker(t, s)()
	<-s.Done()
	text, err := os.ReadFile(log.Name())
	must(t, err)
	dumps := 0
	for line := range strings.Lines(string(text)) {
		var fields struct{ Dump string }
		if must(t, json.Unmarshal([]byte(line), &fields)); strings.Contains(fields.Dump, "jamBroker") {
			dumps++
		}
	}
	if dumps != 1 {
		t.Errorf("%d lines have the dump:\n%s", dumps, text)
	}
}
