package openwire

import (
	"bytes"
	"errors"
	"reflect"
	"testing"

	"github.com/keelmq/keelmq/internal/codec/primitive"
	"github.com/keelmq/keelmq/internal/testkit/testheap"
)

func TestBodiesSurviveCompression(t *testing.T) {
	const text = "a\x00é€😀"
	entries, values := primitive.Map{text: primitive.Int(-1)}, []primitive.Value{primitive.String(text), {}}
	for _, compress := range []bool{false, true} {
		sent := func(b Body) Body {
			if compress {
				b = must(b.Compress())
			}
			if b.Compressed != compress {
				t.Errorf("a %v body has Compressed %v", b.Type, b.Compressed)
			}
			return b
		}
		got := []any{
			must(sent(must(TextBody(text))).Text(99)),
			must(sent(BytesBody([]byte(text))).Bytes(99)),
			must(sent(Body{Type: BodyObject, Content: []byte(text)}).Bytes(99)),
			must(sent(must(MapBody(entries))).Map(99)),
			must(sent(must(StreamBody(values...))).Stream(99)),
		}
		if want := []any{text, []byte(text), []byte(text), entries, values}; !reflect.DeepEqual(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	}
}

func TestTextIsWrittenAsJavaDoesAndReadInEitherUTF8(t *testing.T) {
	if got := must(TextBody("😀")).Content; string(got) != "\x00\x00\x00\x06\xed\xa0\xbd\xed\xb8\x80" {
		t.Errorf("got %x", got)
	}
	for content, want := range map[string]primitive.Value{
		"\x00\x00\x00\x04😀": primitive.String("😀"),
		"\x00\x00\x00\x00":  primitive.String(""),
		"\xff\xff\xff\xff":  {},
		"":                  {},
	} {
		b := Body{Type: BodyText, Content: []byte(content), Compressed: content == ""}
		if got := must(b.Value(0)); got != want {
			t.Errorf("%q gave %v", content, got)
		}
	}
}

func TestInflatingStopsAtTheLimit(t *testing.T) {
	const size = 1 << 20
	for _, bodyType := range []BodyType{BodyBytes, BodyObject} {
		b := must(Body{Type: bodyType, Content: make([]byte, size)}.Compress())
		if got := must(b.Bytes(size)); len(got) != size {
			t.Errorf("got %d bytes", len(got))
		}
		if _, err := b.Bytes(size - 1); !errors.Is(err, ErrBodyTooLarge) {
			t.Errorf("%v one byte over the limit gave %v", bodyType, err)
		}
		var err error
		if used := testheap.Allocated(func() { _, err = b.Bytes(1000) }); !errors.Is(err, ErrBodyTooLarge) || used > size/4 {
			t.Errorf("%v under a limit of 1000 allocated %d bytes: %v", bodyType, used, err)
		}
	}
}

func TestDamagedBodyIsAnError(t *testing.T) {
	deflated := must(BytesBody([]byte("hello")).Compress()).Content
	badSum := bytes.Clone(deflated)
	badSum[len(badSum)-1]++
	for want, b := range map[string]Body{
		"checksum":                    {BodyBytes, true, badSum},
		"unexpected EOF":              {BodyBytes, true, deflated[:8]},
		"holds 5 bytes, not the 9999": {BodyBytes, true, append([]byte{0, 0, 0x27, 0x0f}, deflated[4:]...)},
		"invalid header":              {BodyText, true, []byte("hello")},
		"holds 1 bytes, not the 2":    {BodyText, false, []byte{0, 0, 0, 2, 'a'}},
		"not valid UTF-8":             {BodyText, false, []byte{0, 0, 0, 1, 0xff}},
		"unknown tag":                 {BodyStream, false, []byte{99}},
	} {
		_, err := b.Value(1 << 20)
		wantError(t, err, want)
	}
	_, err := BytesBody(nil).Text(0)
	wantError(t, err, "is bytes, not text")
	_, err = TextBody("\xff")
	wantError(t, err, "not valid UTF-8")
}
