package keelmq

import (
	"maps"
	"net"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/keelmq/keelmq/internal/codec/openwire"
	"github.com/keelmq/keelmq/internal/codec/primitive"
	"github.com/keelmq/keelmq/internal/testkit/testheap"
)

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
		var s *settings
		var err error
		if testheap.Within(t, 64<<10+500*len(url), func() { s, err = parseURL(url) }); err != nil {
			if strings.ContainsAny(err.Error(), "\r\n") {
				t.Fatalf("the error %q is not one line", err)
			}
			return
		}
		if len(s.endpoints) == 0 {
			t.Fatal("there is no broker")
		}
		for _, e := range s.endpoints {
			if host, _, err := net.SplitHostPort(e.address); err != nil || host == "" {
				t.Fatalf("%q cannot be dialled: %v", e.address, err)
			}
			if min(s.timeout, s.sendTimeout, s.requestTimeout, s.closeTimeout, e.connectTimeout, e.writeTimeout) <= 0 || min(e.inactivity, e.initialDelay) < 0 {
				t.Fatalf("a wait is over before it starts: %+v, %+v", s, e)
			}
		}
		for _, n := range []int{1, 2, 10, 1000, 1 << 30} {
			if pause, delay := s.reconnect.jittered(n), s.retry.delay(n); pause < 0 || pause > unbounded || delay < 0 {
				t.Fatalf("attempt %d reconnects after %v, or retries after %v", n, pause, delay)
			}
		}
		if pasted, err := parseURL(url + " \r\n"); err != nil || !reflect.DeepEqual(pasted, s) {
			t.Fatalf("a line break after it makes %+v (%v) of %+v", pasted, err, s)
		}
	})
}

func FuzzPasswordNeverAppearsInAnError(f *testing.F) {
	for _, slip := range []string{"", "&", "%", ")", "(", ",", "?", "@", "/", " ", ":", "=", "#", "?timeout=1&", "@b?", "@b?hunter=", "@b?hunter&", "@b)?"} {
		f.Add(slip)
	}
	f.Fuzz(func(t *testing.T, slip string) {
		if _, err := parseURL("tcp://ada:987654"); err == nil || strings.Contains(err.Error(), "987654") {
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
			if _, err := parseURL(url); err != nil && strings.Contains(err.Error(), "hunter") {
				t.Errorf("%q: %v", url, err)
			}
		}
	})
}

// FuzzBodyCanBeForwarded sends on whatever a handler could be given.
func FuzzBodyCanBeForwarded(f *testing.F) {
	values := []any{nil, true, int8(1), int16(2), int32(3), int64(4), float32(5), 6.5, Char(7), "\x00😀", []byte{8}, []any{map[string]any{"k": "é"}}}
	for _, m := range []*Message{{}, Text("\x00é😀"), Bytes([]byte{1}), Map(map[string]any{"k": values, "😀": "😀"}), Stream(values...)} {
		m.Properties, m.DedupKey, m.Delay = map[string]any{"p": 1.5}, "key", time.Second
		var wire openwire.Message
		if err := defaultSettings().encode(&wire, Queue("q"), m, nil); err != nil {
			f.Fatal(err)
		}
		f.Add(uint8(wire.BodyType), wire.Content, wire.Properties)
	}
	f.Fuzz(func(t *testing.T, bodyType uint8, content, properties []byte) {
		received := &openwire.Message{BodyType: openwire.BodyType(bodyType % 7), Content: content, Properties: properties}
		var m *Message
		var err error
		testheap.Within(t, 64<<10+300*(len(content)+len(properties)), func() { m, err = decode(&openwire.MessageDispatch{Message: received}, 0) })
		// Java takes no property without a name, and a long name may outgrow its length in modified UTF-8.
		if _, unnamed := m.Properties[""]; err != nil || unnamed || len(content)+len(properties) >= 1<<15 {
			return
		}
		var sent openwire.Message
		if err := defaultSettings().encode(&sent, Queue("q"), m, nil); err != nil {
			t.Fatal(err)
		}
		again, err := decode(&openwire.MessageDispatch{Message: &sent}, 0)
		if err != nil || again.Kind != m.Kind || again.DedupKey != m.DedupKey || again.Text() != m.Text() {
			t.Fatalf("%+v became %+v (%v)", m, again, err)
		}
		// As values, NaNs compare by their bits.
		for _, pair := range [][2]any{{m.Properties, again.Properties}, {m.Map, again.Map}, {m.Stream, again.Stream}} {
			var both [2]primitive.Value
			for i, v := range pair {
				if both[i], err = toValue(v, 0); err != nil {
					t.Fatal(err)
				}
			}
			if !reflect.DeepEqual(both[0], both[1]) {
				t.Fatalf("%v became %v", pair[0], pair[1])
			}
		}
	})
}
