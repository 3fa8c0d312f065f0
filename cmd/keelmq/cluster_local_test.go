//go:build unix

package main

import (
	"fmt"
	"log/slog"
	"net"
	"os"
	"strconv"
	"syscall"
	"testing"

	"github.com/keelmq/keelmq"
	"github.com/keelmq/keelmq/internal/node/peer"
)

// freePortOffset moves a local cluster to ports that are free, and outside those that the system hands out.
func freePortOffset(t *testing.T) int {
	isFree := func(offset int) bool {
		for node := range 3 {
			for _, port := range []int{localOpenWirePort, localSTOMPPort, localPeerPort, localHTTPPort} {
				socket, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port+offset+node*localPortStep))
				if err != nil {
					return false
				}
				socket.Close()
			}
		}
		return true
	}
	for offset := 2000; offset < 3000; offset += 3 * localPortStep {
		if isFree(offset) {
			return offset
		}
	}
	t.Fatal("no ports are free")
	return 0
}

func TestLocalClusterOutlivesItsLeaderAndStopsWithItsCommand(t *testing.T) {
	t.Parallel()
	self, err := os.Executable()
	must(t, err)
	offset := freePortOffset(t)
	local := newProcess(t, self, "cluster", "local", "--data", t.TempDir(), "--port-offset", strconv.Itoa(offset))
	local.Stdout = &local.log
	url := local.start().await(`Clients: (\S+)`)
	client, err := keelmq.New(url, keelmq.WithLogger(slog.New(slog.DiscardHandler)))
	must(t, err)
	defer client.Close()
	sendAll(t, client, "before")

	status, err := peer.AskLeader(soon(t), peer.Credentials{}, fmt.Sprint("127.0.0.1:", localPeerPort+offset), peer.Request{Op: peer.Survey})
	must(t, err)
	pid, err := strconv.Atoi(local.await(status.Leader + ` \| started as process (\d+)`))
	must(t, err)
	must(t, syscall.Kill(pid, syscall.SIGKILL))
	sendAll(t, client, "after")
	wantQueued(t, client, "before", "after")
	local.await(`(?s)starts again.*` + status.Leader + ` \| started as process`)
	local.stop()
}
