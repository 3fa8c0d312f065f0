package keelmq

import (
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/keelmq/keelmq/internal/testkit/testpromise"
)

func mustParse(t *testing.T, url string) *settings {
	t.Helper()
	s, err := parseURL(url)
	if err != nil {
		t.Fatalf("%s: %v", url, err)
	}
	return s
}

func TestURLAsTypedMeansTheSameAsAClean(t *testing.T) {
	for clean, typed := range map[string][]string{
		"tcp://a:61616": {"nio://a:61616", "TCP://a:61616/", "tcp://a", " tcp://a:61616\r\n", `"tcp://a:61616"`, "\ufefftcp://a:61616?", "failover:tcp://a:61616"},
		"ssl://a:61617": {"ssl://a", "nio+ssl://a:61617", "tcp://a:61617?sslEnabled=true"},
		"failover:(tcp://a:1,tcp://b_c:2)?timeout=5&randomize=false": {
			"failover://(tcp://a:1,tcp://b_c:2)?timeout=5&randomize=false",
			"failover: ( tcp://a:1 ,\n tcp://b_c:2, ) ?timeout=5&amp;randomize=FALSE",
			"failover:tcp://a:1,tcp://b_c:2?timeout=5&randomize=false",
			"failover:tcp://a:1,tcp:b_c:2)?timeout=5&randomize=false",
			"(tcp://a:1,tcp://b_c:2)?timeout=5&randomize=false",
			"activemq:failover:(tcp://a:1/,tcp://b_c:2/)?transport.timeout=5&transport.randomize=false",
		},
		"failover:(tcp://a:1?keepAlive=false,tcp://b:2?keepAlive=false)": {"failover:(tcp://a:1,tcp://b:2)?nested.keepAlive=false"},
		"tcp://a:1?jms.userName=ada&jms.password=p%40ss%26":              {"tcp://ada:p%40ss&@a:1", "tcp://ada:p@ss&@a:1"},
		"tcp://a:1?jms.clientID=x&jms.sendTimeout=7":                     {"failover:(tcp://a:1?jms.clientId=x)?sendTimeout=7"},
		"tcp://[2001:db8::1]:61616":                                      {"tcp://[2001:db8::1]"},
		"tcp://a:1":                                                      {"tcp://a:1?jms.optimizeAcknowledge=true&soTimeout=5&jms.useAsyncSend=false"},
	} {
		for _, url := range typed {
			if got, want := mustParse(t, url), mustParse(t, clean); !reflect.DeepEqual(got, want) {
				t.Errorf("%q gives\n%+v, but %q gives\n%+v", url, got, clean, want)
			}
		}
	}
}

func TestURLOptionOfOneAddressStaysWithIt(t *testing.T) {
	s := mustParse(t, "failover:(ssl://a:1?connectionTimeout=5,tcp://[::1]:2)?nested.connectionTimeout=9&timeout=500")
	a, b := s.endpoints[0], s.endpoints[1]
	if a.String() != "ssl://a:1" || a.connectTimeout != 5*time.Millisecond || b.String() != "tcp://[::1]:2" ||
		b.connectTimeout != 9*time.Millisecond || s.timeout != 500*time.Millisecond {
		t.Errorf("got %+v", s)
	}
}

func TestBadURLNamesItsFault(t *testing.T) {
	for url, want := range map[string]string{
		"":                                   "empty",
		"localhost:61616":                    "must start with tcp://",
		"vm://localhost":                     `"vm" is not supported`,
		"static:(tcp://a:1)":                 `"static" is not supported`,
		"(tcp://a:1,tcp://b:2)?ha=true":      `"ha" is not supported`,
		"tcp://a:1,tcp://b:2":                "failover:(",
		"failover:(tcp://a:1":                `no closing ")"`,
		"failover:()":                        "empty",
		"failover:(tcp://a:1)timeout=5":      `must start with "?"`,
		"failover:(tcp://a:1, tcp:2)":        `address 2: "//" is missing`,
		"tcp://a:99999":                      "between 1 and 65535",
		"tcp://${HOST}:1":                    "not a host and a port",
		"tcp://]":                            "not a host and a port",
		"tcp://10.0.0.1]:1":                  "not a host and a port",
		"tcp://::1":                          "not a host and a port",
		"tcp://a:1&timeout=5":                "not a host and a port",
		"tcp://a:1/localhost:60606":          "path",
		"tcp://a:1?timeout=5s":               "timeout must be a whole number of milliseconds",
		"tcp://a:1?timeout":                  "timeout has no value",
		"tcp://a:1?timeuot=5":                `"timeuot" is not supported`,
		"tcp://a:1?randomize=yes":            "true or false",
		"tcp://a:1?jms.useAsyncSend=true":    "jms.useAsyncSend cannot be true",
		"tcp://a:1?priorityURIs=tcp://b:1":   "not in the list",
		"tcp://a:1?wireFormat.version=5":     "from 9 to 12",
		"tcp://a:1?backOffMultiplier=NaN":    "from 1 to 1000",
		"tcp://a:1?jms.clientID=100%":        "%25",
		"failover:(failover:(tcp://a:1))?x=": "nested",
	} {
		if _, err := New(url); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got the error %v, want one that mentions %q", url, err, want)
		}
	}
}

func TestEveryURLOptionIsInTheManual(t *testing.T) {
	manual, err := os.ReadFile("docs/client.md")
	if err != nil {
		t.Fatal(err)
	}
	names := slices.Clone(jvmOptions)
	for name := range urlOptions {
		names = append(names, name)
	}
	for _, name := range names {
		short := name[strings.LastIndexByte(name, '.')+1:]
		if !strings.Contains(string(manual), "`"+name) && !strings.Contains(string(manual), "`."+short) {
			t.Errorf("docs/client.md does not mention %s", name)
		}
	}
}

func TestPromisedURLOptionsRemain(t *testing.T) {
	testpromise.Keep(t, "api/url-options.txt", slices.AppendSeq(slices.Clone(jvmOptions), maps.Keys(urlOptions)))
}

func TestRedeliveryPolicyMeansWhatItDoesInJava(t *testing.T) {
	const policy = "tcp://a:1?jms.redeliveryPolicy."
	for url, want := range map[string][]int64{
		policy + "maximumRedeliveries=0": nil,
		policy + "redeliveryDelay=50":    {1000, 50, 50, 50, 50, 50},
		policy + "useExponentialBackOff=true&jms.redeliveryPolicy.maximumRedeliveryDelay=30000": {1000, 5000, 25000, 30000, 30000, 30000},
	} {
		var got []int64
		for retry, attempt := mustParse(t, url).retry, 1; !retry.exhausted(attempt); attempt++ {
			got = append(got, retry.delay(attempt).Milliseconds())
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s: the pauses are %v, want %v", url, got, want)
		}
	}
}

func TestDefaultRetriesOutlastAMinute(t *testing.T) {
	var total time.Duration
	for attempt := 1; !defaultRetry.exhausted(attempt); attempt++ {
		total += defaultRetry.delay(attempt)
	}
	if total <= time.Minute {
		t.Errorf("a message is dead-lettered after %v", total)
	}
}

func TestReconnectPausesAreCappedAndJittered(t *testing.T) {
	b := mustParse(t, "tcp://a:1?maxReconnectDelay=200").reconnect
	distinct := map[time.Duration]bool{}
	for n := 10; n < 5000; n++ {
		pause := b.jittered(n)
		if distinct[pause] = true; pause < 150*time.Millisecond || pause > 200*time.Millisecond {
			t.Fatalf("pause %d is %v", n, pause)
		}
	}
	if len(distinct) < 100 {
		t.Errorf("there are only %d different pauses", len(distinct))
	}
}

func TestParseDestination(t *testing.T) {
	for text, want := range map[string]Destination{
		"orders": Queue("orders"), "queue:// orders": Queue("orders"), "TOPIC://a.>": Topic("a.>"),
		"a,topic://b": Queue("a,topic://b"),
		"":            {}, "queue://": {}, "qeueu://orders": {}, "orders?consumer.prefetchSize=0": {},
	} {
		if got, err := ParseDestination(text); got != want || (err == nil) != (want != Destination{}) {
			t.Errorf("%q gives %v and %v, want %v", text, got, err, want)
		}
	}
}
