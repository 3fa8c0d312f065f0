package broker

import (
	"regexp"
	"strings"

	"github.com/keelmq/keelmq/internal/codec/primitive"
	"github.com/keelmq/keelmq/internal/storage/record"
)

// validate refuses a message that some consumer could not be sent or could not read. Such a
// consumer would lose its connection at every try, and never get past the message.
// Every send passes through validate, whatever its protocol.
func (c *Core) validate(m *record.Message) error {
	if m.ID.Producer == (record.Handle{}) {
		return Refuse(MessageInvalid, "the message has no id")
	}
	wireBytes, err := checkHeaders(m)
	if err != nil {
		return err
	}
	if limit := c.cfg.MaxFrameBytes - dispatchSlack; wireBytes > limit {
		return Refuse(MessageInvalid, "the message is too large: it takes %d bytes, and the limit is %d; raise max-frame-size", wireBytes, limit)
	}
	if err := checkProperties(m.Properties); err != nil {
		return err
	}
	if m.Destination == schedulerManagement {
		return c.validateScheduleRequest(m)
	}
	return c.checkBrokerProperties(m)
}

// dispatchSlack is what a message must leave free in an OpenWire frame. Its dispatch
// is larger than its send, and larger again as a dead letter.
const dispatchSlack = 16 << 10

// checkHeaders also returns the size of the message in OpenWire, where some characters take more bytes.
func checkHeaders(m *record.Message) (wireBytes int64, err error) {
	var external record.External
	if m.External != nil {
		external = *m.External
	}
	// The producer's id is written twice.
	size := m.Bytes() + len(m.ID.Producer.Connection)
	for _, text := range [...]string{
		m.CorrelationID, m.Type, m.GroupID, m.UserID, m.ID.Text, m.ID.Producer.Connection,
		m.ReplyTo.Name, m.OriginalDestination.Name, external.URL, external.MIMEType,
	} {
		if len(text) > MaxHeaderBytes {
			return 0, Refuse(MessageInvalid, "a header of the message is %d bytes long, and the limit is %d", len(text), MaxHeaderBytes)
		}
		encodedBytes, err := javaTextBytes(text)
		if err != nil {
			return 0, Refuse(MessageInvalid, "a header of the message cannot be sent: %v", err)
		}
		size += encodedBytes - len(text)
	}
	for _, d := range [...]record.Destination{m.ReplyTo, m.OriginalDestination} {
		if d.IsZero() {
			continue
		}
		if err := checkReadable(MessageInvalid, d); err != nil {
			return 0, err
		}
	}
	return int64(size), checkReadable(DestinationInvalid, m.Destination)
}

func javaTextBytes(text string) (int, error) {
	if primitive.IsASCII(text) {
		return len(text), nil
	}
	encoded, err := primitive.AppendUTF(nil, text)
	return len(encoded), err
}

func checkProperties(encoded []byte) error {
	if len(encoded) > MaxPropertiesBytes {
		return Refuse(MessageInvalid, "the message's properties take %d bytes, and the limit is %d: move the data to the body", len(encoded), MaxPropertiesBytes)
	}
	if err := primitive.Check(encoded); err != nil {
		return Refuse(MessageInvalid, "the message's properties cannot be read: %v", err)
	}
	// Neither Java nor Go could send such a message on.
	if unnamed, _ := primitive.Lookup(encoded, ""); unnamed.Kind() != primitive.KindNull { // Check found no error
		return Refuse(MessageInvalid, "a property has no name: give it one, or leave it out")
	}
	return nil
}

// badOptions matches a name whose options Java cannot decode, since they have a % without two hexadecimal digits.
var badOptions = regexp.MustCompile(`(?s)\?.*%[[:xdigit:]]?([^[:xdigit:]]|$)`)

// checkReadable refuses a destination at which Java's client throws while it decodes a frame.
func checkReadable(code Code, d record.Destination) error {
	if _, err := javaTextBytes(d.Name); err != nil {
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

// trimAsJava removes control characters too.
func trimAsJava(s string) string { return strings.TrimFunc(s, func(r rune) bool { return r <= ' ' }) }
