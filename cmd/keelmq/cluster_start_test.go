//go:build unix

package main

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/keelmq/keelmq/server"
)

// A leader that halts on its disk is started again on the same disk, just as its clients look for another.
func TestClusterNodeThatWaitsForItsDiskHoldsNoClients(t *testing.T) {
	s := newSite(t)
	format := filepath.Join(s.data('a'), "FORMAT")
	s.must(errors.Join(os.Mkdir(s.data('a'), 0o700), syscall.Mkfifo(format, 0o600)))
	started := make(chan error, 1)
	go func() { started <- s.try('a', "abc") }()
	// This returns once the node reads the pipe, where it then waits.
	pipe, err := os.OpenFile(format, os.O_WRONLY, 0)
	s.must(err)
	if socket, err := net.Dial("tcp", s.clients['a']); err == nil {
		socket.Close()
		t.Error("its port is open")
	}
	// The node may read the file again, and would wait for ever for a pipe.
	s.must(errors.Join(os.Remove(format), os.WriteFile(format, nil, 0o600), pipe.Close()))
	if err := <-started; err == nil || errors.Is(err, net.ErrClosed) {
		t.Errorf("with an empty format file it started with %v", err)
	}
}

// A balancer or a script would take an open port for service.
func TestClusterNodeThatCannotLeadNeverOpensItsPort(t *testing.T) {
	s := newSite(t)
	ctx, stop := context.WithCancel(t.Context())
	var dialing sync.WaitGroup
	defer dialing.Wait()
	defer stop()
	dialing.Go(func() {
		for ctx.Err() == nil {
			socket, err := net.Dial("tcp", s.clients['a'])
			if err == nil {
				socket.Close()
			}
			if !errors.Is(err, syscall.ECONNREFUSED) {
				t.Errorf("its port was open: the dial ended with %v", err)
				return
			}
		}
	})
	for range 30 {
		s.start("a", "abc")
		s.stop("a")
	}
}

// It would otherwise find out only once it leads.
func TestClusterNodeRefusesAtOnceAPortThatItCouldNotOpen(t *testing.T) {
	s := newSite(t)
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	s.must(err)
	defer taken.Close()
	start := func(stomp string) (*server.Server, error) {
		return server.Start(t.Context(), server.Config{DataDir: s.data('a'), OpenWire: s.clients['a'], Logger: slog.New(slog.DiscardHandler), Settings: map[string]string{
			"node": "a", "cluster": s.nodeAddress('a') + "," + s.nodeAddress('b') + "," + s.nodeAddress('c'), "stomp": stomp,
		}})
	}
	_, err = start(taken.Addr().String())
	s.wantError(err, "already in use")
	_, err = start(s.clients['a'])
	s.wantError(err, "--openwire and --stomp")
	node, err := start("127.0.0.1:0")
	s.must(err)
	if s.running['a'] = node; strings.HasSuffix(node.STOMPAddr(), ":0") {
		t.Errorf("it has chosen no port: %s", node.STOMPAddr())
	}
}
