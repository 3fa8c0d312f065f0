package mqtt

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

func packet(first byte, body string) string {
	return string(appendVarint([]byte{first}, len(body))) + body
}

func text(s string) string { return string(appendText(nil, s)) }

func list(properties string) string { return string(Properties(properties).appendTo(nil, V5)) }

func connect(v Version, flags byte, rest string) string {
	name := "MQTT"
	if v == V31 {
		name = "MQIsdp"
	}
	return packet(0x10, text(name)+string([]byte{byte(v), flags, 0, 60})+rest)
}

// parsed is any packet that a client sends.
type parsed struct {
	Packet
	connect   Connect
	publish   Publish
	subscribe Subscribe
	id        uint16
	reason    Reason
}

func parse(v Version, input []byte) (p parsed, err error) {
	d := Decoder{Source: bytes.NewReader(input), MaxPacketBytes: 1 << 16}
	if err := d.Next(&p.Packet); err != nil {
		return p, err
	}
	if err := p.CheckFromClient(v); err != nil {
		return p, err
	}
	switch p.Type {
	case CONNECT:
		p.connect, err = ParseConnect(p.Body)
	case PUBLISH:
		err = p.publish.Parse(v, p.Flags, p.Body)
	case PUBACK, PUBREC, PUBREL, PUBCOMP:
		p.id, p.reason, err = ParseAck(v, p.Type, p.Body)
	case SUBSCRIBE, UNSUBSCRIBE:
		p.subscribe, err = ParseSubscribe(v, p.Type, p.Body)
	case DISCONNECT:
		var goodbye Disconnect
		goodbye, err = ParseDisconnect(v, p.Body)
		p.reason = goodbye.Reason
	default:
	}
	return p, err
}

var samples = []struct {
	name    string
	version Version
	input   string
	want    Reason
}{
	{"a CONNECT with everything", V5, connect(V5, 0xEE, list("\x11\x00\x00\x00\x09\x26"+text("a")+text("b"))+text("id")+list("\x18\x00\x00\x00\x01")+text("t")+text("bye")+text("u")+text("\xff")), Success},
	{"a CONNECT of 3.1.1", V311, connect(V311, 0xC6, text("id")+text("t")+text("bye")+text("u")+text("p")), Success},
	{"a password alone in MQTT 5", V5, connect(V5, 0x40, list("")+text("")+text("p")), Success},
	{"missing credentials in 3.1", V31, connect(V31, 0xC2, text("id")), Success},
	{"a repeated SUBSCRIBE in 3.1", V31, packet(0x8A, "\x00\x01"+text("a")+"\x01"), Success},
	{"a PUBLISH with repeated user properties", V5, packet(0x3D, text("a/b")+"\x00\x07"+list("\x01\x01\x26"+text("k")+text("1")+"\x26"+text("k")+text("2"))+"x"), Success},
	{"a PUBLISH with only an alias", V5, packet(0x30, text("")+list("\x23\x00\x01")), Success},
	{"a PUBLISH of 3.1.1", V311, packet(0x32, text("\ufeff")+"\x00\x01payload"), Success},
	{"a SUBSCRIBE with options", V5, packet(0x82, "\x00\x01"+list("\x0b\xff\xff\xff\x7f")+text("+/a/#")+"\x2e"+text("/")+"\x00"), Success},
	{"an UNSUBSCRIBE", V311, packet(0xA2, "\x00\x01"+text("#")), Success},
	{"a PUBACK with a reason alone", V5, packet(0x40, "\x00\x01\x80"), Success},
	{"a DISCONNECT with an expiry", V5, packet(0xE0, "\x04"+list("\x11\x00\x00\x00\x00")), Success},

	{"type 0", V5, packet(0, ""), Malformed},
	{"an AUTH before MQTT 5", V311, packet(0xF0, ""), Malformed},
	{"a server's packet", V5, packet(0xD0, ""), ProtocolError},
	{"a length of five bytes", V5, "\x30\x80\x80\x80\x80\x01", Malformed},
	{"a packet over the limit", V5, "\x30\xff\xff\xff\x7f", PacketTooLarge},
	{"reserved flags", V311, packet(0x60, "\x00\x01"), Malformed},
	{"a repeated SUBSCRIBE after 3.1", V311, packet(0x8A, "\x00\x01"+text("a")+"\x01"), Malformed},
	{"a PINGREQ with a body", V5, packet(0xC0, "x"), Malformed},
	{"an unknown level", V311, connect(9, 2, text("id")), UnsupportedVersion},
	{"level 3 under the later name", V311, packet(0x10, text("MQTT")+"\x03\x02\x00\x00"+text("id")), UnsupportedVersion},
	{"CONNECT's reserved flag", V311, connect(V311, 3, text("id")), Malformed},
	{"a will of QoS 3", V311, connect(V311, 0x1C, text("id")+text("t")+text("")), Malformed},
	{"a will's QoS without a will", V311, connect(V311, 0x08, text("id")), Malformed},
	{"a will's retain flag without a will", V5, connect(V5, 0x20, list("")+text("id")), Malformed},
	{"a password alone in 3.1.1", V311, connect(V311, 0x40, text("id")+text("p")), Malformed},
	{"a missing user name", V311, connect(V311, 0x80, text("id")), Malformed},
	{"a user name without its flag", V311, connect(V311, 0, text("id")+text("u")), Malformed},
	{"a surrogate in the client id", V311, connect(V311, 0, text("\xed\xa0\x80")), Malformed},
	{"a receive maximum of 0", V5, connect(V5, 0, list("\x21\x00\x00")+text("id")), ProtocolError},
	{"a maximum packet size of 0", V5, connect(V5, 0, list("\x27\x00\x00\x00\x00")+text("id")), ProtocolError},
	{"a flag of 2", V5, connect(V5, 0, list("\x17\x02")+text("id")), ProtocolError},
	{"authentication data alone", V5, connect(V5, 0, list("\x16"+text("x"))+text("id")), ProtocolError},
	{"QoS 3", V311, packet(0x36, text("a")+"\x00\x01"), Malformed},
	{"DUP at QoS 0", V311, packet(0x38, text("a")), ProtocolError},
	{"packet identifier 0", V311, packet(0x32, text("a")+"\x00\x00"), ProtocolError},
	{"a topic longer than the packet", V311, packet(0x30, "\x00\x40short"), Malformed},
	{"a NUL in a topic", V311, packet(0x30, text("a\x00")), Malformed},
	{"a wildcard in a topic", V311, packet(0x30, text("a/#")), TopicInvalid},
	{"an empty topic", V5, packet(0x30, text("")+list("")), ProtocolError},
	{"no properties", V5, packet(0x30, text("a")), Malformed},
	{"properties longer than the packet", V5, packet(0x30, text("a")+"\x09\x01"), Malformed},
	{"a property longer than the list", V5, packet(0x30, text("a")+list("\x02\x00")+"xxxx"), Malformed},
	{"an unknown property", V5, packet(0x30, text("a")+list("\x7f\x00")), Malformed},
	{"another packet's property", V5, packet(0x30, text("a")+list("\x21\x00\x01")), Malformed},
	{"a repeated property", V5, packet(0x30, text("a")+list("\x01\x01\x01\x01")), ProtocolError},
	{"topic alias 0", V5, packet(0x30, text("a")+list("\x23\x00\x00")), TopicAliasInvalid},
	{"a client's subscription identifier", V5, packet(0x30, text("a")+list("\x0b\x01")), ProtocolError},
	{"a wildcard in a response topic", V5, packet(0x30, text("a")+list("\x08"+text("+"))), ProtocolError},
	{"a user property that is not UTF-8", V5, packet(0x30, text("a")+list("\x26"+text("k")+text("\xff"))), Malformed},
	{"a reason code before MQTT 5", V311, packet(0x40, "\x00\x01\x00"), Malformed},
	{"no filter", V5, packet(0x82, "\x00\x01"+list("")), ProtocolError},
	{"no filter to remove", V311, packet(0xA2, "\x00\x01"), ProtocolError},
	{"an empty filter", V311, packet(0x82, "\x00\x01"+text("")+"\x00"), Malformed},
	{"# within a filter", V311, packet(0x82, "\x00\x01"+text("a/#/b")+"\x00"), Malformed},
	{"+ within a level", V311, packet(0xA2, "\x00\x01"+text("a+")), Malformed},
	{"a filter without options", V311, packet(0x82, "\x00\x01"+text("a")), Malformed},
	{"options before MQTT 5", V311, packet(0x82, "\x00\x01"+text("a")+"\x04"), Malformed},
	{"reserved options", V5, packet(0x82, "\x00\x01"+list("")+text("a")+"\x40"), Malformed},
	{"a filter of QoS 3", V5, packet(0x82, "\x00\x01"+list("")+text("a")+"\x03"), ProtocolError},
	{"retain handling 3", V5, packet(0x82, "\x00\x01"+list("")+text("a")+"\x30"), ProtocolError},
	{"subscription identifier 0", V5, packet(0x82, "\x00\x01"+list("\x0b\x00")+text("a")+"\x00"), ProtocolError},
	{"too many filters", V311, packet(0xA2, "\x00\x01"+strings.Repeat(text("a"), MaxFilters+1)), QuotaExceeded},
	{"a DISCONNECT with a body before MQTT 5", V311, packet(0xE0, "\x00"), Malformed},
}

func TestEachFaultHasItsReason(t *testing.T) {
	for _, s := range samples {
		_, err := parse(s.version, []byte(s.input))
		if fault, _ := errors.AsType[*Error](err); s.want == Success && err != nil || s.want != Success && (fault == nil || fault.Reason != s.want) {
			t.Errorf("%s: got %#v, want reason %#x", s.name, err, s.want)
		}
	}
	if _, err := parse(V311, []byte(packet(0x10, text("HTTP")+"\x04\x02\x00\x00"+text("")))); !errors.Is(err, ErrNotMQTT) {
		t.Errorf("another protocol's name: %v", err)
	}
}

func TestAnswersHaveTheFormOfTheirVersion(t *testing.T) {
	why := Properties(nil).WithText(ReasonString, "no")
	for i, c := range []struct {
		got  []byte
		want string
	}{
		{AppendConnack(nil, V31, true, Success, why), "\x20\x02\x00\x00"},
		{AppendConnack(nil, V311, true, Success, why), "\x20\x02\x01\x00"},
		{AppendConnack(nil, V311, false, BadLogin, why), "\x20\x02\x00\x04"},
		{AppendConnack(nil, V311, false, Malformed, why), ""},
		{AppendConnack(nil, V5, false, Malformed, why), "\x20\x08\x00\x81\x05\x1f\x00\x02no"},
		{AppendAck(nil, V311, PUBREL, 258, PacketIDNotFound, nil), "\x62\x02\x01\x02"},
		{AppendAck(nil, V5, PUBACK, 1, Success, nil), "\x40\x02\x00\x01"},
		{AppendAck(nil, V5, PUBREC, 1, NotAuthorized, nil), "\x50\x04\x00\x01\x87\x00"},
		{AppendSuback(nil, V311, SUBACK, 1, []Reason{2, NotAuthorized}, why), "\x90\x04\x00\x01\x02\x80"},
		{AppendSuback(nil, V311, UNSUBACK, 1, []Reason{NoSubscriptionExisted}, nil), "\xb0\x02\x00\x01"},
		{AppendSuback(nil, V5, UNSUBACK, 1, []Reason{NoSubscriptionExisted}, nil), "\xb0\x04\x00\x01\x00\x11"},
		{AppendDisconnect(nil, SessionTakenOver, nil), "\xe0\x02\x8e\x00"},
		{AppendPingresp(nil), "\xd0\x00"},
	} {
		if string(c.got) != c.want {
			t.Errorf("packet %d is %q, want %q", i, c.got, c.want)
		}
	}
}

// ledger is a Budget that notes what it was asked.
type ledger struct {
	lends, lent bool
	admitted    []int
	refusal     error
}

func (l *ledger) BorrowInput() bool { l.lent = l.lends; return l.lends }
func (l *ledger) ReturnInput()      { l.lent = false }
func (l *ledger) AdmitFrame(bytes int) error {
	l.admitted = append(l.admitted, bytes)
	return l.refusal
}

func TestPacketsMayBeSplitAnywhere(t *testing.T) {
	sizes := []int{0, 127, 128, smallBufferBytes - 3, smallBufferBytes, 1, 16384, largeBufferBytes - 4, 5, largeBufferBytes, 2}
	var stream string
	for i, size := range sizes {
		stream += packet(0x30, strings.Repeat(string(rune('a'+i)), size))
	}
	whole := func(r io.Reader) io.Reader { return r }
	for _, split := range []func(io.Reader) io.Reader{whole, iotest.OneByteReader, iotest.HalfReader, iotest.DataErrReader} {
		for lends, admitted := range map[bool][]int{true: {largeBufferBytes}, false: {smallBufferBytes, 16384, largeBufferBytes - 4, largeBufferBytes}} {
			budget := &ledger{lends: lends}
			d := Decoder{Source: split(strings.NewReader(stream)), Budget: budget, MaxPacketBytes: MaxPacketBytes}
			var p Packet
			for i, size := range sizes {
				if err := d.Next(&p); err != nil || string(p.Body) != strings.Repeat(string(rune('a'+i)), size) || p.Owned != slices.Contains(admitted, size) {
					t.Fatalf("packet %d has %d bytes (owned: %t), error %v", i, len(p.Body), p.Owned, err)
				}
			}
			if err := d.Next(&p); !errors.Is(err, io.EOF) || !d.Drained() || !slices.Equal(budget.admitted, admitted) {
				t.Errorf("at the end: %v, after admitting %v", err, budget.admitted)
			}
			if d.Release(); budget.lent || d.HeldBytes() != 0 {
				t.Error("a released decoder keeps a buffer")
			}
		}
	}
}

func TestNoMemoryIsTakenForAPacketThatIsRefused(t *testing.T) {
	full := errors.New("no memory")
	var p Packet
	d := Decoder{Source: strings.NewReader("\x30\xff\xff\xff\x7f"), Budget: &ledger{refusal: full}, MaxPacketBytes: MaxPacketBytes}
	if err := d.Next(&p); !errors.Is(err, full) || p.Body != nil {
		t.Errorf("got %v and %d bytes", err, len(p.Body))
	}
	d = Decoder{Source: iotest.OneByteReader(strings.NewReader(connect(V5, 0, strings.Repeat("x", 100)))), MaxPacketBytes: 100}
	err := d.Next(&p)
	if c, _ := ParseConnect(p.Body); err == nil || c.Version != V5 || len(p.Body) > versionBytes {
		t.Errorf("a large CONNECT gave %v, version %d and %d bytes", err, c.Version, len(p.Body))
	}
}

func TestAStreamMayEndOrPauseOnlyBetweenPackets(t *testing.T) {
	var p Packet
	for _, cut := range []string{"\x30", "\x30\x05ab", "\x30\xff\x7fab"} {
		if err := (&Decoder{Source: strings.NewReader(cut), MaxPacketBytes: MaxPacketBytes}).Next(&p); !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("%q: %v", cut, err)
		}
	}
	d := Decoder{Source: iotest.ErrReader(iotest.ErrTimeout), MaxPacketBytes: MaxPacketBytes}
	err := d.Next(&p)
	d.Release()
	d.Source = strings.NewReader("\xc0\x00\xe0\x00\x30")
	if !errors.Is(err, iotest.ErrTimeout) || d.Next(&p) != nil || p.Type != PINGREQ || !d.Ready() || d.Next(&p) != nil || d.Ready() || d.Drained() {
		t.Errorf("after %v, the decoder got to a %v", err, p.Type)
	}
}
