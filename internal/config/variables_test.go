package config

import (
	"slices"
	"strings"
	"testing"
)

func TestVariablesAreKnownMisspeltOrSomeoneElses(t *testing.T) {
	otherFlags, lacks := []string{"url"}, func(flag string) bool { return flag != "data" }
	unknown, err := CheckVariables([]string{
		"PATH=/bin", "KEELMQ_MEMORY=1GiB", "KEELMQ_TLS_CLIENT_CA=ca.pem", "KEELMQ_URL=x", "KEELMQ_MEMROY=",
		"KEELMQ_SERVICE_HOST=127.0.0.1", "KEELMQ_SERVICE_PORT=61616", "KEELMQ_SERVICE_PORT_OPENWIRE=61616", "KEELMQ_PORT=tcp://127.0.0.1:61616",
		"KEELMQ_PORT_61616_TCP=tcp://127.0.0.1:61616", "KEELMQ_PORT_61616_TCP_ADDR=127.0.0.1", "KEELMQ_HTTP_PORT=tcp://127.0.0.1:8161", "KEELMQ_0_SERVICE_HOST=127.0.0.1",
		"KEELMQ_VERSION=1", "KEELMQ_HOME=/opt", "KEELMQ_STOMP_PORT=61613",
		"KEELMQ_NODES=3", "KEELMQ_URL_1=x", "KEELMQ_CLUSTER_ID=7", "KEELMQ_DATE=today",
	}, otherFlags, lacks)
	want := []string{"KEELMQ_VERSION", "KEELMQ_HOME", "KEELMQ_STOMP_PORT", "KEELMQ_NODES", "KEELMQ_URL_1", "KEELMQ_CLUSTER_ID", "KEELMQ_DATE"}
	if err != nil || !slices.Equal(unknown, want) {
		t.Errorf("got %q and %v, want %q", unknown, err, want)
	}
	for wrong, meant := range map[string]string{"MEMROY": "MEMORY", "memory": "MEMORY", "MAXFRAMESIZE": "MAX_FRAME_SIZE", "ULR": "URL"} {
		if _, err := CheckVariables([]string{"KEELMQ_" + wrong + "=secret"}, otherFlags, lacks); err == nil || !strings.HasSuffix(err.Error(), "mean KEELMQ_"+meant+"?") {
			t.Errorf("%s: got %v", wrong, err)
		}
	}
}
