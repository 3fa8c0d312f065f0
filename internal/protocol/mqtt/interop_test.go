//go:build interop

package mqtt_test

import (
	"bufio"
	"context"
	"net"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"
)

func (b *broker) command(name string, arguments ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(b.Context(), patience)
	b.Cleanup(cancel)
	return exec.CommandContext(ctx, name, arguments...)
}

func (b *broker) output(cmd *exec.Cmd) string {
	b.Helper()
	out, err := cmd.CombinedOutput()
	if err != nil {
		b.Fatalf("%s: %v\n%s", cmd, err, out)
	}
	return string(out)
}

func (b *broker) mosquitto(program, user, version string, arguments ...string) *exec.Cmd {
	host, port, err := net.SplitHostPort(b.MQTTAddr())
	b.ok(err)
	return b.command("mosquitto_"+program, slices.Concat([]string{"-h", host, "-p", port, "-u", user, "-P", password, "-V", version}, arguments)...)
}

func TestMosquittosClients(t *testing.T) {
	b := newBroker(t)
	for _, version := range []string{"31", "311", "5"} {
		session := []string{"-c", "-i", "sub" + version, "-q", "2", "-t", version + "/#", "-F", "%t %q %r %p"}
		b.output(b.mosquitto("sub", admin, version, append(session, "-E")...))
		for qos := 1; qos <= 2; qos++ {
			b.output(b.mosquitto("pub", admin, version, "-t", version+"/a b", "-q", strconv.Itoa(qos), "-m", "héllo"))
		}
		b.equal(b.output(b.mosquitto("sub", admin, version, append(session, "-C", "2")...)), version+"/a b 1 0 héllo\n"+version+"/a b 2 0 héllo\n")

		// The retained message shows that the subscriber is ready for a stream.
		b.output(b.mosquitto("pub", admin, version, "-t", "stream", "-q", "1", "-r", "-m", "ready"))
		subscriber := b.mosquitto("sub", admin, version, "-t", "stream", "-C", "1001")
		lines := bufio.NewScanner(must(subscriber.StdoutPipe()))
		b.ok(subscriber.Start())
		b.equal([]any{lines.Scan(), lines.Text()}, []any{true, "ready"})
		publisher := b.mosquitto("pub", admin, version, "-t", "stream", "-m", "x", "--repeat", "1000")
		b.output(publisher)
		for range 1000 {
			b.equal([]any{lines.Scan(), lines.Text()}, []any{true, "x"})
		}
		b.ok(subscriber.Wait())
	}
	b.output(b.mosquitto("pub", admin, "5", "-t", "state", "-q", "1", "-r", "-m", "on", "-D", "publish", "user-property", "k", "v", "-D", "publish", "content-type", "text/plain"))
	b.equal(b.output(b.mosquitto("sub", admin, "5", "-t", "state", "-C", "1", "-F", "%r %C %P %p")), "1 text/plain k:v on\n")
	refusal, _ := b.mosquitto("pub", sensor, "5", "-t", "closed", "-q", "1", "-m", "x").CombinedOutput() // the exit status depends on the release
	b.equal(strings.Contains(string(refusal), "Not authorized"), true)
}

func TestMQTTJSOverWebSocket(t *testing.T) {
	b := newBroker(t)
	for _, version := range []string{"4", "5"} {
		b.equal(b.output(b.command("node", "../../../test/interop/mqtt-client.mjs", "ws://"+b.WebSocketAddr()+"/mqtt", version, admin, password)), "ok\n")
	}
}
