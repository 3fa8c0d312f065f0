package stomp

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
)

func decodeOne(text string, v Version) (*Frame, error) {
	d := NewDecoder(strings.NewReader(text), 2<<20)
	d.Version = v
	return d.Decode()
}

func encode(f *Frame, v Version) string {
	return string(AppendHead(nil, f, v)) + string(f.Body) + "\x00"
}

func TestValuesAreReadAsActiveMQReadsThem(t *testing.T) {
	for _, c := range []struct {
		version    Version
		line, want string
	}{
		{V10, `k: a\cb `, "a:b"},
		{V11, `k: a\r\n\\n `, " a\\r\n\\n "},
		{V12, `k:a\r\t:\`, "a\r\\t:\\"},
		{V12, "k:first\r\nk:second", "first"},
		{V12, "k:", ""},
	} {
		f, err := decodeOne("\r\n\nSEND\r\n"+c.line+"\r\n\r\nbody\x00", c.version)
		if err != nil || f.Get("k") != c.want || string(f.Body) != "body" {
			t.Errorf("%s %q: got %+v, %v, want %q", c.version, c.line, f, err, c.want)
		}
	}
}

func TestNamesAreEscapedLikeValues(t *testing.T) {
	for _, c := range []struct {
		version    Version
		line, name string
	}{
		{V10, `a\cb\\:v`, `a\cb\\`},
		{V11, `a\cb\\\n:v`, "a:b\\\n"},
		{V12, `a\cb\\\n\r:v`, "a:b\\\n\r"},
	} {
		text := "SEND\n" + c.line + "\n\n\x00"
		f, err := decodeOne(text, c.version)
		if err != nil || f.Get(c.name) != "v" || encode(f, c.version) != text {
			t.Errorf("%s %q: got %+v, %v, want the name %q", c.version, c.line, f, err, c.name)
		}
	}
}

func TestContentLengthOfAnAckCountsNothing(t *testing.T) {
	const ack = "ACK\ncontent-length:1000\n\n\x00"
	d := NewDecoder(strings.NewReader(ack+ack), 1<<20)
	for _, more := range []bool{true, false} {
		if f, err := d.Decode(); err != nil || len(f.Body) > 0 || d.Ready() != more {
			t.Fatalf("got %+v, %v, and Ready is %v", f, err, d.Ready())
		}
	}
}

func TestBadFramesNameTheirCause(t *testing.T) {
	for text, want := range map[string]string{
		"SEND\nk:v\x00":                                  "NUL byte comes before",
		"SEND\ncontent-length:-1\n\n\x00":                "not a number of bytes",
		"SEND\ncontent-length:1\n\né\x00":                "counts bytes, not characters",
		"SEND\ncontent-length:9223372036854775807\n\n":   "the limit is 2097152 bytes",
		"SEND\n\n" + strings.Repeat("x", 2<<20):          "the limit is 2097152 bytes",
		strings.Repeat("S", maxLineBytes+1):              "longer than 10240",
		"SEND\n" + strings.Repeat("k:v\n", maxHeaders+1): "more than 1000 headers",
		"SEND\nk:v\n":                  "unexpected EOF",
		"\x00\x00\x01\x50\x01ActiveMQ": "speaks OpenWire",
		"\x16\x03\x01":                 "speaks TLS",
		"\x10\x10\x00\x04MQTT":         "speaks MQTT",
		"AMQP\x00\x01\x00\x00":         "speaks AMQP",
		"GET / HTTP/1.1\r\n":           "speaks HTTP",
		"SEND\n" + strings.Repeat(longHeader, maxHeaders-1): "its headers take",
	} {
		if _, err := decodeOne(text, V12); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want %q", text, err, want)
		}
	}
}

var longHeader = "k:" + strings.Repeat("v", 10_000) + "\n"

func TestLargeFramesAskForMemoryBeforeTakingIt(t *testing.T) {
	body := func(n int) string { return strings.Repeat("x", n) + "\x00" }
	for _, c := range []struct {
		text string
		want []string
	}{
		{"SEND\n\n" + body(60_000), nil},
		{"SEND\ncontent-length:100000\n\n" + body(100_000), []string{"100028"}},
		{"SEND\n\n" + body(100_000), []string{"unsized"}},
		{"SEND\n\n" + body(3<<20), []string{"unsized", "8388608"}},
		{"SEND\n" + strings.Repeat(longHeader, 10) + "content-length:2000000\n\n" + body(2_000_000), []string{"unsized", "2100059"}},
	} {
		var asked []string
		in := strings.NewReader(c.text + c.text)
		d := NewDecoder(in, 8<<20)
		d.Budget = &Budget{
			FreeBytes: 64 << 10, UnsizedBytes: 1 << 20,
			Unsized: func() error { asked = append(asked, "unsized"); return nil },
			Sized:   func(n int) error { asked = append(asked, fmt.Sprint(n)); return nil },
		}
		if _, err := d.Decode(); err != nil || !slices.Equal(asked, c.want) {
			t.Errorf("%.30q asked for %v (%v), want %v", c.text, asked, err, c.want)
		}
		d.Budget.Unsized = func() error { return io.ErrNoProgress }
		d.Budget.Sized = func(int) error { return io.ErrNoProgress }
		if _, err := d.Decode(); c.want != nil && (!errors.Is(err, io.ErrNoProgress) || len(c.text)-in.Len() > 80<<10) {
			t.Errorf("%.30q, refused: got %v after %d bytes", c.text, err, len(c.text)-in.Len())
		}
	}
}
