package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/keelmq/keelmq/internal/model"
)

func TestNamesThatNoClientCouldUseAreRefused(t *testing.T) {
	file := filepath.Join(t.TempDir(), "keelmq.yaml")
	for yaml, cause := range map[string]string{
		`policies: [{queue: /topic/prices}]`:                         `as in "prices"`,
		`policies: [{queue: "orders?consumer.exclusive=true"}]`:      `for options: write "orders"`,
		`policies: [{topic: "prices\x01"}]`:                          "spaces around",
		`policies: [{queue: a, dead-letter: {queue: "dead?x=1"}}]`:   "for options",
		`policies: [{queue: a, dead-letter: {prefix: /queue/DLQ.}}]`: `as in "DLQ."`,
		`virtual-topics: [{topic: "/topic/Orders.>"}]`:               `as in "Orders.>"`,
		`groups: [{name: g, read: ["queue:// orders"]}]`:             "spaces around",
		`groups: [{name: g, write: ["orders?x=1"]}]`:                 "for options",
	} {
		if err := os.WriteFile(file, []byte(yaml), 0o600); err != nil {
			t.Fatal(err)
		}
		if err := Default().ReadFile(file); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s: got %v, want %q", yaml, err, cause)
		}
	}
}

func TestARightTakesSTOMPsSpelling(t *testing.T) {
	for text, want := range map[string]string{"/topic/prices.>": "topic://prices.>", "/queue/a/b": "queue://a/b", "queue:///topic/x": "queue:///topic/x"} {
		var d Destination
		if err := d.UnmarshalText([]byte(text)); err != nil || model.Destination(d).String() != want {
			t.Errorf("%s: got %v and %v, want %s", text, d, err, want)
		}
	}
}
