package protocol_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/eclipse/paho.golang/packets"

	"github.com/keelmq/keelmq/internal/admin/api"
	"github.com/keelmq/keelmq/internal/testkit/mqtttest"
)

func TestRefusalsAreAuditedOnEveryProtocol(t *testing.T) {
	r := newRig(t, openWire)
	for _, d := range drivers {
		via, guesser := strings.Replace(strings.ToLower(d.name), "websocket", "stomp", 1), rival
		want := func(user, action, target string) {
			r.eventually(d.name+"'s refused "+action+" is in the trail", func() bool {
				return slices.ContainsFunc(ask[api.AuditPage](r, "/audit").Items, func(e api.AuditEntry) bool {
					return e.User == user && e.Via == via && e.Action == action && e.Outcome == "refused" &&
						strings.HasSuffix(e.Target, target) && strings.HasPrefix(e.Address, "127.0.0.1:")
				})
			})
		}
		s, err := d.dial(r.server, login{guesser, "a wrong password", ""})
		if err == nil { // HTTP logs in with each request
			err = s.send(message{to: orders, body: "x"})
		}
		if s != nil {
			s.hangUp()
		}
		r.refused(err, "")
		want(guesser, "login", "")

		r.refused(r.dial(d, shop, "").send(message{to: "queue://" + d.name, body: "x"}), "")
		want(shop, "send", d.name)
		if d.lacks&consuming == 0 {
			r.refused(r.dial(d, shop, "").(client).subscribe("queue://"+d.name, ""), "")
			want(shop, "subscribe", d.name)
		}
	}
	if metrics := r.metrics(); !strings.Contains(metrics, "\nkeelmq_audit_refusals_total ") || strings.Contains(metrics, "\nkeelmq_audit_refusals_total 0\n") {
		t.Error("the metrics do not count the refusals")
	}
	if !r.logged("msg=audit action=login outcome=refused user=rival") || r.logged("a wrong password") {
		t.Error("the log must have the refusal, and not the password")
	}
}

func TestUnsubscribesAreAudited(t *testing.T) {
	t.Parallel()
	r := newRig(t, openWire)
	want := func(via, action string) {
		r.eventually(via+"'s "+action+" is in the trail", func() bool {
			return slices.ContainsFunc(ask[api.AuditPage](r, "/audit").Items, func(e api.AuditEntry) bool {
				return e.User == admin && e.Via == via && e.Action == action && e.Outcome == "done" && strings.HasPrefix(e.Address, "127.0.0.1:")
			})
		})
	}
	for _, d := range drivers {
		if d.name != "STOMP" && d.name != "AMQP" {
			continue
		}
		c := r.dial(d, admin, d.name).(client)
		switch c := c.(type) {
		case *stompClient:
			r.ok(c.call("SUBSCRIBE", "", "destination", news, "id", "1", "activemq.subscriptionName", "kept"))
			r.ok(c.call("UNSUBSCRIBE", "", "id", "1"))
			r.ok(c.call("UNSUBSCRIBE", "", "id", "any", "activemq.subscriptionName", "kept"))
		case *amqpClient:
			r.ok(c.subscribe(news, "kept"))
			r.ok(c.receiver.Detach(true))
		}
		want(strings.ToLower(d.name), "unsubscribe")
	}

	device := func(clean bool) *mqtttest.Client {
		c := must(mqtttest.Dial(r.server.MQTTAddr(), &packets.Connect{ProtocolVersion: 4, CleanStart: clean, ClientID: "device", Username: admin, Password: []byte(password)}))
		r.Cleanup(func() { c.Close() })
		return c
	}
	stored := device(false)
	r.ok(errors.Join(stored.Subscribe("news", 1), stored.Subscribe("other", 1)))
	r.send("topic://other", "never acknowledged")
	r.ok(stored.Post(&packets.Unsubscribe{PacketID: stored.NextID(), Topics: []string{"news"}}))
	want("mqtt", "unsubscribe")
	device(true)
	want("mqtt", "remove-session")
}
