package brokerurl

import (
	"maps"
	"net"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/keelmq/keelmq/internal/client/wait"
	"github.com/keelmq/keelmq/internal/testkit/testheap"
	"github.com/keelmq/keelmq/internal/testkit/testpromise"
)

func mustParse(t *testing.T, url string) *Config {
	t.Helper()
	s, err := Parse(url)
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
	a, b := s.Endpoints[0], s.Endpoints[1]
	if a.String() != "ssl://a:1" || a.ConnectTimeout != 5*time.Millisecond || b.String() != "tcp://[::1]:2" ||
		b.ConnectTimeout != 9*time.Millisecond || s.Timeout != 500*time.Millisecond {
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
		if _, err := Parse(url); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got the error %v, want one that mentions %q", url, err, want)
		}
	}
}

func TestEveryURLOptionIsInTheManual(t *testing.T) {
	manual, err := os.ReadFile("../../../docs/client.md")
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
	testpromise.Keep(t, "../../../api/url-options.txt", slices.AppendSeq(slices.Clone(jvmOptions), maps.Keys(urlOptions)))
}

func TestRedeliveryPolicyMeansWhatItDoesInJava(t *testing.T) {
	const policy = "tcp://a:1?jms.redeliveryPolicy."
	for url, want := range map[string][]int64{
		policy + "maximumRedeliveries=0": nil,
		policy + "redeliveryDelay=50":    {1000, 50, 50, 50, 50, 50},
		policy + "useExponentialBackOff=true&jms.redeliveryPolicy.maximumRedeliveryDelay=30000": {1000, 5000, 25000, 30000, 30000, 30000},
	} {
		var got []int64
		for retry, attempt := mustParse(t, url).Retry, 1; !retry.Exhausted(attempt); attempt++ {
			got = append(got, retry.Delay(attempt).Milliseconds())
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s: the pauses are %v, want %v", url, got, want)
		}
	}
}

func TestDefaultRetriesOutlastAMinute(t *testing.T) {
	var total time.Duration
	for attempt := 1; !defaultRetry.Exhausted(attempt); attempt++ {
		total += defaultRetry.Delay(attempt)
	}
	if total <= time.Minute {
		t.Errorf("a message is dead-lettered after %v", total)
	}
}

func TestReconnectPausesAreCappedAndJittered(t *testing.T) {
	b := mustParse(t, "tcp://a:1?maxReconnectDelay=200").Reconnect
	distinct := map[time.Duration]bool{}
	for n := 10; n < 5000; n++ {
		pause := b.Jittered(n)
		if distinct[pause] = true; pause < 150*time.Millisecond || pause > 200*time.Millisecond {
			t.Fatalf("pause %d is %v", n, pause)
		}
	}
	if len(distinct) < 100 {
		t.Errorf("there are only %d different pauses", len(distinct))
	}
}

// FuzzURL only parses. Nothing is dialled.
func FuzzURL(f *testing.F) {
	for _, name := range slices.Concat(slices.Sorted(maps.Keys(urlOptions)), jvmOptions[:1]) {
		f.Add("tcp://a:1?" + name + "=10")
		f.Add("failover:(tcp://a:1)?" + name + "=false")
	}
	for _, seed := range []string{
		"\ufeff 'activemq:failover:// ( ssl://ada:p%40@[::1]:2/?nested.soLinger=-1 ,\n nio://b, ) ?priorityBackup=true&amp;priorityURIs=tcp://b' ",
		"(auto+ssl://a,tcp:b:2)?transport.backOffMultiplier=1e3&maxReconnectDelay=9223372036854775807", "failover:tcp://[fe80::1%25x],tcp://b)",
		"tcp://a?jms.redeliveryPolicy.useExponentialBackOff=true&jms.redeliveryPolicy.useCollisionAvoidance=true&jms.redeliveryPolicy.redeliveryDelay=9999999999999",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, url string) {
		var s *Config
		var err error
		if testheap.Within(t, 64<<10+500*len(url), func() { s, err = Parse(url) }); err != nil {
			if strings.ContainsAny(err.Error(), "\r\n") {
				t.Fatalf("the error %q is not one line", err)
			}
			return
		}
		if len(s.Endpoints) == 0 {
			t.Fatal("there is no broker")
		}
		for _, e := range s.Endpoints {
			if host, _, err := net.SplitHostPort(e.Address); err != nil || host == "" {
				t.Fatalf("%q cannot be dialled: %v", e.Address, err)
			}
			if min(s.Timeout, s.SendTimeout, s.RequestTimeout, s.CloseTimeout, e.ConnectTimeout, e.WriteTimeout) <= 0 || min(e.Inactivity, e.InitialDelay) < 0 {
				t.Fatalf("a wait is over before it starts: %+v, %+v", s, e)
			}
		}
		for _, n := range []int{1, 2, 10, 1000, 1 << 30} {
			if pause, delay := s.Reconnect.Jittered(n), s.Retry.Delay(n); pause < 0 || pause > wait.Forever || delay < 0 {
				t.Fatalf("attempt %d reconnects after %v, or retries after %v", n, pause, delay)
			}
		}
		if pasted, err := Parse(url + " \r\n"); err != nil || !reflect.DeepEqual(pasted, s) {
			t.Fatalf("a line break after it makes %+v (%v) of %+v", pasted, err, s)
		}
	})
}

func FuzzPasswordNeverAppearsInAnError(f *testing.F) {
	for _, slip := range []string{"", "&", "%", ")", "(", ",", "?", "@", "/", " ", ":", "=", "#", "?timeout=1&", "@b?", "@b?hunter=", "@b?hunter&", "@b)?"} {
		f.Add(slip)
	}
	f.Fuzz(func(t *testing.T, slip string) {
		if _, err := Parse("tcp://ada:987654"); err == nil || strings.Contains(err.Error(), "987654") {
			t.Errorf("a password of digits gives %v", err)
		}
		password := "hunter" + slip + "hunter"
		hostless := strings.ReplaceAll(password, "@", "") // what follows an "@" is a host
		for _, url := range []string{
			"tcp://a:1?jms.password=" + password,
			"tcp://a:1&jms.password=" + password,
			"tcp://a:1?jms.pasword=x&jms.password=" + password,
			"tcp://ada:" + password + "@a:1",
			"ada:" + password + "@a:1",
			"failover:(tcp://ada:" + password + "@a:1)",
			"failover:(tcp://a:1?jms.password=" + password + ")",
			"failover:tcp://a:1?jms.password=" + password,
			"tcp://ada:" + hostless,
			"tcp//ada:" + hostless,
			"ada:" + hostless,
			"failover:(tcp://a:1,tcp://ada:" + hostless + ")",
			"tcp://a:1?priorityURIs=tcp://ada:" + hostless,
			"tcp://a;key=" + hostless,
			"tcp://a:1&jms.passwd=" + hostless,
			"tcp://a:1?jms.passwd:" + hostless,
		} {
			if _, err := Parse(url); err != nil && strings.Contains(err.Error(), "hunter") {
				t.Errorf("%q: %v", url, err)
			}
		}
	})
}
