package config

import (
	"fmt"
	"strings"
	"testing"
)

func TestTheListAndTheShortFormOpenOnlyThePortsThatTheyName(t *testing.T) {
	const two = "listeners:\n- {protocol: openwire, address: 1, tls: {key-store: /own}}\n- {protocol: openwire, address: 2}\n"
	const shared = "tls: {cert: /all, key: /all, except: http}\n"
	for _, c := range []struct{ file, flags, want string }{
		{"", "", "openwire 127.0.0.1:61616, stomp 127.0.0.1:61613, http 127.0.0.1:8161"},
		{"stomp: off\nhttp: 5", "default-host=::", "openwire [::]:61616, http 127.0.0.1:5"},
		{shared, "websocket=4 stomp=off", "openwire 127.0.0.1:61616 /all, websocket 127.0.0.1:4 /all, http 127.0.0.1:8161"},
		{shared + "mqtt: 1883", "amqp=5672 stomp=off http=off", "openwire 127.0.0.1:61616 /all, amqp 127.0.0.1:5672 /all, mqtt 127.0.0.1:1883 /all"},
		{"listeners:\n- {protocol: mqtt, address: 1}\n- {protocol: mqtt, address: 2, tls: {key-store: /own}}", "", "mqtt 127.0.0.1:1, mqtt-2 127.0.0.1:2 /own"},
		{"listeners: []", "", ""},
		{two, "default-host=0.0.0.0", "openwire 127.0.0.1:1 /own, openwire-2 127.0.0.1:2"},
		{two + "http: 3", "", "openwire 127.0.0.1:1 /own, openwire-2 127.0.0.1:2, http 127.0.0.1:3"},
		{two, "openwire=9 stomp=8", "openwire 127.0.0.1:9 /own, openwire-2 127.0.0.1:2, stomp 127.0.0.1:8"},
		{two, "openwire=off", ""},
		{shared + two + "- {protocol: stomp, address: 3, tls: off}\n- {protocol: http, address: 4}", "",
			"openwire 127.0.0.1:1 /own, openwire-2 127.0.0.1:2 /all, stomp 127.0.0.1:3, http 127.0.0.1:4"},
		{"listeners:\n- {protocol: stomp, address: off}\n- {protocol: stomp, address: 2}\n- {protocol: stomp, address: 3, name: stomp-2}", "",
			"stomp-3 127.0.0.1:2, stomp-2 127.0.0.1:3"},
	} {
		cfg := mustLoad(t, c.file)
		for flag := range strings.FieldsSeq(c.flags) {
			name, value, _ := strings.Cut(flag, "=")
			if err := cfg.Set(name, value); err != nil {
				t.Fatal(err)
			}
		}
		var got []string
		for _, l := range cfg.AllListeners() {
			text := fmt.Sprint(l.Name, " ", l.Address)
			if l.TLS != nil {
				text += " " + string(l.TLS.Cert+l.TLS.KeyStore)
			}
			got = append(got, text)
		}
		if got := strings.Join(got, ", "); got != c.want {
			t.Errorf("%q with %q:\n got %s\nwant %s", c.file, c.flags, got, c.want)
		}
	}
}

func TestAMistakeInAListenerIsNamed(t *testing.T) {
	const entry, node = "listeners:\n- {protocol: openwire, address: 1, ", "node: a\ncluster: a=127.0.0.1:1\n"
	for text, want := range map[string]string{
		"listeners:\n- {address: 1}":          "k.yaml:2: listeners: the listener needs a protocol",
		"listeners:\n- {protocol: stomp}":     "k.yaml:2: listeners: the listener needs an address",
		"listeners:\n- {protocol: stmop}":     `k.yaml:2: listeners.protocol: "stmop" is not a protocol: did you mean "stomp"?`,
		entry + "}\nopenwire: 2":              "openwire is set both by its key and under listeners, on line 2",
		entry + "name: a b}":                  `"a b" cannot name a listener`,
		entry + "tls: }":                      "needs a cert or a key-store",
		entry + "tls: on}":                    "k.yaml:2: listeners.tls: this takes keys",
		entry + "tls: {client-ca: a}}":        "needs a cert or a key-store",
		entry + "tls: {cert: a}}":             "k.yaml:2: listeners: tls.key is missing",
		entry + "tls: {except: http}}":        "tls.except belongs under the tls at the top",
		"tls: {key-store: a, cert: b}":        "give either tls.key-store, or tls.cert",
		"tls: {trust-store: a}":               "tls.cert is missing",
		"tls: {trust-store: a, client-ca: b}": "give either tls.trust-store or tls.client-ca",
		"tls: {key-alias: a}":                 "tls.key-alias needs tls.key-store",
		"tls: {key-store-password: hunter2}":  `did you mean "key-store-password-file"?`,
		"advertise: 0.0.0.0:1":                "clients cannot dial 0.0.0.0",
		"advertise: 61616":                    "a port alone is not enough",
		"advertise: a:0":                      "write HOST or HOST:PORT",
		"advertise: a:1,b:1":                  "write HOST or HOST:PORT",
		"advertise: tcp://ann:hunter2@a:1":    "write HOST or HOST:PORT",
		"advertise: mq_1":                     "with an underscore",
		"advertise: a\nopenwire: off":         "advertise needs a listener for openwire",
		node + "update-clients: true":         "give that in advertise",

		entry + "name: a}\n- {protocol: http, address: 2, name: a}": `k.yaml:3: listeners: "a" is already on line 2`,
		"listeners: {protocol: http, address: 1, advertise: a}":     "only for openwire",
		"users: {name: a, certificate-subject: CN=a}":               "needs tls.client-ca or tls.trust-store",
		"users: {name: a, certificate-subject: /CN=.*/}":            "neither a regular expression nor a path",

		entry + "tls: {key-store: a, trust-store: b}}\nusers:\n- {name: a, certificate-subject: CN=a}\n- {name: b, certificate-subject: cn = A}": "k.yaml:5: users: the same certificate-subject is already on line 4",
	} {
		if _, err := load(text); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q:\n got %v\nwant %s", text, err, want)
		}
	}
}

func TestClientsAreUpdatedOnlyWhereAnAddressIsAdvertised(t *testing.T) {
	const node = "node: a\ncluster: a=127.0.0.1:1\n"
	for text, want := range map[string]string{
		node:                          " false",
		node + "advertise: mq1":       "mq1 true",
		node + "advertise: '[::1]:5'": "[::1]:5 true",
		node + "advertise: mq1\nupdate-clients: false": "mq1 false",
		"update-clients: true":                         " true", // a lone broker has nothing to tell
	} {
		if l := mustLoad(t, text).AllListeners()[0]; fmt.Sprint(l.Advertise, l.UpdatesClients()) != want {
			t.Errorf("%q gave %v %v, want %s", text, l.Advertise, l.UpdatesClients(), want)
		}
	}
}
