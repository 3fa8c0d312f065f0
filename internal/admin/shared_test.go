package admin_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/Azure/go-amqp"

	"github.com/keelmq/keelmq/internal/admin/api"
)

func TestEveryViewShowsASharedSubscriptionWithItsConsumers(t *testing.T) {
	t.Parallel()
	r := start(t, "", params{"amqp": "127.0.0.1:0"})
	// A durable and a volatile subscription have one name. The receivers give no credit.
	for i, durability := range []amqp.Durability{amqp.DurabilityUnsettledState, amqp.DurabilityUnsettledState, amqp.DurabilityNone} {
		conn, err := amqp.Dial(r.ctx, "amqp://"+r.broker.AMQPAddr(), &amqp.ConnOptions{ContainerID: fmt.Sprint("worker", i)})
		r.must(err)
		defer conn.Close()
		session, err := conn.NewSession(r.ctx, nil)
		r.must(err)
		_, err = session.NewReceiver(r.ctx, "topic://prices", &amqp.ReceiverOptions{
			Name: "s", SourceCapabilities: []string{"shared", "global"}, SourceDurability: durability, Credit: -1,
		})
		r.must(err)
	}
	r.do("POST", "/topics/prices/messages", `{"body": "gold"}`)

	var listed []string
	for _, s := range get[api.List[api.Subscription]](r, "/subscriptions", nil).Items {
		listed = append(listed, fmt.Sprintf("%s:%s %s %d %d", s.ClientID, s.Name, s.Kind, s.Consumers, s.Depth))
	}
	if got := strings.Join(listed, ", "); got != "@global:s shared-durable 2 1, @global:s shared-volatile 1 1" {
		t.Errorf("the subscriptions are %s", got)
	}
	if e := get[api.Explanation](r, "/subscriptions/@global/s/explanation", nil); e.State != "stuck" || len(e.Findings) != 2 || e.Findings[0].Code != "no_credit" {
		t.Errorf("the explanation is %+v", e)
	}
	r.refused("conflict", "has a consumer at", "DELETE", "/subscriptions/@global/s", "")

	const series = `keelmq_subscription_messages{client_id="@global",subscription="s",topic="prices"`
	for path, texts := range map[string][]string{
		"/metrics":                   {series + "} 1\n", series + `,volatile="true"} 1` + "\n"},
		"/admin/xml/subscribers.jsp": {`clientId="@global"`, `active="yes"`},
	} {
		page := r.curl(http.MethodGet, path, "").body
		for _, text := range texts {
			if strings.Count(page, text) != 1 {
				t.Errorf("%s does not have %q once:\n%s", path, text, page)
			}
		}
	}
	type bean struct{ ObjectName string }
	durable, consumers := valueOf[[]bean](r, "read/"+brokerBean+"/DurableTopicSubscribers"), valueOf[[]bean](r, "read/"+brokerBean+"/TopicSubscribers")
	if len(durable) != 1 || !strings.Contains(durable[0].ObjectName, "consumerId=Durable(@global_s)") || len(consumers) != 3 {
		t.Errorf("Jolokia has the durable subscribers %v and the others %v", durable, consumers)
	}
}
