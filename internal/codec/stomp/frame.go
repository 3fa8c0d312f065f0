// Package stomp reads and writes the frames of STOMP 1.0 to 1.2, in ActiveMQ's dialect.
//
//	COMMAND
//	name:value
//
//	body, ended by a NUL byte
package stomp

import "strings"

// Version is a version of the protocol, which decides how headers are escaped.
type Version uint8

// The versions, oldest first.
const (
	V10 Version = iota
	V11
	V12
)

func (v Version) String() string { return [...]string{"1.0", "1.1", "1.2"}[v] }

// Negotiate returns the highest version in an accept-version header, if it names one of ours.
func Negotiate(accepted string) (best Version, ok bool) {
	for text := range strings.SplitSeq(accepted, ",") {
		for v := best; v <= V12; v++ {
			if strings.TrimSpace(text) == v.String() {
				best, ok = v, true
			}
		}
	}
	return best, ok
}

// Frame is one command.
type Frame struct {
	Command string
	// Headers is in the order of the wire. Of those with one name, the first counts.
	Headers []Header
	// Literal is the headers of a CONNECT or STOMP frame, with their values exactly as they came.
	Literal []Header
	// LacksColon is set if a header line had no colon. As in ActiveMQ, the line is a name with an empty value.
	LacksColon bool
	Body       []byte
}

// Header is a name and its value, not escaped.
type Header struct{ Name, Value string }

// ContentLength is the header that lets a body hold NUL bytes.
const ContentLength = "content-length"

// isCounted reports whether content-length counts the body of a command. Some clients
// copy a message's headers to its ACK, which then has a content-length and no body.
func isCounted(command string) bool {
	return command == "SEND" || command == "MESSAGE" || command == "ERROR"
}

// Lookup returns a header's value, and whether the frame has it.
func (f *Frame) Lookup(name string) (string, bool) {
	for _, h := range f.Headers {
		if h.Name == name {
			return h.Value, true
		}
	}
	return "", false
}

// Get returns a header's value, or "".
func (f *Frame) Get(name string) string {
	value, _ := f.Lookup(name)
	return value
}

// Add appends a header.
func (f *Frame) Add(name, value string) { f.Headers = append(f.Headers, Header{name, value}) }

// No version can carry NUL in a header, and 1.0 cannot carry a line break. Such
// text is altered, since it would otherwise end the header and start another.
var (
	escapers = [...]*strings.Replacer{
		V10: strings.NewReplacer("\x00", "\uFFFD", "\n", `\n`, "\r", `\r`),
		V11: strings.NewReplacer("\x00", "\uFFFD", "\n", `\n`, `\`, `\\`, ":", `\c`),
		V12: strings.NewReplacer("\x00", "\uFFFD", "\n", `\n`, `\`, `\\`, ":", `\c`, "\r", `\r`),
	}
	// A name is escaped like a value, except that even in 1.0 it cannot hold a colon.
	nameEscapers = [...]*strings.Replacer{
		V10: strings.NewReplacer("\x00", "\uFFFD", "\n", `\n`, ":", `\c`, "\r", `\r`),
		V11: escapers[V11],
		V12: escapers[V12],
	}

	// ActiveMQ decodes escapes in 1.0 too, and leaves unknown ones as they are.
	unescaper   = strings.NewReplacer(`\\`, `\`, `\n`, "\n", `\c`, ":")
	unescaper12 = strings.NewReplacer(`\\`, `\`, `\n`, "\n", `\c`, ":", `\r`, "\r")
)

// AppendHead appends all of a frame that comes before its body. The caller
// follows it with the body and a NUL byte.
func AppendHead(dst []byte, f *Frame, v Version) []byte {
	if f.Command == "CONNECTED" {
		v = V10
	}
	dst = append(append(dst, f.Command...), '\n')
	for _, h := range f.Headers {
		dst = append(append(dst, nameEscapers[v].Replace(h.Name)...), ':')
		dst = append(append(dst, escapers[v].Replace(h.Value)...), '\n')
	}
	return append(dst, '\n')
}

// Unescape returns the value that a header has in a version.
func Unescape(value string, v Version) string {
	if v == V10 {
		value = strings.Trim(value, " \t")
	}
	switch {
	case !strings.Contains(value, `\`):
		return value
	case v == V12:
		return unescaper12.Replace(value)
	}
	return unescaper.Replace(value)
}
