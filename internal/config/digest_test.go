package config

import (
	"strings"
	"testing"
	"time"
)

func TestDigestsDifferOnlyWhereTheSettingsDo(t *testing.T) {
	const ann, bob = "{name: ann, password-hash: HASH}", "{name: bob, password-hash: HASH}"
	otherHash := strings.Replace(someHash, "abc", "xyz", 1)
	for _, c := range []struct{ one, other, want string }{
		{"memory: 64MiB\nopenwire: 1234\nlog-level: debug", "policies: []\nusers: []", ""},
		{"users: [" + ann + ", " + bob + "]", "\n\nusers: [" + bob + ", " + ann + "]", ""},
		{"policies: [{queue: a, max-bytes: 1KiB}]", "policies:\n  - max-bytes: 1024\n    queue: a", ""},
		{"users: [" + ann + "]", "users: [" + bob + "]", "users"},
		{"users: [" + ann + "]", "users: [{name: ann, password-hash: " + otherHash + "}]", "users"},
		{"users: [" + ann + "]\ngroups: [{name: g, read: [a]}]", "users: [" + ann + "]\ngroups: [{name: g, read: ['topic://a']}]", "groups"},
		{"policies: [{topic: a, retain-last: false}]", "policies: [{topic: a}]", "policies"},
		{"policies: [{queue: a, forward: [{queue: b, selector: n = 1}]}]", "policies: [{queue: a, forward: [{queue: b, selector: n = 2}]}]", "policies"},
		{"destinations: [a, 'topic://b,c']\nscheduling: on", "destinations: [topic://c, topic://b, queue://a]", ""},
		{"destinations: [a]\nscheduling: off", "destinations: [topic://a]", "destinations scheduling"},
		{"stamp-user: true\npolicies: [{queue: a, prefetch: 0}]", "policies: [{queue: a}]", "policies stamp-user"},
		{"virtual-topics: []", "", "virtual-topics"},
		{"limits: {dedup-keys: 5}\nmax-frame-size: 1MiB", "", "limits max-frame-size"},
		{"anonymous: true\ntime-zone: UTC", "", "anonymous time-zone"},
	} {
		if got := strings.Join(mustLoad(t, c.one).Digests().Differing(mustLoad(t, c.other).Digests()), " "); got != c.want {
			t.Errorf("%q and %q differ in %q, want %q", c.one, c.other, got, c.want)
		}
	}
}

// Go calls the machine's own zone "Local" on every machine.
func TestDigestsTellTheDefaultZonesOfTwoMachinesApart(t *testing.T) {
	onMachine := func(offsetSeconds int) string {
		c := Default()
		c.TimeZone.Location = time.FixedZone("Local", offsetSeconds)
		return c.Digests()["time-zone"]
	}
	if east, again, west := onMachine(3600), onMachine(3600), onMachine(-3600); east != again || east == west {
		t.Errorf("two machines in one zone have the digests %s and %s, and one in another zone has %s", east, again, west)
	}
}

// Nodes of different releases compare these digests during an upgrade.
func TestDigestsKeepTheirValues(t *testing.T) {
	digests := mustLoad(t, "users: [{name: ann, password-hash: HASH, groups: [g]}]\ngroups: [{name: g, read: [a]}]\n"+
		"policies: [{queue: a, max-bytes: 1KiB, redelivery: {multiplier: 1.5}, keep-copy: true}]").Digests()
	const want = "badd5de21949760c3294cab594aa7cf7 0681d5e0e64b5bc519ee9b273ba34244 2ae775739404f1d589e7a8c161633001"
	if got := digests["users"] + " " + digests["groups"] + " " + digests["policies"]; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
