package model

import (
	"strings"
	"testing"

	"github.com/keelmq/keelmq/internal/codec/primitive"
)

func TestMQTTNamesFollowActiveMQ(t *testing.T) {
	for name, want := range map[string]string{
		"a/b": "a.b", "v1.2/heat": "v1/2.heat", "/a/": ".a.", "/": ".", "*/>": "+.#", "a*b>c": "a+b#c", "$app/x": "$app.x",
		"100%/a b": "100%.a b", "a,b": "a*2Cb", "a?b=%": "a*3Fb=%", " a /\u00a0": "*20a*20.*C2*A0", "é/\ufffd": "é.\ufffd",
	} {
		if d, err := MQTTTopic(name); err != nil || d != (Destination{Topic, want}) || MQTTName(d) != name {
			t.Errorf("%q is %v, %v, and comes back as %q; want %q", name, d, err, MQTTName(d), want)
		}
	}
}

func TestBadMQTTNamesAreRefused(t *testing.T) {
	for _, name := range []string{
		"", "a/+", "a#", "a\x00", "a\nb", "\u0085", "\uffff", "\xff", "$SYS", "$SYS/x", "$share/g/x", "ActiveMQ/Advisory/Queue", "ActiveMQ/Statistics/Broker",
		strings.Repeat("x", MaxNameBytes+1), strings.Repeat(",", MaxNameBytes/2),
	} {
		if _, err := MQTTTopic(name); CodeOf(err) != DestinationInvalid {
			t.Errorf("topic %.40q: %v", name, err)
		}
	}
	for _, filter := range []string{"", "a/#/b", "#/", "a#", "a/+b", "ActiveMQ/Advisory/#", "$share/g", "$share//a", "$share/+/a", "$share/g/"} {
		_, rest, err := CutMQTTShare(filter)
		if err == nil {
			_, err = MQTTFilter(rest)
		}
		if CodeOf(err) != DestinationInvalid {
			t.Errorf("filter %q: %v", filter, err)
		}
	}
}

func TestJMSNamesReachMQTTAsValidNames(t *testing.T) {
	for name, want := range map[string]string{
		"a*b.c": "a%2Ab/c", "a.>": "a/%3E", "a*2Fb": "a%2A2Fb", "*24SYS": "%2A24SYS", "a\x00": "a%00", "\xed\xa0\x80": "%ED%A0%80", "a*0A": "a%2A0A", "a\u0085b": "a%C2%85b",
		"a*2Cb.c*d.": "a,b/c%2Ad/",
	} {
		if got := MQTTName(Destination{Topic, name}); got != want {
			t.Errorf("%q is %q, want %q", name, got, want)
		}
	}
}

// specMatches is section 4.7 of the MQTT specification.
func specMatches(filter, name string) bool {
	if name[0] == '$' && (filter[0] == '+' || filter[0] == '#') {
		return false
	}
	want, got := strings.Split(filter, "/"), strings.Split(name, "/")
	for i, level := range want {
		if level == "#" {
			return true
		}
		if i >= len(got) || level != "+" && level != got[i] {
			return false
		}
	}
	return len(want) == len(got)
}

func FuzzMQTTNames(f *testing.F) {
	texts := []string{"a", "a/", "/a", "a/#", "#", "+", "+/+", "a /#", "a ", "$a/b", "$a/#", "a,b", "a?%", "*", ">", "a.b", "a/b", "queue:..a", ",/+"}
	for _, filter := range texts {
		for _, name := range texts {
			f.Add(filter, name)
		}
	}
	f.Fuzz(func(t *testing.T, filter, name string) {
		if shown := MQTTName(Destination{Topic, name}); !IsMQTTText(shown) || strings.ContainsAny(shown, "+#") {
			t.Fatalf("the JMS name %q is shown as %q", name, shown)
		}
		topic, err := MQTTTopic(name)
		if err != nil {
			return
		}
		if CheckSingle(topic) != nil || CheckReadable(Refused, topic) != nil || TrimName(topic.Name) != topic.Name || MQTTName(topic) != name {
			t.Fatalf("%q became %q", name, topic.Name)
		}
		if pattern, err := MQTTFilter(filter); err == nil && (MQTTFilterText(pattern) != filter || MQTTMatches(pattern, topic) != specMatches(filter, name)) {
			t.Fatalf("the filter %q became %q, and matches %q: %t", filter, pattern.Name, name, MQTTMatches(pattern, topic))
		}
	})
}

func TestMQTTFiltersDoNotGetAdvisories(t *testing.T) {
	for _, filter := range []string{"#", "+/+/+", "ActiveMQ/#"} {
		if pattern, _ := MQTTFilter(filter); MQTTMatches(pattern, AdvisoryTopic("Queue")) {
			t.Errorf("%s gets advisories", filter)
		}
	}
}

func TestEveryProtocolCanSetQoSAndRetain(t *testing.T) {
	for qos := range ExactlyOnce + 1 {
		m := WithProperties(&Message{Header: Header{Properties: PublishProperties(qos)}}, primitive.Map{RetainProperty: primitive.Bool(true)})
		if plain := (&Header{Properties: PublishProperties(qos)}); QoSOf(plain) != qos || AsksToRetain(plain) || QoSOf(&m.Header) != qos || !AsksToRetain(&m.Header) {
			t.Errorf("QoS %d came back as %d and %d, or the retain flag was misread", qos, QoSOf(plain), QoSOf(&m.Header))
		}
	}
	text := WithProperties(&Message{}, primitive.Map{QoSProperty: primitive.String("0"), RetainProperty: primitive.String("TRUE")})
	if QoSOf(&text.Header) != AtMostOnce || !AsksToRetain(&text.Header) {
		t.Error("the flags were not read from text")
	}
	odd := WithProperties(&Message{Header: Header{Persistent: true}}, primitive.Map{QoSProperty: primitive.Int(7), RetainedProperty: primitive.Bool(true)})
	if QoSOf(&odd.Header) != ExactlyOnce || AsksToRetain(&odd.Header) || QoSOf(&Header{}) != AtLeastOnce {
		t.Error("a message without valid flags did not get the defaults")
	}
}
