//go:build interop

package amqp_test

import (
	"net"
	"os/exec"
	"testing"
)

// The script needs "npm ci" in test/interop.
func TestRhea(t *testing.T) {
	r := newRig(t)
	_, port, err := net.SplitHostPort(r.AMQPAddr())
	r.ok(err)
	out, err := exec.CommandContext(r.context(), "node", "../../../test/interop/amqp-client.mjs", port, r.WebSocketAddr()).CombinedOutput()
	if err != nil || string(out) != "ok\n" {
		t.Fatalf("%v\n%s", err, out)
	}
}
