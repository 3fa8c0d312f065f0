//go:build unix

package main

import (
	"testing"

	"github.com/keelmq/keelmq"
	"github.com/keelmq/keelmq/internal/admin/api"
)

func TestRetainedMessagesCanBeListedAndRemoved(t *testing.T) {
	t.Parallel()
	o := newOperator(t, "")
	client := o.broker.client()
	for _, topic := range []string{"home.attic.heat", "home.hall.heat", "home.hall.light"} {
		m := keelmq.Text("on\x1b")
		m.Properties = map[string]any{"ActiveMQ.Retain": true}
		must(t, client.Send(soon(t), keelmq.Topic(topic), m))
	}
	o.want(`^TOPIC +QOS .*\nhome/attic/heat +2 .* on\\x1b\nhome/hall/heat .*\n$`, "mqtt", "retained", "home/+/heat")
	o.wantFailure("filter is empty", "mqtt", "remove-retained", "")
	o.want(`^Removed 2 messages`, "mqtt", "remove-retained", "home/hall/#", "--yes")
	if left := jsonFrom[api.Retained](o, "mqtt", "retained"); left.Topic != "home/attic/heat" {
		t.Errorf("got %+v", left)
	}
}
