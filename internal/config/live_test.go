package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/keelmq/keelmq/internal/config/document"
)

const liveHash = "$2a$10$u1aUkQ7DflPAsJiRcWVWGO9aNYBXbIHPw9QKVijGZMgSZK9Ta6lVi"

// liveKeysOf spells out what the live settings mean.
func liveKeysOf(c *Config) string {
	return canonicalOf(append([]User{}, c.Users...)) + canonicalOf(append([]Group{}, c.Groups...)) + canonicalOf(append([]Policy{}, c.Policies...)) +
		canonicalOf(c.VirtualTopics) + canonicalOf(c.Destinations)
}

func TestADocumentMeansWhatItsFileDoes(t *testing.T) {
	for _, text := range []string{
		"", "virtual-topics: []", "virtual-topics:", "destinations: a, topic://b", "policies: {queue: one, max-bytes: 1 GiB}",
		`
memory: 64MiB
users:
  - &ann {name: "ann: #1", password-hash: ` + liveHash + `, groups: g}
  - {<<: *ann, name: "null"}
  - {<<: *ann, name: "“é\e\u202e", client-ids: "*"}
groups: [{name: g, read: &all [">", topic://*.a], write: *all, admin: []}]
policies:
  - &base {queue: ">", dead-letter: {prefix: DLQ., ttl: 1d}, forward: [{queue: a, selector: "a = 'b\n\"c'"}], advisories: full}
  - {<<: [{queue: a.*, redelivery: {max: -1}}, *base], dead-letter: {ttl: 2d}, forward: [], advisories: }
virtual-topics: [{topic: b.>, selector-aware: yes}, {topic: a.>}]
`,
	} {
		direct := Default()
		file, err := direct.Parse("keelmq.yaml", []byte(text))
		if err != nil {
			t.Fatal(err)
		}
		sent, err := document.FromJSON(file.Document.JSON())
		if err != nil || sent.Digest() != file.Document.Digest() {
			t.Errorf("%s came back as %s, %v", file.Document.JSON(), sent.JSON(), err)
		}
		shown, err := Default().Parse("shown.yaml", file.Document.YAML())
		if err != nil || shown.Document.Digest() != file.Document.Digest() {
			t.Errorf("%s came back as %s, %v", file.Document.YAML(), shown.Document.JSON(), err)
		}
		// The second time, the users are copied.
		live := Live{Config: Default()}
		for range 2 {
			if live, err = live.With(file.Document); err != nil || liveKeysOf(live.Config) != liveKeysOf(direct) {
				t.Fatalf("%s gives %+v, %v", file.Document.JSON(), live.Config, err)
			}
		}
	}
}

func TestAnErrorInADocumentNamesItsEntry(t *testing.T) {
	for text, want := range map[string]string{
		`{"policies":[{"queue":"a","max-byte":1}]}`:             `policy for queue a: unknown key "max-byte": did you mean "max-bytes"?`,
		`{"users":[{"name":"ann","password-hash":"(hidden)"}]}`: "user ann: password-hash: the hash was left out",
		`{"users":["ann"]}`:                                           "user: this takes keys with values",
		`{"groups":[{"name":"g"},{"name":"g"}]}`:                      `group g (2): groups: "g" is already in group g`,
		`{"users":[{"name":"ann","password-hash":"!env HOME"}]}`:      "user ann: password-hash: ",
		`{"ldap":{"url":"ldaps://127.0.0.1","ca":"relative/ca.pem"}}`: "give it as an absolute path",
	} {
		doc, err := document.FromJSON([]byte(text))
		if err != nil {
			t.Fatal(err)
		}
		live, err := Live{Config: Default()}.With(doc)
		if err == nil {
			err = live.Check()
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func TestValuesComeFromVariablesAndFiles(t *testing.T) {
	dir := t.TempDir()
	wide := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(liveHash + "\r\n")) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	for name, content := range map[string]string{
		"plain": liveHash, "windows": "\ufeff" + liveHash + "\r\n", "wide": string(wide), "unmarked": string(wide[2:]), "empty": "\n", "huge": strings.Repeat("x", 1<<20),
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	t.Setenv("SHOP_HASH", liveHash+"\n")
	t.Setenv("SHOP_PASSWORD", "hunter2")
	for value, want := range map[string]string{
		"!env SHOP_HASH": "", "!file plain": "", "!file windows": "", "!file wide": "", "!file " + filepath.Join(dir, "plain"): "",
		"!env SHOP_PASSWORD": `with !env "SHOP_PASSWORD"`, "!env SHOP_ABSENT": "is not set", "!env $SHOP_HASH": "without a $", "${SHOP_HASH}": "write !env NAME",
		"!file absent": "no such file", "!file empty": "is empty", "!file unmarked": "UTF-16", "!file huge": "too much", "!vault x": "neither !env nor !file",
	} {
		file, err := Default().Parse(filepath.Join(dir, "keelmq.yaml"), []byte("users:\n  - name: shop\n    password-hash: "+value))
		switch {
		case want == "" && (err != nil || !strings.Contains(string(file.Document.JSON()), `"`+liveHash+`"`)):
			t.Errorf("%s: got %s, %v", value, file.Document.JSON(), err)
		case want != "" && (err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "keelmq.yaml:3: ") || strings.Contains(err.Error(), "hunter2")):
			t.Errorf("%s: got %v, want %q", value, err, want)
		}
	}
	c := Default()
	t.Setenv("SHOP_MEMORY", "64MiB")
	if err := c.Read("keelmq.yaml", []byte("memory: !env SHOP_MEMORY\nhttp-hosts: [a, !env SHOP_PASSWORD]")); err != nil || c.Memory != 64<<20 || c.HTTPHosts[1] != "hunter2" {
		t.Errorf("got %v, %q, %v", c.Memory, c.HTTPHosts, err)
	}
	if err := c.Read("keelmq.yaml", []byte("memory: !env SHOP_PASSWORD")); err == nil || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("got %v", err)
	}
}
