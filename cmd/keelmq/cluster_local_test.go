//go:build unix

package main

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"strconv"
	"syscall"
	"testing"

	"github.com/keelmq/keelmq"
	"github.com/keelmq/keelmq/internal/node/peer"
)

const amqpPort, mqttPort = 5672, 1883

// freePortOffset moves a local cluster to ports that are free, and outside those that the system hands out.
func freePortOffset(t *testing.T) int {
	isFree := func(offset int) bool {
		for node := range 3 {
			for _, port := range []int{localOpenWirePort, localSTOMPPort, localPeerPort, localHTTPPort, amqpPort, mqttPort} {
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
	local := newProcess(t, self, "cluster", "local", "--data", t.TempDir(), "--port-offset", strconv.Itoa(offset),
		"--amqp-port", strconv.Itoa(amqpPort), "--mqtt-port", strconv.Itoa(mqttPort))
	local.Stdout = &local.log
	url := local.start().await(`Clients: (\S+)`)
	client, err := keelmq.New(url, keelmq.WithLogger(slog.New(slog.DiscardHandler)))
	must(t, err)
	defer client.Close()
	sendAll(t, client, "before")

	status, err := peer.AskLeader(soon(t), peer.Credentials{}, fmt.Sprint("127.0.0.1:", localPeerPort+offset), peer.Request{Op: peer.Survey})
	must(t, err)
	wantOnlyTheLeaderToServe(t, localPorts{offset: offset}, int(status.Leader[0]-'a'))
	pid, err := strconv.Atoi(local.await(status.Leader + ` \| started as process (\d+)`))
	must(t, err)
	must(t, syscall.Kill(pid, syscall.SIGKILL))
	sendAll(t, client, "after")
	wantQueued(t, client, "before", "after")
	local.await(`(?s)starts again.*` + status.Leader + ` \| started as process`)
	local.stop()
}

// wantOnlyTheLeaderToServe checks the ports for AMQP and MQTT, and that AMQP's failover list has the other nodes.
func wantOnlyTheLeaderToServe(t *testing.T, ports localPorts, leader int) {
	ask := func(node, port int, request string) []byte {
		socket, err := net.Dial("tcp", ports.address(node, port))
		if err != nil {
			return nil
		}
		defer socket.Close()
		_, _ = io.WriteString(socket, request) // a follower may reset the socket
		answer, _ := io.ReadAll(socket)
		return answer
	}
	const (
		connectAndDisconnect = "\x10\x0d\x00\x04MQTT\x04\x02\x00\x3c\x00\x01c\xe0\x00"
		openAndClose         = "AMQP\x00\x01\x00\x00\x00\x00\x00\x11\x02\x00\x00\x00\x00\x53\x10\xc0\x04\x01\xa1\x01c" +
			"\x00\x00\x00\x0c\x02\x00\x00\x00\x00\x53\x18\x45"
	)
	// The list comes once the leader has heard from every node.
	var open []byte
	for ctx := soon(t); ctx.Err() == nil && !bytes.Contains(open, []byte("failover-server-list")); {
		open = ask(leader, amqpPort, openAndClose)
	}
	for node := range 3 {
		port := binary.BigEndian.AppendUint32(nil, uint32(amqpPort+ports.offset+node*localPortStep))
		if bytes.Contains(open, port) == (node == leader) {
			t.Errorf("node %d leads, and its failover list is wrong about node %d: %q", leader, node, open)
		}
		if answer := ask(node, mqttPort, connectAndDisconnect); (len(answer) > 0) != (node == leader) {
			t.Errorf("node %d leads, and node %d answered MQTT with %q", leader, node, answer)
		}
	}
}
