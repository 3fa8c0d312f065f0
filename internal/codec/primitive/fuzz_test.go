package primitive

import (
	"bytes"
	"reflect"
	"testing"
	"unicode/utf8"

	"github.com/keelmq/keelmq/internal/testkit/testheap"
)

// FuzzValues reads its input as a map, as a stream and as text.
func FuzzValues(f *testing.F) {
	for key, v := range everyKind() {
		if len(v.Text()) < longStringBytes {
			f.Add(must(AppendMap(nil, Map{key: v, "other": Int(1)})), key)
			f.Add(must(AppendStream(nil, v, v)), key)
		}
	}
	f.Add(unhex("00000002 0004f09f9880 0d00000002c080 0006eda0bdedb880 0bffffffff"), "😀")
	f.Add([]byte("a\xc0\x80\xed\xa0\xbd\xed\xb8\x80\xed\xb8\x80😀"), "a\x00😀\xed\xb8\x80😀")
	for _, undecoded := range []string{"\xc0\x80", "\xed\xa0\xbd\xed\xb8\x80", "\xed\xb8\x80"} {
		f.Add([]byte(undecoded), undecoded)
	}
	f.Add(bytes.Repeat(unhex("0c00000001"), MaxDepth), "")
	f.Fuzz(func(t *testing.T, encoded []byte, key string) {
		fuzzMap(t, encoded, key)
		fuzzStream(t, encoded)
		fuzzText(t, encoded, key)
	})
}

// memoryFor allows for the worst input, maps of one entry inside one another.
func memoryFor(encoded []byte) int { return 64<<10 + 200*len(encoded) }

func fuzzMap(t *testing.T, encoded []byte, key string) {
	found, lookupErr := Lookup(encoded, key)
	without, withErr := With(encoded, nil, key)
	var m Map
	var err error
	testheap.Within(t, memoryFor(encoded), func() { m, err = DecodeMap(encoded) })
	if checkErr := Check(encoded); (err == nil) != (checkErr == nil) {
		t.Fatalf("decoding gave %v, checking %v", err, checkErr)
	}
	if err != nil {
		return
	}
	if lookupErr != nil || !reflect.DeepEqual(found, m[key]) {
		t.Fatalf("lookup gave %v (%v), want %v", found, lookupErr, m[key])
	}
	// Modified UTF-8 can make a key too long for its length.
	if again, err := AppendMap(nil, m); err != nil && len(encoded) < 1<<15 || err == nil && !reflect.DeepEqual(must(DecodeMap(again)), m) {
		t.Fatalf("%v does not survive a round trip (%v)", m, err)
	}
	if delete(m, key); withErr != nil || !reflect.DeepEqual(must(DecodeMap(without)), m) {
		t.Fatalf("removing %q gave %x (%v)", key, without, withErr)
	}
}

func fuzzStream(t *testing.T, encoded []byte) {
	var values []Value
	var err error
	if testheap.Within(t, memoryFor(encoded), func() { values, err = DecodeStream(encoded) }); err != nil {
		return
	}
	if again, err := AppendStream(nil, values...); err != nil && len(encoded) < 1<<15 || err == nil && !reflect.DeepEqual(must(DecodeStream(again)), values) {
		t.Fatalf("%v does not survive a round trip (%v)", values, err)
	}
}

func fuzzText(t *testing.T, encoded []byte, other string) {
	text, err := DecodeUTF(encoded)
	if checkErr := checkUTF(encoded); (err == nil) != (checkErr == nil) || utf8.Valid(encoded) && text != string(encoded) {
		t.Fatalf("decoding gave %q and %v, checking %v", text, err, checkErr)
	}
	if err != nil {
		return
	}
	java := must(AppendUTF(nil, text))
	if again := must(DecodeUTF(java)); again != text || bytes.IndexByte(java, 0) >= 0 {
		t.Fatalf("%q became %x and then %q", text, java, again)
	}
	if !equalUTF(encoded, text) || equalUTF(encoded, other) != (text == other) {
		t.Fatalf("%x decodes to %q, and equalUTF disagrees about that or %q", encoded, text, other)
	}
}
