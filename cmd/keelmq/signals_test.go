//go:build unix

package main

import (
	"bufio"
	"os"
	"os/signal"
	"regexp"
	"strconv"
	"syscall"
	"testing"
)

func TestServeOutlivesItsTerminal(t *testing.T) {
	t.Parallel()
	log, stderr, err := os.Pipe()
	must(t, err)
	broker := serveIn(t, t.TempDir())
	broker.Stderr = stderr
	broker.start()
	must(t, stderr.Close())
	var address []string
	for lines := bufio.NewScanner(log); address == nil; address = regexp.MustCompile(`ready.* openwire=(\S+)`).FindStringSubmatch(lines.Text()) {
		if !lines.Scan() {
			t.Fatal("the broker did not start")
		}
	}
	must(t, log.Close())
	must(t, broker.Process.Signal(syscall.SIGHUP))
	sendAll(t, clientOf(t, address[1]), "after the hangup")
	broker.stop() // it logs the stop, to a pipe that nobody reads
}

func TestLocalClusterStopsItsNodesInOrderOnAHangup(t *testing.T) {
	// This test is not parallel, since another local cluster could choose the same ports.
	// It handles SIGHUP because the command would inherit an ignored one, as under nohup.
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	defer signal.Stop(hangups)
	self, err := os.Executable()
	must(t, err)
	local := newProcess(t, self, "cluster", "local", "--data", t.TempDir(), "--port-offset", strconv.Itoa(freePortOffset(t))).start()
	local.await(`(?s)(KeelMQ is ready.*){3}`)
	must(t, syscall.Kill(-local.Process.Pid, syscall.SIGHUP))
	local.wantExit(0)
	local.await(`(?s)(KeelMQ has stopped.*){3}`)
}
