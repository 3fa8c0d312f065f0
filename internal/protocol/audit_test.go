package protocol_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/keelmq/keelmq/internal/admin/api"
)

func TestRefusalsAreAuditedOnEveryProtocol(t *testing.T) {
	r := newRig(t, openWire)
	for _, d := range drivers {
		via, guesser := strings.Replace(strings.ToLower(d.name), "websocket", "stomp", 1), "guesser-"+d.name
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
	if !r.logged("msg=audit action=login outcome=refused user=guesser-MQTT") || r.logged("a wrong password") {
		t.Error("the log must have the refusal, and not the password")
	}
}
