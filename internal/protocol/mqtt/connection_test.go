package mqtt_test

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/packets"

	"github.com/keelmq/keelmq/internal/testkit/mqtttest"
	"github.com/keelmq/keelmq/internal/testkit/testcert"
)

func TestConnackAnnouncesTheLimits(t *testing.T) {
	b := newBroker(t)
	ps := b.client().Connack.Properties
	b.equal([]any{*ps.ReceiveMaximum, *ps.TopicAliasMaximum, *ps.MaximumPacketSize, ps.ServerKeepAlive == nil}, []any{uint16(1024), uint16(64), uint32(2 << 20), true})
	b.equal(b.connect(packets.Connect{ClientID: ps.AssignedClientID + "x"}).Connack.Properties.AssignedClientID, "")
}

func TestARefusedConnectGetsItsCodeInEachVersion(t *testing.T) {
	b := newBroker(t)
	b.ok(b.jms("?jms.clientID=java").Ping(t.Context()))
	for _, c := range []struct {
		connect     packets.Connect
		five, three byte
		text        string
	}{
		{packets.Connect{Password: []byte("wrong")}, 0x86, 4, "password"},
		{packets.Connect{ClientID: strings.Repeat("x", 1025)}, 0x85, 2, "the limit is 1024"},
		{packets.Connect{ClientID: "java"}, 0x85, 2, "in use"},
		{packets.Connect{Username: sensor, WillTopic: "closed"}, 0x87, 5, "may not write"},
		{packets.Connect{WillTopic: "$SYS/x"}, 0x90, 5, "reserved"},
		{packets.Connect{WillTopic: "a/#"}, 0x90, 5, "wildcard"},
	} {
		client, err := b.try(c.connect)
		b.refused(err, c.five, c.text)
		b.ends(client)
		for _, c.connect.ProtocolVersion = range []byte{3, 4} {
			client, err = b.try(c.connect)
			b.refused(err, c.three, "")
			b.ends(client)
		}
	}
	_, err := b.try(packets.Connect{WillTopic: "t", WillMessage: make([]byte, 20_000)})
	b.refused(err, 0x95, "the limit is 16384")
	_, err = b.try(packets.Connect{Properties: &packets.Properties{MaximumPacketSize: new(uint32(10))}})
	b.refused(err, 0x83, "")
	anonymous, err := mqtttest.Dial(b.MQTTAddr(), &packets.Connect{ProtocolVersion: 5})
	b.refused(err, 0x87, "")
	b.ends(anonymous)
}

// exchange sends raw bytes on a new socket, and returns all that the broker writes before it hangs up.
func (b *broker) exchange(input string) string {
	socket := must(net.Dial("tcp", b.MQTTAddr()))
	defer socket.Close()
	b.ok(socket.SetDeadline(time.Now().Add(patience)))
	must(io.WriteString(socket, input))
	return string(must(io.ReadAll(socket)))
}

func hello(version byte, password string) string {
	body := "\x00\x04MQTT" + string([]byte{version}) + "\xc2\x00\x00" + strings.Repeat("\x00", int(version)-4) + "\x00\x01c\x00\x05admin\x00\x06" + password
	return "\x10" + counted(body)
}

// counted puts its length before a text of under 128 bytes.
func counted(text string) string { return string([]byte{byte(len(text))}) + text }

func TestPacketsBehindAConnectWaitForItsOutcome(t *testing.T) {
	b := newBroker(t)
	watcher := b.subscriber("t")
	b.equal(b.exchange(hello(4, "wrong!")+"\x30\x04\x00\x01tA"), "\x20\x02\x00\x04")
	b.equal(b.exchange(hello(4, password)+"\x30\x04\x00\x01tB\xc0\x00\xe0\x00"), "\x20\x02\x00\x00\xd0\x00")
	b.gets(watcher, "B")
	answers := b.exchange(hello(5, password) + "\x00\x00")
	b.equal([]byte{answers[0], answers[3], answers[2+answers[1]]}, []byte{0x20, 0, 0xE0})
	// MQTT 3.1.1 has no return code for a malformed CONNECT.
	b.equal(b.exchange(strings.Replace(hello(4, password), "\xc2", "\xc3", 1)), "")
	b.equal(b.exchange("\xc0\x00"), "")
	b.equal(b.exchange("CONNECT\n\n\x00"), "")
}

func TestAFaultClosesItsConnectionWithAReasonAndTheWill(t *testing.T) {
	b := newBroker(t)
	watcher := b.subscriber("will")
	for fault, code := range map[string]byte{
		"\x36\x06\x00\x01t\x00\x01\x00":              0x81,
		"\x30\xff\xff\xff\x7f":                       0x95,
		"\x30\x07\x00\x01t\x03\x23\x00\x41":          0x94,
		"\x30\x06\x00\x00\x03\x23\x00\x02":           0x82,
		"\x82\x10\x00\x01\x00\x00\x0a$share/g/t\x04": 0x82,
		"\xf0\x00":                             0x82,
		"\xe0\x07\x00\x05\x11\x00\x00\x00\x01": 0x82,
		"\x10\x0d\x00\x04MQTT\x05\x02\x00\x00\x00\x00\x00": 0x82,
	} {
		c := b.connect(packets.Connect{WillTopic: "will", WillMessage: []byte(fault)})
		must(c.Write(append(must(c.Encode(numbered(1, message("t", "before", 1)))), fault...)))
		b.ends(c, "PUBACK 1", fmt.Sprintf("DISCONNECT %#02x", code))
		b.gets(watcher, fault)
	}
}

func TestSilenceEndsAConnectionWithItsReason(t *testing.T) {
	b := newBroker(t)
	began := time.Now()
	b.ends(b.connect(packets.Connect{KeepAlive: 1}), "DISCONNECT 0x8d")
	b.equal(time.Since(began) >= 1500*time.Millisecond, true)
}

func TestOnlyANormalDisconnectCancelsTheWill(t *testing.T) {
	b := newBroker(t)
	watcher := b.subscriber("will")
	// Paho leaves most of a will's properties out, so this CONNECT is written by hand.
	const properties = "\x18\x00\x00\x00\x00" + "\x26\x00\x01b\x00\x011" + "\x03\x00\x01t" + "\x26\x00\x01a\x00\x012"
	for _, code := range []string{"\x00", "\x04", "\x80"} {
		body := "\x00\x04MQTT\x05\xc6\x00\x00\x00\x00\x00" + counted(properties) + "\x00\x04will\x00\x01" + code + "\x00\x05admin\x00\x06" + password
		b.exchange("\x10" + counted(body) + "\xe0\x01" + code)
	}
	b.equal(*b.gets(watcher, "\x04", "\x80").Properties, packets.Properties{ContentType: "t", User: []packets.User{{Key: "b", Value: "1"}, {Key: "a", Value: "2"}}})
}

func TestADisconnectCanEndAStoredSession(t *testing.T) {
	b := newBroker(t)
	c := b.connect(lasting("device"))
	b.ok(c.Post(&packets.Disconnect{Properties: &packets.Properties{SessionExpiryInterval: new(uint32(0))}}))
	b.ends(c)
	b.equal(b.connect(lasting("device")).Connack.SessionPresent, false)
}

func TestAClientCertificateLogsIn(t *testing.T) {
	authority := testcert.Authority(t)
	own := authority.Issue(t, "localhost")
	b := newBroker(t, "  - {name: meter, certificate: meter.example, groups: [sensors]}", fmt.Sprintf("tls: {cert: %q, key: %q, client-ca: %q}", own.CertFile, own.KeyFile, authority.CertFile))
	logIn := func(name string) (*mqtttest.Client, error) {
		c, err := mqtttest.Connect(must(tls.Dial("tcp", b.MQTTAddr(), authority.Client(authority.Issue(t, name)))), &packets.Connect{ProtocolVersion: 5})
		t.Cleanup(func() { c.Close() })
		return c, err
	}
	c, err := logIn("meter.example")
	b.ok(errors.Join(err, c.Subscribe("open/t", 1), c.Publish(message("open/t", "mine", 1))))
	b.gets(c, "mine")
	b.refused(c.Publish(message("closed", "", 1)), 0x87, `"meter" may not write`)
	_, err = logIn("stranger.example")
	b.refused(err, 0x87, "")
}

func TestFormat1ServesWhatItCanStore(t *testing.T) {
	b := newBrokerInFormat1(t)
	c := b.subscriber("t")
	b.refused(c.Publish(with(packets.Properties{ContentType: "x"}, message("t", "properties", 1))), 0x83, "keelmq upgrade")
	b.ok(c.Publish(message("t", "plain", 2)))
	b.gets(c, "plain")
	_, err := b.try(lasting("device"))
	b.refused(err, 0x83, "keelmq upgrade")
}

func TestAConnectThatIsRefusedForItsWillTakesNothingOver(t *testing.T) {
	b := newBroker(t)
	watcher := b.subscriber("open/#")
	first := b.connect(packets.Connect{ClientID: "d", Username: sensor, WillTopic: "open/will", WillMessage: []byte("gone")})
	_, err := b.try(packets.Connect{ClientID: "d", Username: sensor, WillTopic: "closed", WillMessage: []byte("gone")})
	b.refused(err, 0x87, "may not write")
	b.ok(first.Publish(message("open/state", "still here", 1)))
	b.gets(watcher, "still here")
	b.connect(packets.Connect{ClientID: "d", Username: sensor, WillTopic: "open/will", WillMessage: []byte("gone")})
	b.ends(first, "DISCONNECT 0x8e")
}
