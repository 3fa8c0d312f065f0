package stomp

import (
	"bytes"
	"errors"
	"io"
	"reflect"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/keelmq/keelmq/internal/testkit/testheap"
)

// counting counts the reads of a stream.
type counting struct {
	io.Reader
	reads int
}

func (c *counting) Read(p []byte) (int, error) {
	c.reads++
	return c.Reader.Read(p)
}

func FuzzDecoder(f *testing.F) {
	for _, seed := range []string{
		"CONNECT\naccept-version:1.2\n\n\x00\nSEND\r\na:b\\c\\\r\ncontent-length:2\r\n\r\n\x00x\x00ACK\nid:1\n\n\x00SEND\n\nhal",
		"A\n\n\x00B\n content-length : 1 \n\nx\x00C\ncontent-length:3\n\n\x00",
		"SEND\nk:\\r\\n\\\\\ncontent-length:999999999\n\n", "SEND\nno colon\n\n\x00", "SEND\ncontent-length:-1\n\n\x00",
		"SEND\n\n" + strings.Repeat("x", 300) + "\x00", "SEND\ncontent-length:300\n\n" + strings.Repeat("\x00", 301),
		"GET / HTTP/1.1\r\n\r\n", "AMQP\x00\x01\x00\x00", "\x16\x03\x01",
	} {
		for v := V10; v <= V12; v++ {
			f.Add([]byte(seed), uint8(v))
		}
	}
	f.Add([]byte("SEND\n"+strings.Repeat(":\n", maxHeaders)+"\n\x00"), uint8(V12))
	f.Add([]byte("SEND\n"+longHeader+"\n\x00"), uint8(V12))
	f.Fuzz(func(t *testing.T, data []byte, version uint8) {
		const maxFrameBytes, freeBytes, unsizedBytes = 16 << 10, 64, 256
		in := &counting{Reader: bytes.NewReader(data)}
		whole, trickled := NewDecoder(in, maxFrameBytes), NewDecoder(iotest.OneByteReader(bytes.NewReader(data)), maxFrameBytes)
		whole.Version, trickled.Version = Version(version%3), Version(version%3)
		var granted int
		whole.Budget = &Budget{
			FreeBytes: freeBytes, UnsizedBytes: unsizedBytes,
			Unsized: func() error { granted = unsizedBytes; return nil },
			Sized: func(bytes int) error {
				if granted > unsizedBytes || bytes > maxFrameBytes {
					t.Fatalf("a frame that was granted %d bytes asks for %d", granted, bytes)
				}
				granted = bytes
				return nil
			},
		}
		testheap.Within(t, 256<<10+500*len(data), func() {
			for {
				ready, reads := whole.Ready(), in.reads
				granted = freeBytes
				a, errA := whole.Decode()
				b, errB := trickled.Decode()
				if ready && in.reads > reads {
					t.Fatal("Ready was true, and Decode read the stream")
				}
				if (errA == nil) != (errB == nil) || !reflect.DeepEqual(a, b) {
					t.Fatalf("whole: %+v, %v; a byte at a time: %+v, %v", a, errA, b, errB)
				}
				if errA != nil {
					wantKnownError(t, errA)
					return
				}
				if len(a.Command)+len(a.Body) > granted {
					t.Fatalf("a body of %d bytes was read with %d granted", len(a.Body), granted)
				}
			}
		})
	})
}

func wantKnownError(t *testing.T, err error) {
	t.Helper()
	_, known := errors.AsType[*ForeignError](err)
	for _, kind := range []error{io.EOF, io.ErrUnexpectedEOF, ErrMalformed, ErrTooLarge} {
		known = known || errors.Is(err, kind)
	}
	if !known || len(err.Error()) > 1200 {
		t.Fatalf("the error %q is long, or none that Decode promises", err)
	}
}

func FuzzHeaderCannotBreakItsFrame(f *testing.F) {
	f.Add("name", "a:b\\n\r\n\nSEND\n\n\x00")
	f.Add("a\nb:c", " padded\\")
	f.Fuzz(func(t *testing.T, name, value string) {
		if len(name)+len(value) > maxLineBytes/4 || strings.TrimSpace(name) == ContentLength {
			return
		}
		for v := V10; v <= V12; v++ {
			got, err := decodeOne(encode(&Frame{Command: "MESSAGE", Headers: []Header{{name, value}}, Body: []byte("body")}, v), v)
			if err != nil || len(got.Headers) != 1 || string(got.Body) != "body" {
				t.Fatalf("%s: got %+v, %v", v, got, err)
			}
			if v == V12 && !strings.Contains(value, "\x00") && got.Headers[0].Value != value {
				t.Fatalf("got %q, want %q", got.Headers[0].Value, value)
			}
		}
	})
}
