package config

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/keelmq/keelmq/internal/broker"
	"github.com/keelmq/keelmq/internal/broker/activemq"
)

const someHash = "$2y$05$abcdefghijklmnopqrstuuabcdefghijklmnopqrstuvwxyz01234"

func load(text string) (*Config, error) {
	c := Default()
	if err := c.Read("k.yaml", []byte(strings.ReplaceAll(text, "HASH", someHash))); err != nil {
		return nil, err
	}
	return c, c.Check()
}

func mustLoad(t *testing.T, text string) *Config {
	t.Helper()
	c, err := load(text)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestAMistakeNamesItsLineInPlainWords(t *testing.T) {
	for text, want := range map[string]string{
		"name: a\nmemroy: 1G":                    `k.yaml:2: unknown key "memroy": did you mean "memory"?`,
		"maxFrameSize: 1M":                       `k.yaml:1: unknown key "maxFrameSize": did you mean "max-frame-size"?`,
		"limits:\n  connection: 5":               `k.yaml:2: limits: unknown key "connection": did you mean "connections"?`,
		"limits:\nconnections: 5":                `k.yaml:2: unknown key "connections": it belongs under limits`,
		"limits:\n  memory: 1G":                  `k.yaml:2: limits: unknown key "memory": it belongs at the top`,
		"limits:\n  zebra: 1":                    `k.yaml:2: limits: unknown key "zebra": the choices are connections, cache,`,
		"name: a\n\nname: b":                     `k.yaml:3: name is already set on line 1`,
		"name: a\nmemory: lots":                  `k.yaml:2: memory: "lots" is not a size`,
		"memory: 512":                            `k.yaml:1: memory: 512B is too small: the least is 32MiB`,
		"max-frame-size: 3G":                     `k.yaml:1: max-frame-size: 3GiB is too large: the most is 2047MiB`,
		"memory:\nname: a":                       `k.yaml:1: memory: the value is missing`,
		"memory: [1G]":                           `k.yaml:1: memory: this takes one value`,
		"memory:1G":                              `k.yaml:1: this takes keys with values`,
		"limits: 5":                              `k.yaml:1: limits: this takes keys with values`,
		"limits:\n  consumers: 0":                `k.yaml:2: limits.consumers: 0 is too small`,
		"watchdog-timeout: 30":                   `k.yaml:1: watchdog-timeout: "30" could be milliseconds or seconds`,
		"watchdog-policy: hlat":                  `k.yaml:1: watchdog-policy: "hlat" is not a policy: did you mean "halt"?`,
		"time-zone: Paris":                       `k.yaml:1: time-zone: "Paris" is not a time zone`,
		"log-level: loud":                        `k.yaml:1: log-level: "loud" is not a level`,
		"openwire: localhost":                    `k.yaml:1: openwire: "localhost" is not an address`,
		"openwire: localhost:70000":              `k.yaml:1: openwire: "70000" is not a port`,
		"openwire: ssl://0.0.0.0:61617":          `k.yaml:1: openwire: "ssl://0.0.0.0:61617" is a URL`,
		"openwire: tcp://0.0.0.0:1?a=b":          `k.yaml:1: openwire: "tcp://0.0.0.0:1?a=b" has options`,
		"anonymous: maybe":                       `k.yaml:1: anonymous: "maybe" is neither true nor false`,
		"limits:\n\tconsumers: 5":                `k.yaml:2: this line is indented with a tab`,
		"name: a\ndata:\u00a0b\nmemory: 1G":      `k.yaml:2: this line has a no-break space`,
		"name: a\ndata:\u00a0b":                  `k.yaml:2: this line has a no-break space`,
		"data:\u00a0b":                           `k.yaml:1: this line has a no-break space`,
		"limits:\n\u00a0\u00a0consumers: 5":      `k.yaml:2: this line has a no-break space`,
		"policies:\n-\u00a0queue: a":             `k.yaml:2: this line has a no-break space`,
		"```yaml\nname: a\n```\n":                "k.yaml:1: this line is Markdown's",
		"policies:\n- queue: “orders”":           `k.yaml:2: policies.queue: “orders” is in curly quotes`,
		"http-hosts:\n- a\n- [b]":                `k.yaml:3: http-hosts: this takes one value`,
		"websocket-origins: [example.com]":       `k.yaml:1: websocket-origins: "example.com" is not an origin`,
		"name: a\ndata: b: c":                    `k.yaml:2: this is not valid YAML`,
		"name: a\n---\nname: b":                  `k.yaml:3: a second document`,
		"<beans/>":                               `k.yaml:1: this is XML`,
		"limits: &a\n  <<: *a":                   `k.yaml:2: limits: merges with << are nested over 20 deep`,
		"policies:\n- queue: >\n  max-bytes: 1G": `k.yaml:2: policies.queue: YAML gives > a meaning of its own`,
		"policies:\n- queue: *.a":                `k.yaml:2: a wildcard at the start of a value needs quotes`,
		"policies:\n- queue: orders*":            `k.yaml:2: policies.queue: in "orders*", a wildcard must stand alone`,
		"policies:\n- queue: a.>.b":              `k.yaml:2: policies.queue: in "a.>.b", > must come last`,
		"policies:\n- queue: a,b":                `k.yaml:2: policies.queue: "a,b" names several destinations`,
		"policies:\n- queue: queue://a":          `k.yaml:2: policies.queue: give the name alone`,
		"policies:\n- queue: a\n- max-bytes: 1G": `k.yaml:3: policies: the entry needs a queue or a topic`,
		"policies:\n- queue: a\n  topic: b":      `k.yaml:2: policies: an entry has a queue or a topic, not both`,

		"policies:\n- queue: a\n  retain-last: true":                     `k.yaml:2: policies: max-pending-bytes, retain-last,`,
		"policies:\n- queue: a\n  dead-letter: {queue: b, prefix: c.}":   `k.yaml:3: policies.dead-letter: give either`,
		"policies:\n- queue: a\n  redelivery: {multiplier: 0.5}":         `k.yaml:3: policies.redelivery.multiplier: "0.5" is not a number of 1 or more`,
		"policies:\n- queue: a\n  redelivery: {max: -2}":                 `k.yaml:3: policies.redelivery.max: "-2" is neither`,
		"policies:\n- queue: a\n  forward: [{queue: b.*}]":               `k.yaml:3: policies.forward: messages cannot be sent to "b.*"`,
		"policies:\n- queue: a\n  forward: [{queue: b, selector: a ==}]": `k.yaml:3: policies.forward.selector: `,
		"virtual-topics:\n- {topic: a.>, queue-prefix: Consumer.}":       `k.yaml:2: virtual-topics: the queue-prefix "Consumer." needs a *`,

		"tls: {key: k}":                    `tls.cert is missing`,
		"tls: {cert: c}":                   `tls.key is missing`,
		"tls: {except: htp}":               `k.yaml:1: tls.except: "htp" is not a protocol: did you mean "http"?`,
		"users:\n- name: a":                `k.yaml:2: users: "a" needs a certificate, or a password-hash`,
		"users:\n- name: a\n  password: x": `k.yaml:3: users: unknown key "password": give a password-hash`,

		"users:\n- {name: anonymous, password-hash: HASH}":                                `k.yaml:2: users: the name anonymous is kept`,
		"users:\n- {name: a, certificate: a}":                                             `k.yaml:2: users: logging in by certificate needs tls.client-ca`,
		"users:\n- {name: a, password-hash: HASH}\n- {name: a, password-hash: HASH}":      `k.yaml:3: users: "a" is already on line 2`,
		"groups: [{name: sales}]\nusers:\n- {name: a, password-hash: HASH, groups: sale}": `k.yaml:3: users: there is no group "sale": did you mean "sales"?`,
		"groups:\n- {name: a, read: b}":                                                   `k.yaml:2: groups: there are no users`,
		"groups:\n- {name: a, read: queue:/b}":                                            `k.yaml:2: groups.read: "queue:/b" is not a destination`,
		"groups:\n- {name: a, read: topics://b}":                                          `k.yaml:2: groups.read: "topics://b" is not a destination`,
		"groups:\n- name: a\n  read: [b, >]":                                              `k.yaml:3: a wildcard at the start of a value needs quotes`,
		"anonymous: true\nusers: [{name: a, password-hash: HASH}]":                        `anonymous access beside users or groups needs a group named anonymous`,
	} {
		if _, err := load(text); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%q:\n got %v\nwant %s", text, err, want)
		}
	}
}

func TestAPasswordInPlaceOfItsHashIsNotEchoed(t *testing.T) {
	if _, err := load("users: [{name: a, password-hash: hunter2}]"); err == nil || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("got %v", err)
	}
}

func TestAFileMeansTheSameHoweverItWasSaved(t *testing.T) {
	const clean = "name: été\nlimits:\n  connections: 5000\nanonymous: true\n"
	wide := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(clean)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	want := mustLoad(t, clean)
	for _, text := range []string{
		"\uFEFF" + clean, strings.ReplaceAll(clean, "\n", "\r\n"), "# note\n---\n" + clean + "---\n", string(wide),
		`{"name": " été ", "limits": {"connections": "5,000"}, "anonymous": "Yes", "policies": null}`,
	} {
		if got := mustLoad(t, text); !reflect.DeepEqual(got, want) {
			t.Errorf("%q gave %+v", text, got)
		}
	}
	for _, empty := range []string{"", "# nothing\n", "limits:\n#  connections: 5\n"} {
		if !reflect.DeepEqual(mustLoad(t, empty), Default()) {
			t.Errorf("%q changed a setting", empty)
		}
	}
}

func TestNoBreakSpacesAndCurlyQuotesInsideAValueAreKept(t *testing.T) {
	for text, want := range map[string]Name{"name: a\u00a0b": "a\u00a0b", "name: \"“a”\"": "“a”", "name: Ada’s # it:\u00a0is": "Ada’s"} {
		if got := mustLoad(t, text).Name; got != want {
			t.Errorf("%q gave %q", text, got)
		}
	}
}

func TestAListInAFileIsTheSameAsCommasInAFlag(t *testing.T) {
	for key, items := range map[string][]string{
		"http-hosts":        {"mq.example.com", "mq.example.org"},
		"websocket-origins": {"https://example.com", "https://example.org:8443"},
		"cluster":           {"a=10.0.0.1:61617", "b=10.0.0.2:61617", "c=10.0.0.3:61617"},
	} {
		want := Default()
		if err := want.Set(key, strings.Join(items, ",")); err != nil {
			t.Errorf("--%s: %v", key, err)
		}
		for _, value := range []string{"\n  - " + strings.Join(items, "\n  - "), " " + strings.Join(items, ", ")} {
			if got, err := load(key + ":" + value); err != nil || !reflect.DeepEqual(got, want) {
				t.Errorf("%s:%s gave %+v, %v", key, value, got, err)
			}
		}
		for _, value := range []string{"", " []"} {
			if got, err := load(key + ":" + value); err != nil || !reflect.DeepEqual(got, Default()) {
				t.Errorf("%s:%s gave %+v, %v", key, value, got, err)
			}
		}
	}
}

func TestPathsInAFileStartAtItsDirectory(t *testing.T) {
	dir, c := t.TempDir(), Default()
	t.Setenv("HOME", filepath.Join(dir, "home"))
	file := filepath.Join(dir, "k.yaml")
	if err := errors.Join(os.WriteFile(file, []byte("data: store\ntls: {cert: ~/c.pem}"), 0o600), c.ReadFile(file), c.Set("tls-key", "k.pem")); err != nil {
		t.Fatal(err)
	}
	got := []Path{c.Data, c.TLS.Cert, c.TLS.Key}
	if want := []Path{Path(filepath.Join(dir, "store")), Path(filepath.Join(dir, "home", "c.pem")), "k.pem"}; !reflect.DeepEqual(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func wantParsed[T comparable](t *testing.T, good map[string]T, bad ...string) {
	t.Helper()
	for text, want := range good {
		var got T
		if err := setText(reflect.ValueOf(&got).Elem(), "", text); err != nil || got != want {
			t.Errorf("%q gave %v, %v; want %v", text, got, err, want)
		}
	}
	for _, text := range bad {
		var got T
		if setText(reflect.ValueOf(&got).Elem(), "", text) == nil {
			t.Errorf("%q was read as %v", text, got)
		}
	}
}

func TestValuesAreReadAsPeopleWriteThem(t *testing.T) {
	wantParsed(t, map[string]Size{
		"512MiB": 512 << 20, "20 gb": 20 << 30, "1.5G": 3 << 29, "256Mi": 256 << 20, "64k": 64 << 10, "1\u00a0TB": 1 << 40,
		"1024": 1024, "10 bytes": 10, "0": 0, ".5 KB": 512, "0.0001k": 1,
	}, "1,5G", "-1", "1.5", "1e9", "G", "9000000T", "1 GiBs", "10%")
	const day = Duration(24 * time.Hour)
	wantParsed(t, map[string]Duration{
		"30s": Duration(30 * time.Second), "5 min": Duration(5 * time.Minute), "7d": 7 * day, "2 Weeks": 14 * day, "0": 0,
		"1h30m": day / 16, "1 hour 30 minutes": day / 16, "1.5h": day / 16, "250ms": Duration(250 * time.Millisecond),
	}, "30", "1.5", "1h30", "-5s", "1M", "3 months", "s", "200000d", "100000d 100000d")
	wantParsed(t, map[string]Count{"20000": 20000, "20,000": 20000, "1_000_000": 1e6, "010": 10}, "1,5", "20.000", "-1", "1e6", "99999999999999999999")
	wantParsed(t, map[string]Address{
		"OFF": Off, "61616": "127.0.0.1:61616", ":61616": ":61616", "tcp://0.0.0.0:1/": "0.0.0.0:1", "[::1]:0": "[::1]:0",
	}, "::1:5", "host:", "host:http", "-1")
}

func TestDefaultMemoryFitsTheContainerAndTheMachine(t *testing.T) {
	limit := func(mib uint64) func() (uint64, error) {
		if mib == 0 {
			return func() (uint64, error) { return 0, errors.New("unknown") }
		}
		return func() (uint64, error) { return mib << 20, nil }
	}
	for _, c := range [][3]uint64{{0, 0, 512}, {4096, 8192, 512}, {256, 8192, 192}, {0, 512, 256}, {16, 8192, 32}} {
		if got := defaultMemory(limit(c[0]), limit(c[1])); got != Size(c[2]<<20) {
			t.Errorf("a container of %d MiB on a machine of %d gives %v, want %d MiB", c[0], c[1], got, c[2])
		}
	}
}

func TestEveryLimitOfTheBrokerHasAKey(t *testing.T) {
	got := mustLoad(t, "limits: {cache: 1M, unsettled: 2, destinations: 3, consumers: 4, producers: 5, transactions: 6, dedup-keys: 7, dedup-producers: 8}").Broker().Limits
	want := broker.Limits{CacheBytes: 1 << 20, Unsettled: 2, Destinations: 3, Consumers: 4, Producers: 5, Transactions: 6, DedupKeys: 7, DedupProducers: 8}
	if wantNoZeroField(t, reflect.ValueOf(want)); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	if got, want := mustLoad(t, "memory: 1G").Broker().Limits, activemq.DefaultConfig(1<<30).Limits; got != want {
		t.Errorf("the defaults are %+v, want %+v", got, want)
	}
}

func wantNoZeroField(t *testing.T, v reflect.Value) {
	t.Helper()
	for field, value := range v.Fields() {
		if value.Kind() == reflect.Struct {
			wantNoZeroField(t, value)
		} else if value.IsZero() {
			t.Errorf("%s.%s needs a key, and a value in this test", v.Type(), field.Name)
		}
	}
}

func TestVirtualTopicsReplaceTheDefault(t *testing.T) {
	for text, want := range map[string]string{
		"":                   "[{VirtualTopic.> Consumer.*. false}]",
		"virtual-topics: []": "[]",
		"virtual-topics: [{topic: a.>}, {topic: b, queue-prefix: To.*, selector-aware: true}]": "[{a.> Consumer.*. false} {b To.*. true}]",
	} {
		if got := fmt.Sprint(mustLoad(t, text).Broker().VirtualTopics); got != want {
			t.Errorf("%q gave %s, want %s", text, got, want)
		}
	}
}

func TestTheManualNamesEveryKey(t *testing.T) {
	pages, err := filepath.Glob("../../docs/*.md")
	if err != nil {
		t.Fatal(err)
	}
	var manual string
	for _, page := range pages {
		text, err := os.ReadFile(page)
		if err != nil {
			t.Fatal(err)
		}
		manual += string(text)
	}
	var visit func(section reflect.Type)
	visit = func(section reflect.Type) {
		for section.Kind() == reflect.Slice {
			section = section.Elem()
		}
		if section.Kind() != reflect.Struct {
			return
		}
		for field := range section.Fields() {
			if key := field.Tag.Get("key"); key != "" && !regexp.MustCompile("`([a-z.-]*[.-])?"+key+"[`.]").MatchString(manual) {
				t.Errorf("the docs do not mention the key %s", key)
			}
			visit(field.Type)
		}
	}
	visit(reflect.TypeFor[Config]())
}

func FuzzAnyFileIsReadOrRefusedInOneLine(f *testing.F) {
	f.Add("memory: 1G\npolicies:\n- &a {queue: a.>, forward: {topic: b, selector: x=1}}\n- <<: [*a]\nusers: {name: a, groups: [b]}")
	f.Fuzz(func(t *testing.T, text string) {
		c, err := load(text)
		if err == nil {
			c.Broker()
			c.Accounts()
		} else if strings.Contains(err.Error(), "\n") {
			t.Errorf("%q", err)
		}
	})
}
