package device_test

import (
	"testing"
	"time"

	"github.com/keelmq/keelmq/internal/broker"
	"github.com/keelmq/keelmq/internal/broker/departure"
	"github.com/keelmq/keelmq/internal/model"
)

func (r *rig) reconfigure(change func(*broker.Config)) {
	r.do(func(b *broker.Broker) {
		cfg := b.Config
		change(&cfg)
		b.Reconfigure(cfg.Settings())
	})
}

func TestSessionsTakeANewPolicyWhetherOrNotTheirClientsAreThere(t *testing.T) {
	r := newRig(t)
	c := r.join("present", persistent, 1, "a")
	r.join("away", persistent, 1, "b/#").drop()
	r.reconfigure(withPolicy(func(p *model.Policy) { p.MaxUnsettled, p.MaxMessages, p.FullTimeout = 1, 3, 0 }))
	r.publish("a", 1, "1", "2", "3")
	c.expect("1 q1")
	r.publish("b/x", 1, "4", "5", "6")
	p := r.join("p", clean, 0)
	p.send(message("b/x", "7", 1), 1, 1).expect()

	r.reconfigure(withPolicy(func(*model.Policy) {}))
	c.expect("2 q1", "3 q1")
	p.send(message("b/x", "8", 1), 1, 2).expect("stored 7", "stored 8")
	r.connect("away", persistent).expect("present", "4 q1", "5 q1", "6 q1", "7 q1", "8 q1")
}

func TestARemovedRightEndsAConnectionAndItsDelayedWillButKeepsTheSession(t *testing.T) {
	r := newRig(t, denials{}.configure)
	watcher := r.watch()
	c := r.join("d", persistent.as("ann").withWill("wills", "gone", time.Minute), 1, "a")
	r.reconfigure(denials{"ann read a": true, "ann write wills": true}.configure)
	c.expect(`evicted: user "ann" may not read topic://a`)
	r.publish("a", 1, "kept")
	r.Wait(2 * time.Minute)
	watcher.expect()

	r.reconfigure(denials{}.configure)
	r.connect("d", persistent.as("ann")).expect("present", "kept q1")
}

// localOnly admits no login from a directory, and gives rights to every local user and every group.
type localOnly struct{ denials }

func (localOnly) Allows(who *model.Principal, _ string, _ model.Action, _ model.Destination) bool {
	return who.Name != "ann" || len(who.Groups) > 0
}

func (localOnly) Admits(who *model.Principal) error {
	if who.Source == model.LocalSource {
		return nil
	}
	return model.Refuse(model.Denied, "there is no directory")
}

func TestAWithdrawnLoginFromADirectoryLeavesNoWill(t *testing.T) {
	r := newRig(t, denials{}.configure)
	watcher := r.watch()
	c := r.join("d", clean.as("ann").withWill("wills", "gone", 0), 0)
	r.do(func(b *broker.Broker) {
		for _, conn := range b.Conns() {
			if conn.Info.User == "ann" {
				conn.Renew(model.Principal{Name: "ann", Source: model.LDAPSource, Groups: []string{"staff"}})
			}
		}
	})
	r.reconfigure(func(cfg *broker.Config) { cfg.Access = localOnly{} })
	r.sync()
	c.expect("evicted: there is no directory")
	watcher.expect()
	r.expectDepartures(departure.Rejected, 1)
}
