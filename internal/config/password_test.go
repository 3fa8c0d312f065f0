package config

import (
	"strings"
	"testing"
)

// KEELMQ_HTTP may hold a login that is meant for the admin commands, and serve reads the same variable.
func TestRefusedValueShowsNoPassword(t *testing.T) {
	for _, value := range []string{
		"http://ada:hunter@127.0.0.1:8161",
		"https://ada:hunter@127.0.0.1:8161",
		"ada:hunter@127.0.0.1:8161",
		"tcp://ada:hunter",
		"ssl://ada:hunter",
		"stomp://127.0.0.1:61613?passcode=hunter",
		"tcp://127.0.0.1:61616?jms.password=hunter&" + strings.Repeat("a=b&", 30),
	} {
		for _, flag := range []string{"http", "memory", "websocket-origins"} {
			if flag != "http" && !strings.Contains(value, "://") {
				continue // only an address has a login without a scheme
			}
			if err := Default().Set(flag, value); err != nil && strings.Contains(err.Error(), "hunter") || err == nil && flag == "http" {
				t.Errorf("--%s %s gave %v", flag, value, err)
			}
		}
	}
}
