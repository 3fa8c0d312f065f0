package openwire

import (
	"math"
	"net"
	"testing"

	wire "github.com/keelmq/keelmq/internal/codec/openwire"
)

// No socket is opened: the addresses are only compared.
func TestALoopbackAddressIsToldOnlyToClientsOnLoopback(t *testing.T) {
	near, far := &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}, &net.TCPAddr{IP: net.IPv4(192, 0, 2, 1)}
	for url, local := range map[string]bool{"tcp://127.0.0.2:1": true, "ssl://[::1]:1": true, "tcp://LocalHost:1": true, "tcp://b.example:1": false} {
		var m Members
		m.Set([]string{"tcp://a.example:1", url})
		if got := m.list.textFor(near, "?x=1"); got != "tcp://a.example:1?x=1,"+url+"?x=1" {
			t.Errorf("a client on loopback is told %q", got)
		}
		if got := m.list.textFor(far, ""); (got == "") != local {
			t.Errorf("with %s, a client elsewhere is told %q", url, got)
		}
	}
}

func TestOnlyAJavaClientsOwnOptionsAreCopied(t *testing.T) {
	offer := wire.DefaultOffer()
	offer.ProviderName, offer.PlatformDetails, offer.MaxFrameBytes = "ActiveMQ", "Java", math.MaxInt64
	if got := javaOptions(offer); got != "" {
		t.Errorf("the defaults give %q", got)
	}
	offer.MaxInactivity, offer.Tight = 0, false
	if got := javaOptions(offer); got != "?wireFormat.maxInactivityDuration=0&wireFormat.tightEncodingEnabled=false" {
		t.Errorf("got %q", got)
	}
	if offer.PlatformDetails = ".NET"; javaOptions(offer) != "" {
		t.Error("another client is given Java's options")
	}
}
