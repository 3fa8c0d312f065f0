package model

import (
	"encoding/hex"
	"strings"
	"unicode"
	"unicode/utf8"
)

// An MQTT topic is a JMS topic with three pairs of characters swapped, as in ActiveMQ: "/" and ".", "+" and "*", "#" and ">".
//
// JMS also gives a meaning to ",", "?" and the spaces around a name, which are plain text in MQTT. Each byte of those is
// written as "*" and two hexadecimal digits. MQTT forbids "+" within a level, so no other MQTT name has a "*" there.
// The spaces at the ends of every level are escaped, since the filter "a /#" must match the name "a ".

const mqttEscape = '*'

// mqttSwap is its own inverse.
func mqttSwap(c byte) byte {
	switch c {
	case '/':
		return '.'
	case '.':
		return '/'
	case '+':
		return '*'
	case '*':
		return '+'
	case '#':
		return '>'
	case '>':
		return '#'
	}
	return c
}

func appendSwapped(dst []byte, text string) []byte {
	for i := range len(text) {
		dst = append(dst, mqttSwap(text[i]))
	}
	return dst
}

// MQTTTopic returns the destination of a topic name that a client publishes to.
func MQTTTopic(name string) (Destination, error) {
	d, err := MQTTResponseTopic(name)
	if first, _, _ := strings.Cut(name, "/"); err == nil && (first == "$SYS" || first == "$share" || IsAdvisory(d) || IsService(d)) {
		return Destination{}, Refuse(DestinationInvalid, "the topic %.200q is reserved for the broker: publish to another", name)
	}
	return d, err
}

// MQTTResponseTopic is MQTTTopic for a name that may be reserved.
func MQTTResponseTopic(name string) (Destination, error) {
	if strings.ContainsAny(name, "+#") {
		return Destination{}, Refuse(DestinationInvalid, "the topic %.200q has a wildcard, which only a filter may have", name)
	}
	return mqttDestination("topic", name)
}

// MQTTFilter returns the name or pattern of a topic filter. Use MQTTMatches with it.
func MQTTFilter(filter string) (Destination, error) {
	for rest, more := filter, true; more; {
		var level string
		if level, rest, more = strings.Cut(rest, "/"); len(level) > 1 && strings.ContainsAny(level, "+#") || level == "#" && more {
			return Destination{}, Refuse(DestinationInvalid, "in the filter %.200q, + must be a whole level, and # the whole last level", filter)
		}
	}
	d, err := mqttDestination("filter", filter)
	if err == nil && IsAdvisory(d) {
		return Destination{}, Refuse(DestinationInvalid, "the filter %.200q is for advisories, which MQTT cannot carry: use OpenWire or STOMP", filter)
	}
	return d, err
}

// CutMQTTShare splits "$share/group/filter". The group is empty for a filter that is not shared.
func CutMQTTShare(filter string) (group, rest string, err error) {
	shared, ok := strings.CutPrefix(filter, "$share/")
	if !ok {
		return "", filter, nil
	}
	if group, rest, _ = strings.Cut(shared, "/"); group == "" || rest == "" || strings.ContainsAny(group, "+#") {
		return "", "", Refuse(DestinationInvalid, "the shared subscription %.200q must be $share/GROUP/FILTER, with no wildcard in the group", filter)
	}
	return group, rest, CheckName(DestinationInvalid, "the shared subscription's group", group)
}

func mqttDestination(what, text string) (Destination, error) {
	switch {
	case text == "":
		return Destination{}, Refuse(DestinationInvalid, "the %s is empty", what)
	case !IsMQTTText(text):
		return Destination{}, Refuse(DestinationInvalid, "the %s %.200q must be UTF-8 without control characters or non-characters", what, text)
	}
	name := escapeMQTT(text)
	if len(name) > MaxNameBytes {
		return Destination{}, Refuse(DestinationInvalid, "the %s takes %d bytes, and the limit is %d", what, len(name), MaxNameBytes)
	}
	return Destination{Kind: Topic, Name: name}, nil
}

// IsMQTTText reports whether every MQTT client accepts a string. The specification lets a client hang up at a control
// character or a non-character, and Mosquitto's library does. A stored message with one would block its session for ever.
func IsMQTTText(text string) bool {
	for i := range len(text) {
		if c := text[i]; c < ' ' || c > '~' {
			return utf8.ValidString(text[i:]) && !strings.ContainsFunc(text[i:], IsBarredFromMQTT)
		}
	}
	return true
}

// IsBarredFromMQTT reports whether IsMQTTText refuses a character.
func IsBarredFromMQTT(r rune) bool {
	return unicode.IsControl(r) || unicode.Is(unicode.Noncharacter_Code_Point, r)
}

func escapeMQTT(text string) string {
	name := make([]byte, 0, 128)
	levelStart := true
	for i, r := range text {
		end := i + utf8.RuneLen(r)
		if outer := levelStart || end == len(text) || text[end] == '/'; r == ',' || r == '?' || outer && isTrimmed(r) {
			for _, c := range []byte(text[i:end]) {
				name = append(name, mqttEscape, upperHex[c>>4], upperHex[c&15])
			}
		} else {
			name = appendSwapped(name, text[i:end])
		}
		levelStart = r == '/'
	}
	return string(name)
}

const upperHex = "0123456789ABCDEF"

// MQTTName returns the name under which MQTT clients see a topic.
func MQTTName(topic Destination) string { return string(AppendMQTTName(nil, topic)) }

// AppendMQTTName appends MQTTName. Another protocol can name a topic with characters that MQTT forbids in a name. Those
// are written as in a URL, so a wildcard subscriber gets the message under a valid name.
func AppendMQTTName(dst []byte, topic Destination) []byte {
	name := topic.Name
	if strings.IndexByte(name, '*') < 0 && strings.IndexByte(name, '>') < 0 && IsMQTTText(name) {
		return appendSwapped(dst, name)
	}
	// Each level is judged by itself, so that the name still matches a filter that spells out the other levels.
	for level := range strings.SplitSeq(name, ".") {
		dst = append(appendMQTTLevel(dst, level), '/')
	}
	return dst[:len(dst)-1]
}

func appendMQTTLevel(dst []byte, name string) []byte {
	if text, ok := unescapeMQTT(name); ok && !strings.ContainsAny(text, "+#") {
		return append(dst, text...)
	}
	for len(name) > 0 {
		r, size := utf8.DecodeRuneInString(name)
		if r == '*' || r == '>' || !IsMQTTText(name[:size]) {
			for _, c := range []byte(name[:size]) {
				dst = append(dst, '%', upperHex[c>>4], upperHex[c&15])
			}
		} else {
			dst = appendSwapped(dst, name[:size])
		}
		name = name[size:]
	}
	return dst
}

// MQTTFilterText reverses MQTTFilter.
func MQTTFilterText(filter Destination) string {
	if text, ok := unescapeMQTT(filter.Name); ok {
		return text
	}
	return string(appendSwapped(nil, filter.Name))
}

// unescapeMQTT is ok only for a name that escapeMQTT can return. Otherwise a JMS client could publish to "a*2Fb",
// and its message would seem to come from "a/b".
func unescapeMQTT(name string) (text string, ok bool) {
	out := make([]byte, 0, len(name))
	for i := 0; i < len(name); i++ {
		if name[i] == mqttEscape && i+2 < len(name) {
			if decoded, err := hex.AppendDecode(out, []byte(name[i+1:i+3])); err == nil {
				out, i = decoded, i+2
				continue
			}
		}
		out = append(out, mqttSwap(name[i]))
	}
	text = string(out)
	return text, IsMQTTText(text) && escapeMQTT(text) == name
}

// MQTTHides reports whether a topic is kept from an MQTT subscription whose filter matches it. A filter that
// starts with a wildcard does not get the topics that start with "$", and no filter gets advisories.
func MQTTHides(filter, topic Destination) bool {
	return IsAdvisory(topic) || strings.HasPrefix(topic.Name, "$") && !strings.HasPrefix(filter.Name, "$")
}

// MQTTMatches reports whether an MQTT subscription gets a topic's messages.
func MQTTMatches(filter, topic Destination) bool {
	return Matches(filter, topic) && !MQTTHides(filter, topic)
}
