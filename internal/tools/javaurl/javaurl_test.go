package javaurl

import (
	"fmt"
	"strings"
	"testing"

	"github.com/keelmq/keelmq/internal/testkit/testheap"
)

func mustExplain(t *testing.T, url string) Report {
	t.Helper()
	r, err := Explain(url)
	if err != nil {
		t.Fatalf("%s: %v", url, err)
	}
	return r
}

func unbounded(r Report) string {
	var names []string
	for _, w := range r.Waits {
		if !w.Bounded {
			names = append(names, w.Name)
		}
	}
	return strings.Join(names, " ")
}

func TestUnboundedWaitsAreNamedAndWhatIsAddedEndsThem(t *testing.T) {
	for url, want := range map[string]string{
		"tcp://a:1?":                                       "send_confirmation write request",
		"failover:(tcp://a:1)?":                            "first_connection reconnection send_connection send_confirmation write request",
		"failover:(tcp://a:1)?timeout=500":                 "first_connection reconnection send_confirmation write request",
		"failover:(tcp://a:1)?timeout=0":                   "first_connection reconnection send_connection send_confirmation write request",
		"failover:(tcp://a:1)?maxReconnectAttempts=0":      "send_confirmation write request",
		"tcp://a:1?jms.sendTimeout=1&soWriteTimeout=1":     "request",
		"tcp://a:1?soTimeout=1&useInactivityMonitor=false": "send_confirmation write silence request",
		"tcp://a:1?connectionTimeout=0&jms.closeTimeout=0": "send_confirmation write dial request close",

		"failover:(tcp://a:1)?startupMaxReconnectAttempts=1&amp;timeout=1":                                           "reconnection send_confirmation write request",
		"failover:(tcp://a:1?soWriteTimeout=1,tcp://b:1)?maxReconnectAttempts=1":                                     "send_confirmation write request",
		"failover:(tcp://a:1,tcp://b:1?wireFormat.maxInactivityDuration=0)?maxReconnectAttempts=1":                   "send_confirmation write silence request",
		"failover:(tcp://a:1?connectionTimeout=5)?maxReconnectAttempts=1&nested.connectionTimeout=0":                 "send_confirmation write dial request",
		"failover:(tcp://a:1)?maxReconnectAttempts=1&jms.sendTimeout=1&nested.soWriteTimeout=1&jms.requestTimeout=1": "",
	} {
		r := mustExplain(t, url)
		if got := unbounded(r); got != want || len(r.Problems) > 0 {
			t.Errorf("%s: unbounded are %q, want %q; problems: %q", url, got, want, r.Problems)
		}
		if mended := mustExplain(t, url+"&"+r.Add); strings.TrimSuffix(unbounded(mended), "request") != "" || mended.Add != "" || len(mended.Problems) > 0 {
			t.Errorf("%s with %s: %+v", url, r.Add, mended)
		}
	}
}

// verdicts has a word from the problem of each URL, or "" if Java takes it. The interop test holds it to Java.
var verdicts = map[string]string{
	"tcp://HOST?jms.sendTimeout=5&soWriteTimeout=5000&daemon=true":    "",
	"nio://HOST?wireFormat.maxInactivityDuration=0":                   "",
	"failover:(tcp://HOST/,tcp://HOST)?Timeout=5&jms.SendTimeout=5":   "",
	"failover://(tcp://HOST)?nested.connectionTimeout=5000":           "",
	"failover://tcp://HOST?jms.sendTimeout=5":                         "",
	"failover:tcp://HOST?connectionTimeout=5000":                      "",
	"failover:(tcp://HOST)?nested.useInactivityMonitor=false":         "",
	"failover:tcp://HOST?jms.sendTimeout=5":                           "after the list",
	"failover://tcp://HOST?timeout=5":                                 "after the list",
	"failover:(tcp://HOST?jms.sendTimeout=5)":                         "never connects",
	"failover:(tcp://HOST)?nested.timeout=5":                          "never connects",
	"failover:(tcp://HOST)?connectionTimeout=5":                       "write nested.connectionTimeout",
	"failover:(tcp://HOST)?timeout=5s":                                "whole number",
	"failover:(tcp://HOST)?transport.timeout=5":                       "spelt timeout",
	"failover:(tcp://HOST)?jms.sendtimeout=5":                         "spelt jms.sendTimeout",
	"failover:(tcp://HOST)?timeuot=5":                                 `no option "timeuot"`,
	"failover:(tcp://HOST, tcp://HOST)":                               "spaces",
	"failover:(tcp:HOST)":                                             `"//"`,
	"failover:tcp://HOST,tcp://HOST)":                                 "parentheses",
	"(tcp://HOST,tcp://HOST)":                                         "Artemis",
	"activemq:tcp://HOST":                                             ".NET",
	"TCP://HOST":                                                      "lower case",
	"tcp://127.0.0.1":                                                 "default port",
	"tcp://HOST?timeout=5":                                            "option of failover",
	"tcp://HOST?sendTimeout=5":                                        "spelt jms.sendTimeout",
	"tcp://HOST?nested.connectionTimeout=5":                           "write connectionTimeout",
	"tcp://HOST?wireFormat.maxInactivityDurationInitialDelay=5000":    "InitalDelay",
	"tcp://HOST?useInactivityMonitor=false&connectAttemptTimeout=500": "is off",
}

func TestWhatJavaRefusesIsNamed(t *testing.T) {
	for url, want := range verdicts {
		problems := strings.Join(mustExplain(t, strings.ReplaceAll(url, "HOST", "127.0.0.1:1")).Problems, " ")
		if (want == "") != (problems == "") || !strings.Contains(problems, want) {
			t.Errorf("%s: got %q, want %q", url, problems, want)
		}
	}
}

func TestLongestURLsTakeMemoryByTheirLength(t *testing.T) {
	var nested strings.Builder
	for i := range 26 * 26 {
		fmt.Fprintf(&nested, "nested.socket.%c%c=1&", 'a'+i/26, 'a'+i%26)
	}
	for _, url := range []string{
		"tcp://a:1?jms.Password=x&" + strings.Repeat("a&", 10_000),
		"failover:(" + strings.Repeat("tcp://a:1,", 2000) + ")?" + nested.String(),
	} {
		testheap.Within(t, 500*len(url), func() { mustExplain(t, url) })
	}
}
