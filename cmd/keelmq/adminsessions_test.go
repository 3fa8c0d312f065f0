//go:build unix

package main

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/eclipse/paho.golang/packets"

	"github.com/keelmq/keelmq"
	"github.com/keelmq/keelmq/internal/admin/api"
	"github.com/keelmq/keelmq/internal/testkit/mqtttest"
)

func TestSessionsSurviveAKillAndCanBeListedCheckedAndRemoved(t *testing.T) {
	t.Parallel()
	o := newOperator(t, "mqtt: 127.0.0.1:0\n")
	for _, id := range []string{"lamp\x1b", "heater"} {
		d, err := mqtttest.Dial(o.broker.await(`KeelMQ is ready.* mqtt=(\S+)`), &packets.Connect{ProtocolVersion: 4, ClientID: id})
		must(t, err)
		defer d.Close()
		must(t, d.Subscribe("home/+", 1))
	}
	must(t, o.broker.client().Send(soon(t), keelmq.Topic("home.hall"), keelmq.Text("on")))
	o.broker.kill()
	if out, err := runCommand(soon(t), "check", "--data", filepath.Join(o.dir, "keelmq-data")); err != nil || !strings.Contains(out, `MQTT session "heater"`) {
		t.Errorf("check says %q, %v", out, err)
	}
	o.start()
	o.want(`^CLIENT ID +USER .*\nheater .* 30d0h +1 +0 +0 +home/\+\nlamp\\x1b .*\n$`, "mqtt", "sessions")
	o.want(`"heater" is not draining(?s).*has been away`, "mqtt", "explain", "heater")
	o.wantFailure("state must be", "mqtt", "sessions", "--state", "gone")
	o.want(`^Removed the MQTT session of heater`, "mqtt", "remove-session", "heater", "--yes")
	if left := jsonFrom[api.Session](o, "mqtt", "sessions", "--min-depth", "1"); left.ClientID != "lamp\x1b" {
		t.Errorf("got %+v", left)
	}
}

func TestExplainShowsTheBacklogOfASharedSubscription(t *testing.T) {
	t.Parallel()
	o := newOperator(t, "mqtt: 127.0.0.1:0\n")
	d, err := mqtttest.Dial(o.broker.await(`KeelMQ is ready.* mqtt=(\S+)`), &packets.Connect{ProtocolVersion: 4, ClientID: "worker"})
	must(t, err)
	must(t, d.Subscribe("$share/g/jobs", 1))
	must(t, d.Disconnect())
	o.want(`"worker" is empty`, "mqtt", "explain", "worker")
	must(t, o.broker.client().Send(soon(t), keelmq.Topic("jobs"), keelmq.Text("one")))
	o.want(`"worker" is not draining.*shared subscriptions hold 1 message(?s).*"\$share/g/jobs" holds 1 message`, "mqtt", "explain", "worker")
}
