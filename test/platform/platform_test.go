//go:build interop && linux

package platform

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/keelmq/keelmq/internal/auth"
	"github.com/keelmq/keelmq/internal/testkit/testldap"
)

func TestAccessAndSettingsChangeUnderTrafficAndTheTrailOutlivesTheLeader(t *testing.T) {
	const oldSecret, newSecret = "the secret of last year", "the secret of this year"
	ops, clerk, support := login{"ops", "ops's password"}, login{"clerk", "clerk's password"}, login{"sue", "sue's password"}
	hash := func(password string) string {
		h, err := auth.Hash(password)
		must(t, err)
		return h
	}
	opsHash, oldHash, newHash := hash(ops.password), hash("old"), hash("new")
	shopPasswords, moreUsers, moreGroups, quota, ldap := "password-hash: "+oldHash, "", "", 2, ""
	settings := func() string {
		return fmt.Sprintf(`users:
  - {name: ops, password-hash: %s, groups: [platform]}
  - {name: shop, %s, groups: [shop]}
%s
groups:
  - {name: platform, broker: [settings, audit]}
  - {name: shop, read: [orders], write: [orders]}
%s
policies:
  - {queue: payroll, max-messages: %d, full-timeout: 1ms}
%s`, opsHash, shopPasswords, moreUsers, moreGroups, quota, ldap)
	}
	directory := testldap.Start(t)
	directory.AddUser(support.user, support.password)
	directory.AddGroup("support", directory.UserDN(support.user))

	c := startCluster(t, settings(), oldSecret)
	c.leader(oldSecret)
	app := startShop(t, c.url(), c.ca.CertFile, "old")
	apply := func(difference string) {
		t.Helper()
		c.run(ops, difference, "config", "apply", c.write("next.yaml", settings()), "--yes")
		app.awaitTraffic()
	}

	t.Log("add a user")
	c.refuse(clerk, "password is wrong", "send", "payroll", "early")
	moreUsers = "  - {name: clerk, password-hash: " + hash(clerk.password) + ", groups: [payroll]}"
	moreGroups = "  - {name: payroll, read: [payroll], write: [payroll], admin: [payroll]}\n"
	apply("user clerk")
	c.run(clerk, "", "send", "payroll", "January")

	t.Log("rotate a password")
	shopPasswords = "password-hash: " + newHash + ", previous-password-hash: " + oldHash
	apply("user shop")
	app.use("new")
	shopPasswords = "password-hash: " + newHash
	apply("user shop")
	c.refuse(login{"shop", "old"}, "password is wrong", "queues")

	t.Log("rotate the cluster's secret")
	c.setSecrets(oldSecret, newSecret)
	c.setSecrets(newSecret)
	c.refuse(login{}, "secret", "cluster", "status", "--peer", c.nodes[0].peer, "--cluster-secret-file", c.write("old.secret", oldSecret), "--timeout", "1s")
	app.awaitTraffic()

	t.Log("change a quota")
	c.run(clerk, "", "send", "payroll", "February")
	c.refuse(clerk, "is full", "send", "payroll", "March")
	quota = 3
	apply("max-messages: 2 -> 3")
	c.run(clerk, "", "send", "payroll", "March")

	t.Log("let a group of the directory look")
	moreGroups, ldap = moreGroups+"  - {name: support, browse: [payroll]}", directory.YAML()
	apply("group support")
	c.run(support, "February", "browse", "payroll")
	c.refuse(support, "may not", "purge", "payroll", "--yes")
	c.refuse(support, "may not", "receive", "payroll")

	t.Log("purge the queue, and kill the leader")
	c.run(clerk, "3", "purge", "payroll", "--yes")
	c.leader(newSecret).kill()
	c.leader(newSecret)
	app.finish()

	c.refuse(clerk, "audit", "audit")
	c.run(support, "payroll", "queues")
	var trail []string
	for line := range strings.Lines(c.run(ops, "", "audit", "payroll", "--action", "purge", "--json")) {
		var e struct{ User, UserSource, Address, Outcome string }
		must(t, json.Unmarshal([]byte(line), &e))
		if trail = append(trail, e.User+" "+e.UserSource+" "+e.Outcome); !strings.HasPrefix(e.Address, "127.0.0.1:") {
			t.Errorf("the entry has no address: %s", line)
		}
	}
	if got, want := strings.Join(trail, "; "), "clerk local done; clerk local started; sue ldap refused"; got != want {
		t.Errorf("the trail has %q, want %q", got, want)
	}
}
