package openwire

import (
	"bytes"
	"encoding/hex"
	"errors"
	"io"
	"math"
	"testing"
	"time"

	"github.com/keelmq/keelmq/internal/codec/primitive"
)

func TestJavasOpeningFrameNegotiatesTheStockTerms(t *testing.T) {
	var opening []byte
	for _, s := range goldenStreams(t) {
		for _, g := range s.cases {
			if g.Name == "java-5.17-opening-frame" {
				opening = must(hex.DecodeString(g.Hex))
			}
		}
	}
	d := NewDecoder(bytes.NewReader(append(opening, encodeAll(stock, order(1))...)), 4096)
	peer := must(d.ReadOffer())
	want := Terms{Format: stock, TCPNoDelay: true, MaxInactivity: 30 * time.Second, InitialDelay: 10 * time.Second}
	want.MaxFrameBytes = 100 << 20
	terms := must(Negotiate(DefaultOffer(), peer))
	if terms != want || peer.ProviderName != "ActiveMQ" || peer.MaxFrameBytes != math.MaxInt64 {
		t.Fatalf("got %+v from %+v", terms, peer)
	}
	d.SetFormat(terms.Format)
	if m := must(d.Decode()).(*Message); m.Destination != orders {
		t.Errorf("the frame read along with the offer is %+v", m)
	}
}

func TestOfferSurvivesTheWire(t *testing.T) {
	want := DefaultOffer()
	want.NoSizePrefix, want.Host, want.ProviderName, want.ProviderVersion, want.PlatformDetails = true, "h", "n", "v", "d"
	if got := must(NewDecoder(bytes.NewReader(must(AppendOffer(nil, want))), 0).ReadOffer()); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestBothSidesReachTheLesserTerms(t *testing.T) {
	const limit = 100 << 20
	for peer, want := range map[Offer]Terms{
		{Version: 99, NoSizePrefix: true}:          {Format: Format{Version: 12, MaxFrameBytes: limit}},
		{Version: 9, Cache: true}:                  {Format: Format{Version: 9, CacheSize: 16383, MaxFrameBytes: limit}},
		{Version: 1, Cache: true, CacheSize: 200}:  {Format: Format{Version: 1, CacheSize: 200, MaxFrameBytes: limit}},
		{Version: 10, CacheSize: 200, Tight: true}: {Format: Format{Version: 10, Tight: true, MaxFrameBytes: limit}},
		{Version: 12, MaxFrameBytes: 5, MaxInactivity: time.Second, InitialDelay: time.Hour}: {
			Format: Format{Version: 12, MaxFrameBytes: 5}, MaxInactivity: time.Second, InitialDelay: 10 * time.Second,
		},
	} {
		if ours, theirs := must(Negotiate(DefaultOffer(), peer)), must(Negotiate(peer, DefaultOffer())); ours != want || theirs != want {
			t.Errorf("%+v gave %+v and %+v, want %+v", peer, ours, theirs, want)
		}
	}
}

func TestUnusableOfferIsRefused(t *testing.T) {
	_, err := Negotiate(DefaultOffer(), Offer{})
	wantError(t, err, "wire version 0")
	_, err = Negotiate(DefaultOffer(), Offer{Version: 12, Cache: true, CacheSize: -1})
	wantError(t, err, "negative")
	_, err = AppendOffer(nil, Offer{Version: 12, Cache: true, CacheSize: 99})
	wantError(t, err, "would hang a Java peer")

	info := must(DefaultOffer().Info())
	info.Properties = must(primitive.With(info.Properties, primitive.Map{"CacheSize": primitive.Long(1)}))
	_, err = parseOffer(info)
	wantError(t, err, "CacheSize has type long, not int")
	_, err = parseOffer(&WireFormatInfo{})
	wantError(t, err, "magic")
}

func TestHugeInactivityDoesNotOverflow(t *testing.T) {
	info := must(DefaultOffer().Info())
	info.Properties = must(primitive.With(info.Properties, primitive.Map{"MaxInactivityDuration": primitive.Long(math.MaxInt64)}))
	if got := must(Negotiate(DefaultOffer(), must(parseOffer(info)))).MaxInactivity; got != 30*time.Second {
		t.Errorf("got %v", got)
	}
}

func TestOtherProtocolsAreRecognisedWithoutWaiting(t *testing.T) {
	for _, first := range []string{"G", "CONNECT\n", "AMQP\x00\x01", "\x16\x03\x01", "\x00\x00\x01\x00\x02", "\x00\x00\x01\x00\x01Actor"} {
		s := &socket{chunks: [][]byte{[]byte(first), nil}}
		if _, err := NewDecoder(s, 0).ReadOffer(); !errors.Is(err, ErrNotOpenWire) {
			t.Errorf("%q gave %v", first, err)
		}
	}
	for first, want := range map[string]error{"": io.EOF, "\x00\x00": io.ErrUnexpectedEOF} {
		if _, err := NewDecoder(bytes.NewReader([]byte(first)), 0).ReadOffer(); !errors.Is(err, want) {
			t.Errorf("%q gave %v, want %v", first, err, want)
		}
	}
}
