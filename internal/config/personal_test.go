package config

import (
	"strings"
	"testing"

	"github.com/keelmq/keelmq/internal/model"
)

func TestRightsThatAClientCouldWidenAreRefused(t *testing.T) {
	const hash = "$2a$04$abcdefghijklmnopqrstuuJ9kSAFeJ8x1B8JQd1VvGkYt6r0p1a2W"
	user := func(name, more string) string {
		return "  - {name: " + name + ", password-hash: '" + hash + "', groups: [devices]" + more + "}\n"
	}
	file := func(right string, users ...string) string {
		return "groups:\n  - {name: devices, write: [" + right + "]}\nusers:\n" + strings.Join(users, "")
	}
	a, b := user("a", ""), user("b", "")
	for text, want := range map[string]string{
		file("topic://d.%client-id%.>", a):                                                          "",
		file("topic://d.%user%.%client-id%.>", a, b):                                                "",
		file("topic://%user%.%client-id%", a, b):                                                    "",
		file("topic://d.%client-id%", user("a", ", client-ids: a-*"), user("b", ", client-ids: b")): "",
		file("topic://d.%client-id%.>", a, b):                                                       "give each such user its client-ids",
		file("topic://d.%client-id%", user("a", ", client-ids: a-*"), b):                            `so "b" could take`,
		file("topic://d.%client-id%", user("a", ", client-ids: a*b")):                               "neither a client id nor",
		file("topic://%client-id%.>", a):                                                            "put a fixed segment before",
		file("topic://*.%client-id%.>", a):                                                          "put a fixed segment before",
		file("topic://d.dev-%user%", a):                                                             "alone between dots",
		file("topic://d.%c", a):                                                                     "alone between dots",
		"anonymous: true\n" + strings.Replace(file("topic://d.%client-id%", a), "users:", "  - {name: anonymous, read: [topic://d.%client-id%]}\nusers:", 1): "an anonymous client could take",
	} {
		if _, err := load(text); want == "" && err != nil || want != "" && (err == nil || !strings.Contains(err.Error(), want)) {
			t.Errorf("%s\ngot %v, want %q", text, err, want)
		}
	}
	c, err := load(file("topic://d.%client-id%", user("a", ", client-ids: a-*")))
	if err != nil {
		t.Fatal(err)
	}
	for id, want := range map[string]bool{"a-1": true, "b-1": false} {
		if c.Accounts().Allows(&model.Principal{Name: "a"}, id, model.Write, model.Destination{Kind: model.Topic, Name: "d." + id}) != want {
			t.Errorf("the id %s counts: %t", id, !want)
		}
	}
}
