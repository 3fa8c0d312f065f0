package admin_test

import (
	"context"
	"strings"
	"testing"

	"github.com/keelmq/keelmq"
	"github.com/keelmq/keelmq/internal/admin/api"
)

func TestCreatedSubscriptionCollectsForItsOwner(t *testing.T) {
	r := start(t, users(t, `root, read: ["topic://>"], write: ["topic://>"], admin: ["topic://>"]`, `ann, read: ["topic://prices.>"]`, `bob, read: ["topic://news"]`))
	root := r.as("root")
	const path, body = "/subscriptions/reports/eu", `{"topic": "prices.>", "selector": "region = 'EU'", "user": "ann"}`
	r.as("ann").refused("denied", "may not administer", "PUT", path, body)
	for text, bad := range map[string]string{
		`needs a "topic"`:         `{}`,
		"needs a topic":           `{"topic": "queue://orders"}`,
		"selector cannot be read": `{"topic": "prices", "selector": "a ="}`,
		"not a user who may read": `{"topic": "prices.eu", "user": "bob"}`,
		`"nobody"`:                `{"topic": "prices.eu", "user": "nobody"}`,
	} {
		if err := root.call("PUT", path, bad); err == nil || !strings.Contains(err.Error(), text) {
			t.Errorf("%s gives %v, want an error with %q", bad, err, text)
		}
	}
	root.do("PUT", path, body)
	root.do("POST", "/topics/prices.gold/messages", `{"body": "wanted", "properties": {"region": "EU"}}`)
	root.do("POST", "/topics/prices.gold/messages", `{"body": "other", "properties": {"region": "US"}}`)
	root.do("PUT", path, body)
	if err := root.call("PUT", path, `{"topic": "prices.>"}`); err == nil || !strings.Contains(err.Error(), "remove it first") {
		t.Errorf("another selector gives %v", err)
	}
	r.restart()
	if list := get[api.List[api.Subscription]](r.as("root"), "/subscriptions", nil); list.Total != 1 || list.Items[0].Depth != 1 || list.Items[0].User != "ann" {
		t.Fatalf("got %+v, want ann's subscription with one message", list)
	}
	client, err := keelmq.New("tcp://ann:ann@" + r.broker.OpenWireAddr() + "?jms.clientID=reports")
	r.must(err)
	defer client.Close()
	r.must(client.Receive(r.ctx, keelmq.Topic("prices.>"), func(context.Context, *keelmq.Message) error { return nil },
		keelmq.Durable("eu"), keelmq.Selector("region = 'EU'")))
}
