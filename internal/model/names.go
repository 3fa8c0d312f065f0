package model

import (
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/keelmq/keelmq/internal/codec/primitive"
)

// Limits on the parts of a message or a request, set above real use.
const (
	// MaxNameBytes bounds a destination, a client id and a subscription's name.
	MaxNameBytes = 1024
	// MaxMembers bounds a composite destination.
	MaxMembers = 256
	// MaxHeaderBytes bounds each text header, so that every OpenWire encoding can carry it.
	MaxHeaderBytes = 16_000
	// MaxPropertiesBytes bounds a message's encoded properties.
	MaxPropertiesBytes = 1 << 20
)

// CheckName refuses a name that is too long.
func CheckName(code Code, what, name string) error {
	if len(name) > MaxNameBytes {
		return Refuse(code, "%s is %d bytes long, and the limit is %d", what, len(name), MaxNameBytes)
	}
	return nil
}

// ParseDestination reads a name with an optional prefix such as "topic://".
// A name without a prefix is of the given kind.
func ParseDestination(text string, kind DestinationKind) Destination {
	text = strings.TrimSpace(text)
	for k := Queue; k <= TempTopic; k++ {
		if name, ok := strings.CutPrefix(text, k.Prefix()); ok {
			return Destination{Kind: k, Name: name}
		}
	}
	return Destination{Kind: kind, Name: text}
}

var stompPrefix = regexp.MustCompile(`(^|,)\s*/(?:(queue|topic)|(?:remote-)?(temp-queue|temp-topic))/`)

// RespellSTOMP turns STOMP's spelling of a destination that a person has typed into the usual one: "/topic/prices"
// becomes "topic://prices", in each member of a composite. A name that came over the wire must stay as it is.
func RespellSTOMP(text string) string { return stompPrefix.ReplaceAllString(text, "$1$2$3://") }

// AppendMembers appends the distinct members of a composite destination, or else d itself.
func AppendMembers(members []Destination, d Destination) ([]Destination, error) {
	if strings.IndexByte(d.Name, ',') < 0 {
		if d.IsZero() || d.Name == "" {
			return nil, Refuse(DestinationInvalid, "the destination has no name")
		}
		return append(members, d), CheckName(DestinationInvalid, "the destination's name", d.Name)
	}
	if len(d.Name) > MaxHeaderBytes || strings.Count(d.Name, ",") >= MaxMembers {
		return nil, Refuse(DestinationInvalid, "a composite destination may have %d members and %d bytes", MaxMembers, MaxHeaderBytes)
	}
	for text := range strings.SplitSeq(d.Name, ",") {
		member := ParseDestination(text, d.Kind)
		if err := CheckName(DestinationInvalid, "a destination's name", member.Name); err != nil {
			return nil, err
		}
		if member.Name != "" && !slices.Contains(members, member) {
			members = append(members, member)
		}
	}
	if len(members) == 0 {
		return nil, Refuse(DestinationInvalid, "the composite destination %q has no members", d.Name)
	}
	return members, nil
}

// OnlyTemporary reports whether a valid destination is temporary, or a composite of temporary ones.
func OnlyTemporary(d Destination) bool {
	var space [1]Destination
	members, _ := AppendMembers(space[:0], d)
	return !slices.ContainsFunc(members, func(member Destination) bool { return !member.IsTemporary() })
}

// CheckSingle refuses a name that stands for several destinations, for a temporary one, or for the broker.
func CheckSingle(name Destination) error {
	if strings.Contains(name.Name, ",") || HasWildcard(name) || name.IsTemporary() || IsService(name) || IsAdvisory(name) {
		return Refuse(DestinationInvalid, "%s is not one ordinary queue or topic", name)
	}
	_, err := AppendMembers(nil, name)
	return err
}

// badOptions matches a name whose options Java cannot decode, since they have a % without two hexadecimal digits.
var badOptions = regexp.MustCompile(`(?s)\?.*%[[:xdigit:]]?([^[:xdigit:]]|$)`)

// CheckReadable refuses a destination at which Java's client throws while it decodes a frame.
func CheckReadable(code Code, d Destination) error {
	if _, err := JavaTextBytes(d.Name); err != nil {
		return Refuse(code, "the name of the destination %.200q cannot be sent: %v", d.Name, err)
	}
	if strings.Contains(d.Name, "?") && badOptions.MatchString(d.Name) {
		return Refuse(code, "Java takes what follows ? in the destination %.200q for options, and cannot read them: write %% as %%25", d.Name)
	}
	named := false
	for member := range strings.SplitSeq(d.Name, ",") {
		if strings.TrimSpace(member) == "" {
			continue
		}
		member, _, _ = strings.Cut(member, "?")
		if named = trimAsJava(ParseDestination(trimAsJava(member), d.Kind).Name) != ""; !named {
			break
		}
	}
	if !named {
		return Refuse(code, "the destination %.200q, or one of its members, has no name", d.Name)
	}
	return nil
}

// TrimName removes from the ends of a name what any client would: Java removes control characters, and Go all of Unicode's spaces.
func TrimName(s string) string { return strings.TrimFunc(s, isTrimmed) }

func isTrimmed(r rune) bool { return r <= ' ' || unicode.IsSpace(r) }

// trimAsJava removes control characters too.
func trimAsJava(s string) string { return strings.TrimFunc(s, func(r rune) bool { return r <= ' ' }) }

// JavaTextBytes returns the size of a text in Java's modified UTF-8.
func JavaTextBytes(text string) (int, error) {
	if primitive.IsASCII(text) {
		return len(text), nil
	}
	encoded, err := primitive.AppendUTF(nil, text)
	return len(encoded), err
}
