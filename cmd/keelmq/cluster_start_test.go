//go:build unix

package main

import (
	"errors"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"testing"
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
	s.must(pipe.Close())
	if err := <-started; err == nil || errors.Is(err, net.ErrClosed) {
		t.Errorf("with an empty format file it started with %v", err)
	}
}
